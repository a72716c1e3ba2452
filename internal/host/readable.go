package host

import "path/filepath"

// EveryoneReads reports whether every user may read a file of the given mode at path. A directory on
// the way that does not exist yet counts as open.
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
		if err != nil || (info.Kind == Directory && info.Mode&0o001 == 0) {
			return false, err
		}
	}
	return true, nil
}
