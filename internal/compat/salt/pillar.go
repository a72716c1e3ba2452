package salt

import (
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/diag"
)

// notePillar warns of each block that holds a value of the pillar, or names a file that does.
func (t *translator) notePillar() {
	type leaf struct{ key, value string }
	var (
		leaves []leaf
		walk   func(key string, v jinja.Value)
	)
	walk = func(key string, v jinja.Value) {
		switch v := v.(type) {
		case *jinja.Dict:
			for name, value := range v.All() {
				walk(key+":"+jinja.Text(name), value)
			}
		case *jinja.List:
			for _, item := range v.Items {
				walk(key, item)
			}
		case jinja.Str, jinja.Int:
			// Of a text with several lines the longest will do. A short value would be found everywhere.
			lines := strings.Split(jinja.Text(v), "\n")
			if line := strings.TrimSpace(slices.MaxFunc(lines, func(a, b string) int { return len(a) - len(b) })); len(line) >= 4 {
				leaves = append(leaves, leaf{key[1:], line})
			}
		}
	}
	walk("", t.Pillar)
	for _, f := range t.Files {
		var keys []string
		where := diag.Place{}
		for _, b := range f.Blocks {
			for _, l := range leaves {
				if !slices.Contains(keys, l.key) && t.Holds(b, l.value) {
					keys = append(keys, l.key)
					if where.File == "" {
						where = b.From
					}
				}
			}
		}
		if keys != nil {
			t.Add(diag.Warning, where, "Values of the pillar are written out in "+f.Name+", or in files that it names",
				"Make variables of those that are secret or differ between machines: "+strings.Join(keys, ", ")+".")
		}
	}
}
