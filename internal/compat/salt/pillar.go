package salt

import (
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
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
	values := append(pillarValues("", t.Pillar), pillarValues("what gpg has decrypted", jinja.Strs(t.Secrets.Texts...))...)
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

// hideDecrypted hides the diff of a file that gets what gpg has decrypted, since it may show a former secret.
// The file still has the mode that Salt would give it.
func (s *state) hideDecrypted(b *hcl.Block) {
	if !slices.Contains([]string{"file", "file_block", "file_line", "file_replace", "file_setting"}, b.Type) {
		return
	}
	holds := func(v pillarValue) bool { return s.Holds(b, v.text) }
	if slices.ContainsFunc(pillarValues("", jinja.Strs(s.Secrets.Texts...)), holds) {
		b.Set("sensitive", "true")
		keepSaltMode(b, "mode", true)
	}
}
