package states

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/containerd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// The files that we may put in a registry's directory.
const (
	hostsFile      = "hosts.toml"
	foundHostsFile = hostsFile + ".found"
	ownCAFile      = "trueup-ca.pem"
)

// hostsTree plans the directories in which containerd looks for registries. It writes in the first.
type hostsTree struct {
	*containerdRegistries
	host   *host.Reader
	roots  []string
	others others
}

func (t *hostsTree) plan() ([]resource.Change, error) {
	root := t.roots[0]
	have, err := t.host.Stat(root)
	if err != nil {
		return nil, err
	}
	var all steps
	if !have.Exists() {
		all.add(one(entry{path: root, label: root, parents: makeParents}.directory(t.host, have)))
	}
	var declared []string
	for _, name := range t.registries() {
		declared = append(declared, filepath.Base(t.dirOf(name)))
		all.add(t.planRegistry(name))
	}
	names, err := t.host.List(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range names {
		if !slices.Contains(declared, name) {
			all.add(t.planUndeclared(name))
		}
	}
	return all.result()
}

// registries names those that get a file. A directory for any registry would hide all in the later roots, so those get one too.
func (t *hostsTree) registries() []string {
	names := t.needingFiles()
	if !slices.Contains(names, "*") {
		return names
	}
	for _, root := range t.roots[1:] {
		hidden, _ := t.host.List(root) // mostly there is no such directory
		for _, dir := range hidden {
			name := containerd.RegistryOf(dir)
			text, _ := readText(t.host, filepath.Join(t.dirOf(name), hostsFile)) // the write reports what cannot be read
			isOurs := t.inUse(name, t.roots[:1]) == "" || strings.HasPrefix(text, containerd.Notice)
			if isOurs && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// spellings returns the names that containerd tries for a registry's directory, in its order.
func spellings(registry string) []string {
	if registry == "*" {
		return []string{"_default"}
	}
	if name, port, hasPort := strings.Cut(registry, ":"); hasPort {
		return []string{name + "_" + port + "_", registry}
	}
	return []string{registry}
}

// inUse returns the directory that containerd reads for a registry now, or "".
func (t *hostsTree) inUse(registry string, roots []string) string {
	for _, root := range roots {
		for _, name := range spellings(registry) {
			if there, _ := t.host.Exists(filepath.Join(root, name)); there { // the write reports what cannot be reached
				return filepath.Join(root, name)
			}
		}
	}
	return ""
}

func (t *hostsTree) dirOf(registry string) string {
	names := spellings(registry)
	return cmp.Or(t.inUse(registry, t.roots[:1]), filepath.Join(t.roots[0], names[len(names)-1]))
}

// found returns the text of a registry's hosts.toml as it was before ours, and where that is now.
func (t *hostsTree) found(registry string) (text, path string, err error) {
	if t.Purge {
		return "", "", nil
	}
	paths := []string{filepath.Join(t.dirOf(registry), foundHostsFile), filepath.Join(t.dirOf(registry), hostsFile)}
	if later := t.inUse(registry, t.roots[1:]); later != "" {
		paths = append(paths, filepath.Join(later, hostsFile))
	}
	for _, path := range paths {
		text, err := readText(t.host, path)
		if err != nil || (text != "" && !strings.HasPrefix(text, containerd.Notice)) {
			return text, path, err
		}
	}
	return "", "", nil
}

// compose returns what a registry's hosts.toml is to say.
func (t *hostsTree) compose(registry string) (containerd.Hosts, error) {
	text, path, err := t.found(registry)
	if err != nil {
		return containerd.Hosts{}, err
	}
	found, err := containerd.ParseHosts(text)
	if err != nil {
		return found, fmt.Errorf("%s cannot be taken over, since %w; mend it, or delete it", path, err)
	}
	if text == "" { // containerd reads these only while there is no hosts.toml
		found.Server = t.certificates(registry)
	}
	access := t.Registries[registry]
	hosts := containerd.Hosts{Server: containerd.Merged(found.Server, t.trust(registry))}
	if access.Server != "" {
		hosts.Server["server"] = containerd.ValueOf(access.Server)
	}
	for _, m := range t.Mirrors {
		if m.Registry != registry || hosts.Index(m.URL) >= 0 {
			continue
		}
		base := containerd.Settings{"capabilities": containerd.ValueOf([]string{"pull", "resolve"})}
		if i := found.Index(m.URL); i >= 0 {
			base = found.Mirrors[i].Settings
		}
		hosts.Mirrors = append(hosts.Mirrors, containerd.Mirror{URL: m.URL, Settings: containerd.Merged(base, t.trust(m.hostName()), m.settings())})
	}
	for _, m := range found.Mirrors {
		if hosts.Index(m.URL) < 0 {
			hosts.Mirrors = append(hosts.Mirrors, m)
		}
	}
	if hosts.Mirrors == nil && text == "" && len(found.Server) == 0 && registry != "*" { // its own directory would hide those for any registry
		general, err := t.compose("*")
		hosts.Mirrors = slices.DeleteFunc(general.Mirrors, func(m containerd.Mirror) bool { return strings.HasSuffix(m.URL, "://"+registry) })
		return hosts, err
	}
	return hosts, nil
}

// trust returns the settings with which a host is reached, as a registry or as a mirror.
func (t *hostsTree) trust(name string) containerd.Settings {
	access := t.Registries[name]
	if access.CAText != "" {
		access.CA = append(slices.Clone(access.CA), filepath.Join(t.dirOf(name), ownCAFile))
	}
	return access.settings()
}

// certificates returns the settings that containerd takes from the names of the files in a registry's directory.
func (t *hostsTree) certificates(registry string) containerd.Settings {
	paths := map[string]bool{}
	dirs := []string{t.dirOf(registry), t.inUse(registry, t.roots[1:])}
	for _, dir := range dirs {
		names, _ := t.host.List(dir) // mostly there is no such directory
		for _, name := range names {
			paths[filepath.Join(dir, name)] = dir != ""
		}
	}
	for thing, claimant := range t.declared.All(resource.Path) { // their turns come after ours
		if filepath.Dir(thing.Name) == dirs[0] {
			paths[thing.Name] = !claimant.Removal
		}
	}
	var authorities []string
	var clients [][]string
	for path, exists := range paths {
		key := strings.TrimSuffix(path, ".cert") + ".key"
		switch extension := filepath.Ext(path); {
		case exists && extension == ".crt":
			authorities = append(authorities, path)
		case exists && extension == ".cert" && paths[key]:
			clients = append(clients, []string{path, key})
		case exists && extension == ".cert":
			clients = append(clients, []string{path, ""})
		}
	}
	slices.Sort(authorities)
	slices.SortFunc(clients, slices.Compare)
	s := registryTLS{CA: authorities}.settings()
	if clients != nil {
		s["client"] = containerd.ValueOf(clients)
	}
	return s
}

func (t *hostsTree) planRegistry(registry string) ([]resource.Change, error) {
	dir := t.dirOf(registry)
	path := filepath.Join(dir, hostsFile)
	if owner, isClaimed := t.declared.Claimant(resource.Path.Named(path)); isClaimed {
		return nil, fmt.Errorf("%s declares %s too, so each would undo the other", owner.Address, path)
	}
	hosts, err := t.compose(registry)
	if err != nil {
		return nil, err
	}
	access := t.Registries[registry]
	if !access.fallsBack() {
		hosts = hosts.WithoutFallback()
	}
	old, err := readText(t.host, path)
	if err != nil {
		return nil, err
	}
	var all steps
	all.add(planOwned(t.host, filepath.Join(dir, ownCAFile), presentIf(access.CAText != ""), access.CAText, 0o644))
	text := containerd.Notice + "\n" + hosts.Text()
	if current, err := containerd.ParseHosts(old); err == nil && old != "" && current.Equal(hosts) {
		text = old
	}
	_, foundAt, _ := t.found(registry) // compose has read it
	switch {
	case t.Purge:
		all.add(t.planRemoval(filepath.Join(dir, foundHostsFile)))
	case foundAt == path && text != old:
		all.add(t.planCopy(path, filepath.Join(dir, foundHostsFile)))
	}
	if text != old || strings.HasPrefix(old, containerd.Notice) || credentialIn(old) != "" {
		why := cmp.Or(t.WhySecret("mirrors", "registries"), credentialIn(text), credentialIn(old))
		all.add(ownedFile{path: path, ensure: present, text: text, mode: new(resource.Mode(host.SecretFileMode)), whySecret: why}.plan(t.host))
	}
	return all.result()
}

// planUndeclared takes what is ours out of a directory, and gives back what was found there.
func (t *hostsTree) planUndeclared(name string) ([]resource.Change, error) {
	dir := filepath.Join(t.roots[0], name)
	path := filepath.Join(dir, hostsFile)
	have, err := t.host.Stat(dir)
	if err != nil || have.Kind != host.Directory {
		return nil, err
	}
	text, err := readText(t.host, path)
	if err != nil || (!t.Purge && !strings.HasPrefix(text, containerd.Notice)) || t.others.want(filepath.Join(name, hostsFile)) {
		return nil, err
	}
	names, err := t.host.List(dir)
	if err != nil {
		return nil, err
	}
	ours := []string{hostsFile, foundHostsFile, ownCAFile}
	var all steps
	switch {
	case !t.Purge && slices.Contains(names, foundHostsFile):
		all.add(t.planCopy(filepath.Join(dir, foundHostsFile), path))
		ours = ours[1:]
	case !slices.ContainsFunc(names, allBut(ours...)) && !t.others.want(name) && !t.others.hold(name):
		all.add(t.planRemoval(path))
		all.add(one(entry{path: dir, label: dir}.removal(t.host, have))) // even an empty one hides the mirrors for any registry
		return all.result()
	}
	for _, name := range ours {
		all.add(t.planRemoval(filepath.Join(dir, name)))
	}
	return all.result()
}

func (t *hostsTree) planRemoval(path string) ([]resource.Change, error) {
	return planOwned(t.host, path, absent, "", 0)
}

// planCopy plans a copy of a file, with its mode unless it has a credential.
func (t *hostsTree) planCopy(from, to string) ([]resource.Change, error) {
	have, err := t.host.Stat(from)
	if err != nil {
		return nil, err
	}
	text, err := readText(t.host, from)
	if err != nil {
		return nil, err
	}
	old, _ := readText(t.host, to) // the write reports what cannot be read
	mode := resource.Mode(have.Mode & 0o644)
	if credentialIn(text) != "" {
		mode = resource.Mode(host.SecretFileMode)
	}
	return ownedFile{path: to, ensure: present, text: text, mode: &mode, whySecret: cmp.Or(credentialIn(text), credentialIn(old))}.plan(t.host)
}
