package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/statedir"
)

const localFactsDir = "/etc/trueup/facts.d"

// facts gathers each fact when an expression first names it.
type facts struct {
	loader *loader
	all    []host.Fact
	// mu is for adding to gathered, and for reading it without the loader's lock, which an evaluation that was left behind keeps.
	mu       sync.Mutex
	gathered map[string]result
	// ofTest is set for a test, which asks the machine nothing.
	ofTest map[string]cty.Value
	// lacking reports those that the test has not given, and the module reads.
	lacking hcl.Diagnostics
}

func newFacts(l *loader) *facts {
	f := &facts{loader: l, gathered: map[string]result{}}
	f.all = slices.Concat(host.Facts(), cloudFacts(), []host.Fact{
		{Name: "groups", Gather: f.groups},
		{Name: "inventory_name", Gather: f.inventoryName},
		{Name: "pull_inventory", Gather: f.pullInventory},
		{Name: "local", Gather: f.local},
	})
	return f
}

func (f *facts) groups(*host.Reader) (cty.Value, error) {
	return gocty.ToCtyValue(append([]string{}, f.loader.Inputs.Groups...), cty.List(cty.String))
}

func (f *facts) inventoryName(*host.Reader) (cty.Value, error) {
	return textOrNull(f.loader.Inputs.Name), nil
}

func (f *facts) pullInventory(*host.Reader) (cty.Value, error) {
	return textOrNull(f.loader.Inputs.PullInventory), nil
}

func textOrNull(text string) cty.Value {
	if text == "" {
		return cty.NullVal(cty.String)
	}
	return cty.StringVal(text)
}

// cloudFacts are those that the last boot has learnt from its platform.
func cloudFacts() []host.Fact {
	fact := func(name string, pick func(host.Cloud) string) host.Fact {
		return host.Fact{Name: "cloud." + name, Gather: func(*host.Reader) (cty.Value, error) {
			cloud, err := statedir.ReadCloud()
			return textOrNull(pick(cloud)), err
		}}
	}
	return []host.Fact{
		fact("provider", func(c host.Cloud) string { return c.Provider }),
		fact("instance_id", func(c host.Cloud) string { return c.InstanceID }),
		fact("instance_type", func(c host.Cloud) string { return c.InstanceType }),
		fact("hostname", func(c host.Cloud) string { return c.Hostname }),
		fact("region", func(c host.Cloud) string { return c.Region }),
		fact("zone", func(c host.Cloud) string { return c.Zone }),
	}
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

// supply adds the facts that ref names to the tree. What it has read stands in for those that are unknowable.
func (f *facts) supply(t *tree, ref reference) (all shape) {
	found, _ := f.matching(ref)
	for _, fact := range found {
		r := f.gather(fact, ref.rng())
		leaf := t
		for name := range strings.SplitSeq(fact.Name, ".") {
			leaf = leaf.at(name)
		}
		leaf.set(r.value)
		all.add(shape{status: r.status(), reads: r.reads})
	}
	return all
}

// names lists all facts, by their dotted names.
func (f *facts) names() []string {
	names := make([]string, len(f.all))
	for i, fact := range f.all {
		names[i] = fact.Name
	}
	return names
}

// named is gather for one of names.
func (f *facts) named(name string, rng hcl.Range) result {
	return f.gather(f.all[slices.Index(f.names(), name)], rng)
}

// gather asks the machine for a fact, once. rng is where to report a failure.
func (f *facts) gather(fact host.Fact, rng hcl.Range) result {
	l := f.loader
	isListed := (fact.Name == "groups" && l.Inputs.Groups != nil) || (fact.Name == "inventory_name" && l.Inputs.IsOneHost)
	switch {
	case l.Elsewhere != nil && isListed:
		v, _ := fact.Gather(nil) // neither can fail
		return valueOf(v)
	case l.Elsewhere != nil && fact.Name == "inventory_name":
		return l.differing(selfStandIn)
	}
	if l.Elsewhere != nil || l.differsBetweenClones(fact.Name) {
		return l.unknowable("fact." + fact.Name)
	}
	if f.ofTest != nil {
		return f.testFact(fact.Name, rng)
	}
	if r, ok := f.gathered[fact.Name]; ok {
		return r
	}
	if earlier, err := ctyjson.Unmarshal(l.Facts["fact."+fact.Name], cty.DynamicPseudoType); err == nil {
		return valueOf(earlier)
	}
	reported := len(l.diags)
	v, err := fact.Gather(l.Host)
	if err != nil {
		l.errorf(rng, "Cannot gather a fact", "fact.%s: %s.", fact.Name, err)
	}
	r := valueOf(v)
	if l.diags[reported:].HasErrors() {
		r = failure()
	} else if !v.IsKnown() {
		r.reads = l.unknowable("fact." + fact.Name).reads
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gathered[fact.Name] = r
	return r
}

// FactsRead returns what the states have read of the machine so far, by the expression: its facts, which
// files it has, and the parts of the inventory. What holds a secret is left out.
func (c *Config) FactsRead() map[string]json.RawMessage {
	f := c.loader.facts
	f.mu.Lock()
	defer f.mu.Unlock()
	read := c.Files.Answers()
	c.loader.inventory.addRead(read)
	for name, r := range f.gathered {
		if data, err := ctyjson.Marshal(r.value, cty.DynamicPseudoType); err == nil && !r.failed {
			read["fact."+name] = data
		}
	}
	maps.DeleteFunc(read, func(name string, data json.RawMessage) bool {
		return c.Secrets.Scrub(name+string(data)) != name+string(data)
	})
	if len(read) == 0 {
		return nil
	}
	return read
}

// Groups returns the host's groups in the inventory.
func (c *Config) Groups() []string { return c.loader.Inputs.Groups }

// IsListed reports whether the inventory has the host by name.
func (c *Config) IsListed() bool { return c.loader.Inputs.Name != "" }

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
		if l.diags.HasErrors() {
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
