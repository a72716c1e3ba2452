package states

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/resource"
	"trueup/states/internal/settings"
)

// editCase is a file, and blocks that can all edit it at once. A block's %d is its value, which changes from run to run.
type editCase struct {
	name, text string
	blocks     []string
}

func setBlock(body string) string { return "file_setting set = " + body }

var editCases = []editCase{
	{"plain.txt", "# top\n#port 22\nhost a\n\nport 23\nmode old\n\nuser b\nport 24\nuser c\ncaf\xe9 old\nlast 1\n", []string{
		"file_line match = \"^#?port \"\nline = \"port 8%d\"",
		"file_line match = \"^user \"\nline = \"user u%d\"",
		"file_line match = \"^last \"\nline = \"last %d\"",
		"file_line line = \"extra %d\"",
		"file_line line = \"early %d\"\nafter = \"^host\"",
		"file_line line = \"host a\"",
		"file_block content = \"one %d\\n\\ntwo\"\nbefore = \"^mode\"",
		"file_block content = \"three %d\\nfour\"",
		"file_block content = \"five\\nsix\"\nmarkers = false",
		"file_replace pattern = \" (old|new\\\\d)$\"\nreplacement = \" new%d\"",
		"file_edit comment = { pattern = \"^nothing\", optional = true }",
	}},
	{"app.ini", "; top\n[main]\nsize = 1 \n;hint = 2\nlist = a  b\n\n[other]\nname=x\n", []string{
		setBlock(`{ main = { size = %d, hint = 5 } }`), setBlock(`{ other = { name = "n%d", more = 1 } }`),
		setBlock(`{ new = { a = %d } }`), setBlock(`{ new = { b = 1 }, newer = { c = %d } }`), setBlock(`{ last = { d = 1 } }`),
		`file_setting words = { main = { list = { add = ["w%d", "a"] } } }`, `file_setting words = { main = { list = { add = ["z"] } } }`,
		`file_setting words = { other = { fresh = { add = ["p", "q%d"] } } }`, `file_setting words = { other = { fresh = { add = ["r"] } } }`,
	}},
	{"app.json", "{\n  \"size\": 1.50,\n  \"list\": [ \"a\",  \"b\" ],\n  \"empty\": {},\n  \"inner\": {\"x\": \"\\u0041\"},\n  \"none\": null\n}\n", nestedBlocks},
	{"app.json", "{\"size\":1,\"inner\":{\"x\":true}}\n", nestedBlocks},
	{"app.yaml", "# top\nsize: 0x10 # why\nlist:\n  - a\n  - 'b'\nempty: {}\n\ninner:\n  x: \"y\"\nnone:\n", nestedBlocks},
	{"app.toml", "# top\nsize = 1_000 # why\nlist = [\n  'a',\n]\n\n[empty]\n\n[inner]\nx = 1979-05-27\n", nestedBlocks},
	{"app.env", "A='one'\nexport B=2 # why\nOPTS=\"-a  -b\"\n", []string{
		setBlock(`{ A = "v %d", C = 1 }`), setBlock(`{ B = %d }`), setBlock(`{ D = %d }`), `file_setting words = { OPTS = { add = ["-w%d"] } }`,
	}},
}

var nestedBlocks = []string{
	setBlock(`{ size = %d, added = "x" }`), setBlock(`{ inner = { x = "v%d" } }`), setBlock(`{ inner = { y = [1, %d] } }`),
	setBlock(`{ empty = { a = %d } }`), setBlock(`{ empty = { b = 1 } }`), setBlock(`{ none = %d }`),
	setBlock(`{ deep = { er = { a = %d } } }`), setBlock(`{ deep = { er = { b = 1 }, c = %d } }`), setBlock(`{ other = { d = 1 } }`),
	`file_setting words = { list = { add = ["w%d"] } }`, `file_setting words = { list = { add = ["z"] } }`,
}

