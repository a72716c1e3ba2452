package pkgmgr

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"trueup/internal/resource"
)

type memos map[string]json.RawMessage

func (m memos) Memo(key string) (json.RawMessage, error) { return m[key], nil }

func (m memos) SetMemo(key string, value json.RawMessage) error {
	m[key] = value
	return nil
}

func (memos) CachePath(string) (string, error) { return "", errors.ErrUnsupported }

func withMemos(ctx context.Context) context.Context { return resource.WithMemos(ctx, memos{}) }

func TestSolve(t *testing.T) {
	for _, test := range []struct {
		name string
		// installed has a name on each line, and then a field of its stanza.
		installed, named, sweepable, want string
	}{
		{"a chain goes", "a Depends: b (>= 1)\nb Pre-Depends: c:any\nc", "a", "b c", "a b c"},
		{"a cycle goes", "a Depends: b\nb Depends: a", "a b", "", "a b"},
		{"what stays keeps all below it", "x Depends: a\na Depends: b\nb", "a", "b", ""},
		{"what nothing going leads to stays", "a\nold", "a", "old", "a"},
		{"and keeps what it needs", "a Depends: b\nold Depends: b\nb", "a", "b old", "a"},
		{"one alternative is enough", "x Depends: a | b\na\nb", "a b", "", "b"},
		{"a provider counts", "x Depends: mailer\na Provides: mailer", "a", "", ""},
		{"a recommendation keeps only a dependency", "x Recommends: a, b\na Depends: b\nb", "a", "b", "a"},
	} {
		t.Run(test.name, func(t *testing.T) {
			status := ""
			for line := range strings.SplitSeq(test.installed, "\n") {
				name, field, _ := strings.Cut(line, " ")
				status += strings.TrimSpace("Package: "+name+"\nStatus: install ok installed\nArchitecture: all\n"+field) + "\n\n"
			}
			p := &pruner{dependencies: parseDpkgDependencies(status), named: map[string]string{}, sweepable: map[string]bool{}, kept: map[string]string{}}
			for name := range strings.FieldsSeq(test.named) {
				p.named[name] = name
			}
			for name := range strings.FieldsSeq(test.sweepable) {
				p.sweepable[name] = true
			}
			if got := strings.Join(slices.Sorted(maps.Keys(p.solve())), " "); got != test.want {
				t.Errorf("%q would go, want %q", got, test.want)
			}
		})
	}
}
