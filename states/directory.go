package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"trueup/internal/host"
	"trueup/internal/lang/pyregexp"
	"trueup/internal/resource"
)

// A directory, and optionally all that is in it.
//
// `source`, `recursive` and `purge` leave alone whatever another resource manages, also by implication, as a
// user does their keys, a service its links and an archive its files. They never follow a symlink or enter
// another file system, and are refused if they [would reach too far](promises.md#nothing-is-lost). With `ensure = "absent"` the directory goes with
// all that it holds. Every file that is replaced or removed is backed up first.
//
//	directory "/srv/reports" {
//	  owner     = "www-data"
//	  mode      = "0750"
//	  recursive = true
//	}
type directory struct {
	// Where the directory is. If that is a symlink owned by root, the directory that it leads to.
	Path string `arg:"path,label,path"`
	// Whether it exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	ownership
	// The permissions of the directory itself. A new one without any gets "0755".
	Mode *resource.Mode `arg:"mode"`
	// Make missing parent directories.
	Makedirs bool `arg:"makedirs" default:"false"`
	parentModeArg
	// Give `owner`, `group`, `file_mode` and `dir_mode` to everything inside, not only to what
	// `source` copies.
	Recursive bool `arg:"recursive" default:"false"`
	// The permissions of files inside. Without it, a copied file is "0755" if its source is
	// executable, and otherwise "0644". One that holds a [secret](promises.md#a-secret-stays-one) is
	// "0700" or "0600", and does not replace a file that everyone may read.
	FileMode *resource.Mode `arg:"file_mode"`
	readableArg
	// The permissions of directories inside.
	DirMode *resource.Mode `arg:"dir_mode"`
	// A directory whose files, directories and symlinks are copied in.
	Source *resource.Source `arg:"source,early"`
	// With this, each file of `source` that ends in `.tmpl` is rendered as by `templatefile` with
	// these values, and loses that ending.
	TemplateVars *resource.TemplateVars `arg:"template_vars"`
	// Remove whatever is inside that is neither in `source` nor declared by another resource.
	Purge bool `arg:"purge" default:"false"`
	// Let `purge` or `recursive` work on a directory that the whole machine shares, such as `/opt`.
	AllowSystemDir bool `arg:"allow_system_dir,early" default:"false"`
	// Globs of paths that are not copied, changed or purged. One with no `/` matches a name at any
	// depth; `**` matches any number of directories.
	Exclude []string `arg:"exclude"`
	// Python's regular expressions for more such paths. Each is searched for in the path below the directory.
	ExcludePatterns []string `arg:"exclude_patterns"`
	// Without `file_mode` and `dir_mode`, what a copy takes of its source's permissions: whether it is `"executable"`,
	// all of those of `"files"`, those of files and directories (`"all"`), or `"none"`. No file is made setuid or setgid.
	SourceModes string `arg:"source_modes" default:"executable" enum:"executable,files,all,none"`
	// With false, `source` leaves the content of files that exist.
	Replace bool `arg:"replace" default:"true"`
	// What `recursive` changes.
	Only string `arg:"only" default:"all" enum:"all,files,directories"`
	// How many levels of directories `recursive` enters. With 0 it changes only the files at the top.
	MaxDepth *int `arg:"max_depth"`
	// Leave the owner and the mode of the directory itself, if it exists.
	ChildrenOnly bool `arg:"children_only" default:"false"`
	// Let `source` and `recursive` change what other resources manage, except what a later one sets anyway.
	Overrule bool `arg:"overrule" default:"false"`
	// Replace a file or a symlink that is at `path`, after backing it up.
	Force bool `arg:"force" default:"false"`
	// Treat every copied file as a secret, and hide the diffs.
	Sensitive bool `arg:"sensitive,early" default:"false"`

	resource.Secrecy
	provesPaths
	declared resource.Declared
	// secretFiles are the copied files that hold a secret, as Plan has last found them.
	secretFiles []string
	excluded    []*pyregexp.Regexp
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Implier
	resource.Supplier
	resource.TreeCopier
	resource.SecretKeeper
	resource.SecretWriter
	resource.Holder
	resource.Prover
} = (*directory)(nil)

func (d *directory) Traits() resource.Traits { return resource.Traits{Sensitive: d.Sensitive} }

