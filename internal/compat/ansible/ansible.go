// Package ansible reads Ansible's inventories, in INI and YAML, with their group_vars and host_vars. A host
// gets the groups and the variables that ansible-inventory gives it.
package ansible

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/lang"
)

// The groups that every inventory has.
const (
	all       = "all"
	ungrouped = "ungrouped"
)

// Format implements inventory.Format.
type Format struct{}

// Claims implements inventory.Format.
func (Format) Claims(file inventory.File) bool { return isINI(file) || isYAML(file) }

// Read implements inventory.Format.
func (Format) Read(files []inventory.File, dir string) inventory.Foreign {
	f := &fleet{
		dir: dir, groups: map[string]*member{}, hosts: map[string]*member{},
		hostsByGroup: map[string][]string{}, groupsByHost: map[string][]string{}, said: map[saying]bool{},
		beside: map[string][]*varsFile{}, settings: map[string]inventory.Settings{}, vault: vault{opened: map[string][]byte{}},
	}
	f.group(all, diag.Place{})
	f.addChild(all, f.group(ungrouped, diag.Place{}), diag.Place{})
	for _, file := range files {
		if isINI(file) {
			f.readINI(file)
		} else {
			f.readYAML(file)
		}
	}
	f.reconcile()
	for _, m := range slices.Concat(f.written, f.hostOrder) {
		f.checkSpelling(m.vars)
	}
	return f
}

// variables are as they were written, by name.
type variables map[string]*yaml11.Node

// member is a group or a host.
type member struct {
	name  string
	place diag.Place
	// parents are the groups that it is directly in, without all.
	parents []string
	vars    variables
	// The rest is a group's. hosts and children are those directly in it, in written order.
	hosts, children []string
	depth, priority int
}

// fleet implements inventory.Foreign.
type fleet struct {
	// dir is where group_vars and host_vars are.
	dir           string
	groups, hosts map[string]*member
	// hostOrder is the order in which the hosts were first written, and groupOrder that of precedence, without all.
	hostOrder, groupOrder []*member
	// written has all groups, in the order in which they were first written.
	written []*member

	// mu guards what follows, which is filled in as hosts are asked for.
	mu       sync.Mutex
	findings yaml11.Findings
	// beside has the files of each group and host, by their path below dir without an extension.
	beside   map[string][]*varsFile
	settings map[string]inventory.Settings
	vault    vault
	// hostsByGroup has what hostsOf has worked out.
	hostsByGroup map[string][]string
	// groupsByHost has the hosts that Settings was asked for.
	groupsByHost                              map[string][]string
	said                                      map[saying]bool
	saidPassword, hasEncrypted, checkedOthers bool
}

// saying is an error that several hosts may have.
type saying struct {
	at      diag.Place
	summary string
}

func (f *fleet) errorOnce(at diag.Place, summary, detail string) {
	if key := (saying{at, summary}); !f.said[key] {
		f.said[key] = true
		f.errorAt(at, summary, detail)
	}
}

func (f *fleet) errorAt(at diag.Place, summary, detail string) {
	f.findings.Add(diag.Error, at, summary, detail)
}

// Diagnostics implements inventory.Foreign.
func (f *fleet) Diagnostics() (diags hcl.Diagnostics) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, d := range f.findings.Diagnostics {
		severity := hcl.DiagError
		if d.Severity == diag.Warning {
			severity = hcl.DiagWarning
		}
		diags = append(diags, &hcl.Diagnostic{Severity: severity, Summary: d.Summary, Detail: d.Detail, Subject: new(rangeOf(d.Place))})
	}
	f.findings.Diagnostics = nil
	return diags
}

func rangeOf(at diag.Place) hcl.Range { return lang.LineOf(at.File, at.Line) }

// group returns the group of a name, which it declares if need be.
func (f *fleet) group(name string, at diag.Place) *member {
	if f.groups[name] == nil {
		f.groups[name] = &member{name: name, place: at, vars: variables{}, priority: 1}
		f.written = append(f.written, f.groups[name])
	}
	return f.groups[name]
}

func (m *member) join(group string) {
	if group != all && !slices.Contains(m.parents, group) {
		m.parents = append(m.parents, group)
	}
}

func (f *fleet) addChild(parent string, child *member, at diag.Place) {
	if child.name == all {
		f.errorAt(at, "A group is in itself", "all cannot be in another group.")
		return
	}
	child.join(parent)
	f.groups[parent].children = append(f.groups[parent].children, child.name)
}

