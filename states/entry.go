package states

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// parents says what to do if an entry's directory is missing.
type parents int

const (
	parentsMustExist parents = iota
	makeParents
	// parentsComeFirst is for an entry whose directory an earlier change of the same resource makes.
	parentsComeFirst
)

// parentModeArg is the argument of the types that can give the directories which they make their own owner.
type parentModeArg struct {
	// The permissions of the directories that `makedirs` makes. With this, those also get `owner` and `group`.
	ParentMode *resource.Mode `arg:"parent_mode"`
}

func parentsIf(makedirs bool) parents {
	if makedirs {
		return makeParents
	}
	return parentsMustExist
}

// entry is a path as it should be. Every type that writes to the file system plans through it, so
// they all describe, back up and write alike.
type entry struct {
	path    string
	attrs   attrs
	parents parents
	// parentMode, if set, is for the directories that are made, which then get the entry's owner too.
	parentMode *resource.Mode
	// label names the entry in summaries, where the resource's address does not.
	label  string
	secret secret
	// wording is as for host.Content.
	wording string
}

// missingSource is the change of a resource whose source is not there, which an earlier one may bring.
func missingSource(source *resource.Source) []resource.Change {
	return []resource.Change{{
		Summary: "copy from " + source.Path, DeferReason: "its source does not exist yet",
		Missing: []resource.Requirement{{Thing: resource.Path.Named(source.Path), Problem: "the source " + source.Path + " does not exist"}},
	}}
}

func (e entry) summary(verb string, details []string) string {
	text := strings.TrimSpace(verb + " " + e.label)
	if len(details) > 0 {
		text += " (" + strings.Join(details, ", ") + ")"
	}
	return text
}

// change builds a change that runs put, after making the entry's directory if that is called for.
func (e entry) change(h *host.Reader, have host.Info, summary string, file resource.FileChange, put applyFunc) (*resource.Change, error) {
	if write := put; e.attrs.setACL != nil {
		put = func(ctx context.Context, w *host.Writer) error {
			if err := e.attrs.setACL(ctx, w); err != nil {
				return err
			}
			return write(ctx, w)
		}
	}
	file.Path = e.path
	file.Attrs = e.attrs.Attrs
	if file.New != nil {
		file.New = new(*file.New)
		file.New.Secret = e.secret.why != ""
		file.New.Wording = e.wording
	}
	change := &resource.Change{Summary: summary, Files: []resource.FileChange{file}, Missing: e.attrs.missing, Apply: put}
	if have.Exists() || e.parents == parentsComeFirst {
		return change, nil
	}
	parent := filepath.Dir(e.path)
	for dir := range resource.Ancestors(e.path) {
		info, err := h.Stat(dir)
		if err != nil {
			return nil, err
		}
		if info.Kind == host.File || info.Kind == host.Special {
			return nil, fmt.Errorf("%s is a %s, so it cannot hold %s", dir, info.Kind, e.path)
		}
		if info.Kind == host.Symlink {
			if _, err := h.RealDir(dir); errors.Is(err, fs.ErrNotExist) {
				problem := dir + " is a symlink to " + info.Target + ", which does not exist"
				change.Missing = append(change.Missing, missingPath(dir, problem))
			} else if err != nil {
				return nil, err
			}
		}
		if info.Exists() {
			break
		}
		change.Makes = append(change.Makes, resource.Path.Named(dir))
	}
	switch {
	case change.Makes == nil:
	case e.parents == makeParents:
		change.Apply = func(ctx context.Context, w *host.Writer) error {
			if err := e.makeParents(w, parent); err != nil {
				return err
			}
			return put(ctx, w)
		}
	default:
		change.Makes = nil
		change.Missing = append([]resource.Requirement{{
			Thing:   resource.Path.Named(parent),
			Problem: "the directory " + parent + " does not exist; declare it, or set makedirs = true",
		}}, change.Missing...)
	}
	return change, nil
}

func (e entry) makeParents(w *host.Writer, dir string) error {
	if _, err := w.RealDir(dir); e.parentMode == nil || !errors.Is(err, fs.ErrNotExist) {
		return w.MkdirAll(dir)
	}
	if err := e.makeParents(w, filepath.Dir(dir)); err != nil {
		return err
	}
	wanted := e.attrs.withMode(e.parentMode).Attrs
	if *wanted.Mode == host.DefaultDirMode { // so that setgid is handed down
		wanted.Mode = nil
	}
	if err := w.Mkdir(dir, wanted); !errors.Is(err, fs.ErrExist) { // a neighbour may have made it
		return err
	}
	return nil
}

// adjust plans the owner and mode of something that exists.
func (e entry) adjust(h *host.Reader, have host.Info) (*resource.Change, error) {
	e, err := e.underACL(h, have)
	drift := e.attrs.drift(h, have)
	if err != nil || drift == nil {
		return nil, err
	}
	summary := "set " + strings.Join(drift, ", ")
	if e.label != "" {
		summary += " on " + e.label
	}
	return e.change(h, have, summary, resource.FileChange{Kind: have.Kind, AttrsOnly: true}, func(_ context.Context, w *host.Writer) error {
		return w.SetAttrs(e.path, e.attrs.Attrs)
	})
}

