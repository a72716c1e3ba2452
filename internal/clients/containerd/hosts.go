package containerd

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Hosts is a hosts.toml: the mirrors of a registry, and how to reach the registry itself.
type Hosts struct {
	// Server has the settings of the last resort, which is the registry unless it has a `server`.
	Server  Settings
	Mirrors []Mirror
}

// Mirror is a host that is tried before the server.
type Mirror struct {
	URL      string
	Settings Settings
}

const hostTable Key = "host"

// ParseHosts reads a hosts.toml, with its mirrors in their order.
func ParseHosts(text string) (Hosts, error) {
	all, err := Parse(text)
	if err != nil {
		return Hosts{}, err
	}
	var urls []string
	var parser unstable.Parser
	parser.Reset([]byte(strings.TrimPrefix(text, "\ufeff")))
	for parser.NextExpression() {
		if table := parser.Expression(); table.Kind == unstable.Table {
			if names := table.Key(); names.Next() && Key(names.Node().Data) == hostTable && names.Next() {
				urls = append(urls, string(names.Node().Data))
			}
		}
	}
	hosts := Hosts{Server: Merged(all)}
	hosts.Server.Drop(hostTable)
	for _, url := range append(urls, all.Tables(hostTable)...) {
		if hosts.Index(url) < 0 {
			hosts.Mirrors = append(hosts.Mirrors, Mirror{URL: url, Settings: all.Below(hostTable.In(url))})
		}
	}
	return hosts, nil
}

// Below returns what a table holds, as settings of their own.
func (s Settings) Below(table Key) Settings {
	inner := Settings{}
	for key, value := range s {
		if key != table && key.Within(table) {
			inner[key[len(table)+len(separator):]] = value
		}
	}
	return inner
}

// Index returns the place of a mirror, or -1.
func (h Hosts) Index(url string) int {
	return slices.IndexFunc(h.Mirrors, func(m Mirror) bool { return strings.TrimSuffix(m.URL, "/") == strings.TrimSuffix(url, "/") })
}

// WithoutFallback returns the hosts with the last mirror in the registry's place, so that this is never asked.
func (h Hosts) WithoutFallback() Hosts {
	if len(h.Mirrors) == 0 {
		return h
	}
	last := h.Mirrors[len(h.Mirrors)-1]
	server := maps.Clone(last.Settings)
	server["server"] = ValueOf(last.URL)
	return Hosts{Server: server, Mirrors: h.Mirrors[:len(h.Mirrors)-1]}
}

// Equal reports whether both say the same.
func (h Hosts) Equal(other Hosts) bool { return h.Text() == other.Text() }

// Text returns the file. Each mirror is encoded alone, since together they would be sorted.
func (h Hosts) Text() string {
	var parts []string
	if len(h.Server) > 0 {
		parts = append(parts, h.Server.Text())
	}
	for _, mirror := range h.Mirrors {
		table := Settings{}
		for key, value := range mirror.Settings {
			table[hostTable.In(mirror.URL, string(key))] = value
		}
		text := strings.TrimPrefix(table.Text(), "[host]\n")
		if len(table) == 0 {
			text = fmt.Sprintf("[host.%s]\n", ValueOf(mirror.URL))
		}
		parts = append(parts, text)
	}
	if len(h.Mirrors) == 0 { // 1.x discards a file without this table
		parts = append(parts, "[host]\n")
	}
	return strings.Join(parts, "\n")
}

// RegistryOf returns the registry that a directory is for.
func RegistryOf(dir string) string {
	if dir == "_default" {
		return "*"
	}
	if stem, hasPort := strings.CutSuffix(dir, "_"); hasPort && strings.Contains(stem, "_") {
		i := strings.LastIndex(stem, "_")
		return stem[:i] + ":" + stem[i+1:]
	}
	return dir
}
