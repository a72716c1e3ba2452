package programs

import (
	"slices"
	"testing"

	"trueup/internal/host"
)

func TestTheFirstMatchingAnswerServes(t *testing.T) {
	fake := New(t,
		Answer{To: "tool add x", Stdout: "first", Once: true},
		Answer{To: "tool add", Stdout: "later"},
		Answer{To: "tool", Stdout: "other"},
	)
	reader := host.Machine{Programs: fake}.NewReader()
	var got []string
	for _, argv := range [][]string{{"tool", "x", "-"}, {"/bin/tool", "-q", "add", "x"}, {"tool", "add", "x"}} {
		out, err := reader.Output(t.Context(), host.Tool(argv...))
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, out)
	}
	if want := []string{"other", "first", "later"}; !slices.Equal(got, want) {
		t.Errorf("answers are %q, want %q", got, want)
	}
	if want := []string{"tool x -", "/bin/tool -q add x", "tool add x"}; !slices.Equal(fake.Ran(), want) {
		t.Errorf("ran %q, want %q", fake.Ran(), want)
	}
	if !reader.Has("tool") || reader.Has("sh") {
		t.Error("only the programs that have answers should be installed")
	}
}