// editTrial applies and prunes random edits of one file.
type editTrial struct {
	*testing.T
	editCase
	random    *rand.Rand
	dir, path string
	// values has that of each block which is declared.
	values map[int]int
	story  strings.Builder
}

func (e *editTrial) read() string {
	data, _ := os.ReadFile(e.path) // it may have been pruned
	return string(data)
}

func (e *editTrial) write(path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		e.Fatal(err)
	}
}

// run returns the number of changes.
func (e *editTrial) run() (changes int) {
	text := fmt.Sprintf("trueup {\nname = \"edits\"\nprune = true\nstate_dir = %q\n}\n", filepath.Join(e.dir, "state"))
	for _, i := range slices.Sorted(maps.Keys(e.values)) {
		kind, body, _ := strings.Cut(strings.ReplaceAll(e.blocks[i], "%d", fmt.Sprint(e.values[i])), " ")
		if kind != "file_replace" && kind != "file_edit" {
			body += "\ncreate = true"
		}
		text += fmt.Sprintf("%s \"b%d\" {\npath = %q\n%s\n}\n", kind, i, e.path, body)
	}
	e.write(filepath.Join(e.dir, "main.hcl"), text)
	source := engine.Source{Path: e.dir, Types: Types(), Whence: engine.Whence{Place: e.dir}}
	report := engine.Run(e.Context(), source, engine.Settings{Allow: []resource.Consent{resource.AllowPrune}}, engine.Hooks{Events: func(event.Event) {}}).Report
	fmt.Fprintf(&e.story, "%v gives %q, %v\n", e.values, e.read(), report.Orphans)
	if len(report.Diagnostics) > 0 {
		e.Fatalf("%v\n%s", report.Diagnostics, &e.story)
	}
	for _, result := range report.Resources {
		if result.Status == event.Failed {
			e.Fatalf("%s: %s\n%s", result.Address, result.Error, &e.story)
		}
		changes += len(result.Changes)
	}
	return changes
}

// addByHand puts a comment at the top, which moves every line, and returns the original with the same.
func (e *editTrial) addByHand(original string) string {
	if settings.FormatOf(e.path, "") == "json" || original == "" {
		return original
	}
	line := "# by hand\n"
	if strings.Contains(original, "\r\n") {
		line = "# by hand\r\n"
	}
	e.write(e.path, line+e.read())
	return line + original
}

func (e *editTrial) play() {
	original := e.text
	switch e.random.IntN(6) {
	case 0:
		original = strings.ReplaceAll(original, "\n", "\r\n")
	case 1:
		original = strings.TrimSuffix(original, "\n")
	case 2:
		if e.name != "plain.txt" {
			original = ""
		}
	}
	if original != "" {
		e.write(e.path, original)
	}
	fmt.Fprintf(&e.story, "%q\n", original)
	for round := 0; round < 3 || len(e.values) > 0; round++ {
		for i := range e.blocks {
			switch n := e.random.IntN(6); {
			case n < 3 && round < 3:
				e.values[i] = n
			case n == 3 || (round >= 3 && n < 4):
				delete(e.values, i)
			}
		}
		e.run()
		if e.random.IntN(3) == 0 && e.run() > 0 {
			e.Fatalf("a second run has changes\n%s", &e.story)
		}
		if e.random.IntN(5) == 0 {
			original = e.addByHand(original)
		}
	}
	if _, err := os.Stat(e.path); e.read() != original || (original == "" && err == nil) {
		e.Fatalf("got %q\nwant %q\n%s", e.read(), original, &e.story)
	}
}

func TestPruningEditsGivesTheOriginal(t *testing.T) {
	for _, c := range editCases {
		for seed := range uint64(6) {
			t.Run(fmt.Sprint(c.name, seed), func(t *testing.T) {
				t.Parallel()
				trial := &editTrial{T: t, editCase: c, random: rand.New(rand.NewPCG(seed, 21)), dir: t.TempDir(), values: map[int]int{}}
				trial.path = filepath.Join(trial.dir, c.name)
				trial.play()
			})
		}
	}
}
