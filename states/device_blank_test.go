package states

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFindData(t *testing.T) {
	const size = 64 << 20
	for _, want := range []int64{-1, 0, 5<<20 + 3, size - 1} {
		f, err := os.Create(filepath.Join(t.TempDir(), "image"))
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		if _, err := f.WriteAt(make([]byte, 2<<20), size-2<<20); err != nil { // zeros that are no hole
			t.Fatal(err)
		}
		if want >= 0 {
			if _, err := f.WriteAt([]byte{1}, want); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := findData(t.Context(), f.Name()); got != want || err != nil {
			t.Errorf("found data at %d, %v; want %d", got, err, want)
		}
	}
}

func TestSpansToReadLieWithinTheDevice(t *testing.T) {
	for _, size := range []int64{1 << 20, readWholeSize, readWholeSize + 512, 16 << 40} {
		var total, last int64
		for _, span := range spansToRead(size) {
			if span[0] < 0 || span[0] >= span[1] {
				t.Errorf("of %d bytes, %v is read", size, span)
			}
			total += span[1] - span[0]
			last = max(last, span[1])
		}
		if last != size || total > readWholeSize {
			t.Errorf("of %d bytes, %d are read, up to %d", size, total, last)
		}
	}
}
