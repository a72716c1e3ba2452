package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"

	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
)

const localFactsDir = "/etc/trueup/facts.d"

// facts gathers each fact when an expression first names it.
type facts struct {
	loader   *loader
	all      []host.Fact
	gathered map[string]result
}

func newFacts(l *loader) *facts {
	f := &facts{loader: l, gathered: map[string]result{}}
	f.all = append(host.Facts(), host.Fact{Name: "groups", Gather: func(*host.Reader) (cty.Value, error) {
		return gocty.ToCtyValue(append([]string{}, l.Inputs.Groups...), cty.List(cty.String))
	}},
		host.Fact{Name: "inventory_name", Gather: func(*host.Reader) (cty.Value, error) {
			if l.Inputs.Name == "" {
				return cty.NullVal(cty.String), nil
			}
			return cty.StringVal(l.Inputs.Name), nil
		}},
		host.Fact{Name: "local", Gather: f.local})
	return f
}

// matching returns the facts that ref names, lies within, or has within it.
func (f *facts) matching(ref reference) (found []host.Fact, path string) {
	for i := 1; ; i++ {
		name, ok := ref.literal(i)
		if !ok {
			break
		}
		path += name + "."
	}
	for _, fact := range f.all {
		if strings.HasPrefix(fact.Name+".", path) || strings.HasPrefix(path, fact.Name+".") {
			found = append(found, fact)
		}
	}
	return found, strings.TrimSuffix(path, ".")
}

// check returns what is wrong with a reference to a fact, or "".
func (f *facts) check(ref reference) string {
	found, path := f.matching(ref)
	if found != nil {
		return ""
	}
	var names []string
	for _, fact := range f.all {
		names = append(names, "fact."+fact.Name)
	}
	group, _, _ := strings.Cut(path, ".")
	hint := " `trueup facts` lists them."
	if within := slices.DeleteFunc(slices.Clone(names), func(n string) bool { return !strings.HasPrefix(n, "fact."+group+".") }); len(within) > 0 {
		names = within
		hint = " There is: " + strings.Join(within, ", ") + "."
	}
	return fmt.Sprintf("There is no fact.%s.%s", path, cmp.Or(diag.Suggest("fact."+path, names), hint))
}

// supply adds the facts that ref names to the tree, and returns what stands in for those that are unknowable.
func (f *facts) supply(t *tree, ref reference) (reads []*instance) {
	found, _ := f.matching(ref)
	for _, fact := range found {
		r, ok := f.gathered[fact.Name]
		switch {
		case f.loader.Elsewhere != nil || f.loader.isMachineFact(fact.Name):
			r = known(cty.DynamicVal)
		case !ok:
			before := f.loader.failures
			v, err := fact.Gather(f.loader.Host)
			if err != nil {
				f.loader.errorf(ref.rng(), "Cannot gather a fact", "fact.%s: %s.", fact.Name, err)
			}
			r = known(v)
			if f.loader.failures != before {
				r = failure()
			}
			f.gathered[fact.Name] = r
		case r.failed:
			f.loader.failures++
		}
		leaf := t
		for name := range strings.SplitSeq(fact.Name, ".") {
			leaf = leaf.at(name)
		}
		leaf.set(r.value)
		if !r.failed && !r.value.IsKnown() {
			reads = append(reads, f.loader.unknowable("fact."+fact.Name).reads...)
		}
	}
	return reads
}

// local reads the machine's own facts: NAME.json gives fact.local.NAME.
func (f *facts) local(*host.Reader) (cty.Value, error) {
	entries, err := os.ReadDir(localFactsDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cty.NilVal, err
	}
	byName := map[string]cty.Value{}
	for _, entry := range entries {
		ext := filepath.Ext(entry.Name())
		if lang.Ignored(entry.Name()) || !slices.Contains([]string{".hcl", ".json", ".yaml", ".yml", ".toml"}, ext) {
			continue
		}
		name := strings.TrimSuffix(entry.Name(), ext)
		if _, twice := byName[name]; twice {
			return cty.NilVal, fmt.Errorf("two files in %s are named %s", localFactsDir, name)
		}
		fields := map[string]cty.Value{}
		for _, field := range f.loader.readDataFile(filepath.Join(localFactsDir, entry.Name())) {
			fields[field.Name] = field.Value
		}
		byName[name] = cty.ObjectVal(fields)
	}
	return cty.ObjectVal(byName), nil
}

// Facts gathers the fact or group of facts with the given dotted name, or all of them for "".
func Facts(h *host.Reader, name string) (cty.Value, []diag.Diagnostic) {
	l := newLoader(Options{Files: os.DirFS("/"), Host: h})
	ref := reference{{name: "fact"}}
	for part := range strings.SplitSeq(strings.TrimPrefix(name, "fact."), ".") {
		if part != "" {
			ref = append(ref, step{name: part})
		}
	}
	if problem := l.facts.check(ref); problem != "" {
		l.errorf(hcl.Range{}, "Unknown fact", "%s", problem)
	}
	var t tree
	l.facts.supply(&t, ref)
	v := cty.ObjectVal(t.fields())
	for _, s := range ref[1:] {
		if l.failures > 0 {
			break
		}
		if !v.Type().IsObjectType() || !v.Type().HasAttribute(s.name) {
			l.errorf(hcl.Range{}, "Unknown fact", "There is no fact.%s on this machine.", name)
			break
		}
		v = v.GetAttr(s.name)
	}
	return v, l.files.Export(l.diags)
}
