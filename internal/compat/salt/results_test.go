package salt

import (
	"os"
	"path/filepath"
	"testing"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/event"
)

func translateSLS(t *testing.T, sls string) *Translation {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "a.sls"), []byte(sls), 0o644); err != nil {
		t.Fatal(err)
	}
	m := render.NewMinion(t.Context(), []string{root}, jinja.AsDict(render.Load(debianGrains)), nil, nil)
	translated := Tree{SLS: []string{"a"}}.Translate(m, true)
	if m.Diagnostics != nil {
		t.Fatal(m.Diagnostics)
	}
	return translated
}

func TestResultsHaveSaltsShape(t *testing.T) {
	changes := []event.ChangeReport{{Summary: "update", Diff: "+a"}}
	tests := []struct {
		name, sls, command string
		result             event.Result
		// want has the keys name, result, changes and comment.
		want string
	}{
		{
			name:   "unchanged",
			sls:    "a: service.running",
			result: event.Result{Address: "service.a"},
			want:   "['a', True, {}, 'It is as declared.']",
		},
		{
			name:    "a plan that has found a change",
			sls:     "a: service.running",
			command: "plan",
			result:  event.Result{Address: "service.a", Status: event.Changed, Changes: changes},
			want:    "['a', None, {'a': True}, 'update']",
		},
		{
			name:   "a file has its diff",
			sls:    "a: {file.managed: [name: /t]}",
			result: event.Result{Address: "file.a", Status: event.Changed, Changes: changes},
			want:   "['/t', True, {'diff': '+a'}, 'update']",
		},
		{
			name:   "a package has its versions",
			sls:    "a: pkg.latest",
			result: event.Result{Address: "package.a", Status: event.Changed, Changes: changes},
			want:   "['a', True, {'a': {'old': '1', 'new': '2'}}, 'update']",
		},
		{
			name:   "a command that fails has its output",
			sls:    "a: cmd.run",
			result: event.Result{Address: "command.a", Status: event.Failed, Error: "failed", Output: &event.Output{ExitCode: 3, Stderr: "why\n"}},
			want:   "['a', False, {'retcode': 3, 'stdout': '', 'stderr': 'why'}, 'failed']",
		},
		{
			name:   "a hidden command does not show its text",
			sls:    "a: {cmd.run: [name: echo secret, hide_output: true]}",
			result: event.Result{Address: "command.a", Status: event.Changed, Changes: changes},
			want:   "['a', True, {'retcode': 0}, 'update']",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			results := translateSLS(t, test.sls).Results(Outcome{
				Report: &event.Report{Command: test.command, Resources: []event.Result{test.result}},
				Before: map[string]string{"a": "1"},
				After:  map[string]string{"a": "2"},
			})
			got := jinja.NewList()
			for _, result := range results.All() {
				for _, key := range []string{"name", "result", "changes", "comment"} {
					got.Items = append(got.Items, jinja.AsDict(result).Get(jinja.Str(key)))
				}
			}
			if jinja.Repr(got) != test.want {
				t.Errorf("got %s, want %s", jinja.Repr(got), test.want)
			}
		})
	}
}
