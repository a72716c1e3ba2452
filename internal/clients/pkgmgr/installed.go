package pkgmgr

import "context"

// Installed returns the version of every package that is installed, by name.
func (m *Manager) Installed(ctx context.Context) (map[string]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	db, err := m.database(ctx)
	if err != nil {
		return nil, err
	}
	versions := map[string]string{}
	for name, p := range db.packages {
		if p.State == Installed {
			versions[name] = p.Version
		}
	}
	return versions, nil
}
