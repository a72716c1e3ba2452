package cloudconfig

import (
	"cmp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// awaitSnapd adds the wait for snapd's first start, before which it refuses to install anything.
func (t *translator) awaitSnapd(step *Step, from diag.Place) {
	t.command(step, "snap_seeded", from, hcl.Texts("snap", "wait", "system", "seed.loaded"))
}

func (t *translator) snap() {
	step := t.step("snap", Config)
	config := t.config.Get("snap")
	assertions := itemsOrValues(config.Get("assertions"))
	commands := itemsOrValues(config.Get("commands"))
	if assertions == nil && commands == nil {
		return
	}
	t.awaitSnapd(step, config.Place)
	var texts []string
	for _, assertion := range assertions {
		texts = append(texts, assertion.Str())
	}
	if texts != nil {
		file := t.assetPath("snapd.assertions", []byte(strings.Join(texts, "\n")))
		t.command(step, "snap_ack", assertions[0].Place, hcl.List(`"snap"`, `"ack"`, file))
	}
	for _, command := range commands {
		words := command.Strs()
		// A list may leave out the word snap. One that starts with null is another program's.
		if words != nil && command.Is(yaml11.List) && command.Items[0].Given() && words[0] != "snap" {
			words = slices.Insert(words, 0, "snap")
		}
		if words != nil {
			t.runEntry(step, "snap", command, words)
		}
	}
}

// itemsOrValues returns the items of a list, or the values of a mapping in the order of their keys.
func itemsOrValues(n *yaml11.Node) (items []*yaml11.Node) {
	if !n.Is(yaml11.Map) {
		return n.List()
	}
	pairs := slices.Clone(n.Entries())
	slices.SortStableFunc(pairs, func(a, b yaml11.Pair) int {
		if a.Key.Is(yaml11.Int) && b.Key.Is(yaml11.Int) {
			return cmp.Compare(a.Key.Int(), b.Key.Int())
		}
		return cmp.Compare(a.Key.Text, b.Key.Text)
	})
	for _, pair := range pairs {
		items = append(items, pair.Value)
	}
	return items
}

// installSnaps adds the entries of packages that are below snap: a name, or a list of a name and an option.
func (t *translator) installSnaps(step *Step, snaps []*yaml11.Node) {
	if snaps != nil {
		t.awaitSnapd(step, snaps[0].Place)
	}
	for _, entry := range snaps {
		words := entry.Strs()
		if len(words) == 1 {
			words = strings.SplitN(words[0], "=", 2)
		}
		if words != nil {
			t.command(step, "snap_"+words[0], entry.Place, hcl.Texts(slices.Concat([]string{"snap", "install"}, words)...)).
				Set("unless", hcl.Texts("snap", "list", words[0]))
		}
	}
}
