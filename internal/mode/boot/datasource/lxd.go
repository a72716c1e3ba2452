package datasource

import (
	"cmp"
	"context"
	"io/fs"
	"net"
	"os"
	"path"
	"slices"

	"trueup/internal/compat/yaml11"
)

// lxdSocket returns the socket on which LXD or Incus serves its guest, or "".
func (m *Machine) lxdSocket() string {
	for _, name := range []string{"/dev/lxd/sock", "/dev/incus/sock"} {
		if info, err := os.Stat(m.path(name)); err == nil && info.Mode()&fs.ModeSocket != 0 {
			return m.path(name)
		}
	}
	return ""
}

// isLXD also knows a virtual machine by its board, since its agent may not have made the socket yet.
func (m *Machine) isLXD() bool {
	return m.lxdSocket() != "" || slices.Contains([]string{"LXD", "Incus"}, m.dmi("board_name"))
}

func (m *Machine) lxd() *Source { return &Source{Fetch: m.fetchLXD} }

func (m *Machine) fetchLXD(ctx context.Context, _ *Data) (*Data, error) {
	s := &service{Machine: m, bases: []string{"http://lxd"}, timeout: 10, pause: 1, patience: 60}
	s.dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", cmp.Or(m.lxdSocket(), m.path("/dev/lxd/sock")))
	}
	f := &files{read: s.reader(ctx, "/1.0/")}
	metadata := f.required("meta-data")
	routes := decodeJSON[[]string](f, "the list of settings", f.required("config"))
	// setting returns the first of some settings that the instance has.
	setting := func(names ...string) []byte {
		for _, name := range names {
			if slices.ContainsFunc(routes, func(route string) bool { return path.Base(route) == name }) {
				return f.optional("config/" + name)
			}
		}
		return nil
	}
	var data *Data
	withYAML(f, "meta-data", metadata, func(n *yaml11.Node) {
		withYAML(f, "user.meta-data", setting("user.meta-data"), func(own *yaml11.Node) {
			if n.Is(yaml11.Map) {
				for _, pair := range own.Entries() {
					n.Set(pair.Key.Text, pair.Value)
				}
			}
			data = fromMetadata(f, "lxd", n)
		})
	})
	if f.err != nil {
		return nil, f.err
	}
	data.InstanceID = f.identity(data.InstanceID)
	data.UserData = setting("cloud-init.user-data", "user.user-data")
	data.VendorData = setting("cloud-init.vendor-data", "user.vendor-data")
	data.Network = setting("cloud-init.network-config", "user.network-config")
	return data, f.err
}
