package sources

import (
	"fmt"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	sum := "sha256:" + strings.Repeat("a", 64)
	for source, want := range map[string]address{
		"https://example.com/s.git//web?ref=v1":           {url: "https://example.com/s.git", subdir: "web", ref: "v1"},
		"git@example.com:team/s.git":                      {url: "git@example.com:team/s.git"},
		"git::https://example.com/s.zip":                  {url: "https://example.com/s.zip"},
		"https://example.com/s.tgz?a=%2F&checksum=" + sum: {url: "https://example.com/s.tgz?a=%2F", checksum: sum, isArchive: true},
	} {
		if got, err := parse(source, ""); err != nil || got != want {
			t.Errorf("%s gives %#v, %v", source, got, err)
		}
	}
	for source, want := range map[string]string{
		"https://example.com/s.tgz":           "needs a checksum",
		"https://example.com/s.tgz?ref=v1":    "a ref is for git",
		"https://example.com/s.git?ref=--all": "is not a branch",
		"https://example.com/s.git//../up":    "leads out of it",
		"https://me:word@example.com/s.git":   "a password here",
	} {
		if _, err := parse(source, ""); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, not %q", source, err, want)
		}
	}
}
