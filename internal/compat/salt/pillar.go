package salt

import (
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/diag"
)

// pillarValue is a text to look for, and the key under which the pillar has it.
type pillarValue struct{ key, text string }

// pillarValues returns the strings and numbers within v, which is at the given path of the pillar.
func pillarValues(path string, v jinja.Value) (found []pillarValue) {
	const minLength = 4 // a shorter value would be found everywhere
	switch v := v.(type) {
	case *jinja.Dict:
		for name, value := range v.All() {
			found = append(found, pillarValues(path+":"+jinja.Text(name), value)...)
		}
	case *jinja.List:
		for _, item := range v.Items {
			found = append(found, pillarValues(path, item)...)
		}
	case jinja.Str, jinja.Int:
		lines := strings.Split(jinja.Text(v), "\n")
		longest := strings.TrimSpace(slices.MaxFunc(lines, func(a, b string) int { return len(a) - len(b) }))
		if len(longest) >= minLength {
			found = append(found, pillarValue{key: strings.TrimPrefix(path, ":"), text: longest})
		}
	}
	return found
}

// warnOfPillarValues warns of each file whose blocks, or their assets, hold a value of the pillar.
func (t *translator) warnOfPillarValues() {
	values := pillarValues("", t.Pillar)
	for _, f := range t.Files {
		var keys []string
		var first diag.Place
		for _, b := range f.Blocks {
			for _, value := range values {
				if slices.Contains(keys, value.key) || !t.Holds(b, value.text) {
					continue
				}
				if keys == nil {
					first = b.From
				}
				keys = append(keys, value.key)
			}
		}
		if keys != nil {
			t.Add(diag.Warning, first, "Values of the pillar are written out in "+f.Name+", or in files that it names",
				"Make variables of those that are secret or differ between machines: "+strings.Join(keys, ", ")+".")
		}
	}
}
