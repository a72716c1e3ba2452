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
	for _, bad := range []string{"", digits, "md5:" + digits, "sha256:" + digits[1:], "sha256:x" + digits[1:], "sha1:" + digits[:42]} {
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

func TestOtherAlgorithmsAndLayouts(t *testing.T) {
	groups := strings.Repeat(" ABCD ABCD", 4)
	for list, want := range map[string]string{
		"tool:" + groups + "\r\n     ABCD  ABCD\r\n":                                                        "sha1",
		"dir/tool:\n" + groups + groups + "\n  " + groups + "\n":                                            "sha384",
		"tool:    MD5 =" + groups + "\ntool: RMD160 =" + groups + " ABCD ABCD\n":                            "md5",
		"SHA2-256(tool)= " + strings.Repeat("abcd", 16) + "\nSHA3-512 (tool) = " + strings.Repeat("0", 128): "sha256",
	} {
		d, err := FindSum(list, []string{"https://example.test/tool"})
		if err != nil || d.Algorithm != want || strings.Trim(d.Hex, "abcd") != "" {
			t.Errorf("%q gives %s, %v", list, d, err)
		}
	}
}
