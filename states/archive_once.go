package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"trueup/internal/clients/unpack"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// byName is the arguments of an archive that is compared with its directory by names alone.
type byName struct {
	// When to extract. All but `"differs"` go by names alone, as Salt does: the whole archive is extracted if one is
	// `"missing"`, or also if the archive is `"new"`, or `"always"`. Modes, owners and symlinks are then as they were packed,
	// nothing is left to other resources or removed for an earlier archive, and `owner` and `group` go to all
	// that is in the archive's top directories. The next four arguments are only for those.
	Extract string `arg:"extract" default:"differs" enum:"differs,missing,new,always"`
	// What to remove before that: what is of `"another_kind"` than the archive's entry, which is otherwise an error;
	// also the archive's `"top"` entries; or the whole `"directory"`.
	Clean string `arg:"clean" default:"nothing" enum:"nothing,another_kind,top,directory"`
	// Fail unless all of the archive is in one directory.
	OneDirectory bool `arg:"one_directory" default:"false"`
	// What not to take from the archive: `"owners"`, `"modes"` or both.
	Ignore []string `arg:"ignore"`
	// The path that `owner` and `group` go to, with all in it, in place of the archive's top entries.
	OwnedPath string `arg:"owned_path,public"`
}

func (b byName) goesByName() bool { return b.Extract != "differs" && b.Extract != "" }

func (b byName) validate(known resource.Known) error {
	if slices.ContainsFunc(b.Ignore, allBut("owners", "modes")) && !known.IsLate("ignore") {
		return resource.BadArg("ignore", `it can have "owners" and "modes"`)
	}
	isUsed := (b.Clean != "nothing" && b.Clean != "") || b.OneDirectory || len(b.Ignore) > 0 || b.OwnedPath != ""
	if isUsed && !b.goesByName() && !known.IsLate("extract") {
		return errors.New("clean, one_directory, ignore and owned_path do nothing without extract")
	}
	return nil
}

func topEntries(entries []unpack.Entry) []unpack.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e unpack.Entry) bool { return path.Dir(e.Path) != "." })
}

// unpacking plans an archive that goes by names.
type unpacking struct {
	*archive
	host  *host.Reader
	root  string
	memo  archiveMemo
	owner attrs
	// removed has the paths that go before the extraction, and written those that it brings.
	removed []string
	written map[string]bool
	// tops is what owned has found.
	tops    []string
	changes []resource.Change
}

func (a *archive) planByName(ctx context.Context, h *host.Reader, memo archiveMemo) (_ []resource.Change, err error) {
	u := &unpacking{archive: a, host: h, memo: memo, written: map[string]bool{}}
	u.root, err = h.RealPath(a.Path)
	if err != nil {
		return nil, err
	}
	u.owner, err = a.lookUp(ctx, h, nil)
	if err != nil {
		return nil, err
	}
	top := topEntries(memo.Entries)
	top = slices.DeleteFunc(top, func(e unpack.Entry) bool { return e.Kind == host.Symlink })
	if a.OneDirectory && (len(top) > 1 || (len(top) == 1 && top[0].Kind != host.Directory)) {
		return nil, fmt.Errorf("%s has more than one directory at its top, or a file; to allow that, turn off one_directory, "+
			"which is enforce_toplevel in Salt", a.origin())
	}
	isMissing, misfits, err := u.survey()
	if err != nil {
		return nil, err
	}
	isNew := a.Extract == "new" && memo.Extracted != "" && memo.Extracted != memo.Digest
	if isMissing || misfits != nil || isNew || a.Extract == "always" {
		if err := u.planRemovals(misfits); err != nil {
			return nil, err
		}
		if err := u.planExtraction(ctx); err != nil {
			return nil, err
		}
	}
	for _, top := range u.owned() {
		if err := u.planOwner(top); err != nil {
			return nil, err
		}
	}
	return u.changes, nil
}

// survey tells whether an entry is missing, and returns the paths at which there is something of another kind.
func (u *unpacking) survey() (isMissing bool, misfits []string, err error) {
	for _, e := range withRoot(u.memo.Entries) {
		at := filepath.Join(u.root, e.Path)
		if isWithinAny(at, misfits) {
			continue
		}
		have, err := u.host.Stat(at)
		if err != nil {
			return false, nil, err
		}
		if e.Kind == host.Directory && have.Kind == host.Symlink { // such as /lib, for an archive that is extracted into /
			if dir, err := u.host.RealDir(at); err == nil && lang.Within(dir, u.root) {
				continue
			}
		}
		switch {
		case !have.Exists():
			isMissing = true
		case have.Kind == e.Kind:
		case u.Clean == "nothing" || e.Path == ".":
			return false, nil, fmt.Errorf("%s is a %s, but the archive has a %s there; remove it first", at, have.Kind, e.Kind)
		default:
			misfits = append(misfits, at)
		}
	}
	return isMissing, misfits, nil
}

func isWithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return lang.Within(path, dir) })
}

