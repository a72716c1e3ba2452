package states

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/unpack"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// extraction is the difference between an archive's listing and its directory.
type extraction struct {
	root  string
	owner attrs
	memo  archiveMemo
	// made reports whether an archive has made a directory, and exclude has the globs of what is not its to remove.
	made    func(dir string) bool
	exclude []string
	others  others
	acls    aclBlocks
	// packed, if set, has the owner and mode of each entry.
	packed map[string]attrs

	// left has the entries that differ and are left so, with what others manage of each.
	left map[string]resource.Aspects
	// outdated are those among them that are again as they were before this archive.
	outdated []unpack.Entry
	// wanted are the leftovers that stay for as long as another resource needs them.
	wanted []unpack.Entry
	// kept has, for an entry that is there, what others manage of it.
	kept          map[string]resource.Aspects
	remove        []string
	write, adjust []unpack.Entry
	files         []resource.FileChange
	lines         []string
}

func (x *extraction) path(e unpack.Entry) string { return filepath.Join(x.root, e.Path) }

func (x *extraction) note(mark string, e unpack.Entry, file resource.FileChange) {
	file.Path = x.path(e)
	x.files = append(x.files, file)
	if e.Kind != host.Directory {
		x.lines = append(x.lines, mark+" "+e.Path)
	}
}

func (a *archive) compare(ctx context.Context, h *host.Reader, memo archiveMemo) (x *extraction, err error) {
	x = &extraction{memo: memo, exclude: a.Exclude, left: map[string]resource.Aspects{}, kept: map[string]resource.Aspects{}}
	x.root, err = h.RealPath(a.Path)
	if err != nil {
		return nil, err
	}
	x.owner, err = a.lookUp(ctx, h, nil)
	if err != nil {
		return nil, err
	}
	x.acls = aclBlocksOf(h, a.declared)
	x.made = memo.maker(h, x.root)
	x.others = newOthers(ctx, h, a.declared, x.root)
	x.memo.Replaced = map[string]string{}
	maps.Copy(x.memo.Replaced, memo.Replaced)
	gone, err := x.findLeftovers(h)
	if err != nil || a.Ensure == absent {
		return x, err
	}
	for _, e := range withRoot(memo.Entries) {
		have := host.Info{Kind: host.Absent}
		gone[e.Path] = gone[e.Path] || gone[path.Dir(e.Path)]
		if x.left[path.Dir(e.Path)].Has(resource.Content) {
			x.left[e.Path] = resource.Everything
			continue
		}
		if !gone[e.Path] {
			have, err = h.Stat(x.path(e))
			if err != nil {
				return nil, err
			}
		}
		if err := x.compareEntry(h, e, have); err != nil {
			return nil, err
		}
	}
	if len(x.write) > 0 { // they have gone back together, as in a rollback
		for _, e := range x.outdated {
			delete(x.left, e.Path)
			x.extract("~", e)
		}
	}
	return x, nil
}

// findLeftovers plans the removal of what earlier archives left, except for what is excluded, what others
// manage, and the directories that hold anything else or were there before.
func (x *extraction) findLeftovers(h *host.Reader) (map[string]bool, error) {
	gone := map[string]bool{}
	contentsFirst := func(a, b unpack.Entry) int { return strings.Compare(b.Path, a.Path) }
	for _, e := range slices.SortedFunc(slices.Values(x.memo.Leftovers), contentsFirst) {
		have, err := h.Stat(x.path(e))
		if err != nil {
			return nil, err
		}
		if have.Kind != e.Kind || gone[e.Path] || unpack.Excludes(x.exclude, e.Path) {
			continue
		}
		if x.others.want(e.Path) {
			x.wanted = append(x.wanted, e)
			continue
		}
		if dir, err := h.RealDir(filepath.Dir(x.path(e))); err != nil || !x.contains(dir) {
			continue
		}
		if e.Kind == host.Directory {
			names, err := h.List(x.path(e))
			if err != nil {
				return nil, err
			}
			if !x.made(e.Path) || slices.ContainsFunc(names, func(name string) bool { return !gone[path.Join(e.Path, name)] }) {
				continue
			}
		}
		gone[e.Path] = true
		x.remove = append(x.remove, x.path(e))
		x.note("-", e, resource.FileChange{Kind: host.Absent})
	}
	return gone, nil
}

func (x *extraction) contains(path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(x.root, "/")+"/")
}

