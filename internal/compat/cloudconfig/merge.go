package cloudconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// merging is a part's merge_how: the options of each of "dict", "list" and "str".
type merging map[string][]string

// readMerging reads merge_how and a MIME header, both of which may be as in "list(append)+dict()".
func readMerging(given *yaml11.Node, header string) merging {
	how := merging{}
	if given.Is(yaml11.String) {
		header += "+" + given.Text
	} else {
		for _, item := range given.List() {
			header += "+" + item.Get("name").Str() + "(" + strings.Join(item.Get("settings").Strs(), ",") + ")"
		}
	}
	for _, match := range regexp.MustCompile(`(\w+)\s*\(([^)]*)\)`).FindAllStringSubmatch(strings.ToLower(header), -1) {
		options := strings.NewReplacer(",", " ", "-", "_", "recurse_array", "recurse_list").Replace(match[2])
		how[match[1]] = strings.Fields(options)
	}
	if len(how) == 0 {
		how["dict"] = []string{"replace"}
	}
	return how
}

func (how merging) has(kind, option string) bool { return slices.Contains(how[kind], option) }

// recurses reports whether a value within a "dict" or a "list" is merged, and not replaced or kept as a whole.
func (how merging) recurses(kind string, value *yaml11.Node) bool {
	switch {
	case value.Is(yaml11.List):
		return how.has(kind, "recurse_list")
	case value.Is(yaml11.String):
		return how.has(kind, "recurse_str")
	case value.Is(yaml11.Map):
		return kind == "dict" || how.has(kind, "recurse_dict")
	}
	return false
}

// merge puts a later part's value into an earlier one's.
func (how merging) merge(old, later *yaml11.Node) *yaml11.Node {
	switch {
	case old.Kind != later.Kind:
		return keep(old, later)
	case old.Is(yaml11.String) && how.has("str", "append"):
		return old.Like(yaml11.String, old.Text+later.Text)
	case old.Is(yaml11.Map):
		how.mergeMaps(old, later)
	case !old.Is(yaml11.List):
		return later
	case how.has("list", "append"):
		old.Items = append(old.Items, later.Items...)
	case how.has("list", "prepend"):
		old.Items = append(later.Items, old.Items...)
	case how.has("list", "no_replace"):
		return keep(old, later)
	default:
		warnDropped(old, later)
		for i := range min(len(old.Items), len(later.Items)) {
			if how.recurses("list", later.Items[i]) {
				later.Items[i] = how.merge(old.Items[i], later.Items[i])
			}
			old.Items[i] = later.Items[i]
		}
	}
	return old
}

func (how merging) mergeMaps(old, later *yaml11.Node) {
	for _, pair := range later.Pairs {
		i := slices.IndexFunc(old.Pairs, func(p yaml11.Pair) bool { return p.Key.Text == pair.Key.Text })
		switch {
		case pair.Value.Path == "merge_how" || pair.Value.Path == "merge_type":
		case i < 0:
			old.Pairs = append(old.Pairs, pair)
		case !pair.Value.Given() && how.has("dict", "allow_delete"):
			old.Pairs = slices.Delete(old.Pairs, i, i+1)
		case how.has("dict", "replace"):
			old.Pairs[i].Value = keep(pair.Value, old.Pairs[i].Value)
		case how.recurses("dict", pair.Value):
			old.Pairs[i].Value = how.merge(old.Pairs[i].Value, pair.Value)
		default:
			keep(old.Pairs[i].Value, pair.Value)
		}
	}
}

// keep returns the winner of two values, and warns if the loser is a list or a mapping with content.
func keep(winner, loser *yaml11.Node) *yaml11.Node {
	warnDropped(loser, winner)
	return winner
}

func warnDropped(loser, winner *yaml11.Node) {
	if len(loser.Items)+len(loser.Pairs) > 0 {
		loser.Note(diag.Warning, fmt.Sprintf("%s of %s is dropped", loser.Path, loser.File),
			"That of "+winner.File+" is used instead. Between the parts of one source, merge_how can keep both.")
	}
}

// fillIn gives a stronger source's mapping what only a weaker one has. With warn, it reports the lists
// and mappings of the weaker source that are dropped.
func fillIn(strong, weak *yaml11.Node, warn bool) {
	if weak == nil {
		return
	}
	for _, pair := range weak.Pairs {
		i := slices.IndexFunc(strong.Pairs, func(p yaml11.Pair) bool { return p.Key.Text == pair.Key.Text })
		if i < 0 {
			strong.Pairs = append(strong.Pairs, pair)
		} else if own := strong.Pairs[i].Value; own.Is(yaml11.Map) && pair.Value.Is(yaml11.Map) {
			fillIn(own, pair.Value, warn)
		} else if warn && pair.Key.Text != "merge_how" {
			warnDropped(pair.Value, own)
		}
	}
}