func (d *directory) Validate(known resource.Known) error {
	if err := checkGlobs("exclude", d.Exclude); err != nil {
		return err
	}
	d.excluded = nil
	for _, pattern := range d.ExcludePatterns {
		compiled, err := pyregexp.Compile(pattern, 0)
		if err != nil {
			return resource.BadArg("exclude_patterns", "%v", err)
		}
		d.excluded = append(d.excluded, compiled)
	}
	if d.Source != nil {
		return d.checkSource(known)
	}
	if d.TemplateVars != nil {
		return resource.BadArg("template_vars", "it needs a source to render")
	}
	if (d.FileMode != nil || d.DirMode != nil) && !d.Recursive && !known.IsLate("recursive") {
		return errors.New("file_mode and dir_mode do nothing without source or recursive = true")
	}
	return nil
}

func (d *directory) Relations(resource.Known) resource.Relations {
	r := pathRelations(d.Path, d.Ensure, d.ownership)
	r.ShapesParents = d.ParentMode != nil
	r.Needs = append(r.Needs, sourceNeed(d.Source)...)
	switch {
	case d.Ensure == absent:
	case d.Purge || d.Recursive:
		r.Sweep = resource.Sweep{Arg: "path", Path: d.Path, MayBeSystemDir: d.AllowSystemDir, Spares: d.spares}
		if d.Purge {
			r.Sweep.From = "source"
		}
	case resource.IsSystemDir(d.Path) && d.aspects(d.Mode) != 0:
		r.Sweep.Arg = "path"
	}
	return r
}

// spares reports whether a path is excluded or declared, or lies in a directory that is.
func (d *directory) spares(rel string) bool {
	for ; rel != "."; rel = filepath.Dir(rel) {
		if _, declared := d.declared.Claimant(resource.Path.Named(filepath.Join(d.Path, rel))); declared || d.excludes(rel) {
			return true
		}
	}
	return false
}

func (d *directory) Manages(context.Context, *host.Reader) []resource.Managed {
	if d.Ensure == absent {
		return nil
	}
	managed := []resource.Managed{{Path: d.Path, Own: resource.Presence | d.aspects(d.Mode)}}
	if d.Recursive {
		managed[0].Below = d.aspects(cmp.Or(d.FileMode, d.DirMode))
	}
	if d.Source == nil {
		return managed
	}
	_ = d.walkSource(*d.Source, "", func(rel string, e sourceEntry) error { // Plan reports what cannot be read
		own := resource.Presence | resource.Content | resource.Permissions | d.aspects(nil)
		if d.SourceModes == "none" && d.FileMode == nil {
			own &^= resource.Permissions
		}
		if e.mode.IsDir() {
			own = resource.Presence | d.aspects(d.DirMode)
		}
		managed = append(managed, resource.Managed{Path: filepath.Join(d.Path, rel), Own: own, Top: d.Path})
		return nil
	})
	return managed
}

func (d *directory) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	held := []resource.Holding{{Thing: resource.Path.Named(d.Path), Way: resource.Remove, Ends: d.Ensure == absent, Tree: d.Source != nil}}
	if d.Source == nil || d.Ensure == absent {
		return held
	}
	held[0].Spares = func(path string) bool {
		rel, _ := filepath.Rel(d.Path, path) // both are absolute
		for ; rel != "." && filepath.IsLocal(rel); rel = filepath.Dir(rel) {
			if d.excludes(rel) {
				return true
			}
		}
		return false
	}
	_ = d.walkSource(*d.Source, "", func(rel string, e sourceEntry) error { // Plan reports what cannot be read
		part := holdPaths(present, filepath.Join(d.Path, rel))[0]
		part.Part = true
		if e.mode.IsDir() {
			part.Way = resource.Remove
		} else if !d.Replace {
			part.Way = resource.Leave
			part.Why = "it had replace = false"
		}
		held = append(held, part)
		return nil
	})
	return held
}

func (d *directory) SetDeclared(declared resource.Declared) { d.declared = declared }

func (d *directory) Supplied(context.Context, *host.Reader) (resource.Origins, error) {
	if d.Source == nil {
		return resource.Origins{}, nil
	}
	var files []string
	err := d.walkSource(*d.Source, "", func(rel string, _ sourceEntry) error {
		files = append(files, filepath.Join(d.Path, rel))
		return nil
	})
	return resource.Origins{Files: files}, err
}

