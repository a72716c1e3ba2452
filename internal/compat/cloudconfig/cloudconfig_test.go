package cloudconfig_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/test/mutants"
)

// served has what an #include can fetch.
var served = map[string]string{
	"http://a":    "#cloud-config\ntimezone: UTC",
	"http://loop": "#include\nhttp://loop",
}

func fetchServed(url string, _ bool) ([]byte, error) {
	if text, ok := served[url]; ok {
		return []byte(text), nil
	}
	return nil, errors.New("no answer")
}

func input(system string, data []byte) cloudconfig.Input {
	in := cloudconfig.Input{Name: "u", OS: host.NamedOS(system, "code"), Root: fstest.MapFS{}, Fetch: fetchServed}
	in.UserData = data
	return in
}

// translate returns the findings, what a load says of the states, and all of their files, with single spaces.
func translate(t *testing.T, system string, data []byte) string {
	plan := cloudconfig.Translate(input(system, data))
	src := job.NewSource(t.TempDir())
	src.Elsewhere = func(path string) bool { return !strings.HasPrefix(path, src.Path) }
	faults, err := job.WriteTranslation(&plan.States, src)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	for _, d := range append(plan.Diagnostics, faults...) {
		fmt.Fprintf(&out, "%s %s:%d %s: %s\n", d.Severity, d.File, d.Line, d.Summary, d.Detail)
	}
	states, _ := filepath.Glob(src.Path + "/*.hcl")
	assets, _ := filepath.Glob(src.Path + "/files/*")
	for _, path := range append(states, assets...) {
		text, _ := os.ReadFile(path)
		out.Write(text)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

// Each file of testdata/cases.txtar is named for a system. Its lines that start with > are what the
// translation must have, and with ! must not. It may have no finding that none of them names.
func TestTranslations(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/cases.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range archive.Files {
		data, wants, _ := strings.Cut(string(c.Data), "\n> ")
		got := translate(t, strings.Fields(c.Name)[0], []byte(data))
		for want := range strings.Lines("> " + wants) {
			if strings.Contains(got, strings.TrimSpace(want[2:])) != (want[0] == '>') {
				t.Errorf("%s: %s%s", c.Name, want, got)
			}
		}
		if findings := regexp.MustCompile(`(error|warning) [^:]*(://\w+)?:\d+ `); len(findings.FindAllString(got, -1)) != len(findings.FindAllString(wants, -1)) {
			t.Errorf("%s has other findings: %s", c.Name, got)
		}
	}
}

func TestAsPeopleSaveIt(t *testing.T) {
	const clean = "#cloud-config\nwrite_files:\n- path: /a\n  content: |\n    é\nruncmd:\n- echo\n"
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(clean))
	_ = w.Close()
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	want := translate(t, "debian", []byte(clean))
	for _, text := range []string{strings.ReplaceAll(clean, "\n", "\r\n"), "\ufeff" + clean, strings.TrimSpace(clean), wide, packed.String(), strings.Replace(clean, "#c", "# C", 1)} {
		if got := translate(t, "debian", []byte(text)); got != want {
			t.Errorf("%q gives\n%s\nand not\n%s", text, got, want)
		}
	}
}

func FuzzTranslate(f *testing.F) {
	archive, err := txtar.ParseFile("testdata/cases.txtar")
	if err != nil {
		f.Fatal(err)
	}
	for _, c := range archive.Files {
		data, _, _ := bytes.Cut(c.Data, []byte("\n> "))
		for _, text := range mutants.Of(string(data), 30) {
			f.Add([]byte(text))
		}
	}
	f.Fuzz(func(_ *testing.T, data []byte) { cloudconfig.Translate(input("debian", data)) })
}
