package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"trueup/internal/clients/langpkg"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const virtualEnvironment resource.Kind = "virtual environment"

// A Python virtual environment, with pip. `pip_package` blocks fill it.
//
// One that is half built is finished. One whose Python has gone or has been upgraded to another release is
// rebuilt in place; the old release's packages stay on the disk, unused. A directory that holds anything
// else is an error. See [Language packages](language-packages.md).
//
//	python_venv "/opt/app" {
//	  python = "python3"
//	}
type pythonVenv struct {
	// Where it is. Missing parent directories are made.
	Path string `arg:"path,label,path"`
	// With `"absent"`, it is removed with its packages, and without a backup.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The interpreter, such as `"python3.12"`. An environment of another one is rebuilt. Without this, any
	// that works is kept, and a new one has `python3`.
	Python string `arg:"python,public"`
	// Who owns it, and runs its pip. Without this, the directory's owner.
	User string `arg:"user,public"`
	// Whether it also sees the system's packages. Without this, one that exists stays as it is, and a new one does not.
	SystemSitePackages *bool `arg:"system_site_packages"`
	// What the shell's prompt shows when a new environment is activated.
	Prompt string `arg:"prompt,public"`
	// Rebuild it for another `python` even if it has packages that were installed by hand. With `"absent"`, also
	// remove other files in it.
	Force bool `arg:"force" default:"false"`

	// The version of its Python, such as `"3.11.2"`.
	Version *string `out:"version"`

	declared resource.Declared
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Implier
} = (*pythonVenv)(nil)

func (v *pythonVenv) Validate(resource.Known) error {
	if resource.IsSystemDir(v.Path) {
		return resource.BadArg("path", "%s is a directory of the system; name one within it", v.Path)
	}
	return errors.Join(plainText("path", v.Path, ":"), checkProgram("python", v.Python), plainText("prompt", v.Prompt, "\"'`$\\"))
}

func (v *pythonVenv) Relations(resource.Known) resource.Relations {
	path := resource.Path.Named(v.Path)
	r := resource.Relations{
		Claims: []resource.Claim{{Thing: virtualEnvironment.Named(v.Path)}}, Offers: []resource.Thing{path},
		Wants: wantPath(v.Path, v.Ensure), Sweep: removalIf(v.Path, v.Ensure), Removal: v.Ensure == absent,
		Needs: slices.Concat(ownership{Owner: v.User}.needs(), []resource.Need{{Thing: path, Why: "destination"}, mountNeed(v.Path)},
			packageNeed("python3", "python3-venv", filepath.Base(v.python()), v.venvPackage())),
	}
	if filepath.IsAbs(v.Python) {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(v.Python), Why: "interpreter"})
	}
	return r
}

func (v *pythonVenv) SetDeclared(declared resource.Declared) { v.declared = declared }

// Manages keeps a purge out, and a recursive mode from making the environment's programs unusable.
func (v *pythonVenv) Manages(context.Context, *host.Reader) []resource.Managed {
	if v.Ensure == absent {
		return nil
	}
	owned := resource.Presence | ownership{Owner: v.User}.aspects(nil)
	return []resource.Managed{{Path: v.Path, Own: owned, Below: owned | resource.Permissions}}
}

// venvOutlook tells the blocks for an environment's packages what its own block has yet to do.
type venvOutlook struct {
	// startsEmpty means that the packages which it has now do not count. seesOthers means that the system's come or go.
	startsEmpty, seesOthers atomic.Bool
	// isBroken means that its Python does not run.
	isBroken atomic.Bool
}

func outlookOf(h *host.Reader, path string) *venvOutlook {
	return host.Shared(h, path, func() *venvOutlook { return &venvOutlook{} })
}

func (v *pythonVenv) python() string { return cmp.Or(v.Python, "python3") }

func (v *pythonVenv) venvPackage() string { return filepath.Base(v.python()) + "-venv" }

func (v *pythonVenv) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	outlook := outlookOf(h, v.Path)
	outlook.startsEmpty.Store(false)
	outlook.seesOthers.Store(false)
	have, err := langpkg.ReadVenv(h, v.Path)
	isVenv := err == nil
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if !isVenv {
		if stray, err := strayFile(h, v.Path); err != nil || stray != "" {
			return nil, cmp.Or(err, fmt.Errorf("%s is not a virtual environment, and holds %s, so it is left alone", v.Path, stray))
		}
	}
	if v.Ensure == absent {
		return one(v.planRemoval(ctx, h, have, isVenv))
	}
	owner, err := ownership{Owner: v.User}.lookUp(ctx, h, nil)
	if err != nil {
		return nil, err
	}
	var all steps
	summary := "create"
	if isVenv {
		all.add(one(v.planOwner(h, have, owner)))
		summary, err = v.diagnose(ctx, h, have)
	}
	if err != nil || summary == "" {
		return all.changes, cmp.Or(err, all.err)
	}
	if isVenv {
		all.add(nil, v.refusePackaged(ctx, h))
	}
	missing, err := v.missingPython(ctx, h)
	all.add(nil, err)
	if v.SystemSitePackages != nil {
		outlook.seesOthers.Store(have.SystemSitePackages != *v.SystemSitePackages)
		have.SystemSitePackages = *v.SystemSitePackages
	}
	all.then(resource.Change{
		Summary: summary, Missing: append(owner.missing, missing...),
		Makes: append(missingAbove(h, v.Path), resource.Path.Named(v.Path), resource.Path.Named(have.Interpreter())),
		Apply: func(ctx context.Context, w *host.Writer) error { return v.build(ctx, w, have) },
	})
	return all.result()
}