func (u *unpacking) planRemovals(misfits []string) error {
	u.removed = misfits
	switch u.Clean {
	case "directory":
		u.removed = []string{u.root}
	case "top":
		u.removed = nil
		for _, e := range topEntries(u.memo.Entries) {
			u.removed = append(u.removed, filepath.Join(u.root, e.Path))
		}
	}
	for _, at := range u.removed {
		if resource.IsSystemDir(at) {
			return fmt.Errorf("%s is a system directory, which is not removed for an archive", at)
		}
		have, err := u.host.Stat(at)
		if err != nil {
			return err
		}
		removal, err := one(entry{path: at, label: at}.removal(u.host, have))
		if err != nil {
			return err
		}
		u.changes = append(u.changes, removal...)
	}
	return nil
}

// planExtraction plans the writing of every entry.
func (u *unpacking) planExtraction(ctx context.Context) error {
	x := &extraction{root: u.root, memo: u.memo, packed: map[string]attrs{}}
	for _, e := range withRoot(u.memo.Entries) {
		have, err := u.host.Stat(x.path(e))
		if isWithinAny(x.path(e), u.removed) {
			have = host.Info{Kind: host.Absent}
		} else if err != nil {
			return err
		}
		x.packed[e.Path], err = u.attrsOf(ctx, e, x.path(e))
		if err != nil {
			return err
		}
		switch {
		case !have.Exists():
			x.extract("+", e)
		case e.Kind != host.Directory:
			x.extract("~", e)
		case have.Kind == host.Directory && e.Owner != nil && !resource.IsSystemDir(x.path(e)):
			x.adjust = append(x.adjust, e)
			x.note("~", e, resource.FileChange{Kind: e.Kind, Attrs: x.packed[e.Path].Attrs, AttrsOnly: true})
		default:
			continue
		}
		u.written[x.path(e)] = true
	}
	u.changes = append(u.changes, resource.Change{
		Summary: x.summary(), Outline: u.outline(), Text: x.text(), Files: x.files,
		Missing: u.owner.missing, Action: u.Extract == "always",
		Apply: func(ctx context.Context, w *host.Writer) error {
			if err := x.apply(ctx, w, func() (*host.Content, error) { return u.open(ctx, w) }); err != nil {
				return err
			}
			return u.noteExtracted(ctx, u.memo)
		},
	})
	// The archive comes first, so that nothing is removed if it cannot be fetched.
	u.changes[0].Check = func(ctx context.Context, w *host.Writer) error {
		_, err := u.open(ctx, w)
		return err
	}
	return nil
}

func (a *archive) noteExtracted(ctx context.Context, memo archiveMemo) error {
	a.fetched.discard()
	a.fetched = nil
	memo.Extracted = memo.Digest
	return resource.Remember(ctx, a.memoKey(), &memo)
}

// attrsOf returns the owner and the mode that an entry gets.
func (u *unpacking) attrsOf(ctx context.Context, e unpack.Entry, at string) (a attrs, err error) {
	a.Mode = &e.Mode
	if slices.Contains(u.Ignore, "modes") {
		a.Mode = nil
	}
	if e.Path == "." {
		return attrs{Attrs: host.Attrs{UID: u.owner.UID}}, nil
	}
	if e.Owner != nil && os.Geteuid() == 0 && !slices.Contains(u.Ignore, "owners") {
		uid, userErr := userID(ctx, u.host, cmp.Or(e.Owner.User, fmt.Sprint(e.Owner.UID)))
		gid, groupErr := groupID(ctx, u.host, cmp.Or(e.Owner.Group, fmt.Sprint(e.Owner.GID)))
		a.UID = cmp.Or(uid, &e.Owner.UID)
		a.GID = cmp.Or(gid, &e.Owner.GID)
		err = errors.Join(userErr, groupErr)
	}
	if isWithinAny(at, u.owned()) && !resource.IsSystemDir(at) {
		a.UID = cmp.Or(u.owner.UID, a.UID)
		a.GID = cmp.Or(u.owner.GID, a.GID)
	}
	return a, err
}

// owned returns the paths that get the declared owner, with all in them.
func (u *unpacking) owned() []string {
	if u.tops == nil && u.ownership != (ownership{}) {
		for _, e := range topEntries(u.memo.Entries) {
			u.tops = append(u.tops, filepath.Join(u.root, e.Path))
		}
		if rel, err := filepath.Rel(u.Path, u.OwnedPath); err == nil {
			u.tops = []string{filepath.Join(u.root, rel)}
		}
	}
	return u.tops
}

// planOwner gives the declared owner to all at and below a path that the extraction does not bring. It enters no system directory.
func (u *unpacking) planOwner(at string) error {
	if resource.IsSystemDir(at) || isWithinAny(at, u.removed) {
		return nil
	}
	have, err := u.host.Stat(at)
	if err != nil || !have.Exists() {
		return err
	}
	if !u.written[at] {
		change, err := one(entry{path: at, label: at, attrs: u.owner}.adjust(u.host, have))
		if err != nil {
			return err
		}
		u.changes = append(u.changes, change...)
	}
	if have.Kind != host.Directory {
		return nil
	}
	names, err := u.host.List(at)
	for _, name := range names {
		err = errors.Join(err, u.planOwner(filepath.Join(at, name)))
	}
	return err
}