func (x *extraction) compareEntry(h *host.Reader, e unpack.Entry, have host.Info) error {
	same, sum, err := x.isSame(h, e, have)
	if err != nil || (same && !x.hasOtherAttrs(h, e, have)) {
		return err
	}
	managed := x.managed(e)
	if have.Kind == e.Kind {
		x.kept[e.Path] = managed
	}
	switch {
	case managed.Has(resource.Content):
		x.left[e.Path] = managed
		return nil
	case e.Kind == host.Directory && have.Kind == host.Symlink: // such as /lib, for an archive that is extracted into /
		dir, err := h.RealDir(x.path(e))
		if err != nil || x.contains(dir) {
			return err
		}
		return fmt.Errorf("%s is a symlink that leads outside %s, so nothing is extracted through it", x.path(e), x.root)
	case have.Exists() && (have.Kind == host.Special || (have.Kind == host.Directory) != (e.Kind == host.Directory)):
		return fmt.Errorf("%s is a %s, but the archive has a %s there; remove it first", x.path(e), have.Kind, e.Kind)
	case !have.Exists():
		x.extract("+", e)
		return nil
	case !same && e.Kind == host.File && have.Kind == host.File && x.isShared(e):
		same, err = x.compareShared(h, e, have, sum)
	}
	if !same {
		x.extract("~", e)
	} else if x.hasOtherAttrs(h, e, have) {
		x.adjust = append(x.adjust, e)
		x.note("~", e, resource.FileChange{Kind: e.Kind, Attrs: x.attrs(e, true).Attrs, AttrsOnly: true})
	}
	return err
}

// hasOtherAttrs ignores the group digit where that is the mask of a declared ACL.
func (x *extraction) hasOtherAttrs(h *host.Reader, e unpack.Entry, have host.Info) bool {
	wanted := x.attrs(e, true)
	if wanted.Mode != nil && x.acls.cover(x.path(e)) {
		wanted.Mode = new(*wanted.Mode&^0o070 | have.Mode&0o070)
	}
	return wanted.drift(h, have) != nil
}

func (x *extraction) extract(mark string, e unpack.Entry) {
	x.write = append(x.write, e)
	x.note(mark, e, resource.FileChange{Kind: e.Kind, Target: e.Target, Attrs: x.attrs(e, false).Attrs})
}

// isSame compares all but the owner and the mode. It also returns the file's SHA-256, if it has had to read it.
func (x *extraction) isSame(h *host.Reader, e unpack.Entry, have host.Info) (same bool, sum string, err error) {
	same = have.Kind == e.Kind && have.Target == e.Target
	if !same || e.Kind != host.File || x.memo.Checked[e.Path] == have.Changed {
		return same, "", nil
	}
	if have.Size != e.Size {
		return false, "", nil
	}
	digest, err := digestOf(h.Content(x.path(e), have), "sha256")
	if errors.Is(err, host.ErrPending) && x.managed(e).Has(resource.Content) {
		err = nil
	}
	return digest.Hex == e.SHA256, digest.Hex, err
}

// managed returns what others manage of an entry. Of two archives in one directory, the later decides.
// A directory's content counts only if all in it is another's.
func (x *extraction) managed(e unpack.Entry) resource.Aspects {
	managed := x.others.managed(e.Path, func(k resource.Keeper) bool { return k.Type == "archive" && !k.Later })
	takesAll := func(k resource.Keeper) bool { return k.Below.Has(resource.Content) }
	if e.Kind != host.Directory {
		return managed
	}
	if e.Path != "." && slices.ContainsFunc(x.others.keepers(e.Path), takesAll) {
		return managed | resource.Content
	}
	return managed &^ resource.Content
}

// isShared reports whether another resource edits a file, or declares it without its content.
func (x *extraction) isShared(e unpack.Entry) bool {
	return x.others.editor(e.Path) != "" || x.others.claim(e.Path)
}

// compareShared reports whether a shared file stays as it is, since this archive has brought it once.
func (x *extraction) compareShared(h *host.Reader, e unpack.Entry, have host.Info, sum string) (bool, error) {
	if sum == "" {
		digest, err := digestOf(h.Content(x.path(e), have), "sha256")
		if err != nil {
			return true, err
		}
		sum = digest.Hex
	}
	if _, extracted := x.memo.Checked[e.Path]; !extracted {
		x.memo.Replaced[e.Path] = sum
		return false, nil
	}
	x.left[e.Path] = resource.SomeContent
	if x.memo.Replaced[e.Path] == sum {
		x.outdated = append(x.outdated, e)
	}
	return true, nil
}

