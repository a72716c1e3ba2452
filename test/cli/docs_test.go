package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// Every HCL sample in the manual must be laid out as fmt would, and be valid unless it is marked as an
// inventory or as calling a remote module.
func TestSamplesInDocs(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		text := []byte(readFile(t, page))
		for _, sample := range regexp.MustCompile("(?s)```hcl( \\w+)?\n(.*?)```").FindAllSubmatch(text, -1) {
			dir := t.TempDir()
			if err := os.MkdirAll(filepath.Join(dir, "modules/site"), 0o755); err != nil {
				t.Fatal(err)
			}
			for name, content := range map[string][]byte{"main.hcl": sample[2], "modules/site/main.hcl": []byte(`variable "name" {}`)} {
				if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
					t.Fatal(err)
				}
			}
			checks := [][]string{{"fmt", "--check", "--diff", dir}}
			if sample[1] == nil {
				checks = append(checks, []string{"validate", dir})
			}
			for _, args := range checks {
				if out, err := exec.Command(filepath.Join(bin, "trueup"), args...).CombinedOutput(); err != nil {
					t.Errorf("%s: %v\n%s\n%s", page, err, sample[2], out)
				}
			}
		}
	}
}
