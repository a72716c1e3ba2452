package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Module is what dnf has noted of one.
type Module struct {
	// State is "enabled", "disabled", or "" for a module that is at its default.
	State  string `toml:"state"`
	Stream string `toml:"enabled_stream"`
}

var errNoModules = errors.New("only dnf has modules")

// Module reads a module's state. dnf 4 has a file for each, and dnf 5 one for all.
func (m *Manager) Module(name string) (Module, error) {
	d, isDnf := m.backend.(*dnf)
	if !isDnf {
		return Module{}, errNoModules
	}
	file := "/etc/dnf/modules.d/" + name + ".module"
	if d.isVersion5() {
		file = "/usr/lib/sysimage/libdnf5/modules.toml"
	}
	data, err := m.host.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Module{}, err
	}
	if d.isVersion5() {
		var all struct{ Modules map[string]Module }
		if err := toml.Unmarshal(data, &all); err != nil {
			return Module{}, fmt.Errorf("read %s: %w", file, err)
		}
		found := all.Modules[name]
		return Module{State: strings.TrimPrefix(strings.ToLower(found.State), "available"), Stream: found.Stream}, nil
	}
	fields := fieldsOf(string(data))
	return Module{State: fields["state"], Stream: fields["stream"]}, nil
}

// ChangeModule has dnf enable, disable or reset a module.
func (m *Manager) ChangeModule(ctx context.Context, verb, spec string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	d, isDnf := m.backend.(*dnf)
	if !isDnf {
		return errNoModules
	}
	if err := m.refreshIfPossible(ctx); err != nil {
		return err
	}
	defer m.forgetIndexes()
	return d.change(ctx, "--setopt=module_stream_switch=true", "module", verb, spec)
}
