package render

import (
	"slices"
	"testing"
)

func TestSplitWords(t *testing.T) {
	for line, want := range map[string][]string{
		` a  b|c $d `:      {"a", "b|c", "$d"},
		`a'b c'"d e" '' f`: {"ab cd e", "", "f"},
		`a\ b "\"\n" '\'`:  {"a b", `"\n`, `\`},
		`"open`:            nil,
	} {
		if got, err := SplitWords(line); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %q and %v, want %q", line, got, err, want)
		}
	}
}
