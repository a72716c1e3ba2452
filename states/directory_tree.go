package states

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

const templateSuffix = ".tmpl"

// tree plans the contents of a directory, by walking its source and the machine side by side.
type tree struct {
	*directory
	host    *host.Reader
	root    entry
	others  others
	changes []resource.Change
	// sparing is set within a directory that the purge leaves whole.
	sparing bool
}

// sourceEntry is something to copy.
type sourceEntry struct {
	resource.Source
	mode     fs.FileMode
	template bool
}

func (d *directory) excludes(rel string) bool {
	for _, pattern := range d.excluded {
		if found, err := pattern.Search(rel); found != nil || err != nil { // in doubt, the path is left alone
			return true
		}
	}
	return slices.ContainsFunc(d.Exclude, func(glob string) bool {
		return doublestar.MatchUnvalidated(strings.TrimSuffix(glob, "/"), rel) ||
			(!strings.Contains(glob, "/") && doublestar.MatchUnvalidated(glob, path.Base(rel)))
	})
}

// listSource returns the entries of one source directory, under the names that they are given.
func (d *directory) listSource(source resource.Source, rel string) (map[string]sourceEntry, error) {
	listed, err := source.List()
	if err != nil {
		return nil, err
	}
	for _, name := range source.LeftBehind() {
		if !d.excludes(path.Join(rel, name)) {
			return nil, fmt.Errorf("%w; or else exclude it from the copy", lang.LeftBehindError{Path: source.Child(name).Path})
		}
	}
	entries := map[string]sourceEntry{}
	for _, item := range listed {
		info, err := item.Info()
		if err != nil {
			return nil, err
		}
		name := item.Name()
		e := sourceEntry{Source: source.Child(item.Name()), mode: info.Mode()}
		if d.TemplateVars != nil && e.mode.IsRegular() && name != templateSuffix {
			name, e.template = strings.CutSuffix(name, templateSuffix)
		}
		if d.excludes(path.Join(rel, name)) || d.excludes(path.Join(rel, item.Name())) {
			continue
		}
		if other, taken := entries[name]; taken {
			return nil, fmt.Errorf("%s and %s would both be copied to %s", other.Path, e.Path, name)
		}
		entries[name] = e
	}
	return entries, nil
}