// strayFile returns something in a directory that venv does not make before its configuration, or "".
func strayFile(h *host.Reader, dir string) (string, error) {
	names, err := h.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		info, err := h.Stat(path)
		switch {
		case err != nil:
			return "", err
		case name == "lost+found", name == "lib64" && info.Target == "lib":
		case info.Kind != host.Directory:
			return path, nil
		default:
			if stray, err := strayFile(h, path); err != nil || stray != "" {
				return stray, err
			}
		}
	}
	return "", err
}

// diagnose says what an environment that exists needs, or returns "" for nothing.
func (v *pythonVenv) diagnose(ctx context.Context, h *host.Reader, have langpkg.Venv) (string, error) {
	owner, err := directoryOwner(ctx, h, v.Path)
	if err != nil && v.User == "" {
		return "", err
	}
	if err != nil { // it is about to be given to the user, and nothing in it is run as root until then
		owner = "nobody"
	}
	now, _ := langpkg.AskPython(ctx, h, have.Interpreter(), owner) // one that does not run is rebuilt
	isBroken := now.Version == ""
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	wanted := now
	if v.Python != "" || isBroken {
		wanted, _ = langpkg.AskPython(ctx, h, v.python(), "") // missingPython says what is wrong with it
	}
	if wanted.Release() != have.Built.Release() {
		outlookOf(h, v.Path).startsEmpty.Store(true)
	}
	outlookOf(h, v.Path).isBroken.Store(isBroken)
	switch {
	case isBroken && have.IsComplete(h):
		return "rebuild, since its Python " + have.Built.Release() + " no longer runs", nil
	case isBroken || have.Built.Version == "":
		return "finish the half-built environment", nil
	case now.Release() != have.Built.Release():
		return fmt.Sprintf("rebuild, since its Python has gone from %s to %s", have.Built.Release(), now.Release()), nil
	case wanted.Release() != now.Release():
		return fmt.Sprintf("rebuild with %s (was Python %s)", v.Python, now.Release()), v.refuseLoss(h, have)
	case wanted.Base != now.Base:
		return fmt.Sprintf("rebuild with %s (was the Python in %s)", v.Python, now.Base), nil
	case !have.IsComplete(h):
		return "finish the half-built environment", nil
	case v.SystemSitePackages != nil && *v.SystemSitePackages != have.SystemSitePackages:
		return fmt.Sprintf("set system_site_packages to %t", *v.SystemSitePackages), nil
	}
	v.Version = &now.Version
	return "", nil
}

// refuseLoss refuses to leave behind packages that nothing would install again.
func (v *pythonVenv) refuseLoss(h *host.Reader, have langpkg.Venv) error {
	lost := slices.DeleteFunc(have.InstalledByHand(h), func(name string) bool {
		_, isDeclared := v.declared.Claimant(resource.Kind("pip package").Named(name).In(v.Path))
		return isDeclared
	})
	if len(lost) == 0 || v.Force {
		return nil
	}
	return fmt.Errorf("with %s, %s would lose what was installed by hand: %s; declare that, or set force = true", v.Python, v.Path, firstFew(lost))
}

func (v *pythonVenv) refusePackaged(ctx context.Context, h *host.Reader) error {
	owner, err := langpkg.PackageOf(ctx, h, filepath.Join(v.Path, langpkg.VenvConfig))
	if owner != "" {
		return fmt.Errorf("%s belongs to the system's package %s, so it is left alone; use a package block", v.Path, owner)
	}
	return err
}

func (v *pythonVenv) missingPython(ctx context.Context, h *host.Reader) ([]resource.Requirement, error) {
	if missing := missingInterpreter(h, v.python(), v.venvPackage()); missing != nil {
		return missing, nil
	}
	python, err := langpkg.AskPython(ctx, h, v.python(), "")
	if err != nil || python.CanMakeVenv {
		return nil, err
	}
	problem := v.python() + " cannot make a virtual environment; declare the package " + v.venvPackage()
	return []resource.Requirement{{Thing: resource.Package.Named(v.venvPackage()), Problem: problem}}, nil
}

