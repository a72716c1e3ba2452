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
		how[match[1]] = strings.Fields(strings.NewReplacer(",", " ", "-", "_", "recurse_array", "recurse_list").Replace(match[2]))
	}
	if len(how) == 0 {
		how["dict"] = []string{"replace"}
	}
	return how
}

func (how merging) says(kind, option string) bool { return slices.Contains(how[kind], option) }

// recurses reports whether the merger of some kind goes into a value.
func (how merging) recurses(kind string, value *yaml11.Node) bool {
	return (value.Is(yaml11.List) && how.says(kind, "recurse_list")) || (value.Is(yaml11.String) && how.says(kind, "recurse_str")) ||
		(value.Is(yaml11.Map) && (kind == "dict" || how.says(kind, "recurse_dict")))
}

// merge puts a later part's value into an earlier one's.
func (how merging) merge(old, later *yaml11.Node) *yaml11.Node {
	switch {
	case old.Kind != later.Kind:
		return keep(old, later)
	case old.Is(yaml11.String) && how.says("str", "append"):
		return old.Like(yaml11.String, old.Text+later.Text)
	case old.Is(yaml11.Map):
		how.mergeMaps(old, later)
	case !old.Is(yaml11.List):
		return later
	case how.says("list", "append"):
		old.Items = append(old.Items, later.Items...)
	case how.says("list", "prepend"):
		old.Items = append(later.Items, old.Items...)
	case how.says("list", "no_replace"):
		return keep(old, later)
	default:
		dropped(old, later)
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
		case !pair.Value.Given() && how.says("dict", "allow_delete"):
			old.Pairs = slices.Delete(old.Pairs, i, i+1)
		case how.says("dict", "replace"):
			old.Pairs[i].Value = keep(pair.Value, old.Pairs[i].Value)
		case how.recurses("dict", pair.Value):
			old.Pairs[i].Value = how.merge(old.Pairs[i].Value, pair.Value)
		default:
			keep(old.Pairs[i].Value, pair.Value)
		}
	}
}

func keep(winner, loser *yaml11.Node) *yaml11.Node {
	dropped(loser, winner)
	return winner
}

func dropped(loser, winner *yaml11.Node) {
	if len(loser.Items)+len(loser.Pairs) > 0 {
		loser.Note(diag.Warning, fmt.Sprintf("%s of %s is dropped", loser.Path, loser.File),
			"That of "+winner.File+" is used instead. Between the parts of one source, merge_how can keep both.")
	}
}

// fillIn gives a stronger source's mapping what only a weaker one has.
func fillIn(strong, weak *yaml11.Node, tell bool) {
	if weak == nil {
		return
	}
	for _, pair := range weak.Pairs {
		i := slices.IndexFunc(strong.Pairs, func(p yaml11.Pair) bool { return p.Key.Text == pair.Key.Text })
		if i < 0 {
			strong.Pairs = append(strong.Pairs, pair)
		} else if own := strong.Pairs[i].Value; own.Is(yaml11.Map) && pair.Value.Is(yaml11.Map) {
			fillIn(own, pair.Value, tell)
		} else if tell && pair.Key.Text != "merge_how" {
			dropped(pair.Value, own)
		}
	}
}
