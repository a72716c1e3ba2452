package fetch

import (
	"strings"
	"testing"
)

func TestParseDigest(t *testing.T) {
	digits := strings.Repeat("aB", 32)
	if d, err := ParseDigest(" SHA256:" + digits + "\n"); d.String() != "sha256:"+strings.ToLower(digits) {
		t.Errorf("got %s, %v", d, err)
	}
	for _, bad := range []string{"", digits, "md5:" + digits, "sha256:" + digits[1:], "sha256:x" + digits[1:], "sha1:" + digits[:40]} {
		if _, err := ParseDigest(bad); err == nil {
			t.Errorf("%q was taken for a checksum", bad)
		}
	}
}

func TestFindSum(t *testing.T) {
	right := strings.Repeat("a", 64)
	expand := strings.NewReplacer("RIGHT", right, "WRONG", strings.Repeat("b", 64), "WEAK", strings.Repeat("c", 32))
	for list, found := range map[string]bool{
		"WRONG  other\nRIGHT  tool\n":                          true,
		"\ufeffRIGHT *./tool\r\n":                              true,
		"SHA256 (tool) = RIGHT\nMD5 (tool) = WEAK\n":           true,
		"WRONG  darwin/tool\nRIGHT  linux/tool\nWRONG  tool\n": true,
		"RIGHT  build/out/tool\n":                              true,
		"RIGHT\n":                                              true,
		"RIGHT  -\n":                                           true,
		"WRONG  my-tool\n":                                     false,
		"WRONG  darwin/tool\nWRONG  windows/tool\n":            false,
		"<html><body>Please sign in to continue</body></html>": false,
	} {
		d, err := FindSum(expand.Replace(list), []string{"https://example.test/v1/linux/tool?token=1"})
		if (err == nil) != found || (found && d.Hex != right) {
			t.Errorf("%q gives %s, %v", list, d, err)
		}
	}
}