func (v *pythonVenv) build(ctx context.Context, w *host.Writer, venv langpkg.Venv) error {
	if err := w.MkdirAll(v.Path); err != nil {
		return err
	}
	if err := v.giveToUser(ctx, w); err != nil {
		return err
	}
	owner, err := directoryOwner(ctx, w.Reader, v.Path)
	if err != nil {
		return err
	}
	python := v.python()
	if v.Python == "" { // one that works keeps its Python
		now, err := langpkg.AskPython(ctx, w.Reader, venv.Interpreter(), owner)
		if own, _ := filepath.EvalSymlinks(venv.Interpreter()); err == nil && now.CanMakeVenv && !strings.HasPrefix(own, v.Path+"/") {
			python = own
		}
	}
	return venv.Build(ctx, w, python, cmp.Or(v.User, owner), v.Prompt)
}

// ownedPaths returns the tops of the trees that belong to the user, and the directory itself unless another block says whose it is.
func (v *pythonVenv) ownedPaths(h *host.Reader) (dir string, trees []string, err error) {
	dir, err = h.RealDir(v.Path)
	if err != nil {
		return "", nil, err
	}
	names, err := h.List(dir)
	for _, name := range names {
		if langpkg.IsVenvPart(name) {
			trees = append(trees, filepath.Join(dir, name))
		}
	}
	if _, isDeclared := v.declared.Claimant(resource.Path.Named(v.Path)); isDeclared {
		dir = ""
	}
	return dir, trees, err
}

// planOwner looks only where pip adds entries, which is enough to find what another user has installed.
func (v *pythonVenv) planOwner(h *host.Reader, have langpkg.Venv, owner attrs) (*resource.Change, error) {
	if v.User == "" {
		return nil, nil
	}
	dir, paths, err := v.ownedPaths(h)
	if err != nil {
		return nil, err
	}
	if dir != "" {
		paths = append(paths, dir)
	}
	for _, parent := range []string{filepath.Join(v.Path, "bin"), have.SitePackages(h)} {
		names, _ := h.List(parent) // a half-built one has none
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "__pycache__" }) {
			paths = append(paths, filepath.Join(parent, name))
		}
	}
	for _, path := range paths {
		info, err := h.Stat(path)
		if err != nil {
			return nil, err
		}
		if owner.UID == nil || info.UID != *owner.UID {
			return &resource.Change{Summary: "give it to " + v.User, Missing: owner.missing, Apply: v.giveToUser}, nil
		}
	}
	return nil, nil
}

func (v *pythonVenv) giveToUser(ctx context.Context, w *host.Writer) error {
	if v.User == "" {
		return nil
	}
	account, err := w.LookupUser(ctx, v.User)
	if err != nil || account == nil {
		return cmp.Or(err, errors.New(noAccount(resource.User, v.User).Problem))
	}
	owner := host.Attrs{UID: &account.UID, GID: &account.GID}
	dir, paths, err := v.ownedPaths(w.Reader)
	if err == nil && dir != "" {
		err = w.SetAttrs(dir, owner)
	}
	for ; err == nil && len(paths) > 0; paths = paths[1:] {
		err = w.SetAttrs(paths[0], owner)
		if info, _ := w.Stat(paths[0]); err == nil && info.Kind == host.Directory { // SetAttrs has just found it
			var names []string
			names, err = w.List(paths[0])
			for _, name := range names {
				paths = append(paths, filepath.Join(paths[0], name))
			}
		}
	}
	return err
}

func (v *pythonVenv) planRemoval(ctx context.Context, h *host.Reader, have langpkg.Venv, isVenv bool) (*resource.Change, error) {
	if !isVenv {
		return nil, nil
	}
	info, err := h.Stat(v.Path)
	if err != nil {
		return nil, err
	}
	if info.Kind == host.Symlink {
		return nil, fmt.Errorf("%s is a symlink to %s, which is not followed; declare the real path", v.Path, info.Target)
	}
	files, err := listRemovals(h, v.Path, info, nil)
	if err != nil {
		return nil, err
	}
	names, err := h.List(v.Path)
	others := append(slices.DeleteFunc(names, langpkg.IsVenvPart), have.AddedPrograms(h)...)
	if len(others) > 0 && !v.Force {
		return nil, fmt.Errorf("%s also holds %s; set force = true to remove that too", v.Path, firstFew(others))
	}
	// The configuration goes last, so that a removal which is cut off is still known for an environment's.
	config := resource.FileChange{Path: filepath.Join(v.Path, langpkg.VenvConfig), Kind: host.Absent}
	files = slices.DeleteFunc(files, func(file resource.FileChange) bool { return file.Path == config.Path })
	files = slices.Insert(files, len(files)-1, config)
	remove := func(ctx context.Context, w *host.Writer) error {
		for _, file := range files {
			if err := cmp.Or(context.Cause(ctx), w.Remove(file.Path)); err != nil {
				return err
			}
		}
		return nil
	}
	change := &resource.Change{Summary: "remove", Removes: []resource.Thing{resource.Path.Named(v.Path)}, Apply: remove}
	return change, cmp.Or(err, v.refusePackaged(ctx, h))
}