// attrs returns the owner and mode for an entry. A directory that exists keeps its mode, and its owner
// too unless an archive has made it.
func (x *extraction) attrs(e unpack.Entry, exists bool) attrs {
	if x.packed != nil {
		return x.packed[e.Path]
	}
	wanted := x.owner.except(x.kept[e.Path])
	mode := resource.Mode(e.Mode)
	if e.Kind == host.Directory {
		mode |= 0o700
		if resource.IsSystemDir(x.path(e)) || (exists && !x.made(e.Path)) {
			wanted = attrs{}
		}
	}
	if e.Kind == host.Symlink || (e.Kind == host.Directory && exists) || x.kept[e.Path].Has(resource.Permissions) {
		return wanted
	}
	return wanted.withMode(&mode)
}

func (x *extraction) summary() string {
	var parts []string
	add := func(verb string, count int) {
		if count == 1 {
			parts = append(parts, verb+" 1 path")
		} else if count > 1 {
			parts = append(parts, fmt.Sprintf("%s %d paths", verb, count))
		}
	}
	add("extract", len(x.write))
	add("set the owner or mode of", len(x.adjust))
	add("remove", len(x.remove))
	return strings.Join(parts, ", ")
}

func (x *extraction) text() string {
	const maxListed = 20
	if more := len(x.lines) - maxListed; more > 0 {
		return strings.Join(x.lines[:maxListed], "\n") + fmt.Sprintf("\nand %d more", more)
	}
	return strings.Join(x.lines, "\n")
}

func (x *extraction) apply(ctx context.Context, w *host.Writer, open func() (*host.Content, error)) error {
	// The archive comes first, so that nothing is removed if it cannot be fetched.
	files := slices.DeleteFunc(slices.Clone(x.write), func(e unpack.Entry) bool { return e.Kind != host.File })
	var (
		content *host.Content
		err     error
	)
	if len(files) > 0 {
		content, err = open()
		if err != nil {
			return err
		}
	}
	// One path that cannot be made does not keep the others from getting their owner and mode.
	errs := []error{x.clearAndMake(w)}
	for _, e := range x.adjust {
		errs = append(errs, w.SetAttrs(x.path(e), x.attrs(e, true).Attrs))
	}
	if err := errors.Join(errs...); err != nil || len(files) == 0 {
		return err
	}
	return unpack.Extract(content, files, func(same []unpack.Entry, body io.Reader) error { return x.writeFiles(ctx, w, same, body) })
}

// clearAndMake removes the leftovers, and then makes the directories and the symlinks.
func (x *extraction) clearAndMake(w *host.Writer) error {
	var errs []error
	for _, path := range x.remove {
		errs = append(errs, w.Remove(path))
	}
	if len(x.write) > 0 {
		errs = append(errs, w.MkdirAll(filepath.Dir(x.root)))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, e := range x.write {
		var err error
		switch e.Kind {
		case host.Directory:
			err = w.Mkdir(x.path(e), x.attrs(e, false).Attrs)
		case host.Symlink:
			err = w.Symlink(x.path(e), e.Target, x.attrs(e, false).Attrs)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeFiles writes one member under each of its names.
func (x *extraction) writeFiles(ctx context.Context, w *host.Writer, same []unpack.Entry, body io.Reader) error {
	first := same[0]
	hash := sha256.New()
	put := host.Put{
		Content: &host.Content{Size: first.Size, Open: func() (io.ReadCloser, error) {
			return io.NopCloser(io.TeeReader(io.LimitReader(body, first.Size+1), hash)), nil
		}},
		// A local archive may have been replaced since it was listed and its checksum verified.
		Check: func(string) error {
			if hex.EncodeToString(hash.Sum(nil)) != first.SHA256 {
				return fmt.Errorf("%s is not what the archive held when it was listed", first.Path)
			}
			return nil
		},
	}
	for _, e := range same {
		put.Attrs = x.attrs(e, false).Attrs
		put.ModTime = e.Time
		if err := w.WriteFile(ctx, x.path(e), put); err != nil {
			return err
		}
		put = host.Put{Content: w.Content(x.path(first), host.Info{Kind: host.File, Size: first.Size})}
	}
	return nil
}

// setTimes gives a new archive's times also to the files that were right already, since make goes by their order.
func (x *extraction) setTimes(w *host.Writer) {
	if len(x.memo.Checked) > 0 || len(x.write) == 0 {
		return
	}
	written := map[string]bool{}
	for _, e := range x.write {
		written[e.Path] = true
	}
	for _, e := range x.memo.Entries {
		if _, isLeft := x.left[e.Path]; e.Kind == host.File && !isLeft && !written[e.Path] {
			_ = w.SetModTime(x.path(e), e.Time) // its content is right, whether or not this works
		}
	}
}
