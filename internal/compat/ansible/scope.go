package ansible

import (
	"maps"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/input/inventory"
)

// layer is variables from one place.
type layer struct {
	level    inventory.Level
	vars     variables
	isSecret bool
}

// scope is the variables of one host.
type scope struct {
	*fleet
	*evaluation
	host   string
	groups []string
	// layers are the weakest first.
	layers []layer
	known  map[string]worked
	// unopened are its files that were left encrypted.
	unopened []*varsFile
}

// evaluation is shared by the scopes that one host's templates reach through hostvars.
type evaluation struct {
	mayDecrypt bool
	// peeks passes over a file that cannot be decrypted. isForSettings fails for a name that an unopened file may define.
	peeks, isForSettings bool
	// hasUnopened means that something was left encrypted, and sawSecret that a secret has been read since it was last cleared.
	hasUnopened, sawSecret bool
	others                 map[string]*scope
}

// worked is a variable with its templates rendered. Its value is nil while that is in progress.
type worked struct {
	value    jinja.Value
	isSecret bool
}

func (f *fleet) newScope(host string, groups []string, e *evaluation) *scope {
	s := &scope{fleet: f, evaluation: e, host: host, groups: groups, known: map[string]worked{}}
	if e.others == nil {
		e.others = map[string]*scope{}
	}
	e.others[host] = s
	s.layers = []layer{{vars: f.groups[all].vars}}
	for _, name := range groups {
		if g := f.groups[name]; g != nil {
			s.layers = append(s.layers, layer{level: inventory.Level{Group: name}, vars: g.vars})
		}
	}
	s.addFiles(inventory.Level{}, groupVars, all)
	for _, name := range groups {
		s.addFiles(inventory.Level{Group: name}, groupVars, name)
	}
	if h := f.hosts[host]; h != nil {
		s.layers = append(s.layers, layer{level: inventory.Level{IsHost: true}, vars: h.vars})
	}
	s.addFiles(inventory.Level{IsHost: true}, hostVars, host)
	return s
}

func (s *scope) addFiles(level inventory.Level, kind, name string) {
	for _, file := range s.filesOf(kind, name) {
		switch {
		case file.sealed == nil:
			s.layers = append(s.layers, layer{level: level, vars: file.plain})
		case s.peeks:
			s.layers = append(s.layers, layer{level: level, vars: s.peek(file), isSecret: true})
		case s.mayDecrypt:
			s.layers = append(s.layers, layer{level: level, vars: s.open(file), isSecret: true})
		default:
			s.hasUnopened = true
			s.unopened = append(s.unopened, file)
		}
	}
}

// find returns a variable as the strongest layer that has it wrote it, or nil. No mapping is merged.
func (s *scope) find(name string) (*yaml11.Node, layer) {
	for _, l := range slices.Backward(s.layers) {
		if n := l.vars[name]; n != nil {
			return n, l
		}
	}
	return nil, layer{}
}

func (s *scope) names() []string {
	names := variables{}
	for _, l := range s.layers {
		maps.Copy(names, l.vars)
	}
	return slices.Sorted(maps.Keys(names))
}

// lookup returns what a name is to a template, or nil if it is undefined.
func (s *scope) lookup(name string) jinja.Value {
	if value := s.magic(name); value != nil {
		return value
	}
	n, l := s.find(name)
	if n == nil {
		s.refuseUnknowable(name)
		s.refuseMaybeEncrypted(name)
		return nil
	}
	w, again := s.known[name]
	if again && w.value == nil {
		jinja.Fail("%s is defined by itself", name)
	}
	if !again {
		w = s.work(name, n, l.isSecret || isPassword(name))
	}
	s.sawSecret = s.sawSecret || w.isSecret
	return jinja.Clone(w.value)
}

func (s *scope) work(name string, n *yaml11.Node, isSecret bool) (w worked) {
	s.known[name] = worked{}
	sawBefore := s.sawSecret
	s.sawSecret = isSecret
	defer func() { // also if it fails
		delete(s.known, name)
		if w.value != nil {
			s.known[name] = w
		}
		s.sawSecret = s.sawSecret || sawBefore
	}()
	value := s.value(n, false)
	return worked{value: value, isSecret: s.sawSecret}
}

// refuseUnknowable fails for a name that Ansible may define in a play, so that no default silently stands in for it.
func (s *scope) refuseUnknowable(name string) {
	ofPlay := []string{"playbook_dir", "role_path", "role_name", "play_hosts", "inventory_file", "omit", "vars", "item", "lookup", "query", "q"}
	if slices.Contains(ofPlay, name) || (strings.HasPrefix(name, "ansible_") && !isSetting(name) && !isPassword(name)) {
		jinja.Fail("%s is known only in a play of Ansible's", name)
	}
}

// magic returns the variables that Ansible works out from the inventory, or nil.
func (s *scope) magic(name string) jinja.Value {
	switch name {
	case "inventory_hostname":
		return jinja.Str(s.host)
	case "inventory_hostname_short":
		short, _, _ := strings.Cut(s.host, ".")
		if strings.Trim(s.host, "0123456789.") == "" {
			short = s.host
		}
		return jinja.Str(short)
	case "inventory_dir":
		return jinja.Str(s.dir)
	case "group_names":
		return jinja.Strs(slices.Sorted(slices.Values(s.groups))...)
	case "groups":
		groups := &jinja.Dict{}
		for _, group := range slices.Sorted(maps.Keys(s.fleet.groups)) {
			groups.Put(group, jinja.Strs(s.hostsOf(group)...))
		}
		return groups
	case "hostvars":
		hosts := &jinja.Dict{}
		for _, h := range s.hostOrder {
			hosts.Put(h.name, jinja.NewObject(func(name string) jinja.Value { return s.scopeOf(h).lookup(name) }))
		}
		return hosts
	}
	return nil
}

func (s *scope) scopeOf(h *member) *scope {
	if other := s.others[h.name]; other != nil {
		return other
	}
	return s.newScope(h.name, s.groupsOf(h), s.evaluation)
}

// hostsOf lists a group's hosts as Ansible does: its own, and then those of its children, level by level.
func (f *fleet) hostsOf(group string) []string {
	if hosts, again := f.hostsByGroup[group]; again {
		return hosts
	}
	var hosts []string
	seen := map[string]bool{}
	walked := map[string]bool{}
	for todo := []string{group}; len(todo) > 0; todo = todo[1:] {
		if walked[todo[0]] {
			continue
		}
		walked[todo[0]] = true
		g := f.groups[todo[0]]
		for _, name := range g.hosts {
			if !seen[name] {
				seen[name] = true
				hosts = append(hosts, name)
			}
		}
		todo = append(todo, g.children...)
	}
	f.hostsByGroup[group] = hosts
	return hosts
}