// walkSource visits all that is copied from one source directory, each with its path below d.Path.
func (d *directory) walkSource(source resource.Source, rel string, visit func(rel string, e sourceEntry) error) error {
	entries, err := d.listSource(source, rel)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		e := entries[name]
		err := visit(path.Join(rel, name), e)
		if err == nil && e.mode.IsDir() {
			err = d.walkSource(e.Source, path.Join(rel, name), visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) add(change *resource.Change, err error) error {
	if change != nil {
		t.changes = append(t.changes, *change)
	}
	return err
}

// walk plans the directory at rel. source is nil where it is not a copy.
func (t *tree) walk(ctx context.Context, rel string, source *resource.Source, exists bool) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var (
		wanted map[string]sourceEntry
		names  []string
	)
	if source != nil {
		wanted, err = t.listSource(*source, rel)
		if err != nil {
			return err
		}
	}
	if exists && (t.Purge || t.Recursive) {
		names, err = t.host.List(path.Join(t.root.path, rel))
		if err != nil {
			return err
		}
	}
	names = slices.AppendSeq(names, maps.Keys(wanted))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		child := path.Join(rel, name)
		e := entry{path: path.Join(t.root.path, child), label: child, parents: parentsComeFirst}
		from, copied := wanted[name]
		// A declared directory belongs to the resource that declares it, but may still have files copied into it.
		_, declared := t.declared.Claimant(resource.Path.Named(path.Join(t.Path, child)))
		declared = declared && !t.Overrule
		if (declared && !from.mode.IsDir()) || t.excludes(child) {
			continue
		}
		if editor := t.declared.Editor(path.Join(t.Path, child)); editor != "" && copied && !t.Overrule {
			return editedByOther(editor, e)
		}
		have := host.Info{Kind: host.Absent}
		if exists {
			have, err = t.host.Stat(e.path)
			if err != nil {
				return err
			}
		}
		if !declared {
			e.attrs = t.root.attrs
		}
		if copied {
			err = t.copy(ctx, e, have, from, declared)
		} else if have.Exists() {
			err = t.planExtra(ctx, e, have)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func editedByOther(editor string, e entry) error {
	return fmt.Errorf("%s edits %s, which source supplies, so each would undo the other on every run; exclude it", editor, e.path)
}

func (t *tree) copy(ctx context.Context, e entry, have host.Info, from sourceEntry, declared bool) error {
	isInTheWay := have.Exists() && from.mode.IsDir() != (have.Kind == host.Directory)
	if t.Purge && isInTheWay && !declared && !t.isKept(e.label) {
		if err := t.add(e.removal(t.host, have)); err != nil {
			return err
		}
		have = host.Info{Kind: host.Absent}
	}
	if from.mode.IsDir() && !declared {
		e.attrs = e.attrs.withMode(t.DirMode)
		if t.DirMode == nil && t.SourceModes == "all" {
			e.attrs.Mode = new(host.ModeBits(from.mode))
		}
	}
	change, err := t.planCopy(e, have, from, 0)
	if change != nil && !declared { // only now is it worth asking the others
		managed := t.leftToOthers(e.label, always)
		switch editor := t.others.editor(e.label); {
		case editor != "" && !change.Files[0].AttrsOnly && !t.Overrule:
			return editedByOther(editor, e)
		case managed.Has(resource.Content) && !from.mode.IsDir() && (have.Exists() || !t.Overrule):
			return nil
		case managed != 0 && have.Exists():
			change, err = t.planCopy(e, have, from, managed)
		}
	}
	if err := t.add(change, err); err != nil || !from.mode.IsDir() {
		return err
	}
	return t.walk(ctx, e.label, &from.Source, have.Exists())
}

// leftToOthers returns what of a path is not the tree's to change. winsTie is as for others.managed.
func (t *tree) leftToOthers(rel string, winsTie func(resource.Keeper) bool) (left resource.Aspects) {
	if !t.Overrule {
		return t.others.managed(rel, winsTie)
	}
	for _, k := range t.others.keepers(rel) {
		if !k.Later || k.Removal {
			continue
		}
		claimant, _ := t.declared.Claimant(resource.Path.Named(k.Path))
		if f, isFile := claimant.Resource.(*file); isFile && claimant.Address == k.Address { // it sets only what it names
			k.Own &= resource.Content | f.aspects(f.Mode)
		}
		left |= k.Own
	}
	return left
}

// planCopy plans one entry of the source, without the attributes that others manage.
func (t *tree) planCopy(e entry, have host.Info, from sourceEntry, managed resource.Aspects) (*resource.Change, error) {
	if from.mode.IsDir() {
		e.attrs = e.attrs.except(managed)
		return e.directory(t.host, have)
	}
	if from.mode&fs.ModeSymlink != 0 {
		target, err := from.Target()
		if err != nil {
			return nil, err
		}
		e.attrs = e.attrs.except(managed)
		return e.symlink(t.host, have, target)
	}

	content, whySecret, err := t.contentOf(from)
	if err != nil {
		return nil, err
	}
	if whySecret != "" {
		e.secret = t.secret(whySecret)
		e.secret.advice = "close it with chmod, declare it with a file block, or set file_mode"
		t.secretFiles = append(t.secretFiles, e.path)
	}
	e.attrs = e.attrs.withMode(t.FileMode)
	switch {
	case t.FileMode != nil || t.SourceModes == "none":
	case t.SourceModes == "executable":
		e.attrs.Mode = modeOfCopy(from.mode, have)
		e.attrs.modeIsImplied = true
	default:
		e.attrs.Mode = new(host.ModeBits(from.mode &^ (fs.ModeSetuid | fs.ModeSetgid)))
	}
	e.attrs = e.attrs.except(managed)
	if !t.Replace && have.Exists() {
		return e.adjust(t.host, have)
	}
	return e.file(t.host, have, content, nil)
}

// contentOf returns what the copy of a file holds, and why that is a secret if it is one.
func (d *directory) contentOf(from sourceEntry) (content *host.Content, whySecret string, err error) {
	whySecret = cmp.Or(markedIf(d.Sensitive), from.WhySecret())
	if !from.template {
		content, err = from.Content()
		return content, whySecret, err
	}
	text, whyRendered, err := d.TemplateVars.Render(from.Source)
	return host.Bytes([]byte(text)), cmp.Or(whyRendered, whySecret), err
}

// modeOfCopy returns the mode that makes a copy executable exactly if its source is, or nil if it is so already.
func modeOfCopy(source fs.FileMode, have host.Info) *uint32 {
	wantsExecutable := source&0o100 != 0
	isExecutable := have.Kind == host.File && have.Mode&0o100 != 0
	if wantsExecutable == isExecutable {
		return nil
	}
	mode := host.DefaultFileMode
	if have.Kind == host.File {
		mode = have.Mode &^ 0o111
	}
	if wantsExecutable {
		mode |= (mode & 0o444) >> 2 // whoever may read it may run it
	}
	return &mode
}

// planExtra plans something that is on the machine but not in the source.
func (t *tree) planExtra(ctx context.Context, e entry, have host.Info) error {
	if mounted, err := t.host.IsMountPoint(e.path); err != nil || mounted {
		return err
	}
	isClaimed := t.Purge && t.others.claim(e.label) // under another name, or one that is overruled
	isTooDeep := t.MaxDepth != nil && have.Kind == host.Directory && strings.Count(e.label, "/") >= *t.MaxDepth
	if (isClaimed && !t.Overrule) || isTooDeep {
		return nil
	}
	if t.Purge && !t.sparing && (isClaimed || t.others.managed(e.label, never).Has(resource.Relied)) {
		t.sparing = true
		defer func() { t.sparing = false }()
	}
	if t.Purge && !t.sparing && !t.isKept(e.label) {
		spared, err := t.holdsExcluded(e, have)
		if err != nil {
			return err
		}
		if !spared {
			return t.purge(e, have, path.Join(t.Path, e.label))
		}
	}
	if t.Recursive {
		if err := t.add(t.planAttrs(e, have)); err != nil {
			return err
		}
	}
	// All in a directory that is another's to fill stays, so only a recursive change has anything to do there.
	if have.Kind != host.Directory || (!t.Recursive && (t.sparing || t.others.fill(e.label))) {
		return nil
	}
	return t.walk(ctx, e.label, nil, true)
}

// isKept reports whether another resource manages a path, or anything in it.
func (t *tree) isKept(rel string) bool {
	return t.others.managed(rel, never).Has(resource.Presence) || t.others.hold(rel)
}

func (t *tree) holdsExcluded(e entry, have host.Info) (bool, error) {
	if have.Kind != host.Directory || (t.Exclude == nil && t.excluded == nil) {
		return false, nil
	}
	files, err := listRemovals(t.host, e.path, have, nil)
	return slices.ContainsFunc(files, func(f resource.FileChange) bool { return t.excludes(strings.TrimPrefix(f.Path, t.root.path+"/")) }), err
}

// planAttrs plans a recursive change of one entry.
func (t *tree) planAttrs(e entry, have host.Info) (*resource.Change, error) {
	if t.Only != "all" && (t.Only == "directories") != (have.Kind == host.Directory) {
		return nil, nil
	}
	e.attrs = e.attrs.withMode(t.FileMode)
	if have.Kind == host.Directory {
		e.attrs = e.attrs.withMode(t.DirMode)
	}
	if (e.attrs.drift(t.host, have) == nil && len(e.attrs.acls) == 0) || (!t.Overrule && t.others.claim(e.label)) {
		return nil, nil
	}
	e.attrs = e.attrs.except(t.leftToOthers(e.label, never))
	return e.adjust(t.host, have)
}

// purge removes something that no resource declares. If a block that this run must skip may declare it,
// that is left to a run which can tell.
func (t *tree) purge(e entry, have host.Info, declaredAs string) error {
	inDoubt := t.declared.MayName("path", declaredAs)
	if inDoubt && !t.host.IsImage() {
		return nil
	}
	change, err := e.removal(t.host, have)
	if change != nil {
		change.NeedsRunningMachine = inDoubt
	}
	return t.add(change, err)
}