func (d *directory) EachCopied(visit func(resource.Copied)) error {
	if d.Source == nil {
		return nil
	}
	visit(resource.Copied{Name: "."})
	return d.walkSource(*d.Source, "", func(rel string, e sourceEntry) (err error) {
		copied := resource.Copied{Name: rel, Mode: e.mode & (fs.ModeType | 0o100)}
		if d.SourceModes == "all" || (d.SourceModes == "files" && e.mode.IsRegular()) {
			copied.Mode = e.mode
		}
		switch {
		case e.mode&fs.ModeSymlink != 0:
			copied.Target, err = e.Target()
		case e.mode.IsRegular():
			var whySecret string
			copied.Content, whySecret, err = d.contentOf(e)
			if err == nil {
				copied.Content.Secret = whySecret != ""
			}
		}
		visit(copied)
		return err
	})
}

func (d *directory) SecretFiles() []string { return d.secretFiles }

func (d *directory) MayExposeSecret() bool {
	if d.Source == nil || d.FileMode != nil {
		return false
	}
	found := d.Sensitive || d.HasSecret()
	_ = d.walkSource(*d.Source, "", func(_ string, e sourceEntry) error { // Plan reports what cannot be read
		found = found || e.template || e.WhySecret() != "" // a template may read a private file
		return nil
	})
	return found
}

func (d *directory) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := h.Stat(d.Path)
	if err != nil {
		return nil, err
	}
	root := entry{path: d.Path, parents: parentsIf(d.Makedirs), parentMode: d.ParentMode}
	if d.Ensure == absent {
		if have.Exists() && have.Kind != host.Directory {
			return nil, fmt.Errorf("%s is a %s, which a directory block does not remove", d.Path, have.Kind)
		}
		return one(root.removal(h, have))
	}
	if have.Kind == host.Symlink && !d.Force {
		root.path, err = h.RealDir(d.Path)
		if err != nil {
			return nil, fmt.Errorf("follow the symlink %s: %w", d.Path, err)
		}
		have, err = h.Stat(root.path)
		if err != nil {
			return nil, err
		}
	}
	root.attrs, err = d.lookUp(ctx, h, d.Mode)
	if err != nil {
		return nil, err
	}
	root.attrs.acls = aclBlocksOf(h, d.declared)
	changes, err := d.planTop(h, root, have)
	if err != nil || (d.Source == nil && !d.Recursive && !d.Purge) {
		return changes, err
	}
	if d.Source != nil {
		if _, err := d.Source.Stat(); errors.Is(err, fs.ErrNotExist) {
			return missingSource(d.Source), nil
		}
	}
	d.secretFiles = nil
	t := tree{directory: d, host: h, root: root, others: newOthers(ctx, h, d.declared, root.path), changes: changes}
	err = t.walk(ctx, "", d.Source, have.Kind == host.Directory)
	return t.changes, err
}

// planTop plans the directory itself.
func (d *directory) planTop(h *host.Reader, root entry, have host.Info) ([]resource.Change, error) {
	switch {
	case have.Kind == host.Directory && d.ChildrenOnly:
		return nil, nil
	case have.Kind != host.Directory && have.Exists() && d.Force:
		return root.inPlaceOf(h, have, func(gone host.Info) (*resource.Change, error) { return root.directory(h, gone) })
	}
	return one(root.directory(h, have))
}

func (d *directory) checkSource(known resource.Known) error {
	info, err := d.Source.Stat()
	if err != nil {
		return nil //nolint:nilerr // an earlier resource may make it; Plan says so if none does
	}
	if !info.IsDir() {
		return resource.BadArg("source", "%s is not a directory; copy it with a file block", d.Source.Path)
	}
	if known.IsLate("exclude", "exclude_patterns") || (d.TemplateVars == nil && !d.Source.Travels()) { // a late glob may exclude a faulty template
		return nil
	}
	// Each template is rendered once, so that a fault shows before anything changes.
	return d.walkSource(*d.Source, "", func(_ string, e sourceEntry) (err error) {
		e.Need()
		if e.template {
			_, _, err = d.TemplateVars.Render(e.Source)
		}
		return err
	})
}
