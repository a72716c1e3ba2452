package states

import (
	"cmp"
	"path/filepath"
	"strings"
	"testing"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// withFile returns the Reader of a plan in which a file has the given text.
func withFile(t *testing.T, path, text string) *host.Reader {
	t.Helper()
	return planReader(t, map[string]host.Planned{path: {Kind: host.File, Content: host.Bytes([]byte(text))}})
}

// textAfter returns what a file would hold after the changes of an edit.
func textAfter(t *testing.T, before string, changes []resource.Change) string {
	t.Helper()
	if len(changes) == 0 {
		return before
	}
	data, err := changes[0].Files[0].New.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// isError reports whether err has the given text, or for "" whether it is nil.
func isError(err error, text string) bool {
	if err == nil {
		return text == ""
	}
	return text != "" && strings.Contains(err.Error(), text)
}

type editor interface {
	resource.Resource
	resource.Validator
}

type editTest struct {
	editor        editor
	before, after string
	problem       string
}

// runEdits checks what each edit makes of the file at path, and that a second one changes nothing.
func runEdits(t *testing.T, path string, tests map[string]editTest) {
	t.Helper()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if err := test.editor.Validate(resource.Known{}); err != nil {
				t.Fatal(err)
			}
			changes, err := test.editor.Plan(t.Context(), withFile(t, path, test.before))
			if !isError(err, test.problem) {
				t.Fatalf("the error is %v, want %q", err, test.problem)
			}
			if err != nil {
				return
			}
			if got := textAfter(t, test.before, changes); got != test.after {
				t.Fatalf("got %q, want %q", got, test.after)
			}
			if again, err := test.editor.Plan(t.Context(), withFile(t, path, test.after)); err != nil || len(again) > 0 {
				t.Errorf("a second plan gives %v, %v", again, err)
			}
		})
	}
}

func TestFileLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	line := func(f fileLine) editor {
		f.Path = path
		f.Ensure = cmp.Or(f.Ensure, present)
		return &f
	}
	x := new("x=1")
	runEdits(t, path, map[string]editTest{
		"appended":          {editor: line(fileLine{Line: x}), before: "a", after: "a\nx=1\n"},
		"there already":     {editor: line(fileLine{Line: x}), before: "x=1\nx=1", after: "x=1\nx=1"},
		"line ends":         {editor: line(fileLine{Line: x}), before: "a\r\n", after: "a\r\nx=1\r\n"},
		"one match is left": {editor: line(fileLine{Line: x, Match: "^x="}), before: "x=2\na\nx=3\n", after: "x=1\na\n"},
		"after the last":    {editor: line(fileLine{Line: x, After: "^a"}), before: "a\na\nb\n", after: "a\na\nx=1\nb\n"},
		"before the first":  {editor: line(fileLine{Line: x, Before: "^b"}), before: "a\nb\nb\n", after: "a\nx=1\nb\nb\n"},
		"no such place":     {editor: line(fileLine{Line: x, Before: "^b"}), before: "a\n", after: "a\nx=1\n"},
		"byte order mark":   {editor: line(fileLine{Line: x, Before: "^a"}), before: "\ufeffa\n", after: "\ufeffx=1\na\n"},
		"absent":            {editor: line(fileLine{Line: x, Match: "^y", Ensure: absent}), before: "x=1\nx=2\ny\n", after: "x=2\n"},
		"binary":            {editor: line(fileLine{Line: x}), before: "a\x00", problem: "is binary"},
	})
}

func TestFileBlock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	block := func(f fileBlock) editor {
		f.Path = path
		f.Name = "n"
		f.Comment = "#"
		f.Content = new("x\ny\n")
		f.Ensure = cmp.Or(f.Ensure, present)
		return &f
	}
	const begin, end = "# BEGIN trueup n\n", "# END trueup n\n"
	const whole = begin + "x\ny\n" + end
	marked := block(fileBlock{Markers: true})
	runEdits(t, path, map[string]editTest{
		"appended":           {editor: marked, before: "a\n", after: "a\n" + whole},
		"replaced":           {editor: marked, before: " " + begin + "old\n" + end + "a\n", after: " " + whole + "a\n"},
		"placed":             {editor: block(fileBlock{Markers: true, Before: "a"}), before: "a\n", after: whole + "a\n"},
		"its own markers":    {editor: block(fileBlock{Markers: true, Begin: "<", End: ">"}), before: "<\n>\n", after: "<\nx\ny\n>\n"},
		"absent":             {editor: block(fileBlock{Markers: true, Ensure: absent}), before: "a\n" + whole + "b\n", after: "a\nb\n"},
		"no end":             {editor: marked, before: begin, problem: "it has 1 of"},
		"no beginning":       {editor: marked, before: end, problem: "it has 0 of"},
		"twice":              {editor: marked, before: whole + whole, problem: "it has 2 of"},
		"the wrong way":      {editor: marked, before: end + begin, problem: "must follow"},
		"unmarked":           {editor: block(fileBlock{}), before: "x\na\ny\n", after: "x\na\ny\nx\ny\n"},
		"unmarked and there": {editor: block(fileBlock{}), before: "x\ny\na\n", after: "x\ny\na\n"},
		"unmarked, absent":   {editor: block(fileBlock{Ensure: absent}), before: "x\ny\na\nx\ny\n", after: "a\n"},
	})
}

func TestFileReplace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	replace := func(pattern, replacement string, f fileReplace) editor {
		f.Path = path
		f.Pattern = pattern
		f.Replacement = replacement
		f.OtherwiseAt = cmp.Or(f.OtherwiseAt, "end")
		return &f
	}
	runEdits(t, path, map[string]editTest{
		"every line":       {editor: replace(`^(a)=\d$`, "${1}=$$", fileReplace{}), before: "a=1\nb=1\na=2", after: "a=$\nb=1\na=$"},
		"no match":         {editor: replace("x", "y", fileReplace{}), before: "a\n", after: "a\n"},
		"literal":          {editor: replace("a.", "$1", fileReplace{Literal: true}), before: "a.ab", after: "$1ab"},
		"count":            {editor: replace(`\d`, "0", fileReplace{Count: 1}), before: "1 2", after: "0 2"},
		"line ends":        {editor: replace(`^b\nc$`, "x\ny", fileReplace{}), before: "a\r\nb\r\nc\r\nd\n", after: "a\r\nx\r\ny\r\nd\n"},
		"otherwise":        {editor: replace("^x=.*", "x=1", fileReplace{Otherwise: "x=1\n"}), before: "a\n", after: "a\nx=1\n"},
		"at the start":     {editor: replace("z", "", fileReplace{Otherwise: "x\ny", OtherwiseAt: "start"}), before: "a\n", after: "x\ny\na\n"},
		"it never settles": {editor: replace("a", "aa", fileReplace{}), before: "a", problem: "its own replacement"},
	})
}
