package ansible

import (
	"slices"

	"trueup/internal/compat/yaml11"
	"trueup/internal/input/inventory"
)

// Ansible's own tags, for a value that is encrypted and for one that is no template.
const (
	vaultTag  = "!vault"
	unsafeTag = "!unsafe"
)

func parse(findings *yaml11.Findings, path string, text []byte) *yaml11.Node {
	return findings.Parse(yaml11.Source{Name: path, Text: text, Tags: []string{vaultTag, unsafeTag}})
}

// field returns the value of exactly that key, or nil.
func field(n *yaml11.Node, key string) *yaml11.Node {
	for _, pair := range n.Pairs {
		if pair.Key.Text == key {
			return pair.Value
		}
	}
	return nil
}

// isYAML tells Ansible's YAML, or the same as JSON, from a Salt roster and from our own JSON.
func isYAML(file inventory.File) bool {
	root := parse(&yaml11.Findings{}, file.Path, file.Text)
	if !root.Is(yaml11.Map) {
		return false
	}
	hasGroup := field(root, "plugin").Is(yaml11.String)
	for _, pair := range root.Pairs {
		if field(pair.Value, "host") != nil {
			return false
		}
		has := func(key string) bool { return field(pair.Value, key) != nil }
		isOurs := slices.Contains([]string{"values", "exports", "group", "host"}, pair.Key.Text)
		hasGroup = hasGroup || (!isOurs && slices.ContainsFunc([]string{"hosts", "children", "vars"}, has))
	}
	return hasGroup
}

func (f *fleet) readYAML(file inventory.File) {
	root := parse(&f.findings, file.Path, file.Text) // isYAML has read it
	if plugin := field(root, "plugin"); plugin.Is(yaml11.String) {
		f.errorAt(plugin.Place, "Cannot read the inventory",
			"It configures a plugin of Ansible's, and trueup runs none. Save its hosts with ansible-inventory --list --yaml --export.")
		return
	}
	for _, pair := range root.Pairs {
		f.readGroup(pair)
	}
}

func (f *fleet) readGroup(named yaml11.Pair) *member {
	g := f.group(named.Key.Text, named.Key.Place)
	for _, part := range named.Value.Entries() {
		var entries []yaml11.Pair
		if part.Value.Is(yaml11.String) { // one name may stand alone
			entries = []yaml11.Pair{{Key: part.Value, Value: part.Value.Like(yaml11.Null, "")}}
		} else {
			entries = part.Value.Entries()
		}
		if !slices.Contains([]string{"hosts", "children", "vars"}, part.Key.Text) {
			f.errorAt(part.Key.Place, "Invalid group", "The group "+g.name+" has "+part.Key.Text+", but takes only hosts, children and vars.")
			continue
		}
		for _, entry := range entries {
			switch part.Key.Text {
			case "hosts":
				f.addHosts(g.name, entry.Key.Text, entry.Key.Place, entry.Value.Entries())
			case "children":
				f.addChild(g.name, f.readGroup(entry), entry.Key.Place)
			default:
				f.setGroupVariable(g, entry.Key.Text, entry.Value)
			}
		}
	}
	return g
}
