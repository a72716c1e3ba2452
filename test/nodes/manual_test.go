//go:build nodes

package nodes

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// asScript turns a page into a shell script. A sample that follows a file's name is saved under that name, and
// shell samples are run. Those that need the checkout are left to test/cli.
func asScript(t *testing.T, page string) []byte {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	script := ""
	for _, sample := range regexp.MustCompile("(?s)(?:`([^`\n]+)`:\n\n)?```(\\w+)[^\n]*\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		fileName := sample[1]
		language := sample[2]
		body := sample[3]
		if language == "sh" && !strings.Contains(body, "make ") {
			script += body
		} else if fileName != "" {
			script += "cat > " + fileName + " <<'END'\n" + body + "END\n"
		}
	}
	return []byte(script)
}

// TestManual follows the README and the first page of the manual, each on a fresh node that has installed the .deb.
func TestManual(t *testing.T) {
	t.Parallel()
	for name, page := range map[string]string{"readme": "../../README.md", "getting_started": "../../docs/getting-started.md"} {
		archive, err := txtar.ParseFile("testdata/manual/" + name + ".txtar")
		if err != nil {
			t.Fatal(err)
		}
		archive.Files = append(archive.Files, txtar.File{Name: "page.sh", Data: asScript(t, page)})
		runScript(t, name, archive)
	}
}
