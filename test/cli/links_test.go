package cli

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const repoRoot = "../.."

var (
	codeBlock    = regexp.MustCompile("(?ms)^```.*?^```")
	codeSpan     = regexp.MustCompile("`([^`]+)`")
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	link         = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// manualPages returns the paths of the README, the changelog and the pages in docs/.
func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob(repoRoot + "/docs/*.md")
	if err != nil || pages == nil {
		t.Fatalf("found no docs: %v", err)
	}
	return append(pages, repoRoot+"/README.md", repoRoot+"/CHANGELOG.md")
}

// anchorsOf returns the anchors that GitHub gives to a page's headings.
func anchorsOf(page string) map[string]bool {
	anchors := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		base := notInAnchors.ReplaceAllString(strings.ToLower(match[1]), "")
		base = strings.ReplaceAll(base, " ", "-")
		anchor := base
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprint(base, "-", n)
		}
		anchors[anchor] = true
	}
	return anchors
}

func TestLinksInDocsResolve(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		prose := codeBlock.ReplaceAllString(readFile(t, page), "")
		prose = codeSpan.ReplaceAllString(prose, "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := match[1]
			if strings.Contains(target, "://") {
				continue
			}
			file, anchor, hasAnchor := strings.Cut(target, "#")
			path := page
			if file != "" {
				path = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if hasAnchor && !anchorsOf(readFile(t, path))[anchor] {
				t.Errorf("%s links to %s, but there is no such heading", page, target)
			}
		}
	}
}

// A reader finds an entry by its message, so a message that is reworded must be reworded on the page too.
func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	t.Parallel()
	source := productSource(t)
	for line := range strings.Lines(readFile(t, repoRoot+"/docs/troubleshooting.md")) {
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		firstCell := strings.Split(line, "|")[1]
		for _, message := range codeSpan.FindAllStringSubmatch(firstCell, -1) {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(message[1]), "…", `%\S+`)
			if !regexp.MustCompile(pattern).MatchString(source) {
				t.Errorf("trueup has no message %q", message[1])
			}
		}
	}
}

// productSource returns the text of the Go and shell files that make up trueup, without their tests.
func productSource(t *testing.T) string {
	t.Helper()
	var source strings.Builder
	for _, dir := range []string{"cmd", "engine", "internal", "states"} {
		err := filepath.WalkDir(filepath.Join(repoRoot, dir), func(path string, _ fs.DirEntry, err error) error {
			isSource := strings.HasSuffix(path, ".go") || strings.HasSuffix(path, ".sh")
			if err == nil && isSource && !strings.HasSuffix(path, "_test.go") {
				source.WriteString(readFile(t, path))
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return source.String()
}
