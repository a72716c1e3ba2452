package pkgmgr

import (
	"strings"
	"testing"
)

func TestZypperWords(t *testing.T) {
	const stream = `<?xml version='1.0'?>
<stream>
<message type="info">Reading a &amp; b...</message>
<solvable type="package" name="tool" edition="1"/>
<progress id="install" name="(1/1) Installing: tool" value="0"/>
<progress id="install" name="(1/1) Installing: tool" done="0"/>
</stream>
`
	for _, size := range []int{1, 7, len(stream)} {
		var got strings.Builder
		words := newZypperWords(&got)
		for from := 0; from < len(stream); from += size {
			if _, err := words.Write([]byte(stream[from:min(from+size, len(stream))])); err != nil {
				t.Fatal(err)
			}
		}
		if want := "Reading a & b...\n(1/1) Installing: tool\n"; got.String() != want {
			t.Errorf("in pieces of %d bytes: got %q, want %q", size, got.String(), want)
		}
	}
}
