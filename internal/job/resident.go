package job

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/input/sources"
	"trueup/internal/lang"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

// Resident is states that stay loaded, as a watch needs. After their first run, they and all that they
// read stay as they were, whatever becomes of their files.
type Resident struct {
	*engine.Resident
	// Dir is their state directory.
	Dir statedir.Dir

	spec  Spec
	tree  *Tree
	store *sources.Store
	files *pinnedFiles
	// notes are the warnings of the load, for the report of the first run.
	notes []diag.Diagnostic
	// isCopy means that they were loaded from memory, and so are not what their source has now.
	isCopy bool
}

// LoadResident fetches and loads states. They are nil if any diagnostic is an error.
func LoadResident(ctx context.Context, spec Spec, settings engine.Settings) (*Resident, []diag.Diagnostic) {
	r := &Resident{spec: spec, store: NewStore(settings.StateDir, settings.Plan), files: newPinnedFiles(os.DirFS("/"))}
	r.tree, r.notes = Here(ctx, spec, r.store)
	if r.tree != nil && r.tree.Translation != nil {
		r.notes = diag.Failure("Cannot watch", errors.New(spec.Path+" is not HCL; trueup import translates it"))
	} else if r.tree != nil {
		r.tree.Files = r.files
		r.load(settings)
	}
	if diag.HasErrors(r.notes) {
		r.Close()
		return nil, r.notes
	}
	return r, nil
}

func (r *Resident) load(settings engine.Settings) {
	var diags []diag.Diagnostic
	r.Resident, diags = engine.LoadResident(r.tree.Source)
	r.notes = append(r.notes, diags...)
	if r.Resident == nil {
		return
	}
	var err error
	r.Dir, err = statedir.Choice{Flag: settings.StateDir, Declared: r.StateDir()}.Resolve()
	if err != nil {
		r.notes = append(r.notes, diag.Failure("No state directory", err)...)
	}
}

// Reload loads the same states again, from memory and with the machine's present facts. They take the place of r,
// which is not to be closed.
func (r *Resident) Reload(settings engine.Settings) (*Resident, []diag.Diagnostic) {
	tree := *r.tree
	tree.Locate = func(source, checksum string) (string, error) {
		if !lang.IsURL(source) {
			return source, nil
		}
		path, _, err := r.store.Locate(context.Background(), source, checksum) // it has them all
		return path, err
	}
	again := &Resident{spec: r.spec, tree: &tree, store: r.store, files: r.files, isCopy: true}
	again.load(settings)
	if diag.HasErrors(again.notes) {
		return nil, again.notes
	}
	return again, nil
}

// Path is the path or the URL that the states were loaded from.
func (r *Resident) Path() string { return r.spec.Path }

// IsCopy reports whether the states were loaded from memory.
func (r *Resident) IsCopy() bool { return r.isCopy }

// Close removes what was fetched only for these states.
func (r *Resident) Close() { r.store.Close() }

// Run is the engine's, which also tells the store of fetched states how a full run has gone.
func (r *Resident) Run(ctx context.Context, pass engine.Pass, settings engine.Settings, hooks engine.Hooks) engine.Passed {
	if pass.Drifted != nil {
		return r.Resident.Run(ctx, pass, settings, hooks)
	}
	hooks.RecordChanges = r.store.Begin
	passed := r.Resident.Run(ctx, pass, settings, hooks)
	r.files.freeze(r.Touches)
	report := passed.Report
	report.Prepend(r.notes)
	r.store.Describe(report)
	appliedPart := report.Success && len(pass.Held) > 0
	if !passed.Declined && !r.isCopy && !appliedPart {
		if err := judgeRevisions(r.store, r.spec, settings, report); err != nil {
			report.Fail("Cannot record the revision", err)
		}
	}
	report.Conclude()
	return passed
}

// Revisions lists what was fetched for the states.
func (r *Resident) Revisions() (revisions []string) {
	var report event.Report
	r.store.Describe(&report)
	for _, source := range report.Sources {
		revisions = append(revisions, source.Revision)
	}
	return revisions
}

// LastEdit returns when the latest of the states' own files was changed, as they are on the disk now.
// Those are the files of values, and what was read in or below a module's directory.
func (r *Resident) LastEdit() (last time.Time) {
	read := r.files.files()
	modules := map[string]bool{}
	for _, path := range read {
		if engine.IsStateFile(filepath.Base(path)) {
			modules[filepath.Dir(path)] = true
		}
	}
	isMachines := func(path string) bool {
		inModule := slices.ContainsFunc(slices.Collect(resource.Ancestors(path)), func(dir string) bool { return modules[dir] })
		return !inModule || r.Touches(path)
	}
	for _, path := range slices.Concat(slices.DeleteFunc(read, isMachines), r.tree.NotStates) {
		var st unix.Stat_t
		if unix.Stat(path, &st) != nil { // whatever named it has been edited too
			continue
		}
		if changed := time.Unix(st.Ctim.Unix()); changed.After(last) {
			last = changed
		}
	}
	return last
}

// IsOverriddenBy reports whether a run is somebody's apply of this set of states, or a limited one of what may be.
func (r *Resident) IsOverriddenBy(other engine.Recent) bool {
	if other.Scope == nil || other.Scope.IsWatch {
		return false
	}
	return engine.IsSameSet(*other.Scope, r.Scope(r.Dir)) || (other.Scope.IsLimited && r.Outdates(other))
}

// Outdates reports whether another run may have applied a later version of these states, so that they must
// be loaded again before they judge the machine. Fetched states may also have come by a push, or from a clone.
func (r *Resident) Outdates(other engine.Recent) bool {
	switch {
	case other.Undid != "" || (other.Report != nil && other.Report.Command == engine.RepairCommand):
		return false
	case other.Scope != nil && other.Scope.IsLimited && other.Scope.Name != "" && other.Scope.Name != r.Scope(r.Dir).Name:
		return false
	case other.Report == nil:
		return true
	case r.tree.Top != "":
		return other.Report.Summary.Changed > 0 || lang.Within(other.States, filepath.Dir(r.tree.Top))
	}
	theirs := realPath(other.States)
	ours := realPath(r.Name())
	return lang.Within(theirs, ours) || lang.Within(ours, theirs)
}

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
