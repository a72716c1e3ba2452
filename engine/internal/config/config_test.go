package config

import (
	"context"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/host"
	"trueup/internal/resource"
)

type sample struct {
	Name  string `arg:"name,label"`
	Value string `arg:"value"`
	Out   string `out:"out"`
}

func (*sample) Plan(context.Context, *host.Reader) ([]resource.Change, error) { return nil, nil }

// summarize says of each resource whether it is on, off, unshaped, late or without a value, and then lists the errors.
func summarize(c *Config, diags hcl.Diagnostics) string {
	var words []string
	for _, r := range c.Resources {
		state := "on"
		switch {
		case r.Unshaped:
			state = "unshaped"
		case r.Off:
			state = "off"
		case r.Early == nil:
			state = "undecoded"
		case r.IsLate():
			state = "late"
		}
		words = append(words, strings.TrimPrefix(r.Address, "s.")+" "+state)
	}
	for _, d := range diags {
		words = append(words, d.Summary)
	}
	return strings.Join(words, ", ")
}

// A value is known, unknown or failed. One that has failed draws one error, and one that no run will know draws none.
func TestKnownUnknownAndFailed(t *testing.T) {
	for _, c := range []struct{ name, states, inBake, elsewhere string }{
		{
			name:   "an output is late",
			states: "s \"a\" {}\ns \"b\" { value = s.a.out }",
			inBake: "a on, b late", elsewhere: "a on, b late",
		},
		{
			name:   "an output cannot shape the graph",
			states: "s \"a\" {}\ns \"b\" { when = s.a.out == \"\" }\ns \"c\" { value = s.b.name }",
			inBake: "a on, c unshaped, Not known at load", elsewhere: "a on, c undecoded, Not known at load",
		},
		{
			name:   "a clone's fact leaves the shape open",
			states: "s \"a\" { when = fact.hostname == \"\" }\ns \"b\" { value = s.a.name }\ns \"c\" { name = fact.hostname }",
			inBake: "a unshaped, b late, c unshaped", elsewhere: "b late, c undecoded",
		},
		{
			name:   "an open shape hides no error beside it",
			states: "s \"a\" { when = fact.hostname == \"\" }\ns \"b\" { value = [] }",
			inBake: "a unshaped, b unshaped, Invalid value", elsewhere: "b undecoded, Invalid value",
		},
		{
			name:   "a failure is reported once",
			states: "locals { x = 1 / \"a\" }\ns \"a\" { value = local.x }\ns \"b\" { for_each = local.x\nname = each.key }",
			inBake: "a unshaped, Invalid operand", elsewhere: "a undecoded, Invalid operand",
		},
	} {
		opts := Options{Path: "/main.hcl", Types: []*resource.Type{resource.Define[sample]("s")}}
		opts.Files = fstest.MapFS{"main.hcl": {Data: []byte(strings.NewReplacer("{ ", "{\n", " }", "\n}").Replace(c.states))}}
		opts.Host = host.Machine{Image: true}.NewReader()
		if got := summarize(Load(opts)); got != c.inBake {
			t.Errorf("%s: a bake has %s; want %s", c.name, got, c.inBake)
		}
		opts.Host = host.NewReader()
		opts.Elsewhere = func(string) bool { return false }
		if got := summarize(Load(opts)); got != c.elsewhere {
			t.Errorf("%s: a check for another machine has %s; want %s", c.name, got, c.elsewhere)
		}
	}
}
