package host

import "path/filepath"

// EveryoneReads reports whether every user may read a file of the given mode at path. A directory on
// the way that does not exist yet counts as open, and so does a temporary one, which is closed by habit.
func (r *Reader) EveryoneReads(path string, mode uint32) (bool, error) {
	if mode&0o004 == 0 {
		return false, nil
	}
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		info, err := r.Stat(dir)
		if err == nil && info.Kind == Symlink {
			dir, err = r.RealPath(dir)
			if err == nil {
				info, err = r.Stat(dir)
			}
		}
		if err != nil || (info.Kind == Directory && info.Mode&0o001 == 0 && !r.isTemporary(dir)) {
			return false, err
		}
	}
	return true, nil
}

// isTemporary reports whether a directory lies right in one such as /tmp.
func (r *Reader) isTemporary(dir string) bool {
	const stickyAndOpen = 0o1002
	parent, err := r.Stat(filepath.Dir(dir))
	return err == nil && parent.Mode&stickyAndOpen == stickyAndOpen
}