// file plans a file with the given content. check may be nil.
func (e entry) file(h *host.Reader, have host.Info, content *host.Content, check checker) (*resource.Change, error) {
	old := h.Content(e.path, have)
	verb := "create"
	shown := host.Info{Kind: host.Absent}
	switch have.Kind {
	case host.Directory, host.Special:
		return nil, fmt.Errorf("%s is a %s, which a file never replaces", e.path, have.Kind)
	case host.Symlink:
		verb = "replace the symlink to " + have.Target + " with a file"
	case host.File:
		same, err := old.Equal(content)
		if err != nil {
			return nil, err
		}
		if same {
			return e.adjust(h, have)
		}
		verb = "update"
		shown = have
	}
	e, err := e.underACL(h, have)
	if err == nil {
		e, err = e.forContent(h, have)
	}
	if err != nil {
		return nil, err
	}
	summary := e.summary(verb, e.attrs.drift(h, shown))
	return e.change(h, have, summary, resource.FileChange{Kind: host.File, Old: old, New: content}, func(ctx context.Context, w *host.Writer) error {
		put := host.Put{Content: content, Attrs: e.attrs.Attrs}
		if check != nil {
			put.Check = func(staged string) error { return check(ctx, w.Reader, staged) }
		}
		return w.WriteFile(ctx, e.path, put)
	})
}

// planOwned plans an ownedFile that holds no secret.
func planOwned(h *host.Reader, path, ensure, text string, mode resource.Mode) ([]resource.Change, error) {
	return ownedFile{path: path, ensure: ensure, text: text, mode: &mode}.plan(h)
}

// managedNotice heads the files that a resource writes whole.
const managedNotice = "# Managed by trueup. Changes here are overwritten.\n"

// directory plans a directory, without its contents.
func (e entry) directory(h *host.Reader, have host.Info) (*resource.Change, error) {
	if have.Kind == host.Directory {
		return e.adjust(h, have)
	}
	if have.Exists() {
		return nil, fmt.Errorf("%s is a %s, not a directory; remove it first", e.path, have.Kind)
	}
	summary := e.summary("create", e.attrs.drift(h, have))
	return e.change(h, have, summary, resource.FileChange{Kind: host.Directory}, func(_ context.Context, w *host.Writer) error {
		return w.Mkdir(e.path, e.attrs.Attrs)
	})
}

// symlink plans a link, in place of any file or link that is there.
func (e entry) symlink(h *host.Reader, have host.Info, target string) (*resource.Change, error) {
	e.attrs.Mode = nil
	details := []string{"to " + target}
	switch have.Kind {
	case host.Directory, host.Special:
		return nil, fmt.Errorf("%s is a %s, which a symlink never replaces", e.path, have.Kind)
	case host.File:
		details = append(details, "in place of a file")
	case host.Symlink:
		if have.Target == target {
			return e.adjust(h, have)
		}
		details = append(details, "was "+have.Target)
		if e.attrs.names.Owner == "" {
			e.attrs.UID = &have.UID
		}
		if e.attrs.names.Group == "" {
			e.attrs.GID = &have.GID
		}
	}
	summary := strings.TrimSpace("link "+e.label) + " " + strings.Join(details, ", ")
	return e.change(h, have, summary, resource.FileChange{Kind: host.Symlink, Target: target}, func(_ context.Context, w *host.Writer) error {
		return w.Symlink(e.path, target, e.attrs.Attrs)
	})
}

// removal plans the removal of whatever is there, and of all that it holds.
func (e entry) removal(h *host.Reader, have host.Info) (*resource.Change, error) {
	if !have.Exists() {
		return nil, nil
	}
	files, err := listRemovals(h, e.path, have, nil)
	if err != nil {
		return nil, err
	}
	var details []string
	if len(files) > 1 {
		details = []string{fmt.Sprintf("with %d inside", len(files)-1)}
	}
	return &resource.Change{Summary: e.summary("remove", details), Files: files, Apply: func(ctx context.Context, w *host.Writer) error {
		for _, file := range files {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := w.Remove(file.Path); err != nil {
				return err
			}
		}
		return nil
	}}, nil
}

// inPlaceOf plans the removal of what is there, and then what put plans for the empty place.
func (e entry) inPlaceOf(h *host.Reader, have host.Info, put func(gone host.Info) (*resource.Change, error)) ([]resource.Change, error) {
	dir, err := h.RealDir(filepath.Dir(e.path))
	if err != nil {
		return nil, err
	}
	if resource.IsSystemDir(filepath.Join(dir, filepath.Base(e.path))) {
		return nil, fmt.Errorf("%s is a system directory, which is not replaced", e.path)
	}
	removal, err := one(e.removal(h, have))
	if err != nil {
		return nil, err
	}
	made, err := one(put(host.Info{Kind: host.Absent}))
	return append(removal, made...), err
}

// listRemovals adds path and all below it to files, each directory after its contents.
func listRemovals(h *host.Reader, path string, have host.Info, files []resource.FileChange) ([]resource.FileChange, error) {
	mounted, err := h.IsMountPoint(path)
	if err != nil {
		return nil, err
	}
	if mounted {
		return nil, fmt.Errorf("%s is a mount point, so it is not removed; unmount it first", path)
	}
	if have.Kind == host.Directory {
		names, err := h.List(path)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			child := filepath.Join(path, name)
			info, err := h.Stat(child)
			if err != nil {
				return nil, err
			}
			if !info.Exists() {
				continue
			}
			files, err = listRemovals(h, child, info, files)
			if err != nil {
				return nil, err
			}
		}
	}
	return append(files, resource.FileChange{Path: path, Kind: host.Absent}), nil
}
