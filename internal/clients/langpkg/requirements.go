package langpkg

import (
	"errors"
	"path/filepath"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

var includedFile = lazy.Regexp(`(?m)^[ \t]*(?:-[rc]|--requirement|--constraint)[ \t=]*["']?([^\s"']+)`)

// ReadRequirements adds a requirements file, and those that it includes, to the Files. It leaves out what
// has another owner than the first, who could otherwise have us read any file for them. pip reads those itself.
func (q *Query) ReadRequirements(h *host.Reader, path string) error {
	_, first := describe(h, path)
	if q.Files == nil {
		q.Files = map[string][]byte{}
	}
	for paths := []string{path}; len(paths) > 0; paths = paths[1:] {
		resolved, info := describe(h, paths[0])
		if _, seen := q.Files[paths[0]]; seen || info.Kind != host.File || info.UID != first.UID {
			continue
		}
		data, err := h.Content(resolved, info).ReadAll()
		if errors.Is(err, host.ErrPending) {
			return err
		}
		if err != nil { // pip says why
			continue
		}
		q.Files[paths[0]] = data
		for _, match := range includedFile().FindAllSubmatch(data, -1) {
			included := string(match[1])
			if !filepath.IsAbs(included) {
				included = filepath.Join(filepath.Dir(paths[0]), included)
			}
			paths = append(paths, included)
		}
	}
	return nil
}

// describe follows trusted links. What it cannot see has no Kind.
func describe(h *host.Reader, path string) (string, host.Info) {
	resolved, err := h.RealPath(path)
	if err != nil {
		return "", host.Info{}
	}
	info, _ := h.Stat(resolved)
	return resolved, info
}
