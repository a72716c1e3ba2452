package langpkg

import (
	"context"
	"slices"
	"strings"

	"trueup/internal/host"
)

// StatusAmong returns the Status of one of some packages that are all to be removed. One that must stay still needs what it needs.
func StatusAmong(ctx context.Context, h *host.Reader, q Query, name string) (Status, error) {
	for {
		a, err := q.inspect(ctx, h)
		if err != nil {
			return Status{}, err
		}
		own := a.Statuses[slices.IndexFunc(q.Wants, func(want Want) bool { return want.Name == name })]
		var going []Want
		for i, want := range q.Wants {
			if a.Statuses[i].Refusal == "" {
				going = append(going, want)
			}
		}
		if own.Refusal != "" || len(going) == len(q.Wants) {
			return own, nil
		}
		q.Wants = going
	}
}

// Lists reports whether one of the query's Files, which are requirements files, names a package.
func (q Query) Lists(name string) bool {
	for _, data := range q.Files {
		for line := range strings.Lines(string(data)) {
			words := strings.FieldsFunc(line, func(c rune) bool { return strings.ContainsRune(" \t\r\n[<>=!~;@", c) })
			if len(words) > 0 && NormalPipName(words[0]) == name {
				return true
			}
		}
	}
	return false
}
