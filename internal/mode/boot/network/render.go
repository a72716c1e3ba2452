package network

import (
	"fmt"
	"io/fs"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// Renderer writes for one program. Its files have cloud-init's names, so they take the place of any that this has left.
type Renderer struct {
	Name string
	// Glob matches all of its files.
	Glob string
	Mode fs.FileMode
	// Prepare is run after a change before the network is up, and Activate after one later on.
	Prepare, Activate []string
	render            func(*Config) map[string]string
}

// The renderers.
var (
	Netplan = &Renderer{"netplan", netplanPath, 0o600, []string{"netplan", "generate"}, []string{"netplan", "apply"}, (*Config).forNetplan}
	Systemd = &Renderer{"systemd-networkd", networkdPrefix + "*", 0o644, nil, []string{"networkctl", "reload"}, (*Config).forNetworkd}
	Manager = &Renderer{"NetworkManager", managerPrefix + "*", 0o600, nil, []string{
		"sh", "-c", `nmcli connection reload && for file in ` + managerPrefix + `*; do nmcli --wait 0 connection up filename "$file"; done`,
	}, (*Config).forNetworkManager}
)

// Render returns the files for a Config that has been resolved, by path, and warns of what they leave out.
func (r *Renderer) Render(c *Config) map[string]string {
	if r == Netplan && c.netplan != nil {
		return map[string]string{netplanPath: header + string(c.netplan)}
	}
	c.root.Unread(func(n *yaml11.Node, suggestion string) {
		n.Note(diag.Warning, n.Path+" is not carried out", strings.TrimSpace("It is not written for "+r.Name+"."+suggestion))
	})
	files := r.render(c)
	for path, text := range files {
		files[path] = header + text
	}
	return files
}

const header = "# Written by trueup boot, and again when the platform's configuration changes.\n"

// ini builds a file of sections. A value that is empty, 0 or false is left out.
type ini struct{ strings.Builder }

func (f *ini) section(name string) *ini {
	f.WriteString("\n[" + name + "]\n")
	return f
}

func (f *ini) set(key, value string) *ini {
	if value != "" {
		f.WriteString(key + "=" + value + "\n")
	}
	return f
}

func number(n int) string { return when(n != 0, fmt.Sprint(n)) }

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func texts[T fmt.Stringer](values []T, keep func(T) bool) (all []string) {
	for _, value := range values {
		if keep == nil || keep(value) {
			all = append(all, value.String())
		}
	}
	return all
}
