package run

import (
	"fmt"
	"path/filepath"
	"strings"

	"trueup/engine/internal/graph"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

// checkSweep refuses a removal, a purge or a recursive change that on this machine would reach a system
// directory or the state directory.
func (r *runner) checkSweep(t *turn) error {
	sweep := t.node.Sweep
	if related, ok := t.resource.(resource.Related); ok && t.node.IsLate() {
		sweep = related.Relations(resource.Known{}).Sweep
		if err := t.node.CheckSweep(sweep); err != nil {
			return err
		}
	}
	if sweep.Path == "" {
		return nil
	}
	top := r.realPath(sweep.Path)
	if sweep.Removes { // a link goes, and not what it leads to
		top = filepath.Join(r.realPath(filepath.Dir(sweep.Path)), filepath.Base(sweep.Path))
	}
	if err := graph.CheckSystemDir(sweep, top); err != nil {
		return err
	}
	for _, dir := range r.stateDirNames() {
		if reaches(sweep, top, dir) || reaches(sweep, sweep.Path, dir) {
			return r.takesStateDir(sweep.Path)
		}
	}
	return nil
}

// checkRemovals refuses changes that remove the state directory, where only the machine could tell that they would.
func (r *runner) checkRemovals(changes []resource.Change) error {
	var names []string
	for _, change := range changes {
		for _, file := range change.Files {
			if file.Kind != host.Absent {
				continue
			}
			if names == nil {
				names = r.stateDirNames()
			}
			if file.Path == names[0] || file.Path == names[1] {
				return r.takesStateDir(change.Files[len(change.Files)-1].Path)
			}
		}
	}
	return nil
}

func (r *runner) takesStateDir(path string) error {
	return fmt.Errorf("to remove, purge or change all of %s would take the state directory %s, with its backups; "+
		"keep that elsewhere, or exclude it from a purge or a recursive change", path, r.Journal.Dir())
}

// stateDirNames returns the state directory as it is named, and without links.
func (r *runner) stateDirNames() []string {
	dir := string(r.Journal.Dir())
	return []string{dir, r.realPath(dir)}
}

func (r *runner) realPath(path string) string {
	resolved, err := r.Host.RealPath(path)
	if err != nil { // the resource's Plan says what is wrong with it
		return path
	}
	return resolved
}

// reaches reports whether a sweep that starts at top gets to a state directory, or to one of its parts.
func reaches(sweep resource.Sweep, top, dir string) bool {
	if lang.Within(dir, top) {
		rel, _ := filepath.Rel(top, dir) // both are absolute
		return rel == "." || sweep.Spares == nil || !sweep.Spares(rel)
	}
	below, isBelow := strings.CutPrefix(top, dir+"/")
	part, _, _ := strings.Cut(below, "/")
	return isBelow && statedir.IsOwn(part)
}
