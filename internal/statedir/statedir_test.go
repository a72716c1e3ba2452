package statedir

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trueup/internal/event"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestChoice(t *testing.T) {
	usual, err := Default()
	must(t, err)
	for _, c := range []struct {
		choice Choice
		env    string
		want   []Dir
	}{
		{want: []Dir{usual}},
		{choice: Choice{Declared: "/states"}, want: []Dir{"/states", usual}},
		{choice: Choice{Declared: "/states"}, env: "/env", want: []Dir{"/env", "/states", usual}},
		{choice: Choice{Flag: "/flag/", Declared: "/states"}, env: "/env", want: []Dir{"/flag", "/env", "/states", usual}},
		{choice: Choice{Flag: string(usual)}, env: string(usual), want: []Dir{usual}},
	} {
		t.Setenv(Variable, c.env)
		if got, err := c.choice.Resolve(); err != nil || got != c.want[0] || !slices.Equal(c.choice.All(), c.want) {
			t.Errorf("%+v with %q gives %s, %v of %v; want %v", c.choice, c.env, got, err, c.choice.All(), c.want)
		}
	}
}

// A part that is left out of the table would stay in a sealed image, and count as a stranger's file.
func TestEveryPartIsInTheTable(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "statedir.go", nil, 0)
	must(t, err)
	declared := 0
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.ValueSpec); ok && fmt.Sprint(spec.Type) == "Part" {
			declared++
			if name := strings.Trim(spec.Values[0].(*ast.BasicLit).Value, `"`); !IsOwn(name) {
				t.Errorf("%s is not in the table of parts", name)
			}
		}
	}
	if declared != len(parts) {
		t.Errorf("%d parts are declared, and the table has %d", declared, len(parts))
	}
}

func TestMakePrivateClosesOnlyItsOwn(t *testing.T) {
	dir := Dir(t.TempDir())
	for _, part := range parts {
		must(t, os.Mkdir(dir.Path(part.name), 0o700))
	}
	must(t, os.Chmod(string(dir), 0o755))
	must(t, dir.MakePrivate())
	if info, _ := os.Stat(string(dir)); info.Mode().Perm() != 0o700 || !dir.IsInUse() {
		t.Errorf("its mode is %v, and whether it is in use is %t", info.Mode(), dir.IsInUse())
	}

	must(t, os.Mkdir(dir.Path("photos"), 0o700))
	must(t, os.Chmod(string(dir), 0o755))
	if err := dir.MakePrivate(); err == nil || dir.IsInUse() {
		t.Error("a directory with other files was taken over")
	}
}

type note struct {
	Header
	Text string `json:"text"`
}

func TestDocuments(t *testing.T) {
	path := filepath.Join(t.TempDir(), "note.json")
	var got note
	if found, err := Read(path, &got); found || err != nil {
		t.Errorf("a missing file gives %t, %v", found, err)
	}
	must(t, Write(path, &note{Text: "a"}))
	if found, err := Read(path, &got); !found || err != nil || got.Text != "a" || got.FormatVersion != FormatVersion {
		t.Errorf("it reads back as %+v, %v", got, err)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("its mode is %v", info.Mode())
	}
	for text, want := range map[string]error{`{"format_version":2,"text":[]}`: ErrLaterFormat, `{"text":[]}`: ErrDamaged, `{"format`: ErrDamaged} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := Read(path, &got); !errors.Is(err, want) {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestReadLines(t *testing.T) {
	const header = "{\"format_version\":1}\n"
	for _, c := range []struct {
		text, problem string
		want          []int
		torn          bool
	}{
		{text: header + "1\n2\n", want: []int{1, 2}},
		{text: header + "1\n2", want: []int{1}, torn: true},
		{text: header + "1\n\x00\x00\n2\n", want: []int{1}, torn: true},
		{text: header + "1\nx\n", want: []int{1}, problem: "is damaged at line 3"},
		{text: header + "x\n2\n", want: []int{2}, problem: "is damaged at line 2"},
		{text: "{\"format_version\":2}\n1\n", problem: "a newer trueup wrote"},
	} {
		path := filepath.Join(t.TempDir(), "lines")
		must(t, os.WriteFile(path, []byte(c.text), 0o600))
		var got []int
		torn, err := ReadLines(path, func(n int) { got = append(got, n) })
		if !slices.Equal(got, c.want) || torn != c.torn || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%q gives %v, %t, %v", c.text, got, torn, err)
		}
	}
}

func TestLockNamesItsHolder(t *testing.T) {
	dir := Dir(filepath.Join(t.TempDir(), "state"))
	first, err := dir.Lock(t.Context(), "apply /first")
	must(t, err)
	told := ""
	ctx := event.WithListener(t.Context(), event.Listener{Note: func(message string) {
		told = message
		_ = first.Close()
	}})
	second, err := dir.Lock(ctx, "undo")
	must(t, err)
	defer second.Close()
	if !strings.Contains(told, "(apply /first)") {
		t.Errorf("the second was told %q", told)
	}
}
