package langpkg

import (
	"encoding/csv"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// Sort tells what venv and pip have put into the environment from the rest. own has full paths in an order in which they can be
// removed, with the records and the configuration last, so that a removal which is cut off can be finished. others are relative.
func (v Venv) Sort(h *host.Reader) (own, others []string, err error) {
	s := venvSorter{Venv: v, host: h, recorded: v.recordedFiles(h)}
	if _, err := s.visit(v.Path); err != nil {
		return nil, nil, err
	}
	return slices.Concat(s.files, s.records, s.dirs, []string{filepath.Join(v.Path, VenvConfig)}), s.others, nil
}

type venvSorter struct {
	Venv
	host                         *host.Reader
	recorded                     map[string]bool
	files, records, dirs, others []string
}

// generated matches, within an environment, the files that no package's record lists.
var generated = lazy.Regexp(`^(lib64|\.gitignore|\.lock|CACHEDIR\.TAG)$|^(lib|bin)/(.*/)?__pycache__/[^/]*\.pyc$|` +
	`^lib/[^/]*/site-packages/([^/]*\.(dist|egg)-info(/.*)?|[^/]*\.egg-link|easy-install\.pth|_virtualenv\.(py|pth)|[^/]*\.virtualenv)$`)

// visit sorts what is in a directory, and reports whether all of that is the environment's own.
func (s *venvSorter) visit(dir string) (bool, error) {
	names, err := s.host.List(dir)
	count := len(s.others)
	for _, name := range names {
		path := filepath.Join(dir, name)
		relative := strings.TrimPrefix(path, s.Path+"/")
		top, _, _ := strings.Cut(relative, "/")
		info, err := s.host.Stat(path)
		if err != nil {
			return false, err
		}
		switch {
		case relative == VenvConfig:
		case info.Kind == host.Directory && (IsVenvPart(top) || s.recorded[path]):
			if isOwn, err := s.visit(path); err != nil {
				return false, err
			} else if isOwn {
				s.dirs = append(s.dirs, path)
			}
		case (name == "RECORD" || name == "installed-files.txt") && generated().MatchString(relative):
			s.records = append(s.records, path)
		case s.recorded[path] || generated().MatchString(relative) || (filepath.Dir(relative) == "bin" && ownProgram().MatchString(name)):
			s.files = append(s.files, path)
		default:
			s.others = append(s.others, relative)
		}
	}
	return len(s.others) == count, err
}

// recordedFiles returns the paths that the packages' records list, also an earlier Python's, and the directories above them.
func (v Venv) recordedFiles(h *host.Reader) map[string]bool {
	recorded := map[string]bool{}
	lib := filepath.Join(v.Path, "lib")
	releases, _ := h.List(lib) // what cannot be read counts as somebody else's
	for _, release := range releases {
		site := filepath.Join(lib, release, "site-packages")
		names, _ := h.List(site)
		for _, name := range names {
			base := site
			list := "RECORD"
			if strings.HasSuffix(name, ".egg-info") {
				base = filepath.Join(site, name)
				list = "installed-files.txt"
			} else if !strings.HasSuffix(name, ".dist-info") {
				continue
			}
			data, _ := h.ReadFile(filepath.Join(site, name, list))
			rows, _ := csv.NewReader(strings.NewReader(string(data))).ReadAll()
			for _, row := range rows {
				for path := filepath.Join(base, row[0]); !recorded[path]; path = filepath.Dir(path) {
					recorded[path] = true
				}
			}
		}
	}
	return recorded
}
