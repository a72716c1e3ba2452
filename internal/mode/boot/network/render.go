package network

import (
	"fmt"
	"io/fs"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// Renderer writes the configuration for one program. Its files have cloud-init's names, so they replace
// any that cloud-init has left.
type Renderer struct {
	Name string
	// Glob matches all of its files.
	Glob string
	Mode fs.FileMode
	// Prepare is the command to run after a change if the network is not up yet, and Activate if it is.
	Prepare, Activate []string
	// Release is the command to run while the old files are still there, if the network is up.
	Release []string
	// Check is a command that fails and names a file if the program rejects it. It leaves the running network alone.
	Check  []string
	render func(*Config) map[string]string
}

// The renderers.
var (
	Netplan = &Renderer{
		Name:     "netplan",
		Glob:     netplanPath,
		Mode:     0o600,
		Prepare:  []string{"netplan", "generate"},
		Activate: []string{"sh", "-c", "netplan apply || { netplan generate && " + restartNetworkd + "; }"},
		Check:    []string{"netplan", "generate"},
		render:   (*Config).forNetplan,
	}
	Systemd = &Renderer{
		Name:     "systemd-networkd",
		Glob:     networkdPrefix + "*",
		Mode:     0o644,
		Activate: []string{"sh", "-c", "networkctl reload || " + restartNetworkd},
		render:   (*Config).forNetworkd,
	}
	Manager = &Renderer{
		Name:     "NetworkManager",
		Glob:     managerPrefix + "*",
		Mode:     0o600,
		Activate: []string{"sh", "-c", activateConnections},
		render:   (*Config).forNetworkManager,
	}
	Ifupdown = &Renderer{
		Name:     "ifupdown",
		Glob:     ifupdownPath,
		Mode:     0o644,
		Release:  []string{"sh", "-c", releaseInterfaces},
		Activate: []string{"ifup", "--all", "--no-loopback", "--interfaces", ifupdownPath},
		render:   (*Config).forIfupdown,
	}
)

// restartNetworkd is for a boot in which D-Bus, which networkctl needs, has not started yet.
const restartNetworkd = "systemctl restart systemd-networkd.service"

// releaseInterfaces names the links, since ifdown --all would also take down those of other files.
const releaseInterfaces = `ifdown --interfaces ` + ifupdownPath + ` $(ifquery --list --no-loopback --interfaces ` + ifupdownPath + `)`

const activateConnections = `nmcli connection reload && for file in ` + managerPrefix +
	`*; do nmcli --wait 0 connection up filename "$file"; done`

// Render returns the files for a Config that has been resolved, by path, and warns of what they leave out.
func (r *Renderer) Render(c *Config) map[string]string {
	if c.netplan != nil {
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

// ini builds a file of sections. A key whose value is empty is left out.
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

// number returns a number as text, or "" for 0.
func number(n int) string { return when(n != 0, fmt.Sprint(n)) }

// labelled returns a value behind its label, or "" for an empty value.
func labelled(label, value string) string { return when(value != "", label+" "+value) }

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// texts returns the text of each value that keep accepts, or of all if keep is nil.
func texts[T fmt.Stringer](values []T, keep func(T) bool) (all []string) {
	for _, value := range values {
		if keep == nil || keep(value) {
			all = append(all, value.String())
		}
	}
	return all
}
