package pkgmgr

import (
	"fmt"
	"path/filepath"

	"trueup/internal/host"
)

// Busy says which of the package manager's locks is held, and by whom. It is "" if none is, or there is no manager.
func Busy(h *host.Reader) string {
	m, err := For(h, "")
	if err != nil {
		return ""
	}
	path, pid := m.holder()
	if path == "" {
		return ""
	}
	return fmt.Sprintf("%s, which %s holds", path, describeProcess(pid))
}

func (find lockFinder) holder() (path string, pid int) { return find() }

// noticeDatabase tells the Reader's Observer of the files that the database is in.
func (m *Manager) noticeDatabase() {
	if m.host == nil || !m.host.IsObserved() {
		return
	}
	for _, glob := range m.watched().database {
		paths, _ := filepath.Glob(glob) // the patterns are ours
		for _, path := range paths {
			m.host.NoticePath(path, true)
		}
	}
}