// addHosts puts the hosts of a pattern such as web[1:3]:2222 in a group, with some variables.
func (f *fleet) addHosts(group, pattern string, at diag.Place, vars []yaml11.Pair) {
	names, port, err := expand(pattern)
	if err != nil {
		f.errorAt(at, "Invalid host", pattern+": "+err.Error()+".")
	}
	for _, name := range names {
		h := f.hosts[name]
		if h == nil {
			h = &member{name: name, place: at, vars: variables{}}
			f.hosts[name] = h
			f.hostOrder = append(f.hostOrder, h)
			if port != "" { // a later mention's is ignored
				h.vars["ansible_port"] = &yaml11.Node{Kind: yaml11.Int, Text: port, Place: at}
			}
		}
		h.join(group)
		f.groups[group].hosts = append(f.groups[group].hosts, name)
		for _, pair := range vars {
			h.vars[pair.Key.Text] = pair.Value
		}
	}
}

func (f *fleet) setGroupVariable(g *member, name string, value *yaml11.Node) {
	if name != "ansible_group_priority" {
		g.vars[name] = value
		return
	}
	priority, err := strconv.Atoi(strings.TrimSpace(value.Text))
	if err != nil {
		f.errorAt(value.Place, "Invalid "+name, "It must be a whole number.")
	}
	g.priority = priority
}

// reconcile decides which hosts are ungrouped, and the order of the groups.
func (f *fleet) reconcile() {
	for _, g := range f.written[1:] {
		if g.parents == nil {
			f.addChild(all, g, g.place)
		}
	}
	f.groups[ungrouped].hosts = nil
	for _, h := range f.hostOrder {
		h.parents = slices.DeleteFunc(h.parents, func(group string) bool { return group == ungrouped })
		if len(h.parents) == 0 {
			h.parents = []string{ungrouped}
			f.groups[ungrouped].hosts = append(f.groups[ungrouped].hosts, h.name)
			f.groups[ungrouped].place = cmp.Or(f.groups[ungrouped].place, h.place)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.groups)) {
		if g := f.groups[name]; name != all && (name != ungrouped || g.place.File != "") {
			f.measure(g)
			f.groupOrder = append(f.groupOrder, g)
		}
	}
	slices.SortStableFunc(f.groupOrder, func(a, b *member) int { return cmp.Or(a.depth-b.depth, cmp.Compare(a.priority, b.priority)) })
}

// measure returns the longest way from all to a group. A cycle is cut short, and left for the inventory to report.
func (f *fleet) measure(g *member) int {
	if g.depth == 0 {
		g.depth = 1
		for _, parent := range g.parents {
			g.depth = max(g.depth, f.measure(f.groups[parent])+1)
		}
	}
	return g.depth
}

// groupsOf returns all groups of one of the fleet's own hosts, the weakest first.
func (f *fleet) groupsOf(h *member) (names []string) {
	in := map[string]bool{}
	for todo := h.parents; len(todo) > 0; todo = todo[1:] {
		if !in[todo[0]] {
			in[todo[0]] = true
			todo = slices.Concat(todo, f.groups[todo[0]].parents)
		}
	}
	for _, g := range f.groupOrder {
		if in[g.name] {
			names = append(names, g.name)
		}
	}
	return names
}

// Hosts implements inventory.Foreign.
func (f *fleet) Hosts() (hosts []inventory.Declared) {
	for _, h := range f.hostOrder {
		hosts = append(hosts, inventory.Declared{Name: h.name, Groups: slices.Clone(h.parents), Range: rangeOf(h.place)})
	}
	return hosts
}

// Groups implements inventory.Foreign.
func (f *fleet) Groups() (groups []inventory.Declared) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, g := range f.groupOrder {
		declared := inventory.Declared{Name: g.name, Groups: slices.Clone(g.parents), Range: rangeOf(g.place)}
		own := variables{}
		maps.Copy(own, g.vars)
		for _, file := range f.filesOf(groupVars, g.name) {
			maps.Copy(own, file.plain)
		}
		for _, name := range f.texts(afterVariable, own[afterVariable]) {
			declared.After = append(declared.After, strings.FieldsFunc(name, func(c rune) bool { return c == ',' || c == ' ' })...)
		}
		declared.Batch = strings.Join(f.texts(batchVariable, own[batchVariable]), ",")
		groups = append(groups, declared)
	}
	return groups
}

// texts returns a scalar, or those of a list, as they are written.
func (f *fleet) texts(name string, n *yaml11.Node) (texts []string) {
	for _, item := range n.List() {
		if item.Kind >= yaml11.List || item.Tag == vaultTag || isTemplate(item.Text) {
			f.errorAt(item.Place, "Invalid "+name, "It must be written out, with no template and no mapping.")
			return nil
		}
		texts = append(texts, item.Text)
	}
	return texts
}
