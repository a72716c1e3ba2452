package states

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// The numbers of ordinary users, as nearly every distribution has them.
const firstOrdinaryUID, lastOrdinaryUID = 1000, 60000

// wantsHome reports whether a missing home is to be made.
func (u *user) wantsHome(system bool, home string) bool {
	if u.CreateHome != nil {
		return *u.CreateHome
	}
	return home != "/nonexistent" && home != "/dev/null" && (!system || u.Home != "" || len(u.AuthorizedKeys.items) > 0)
}

func (u *user) isSystem(have *host.User) bool {
	return u.System || have.UID < firstOrdinaryUID || have.UID > lastOrdinaryUID
}

// planHome makes the home of an account that exists. For a new account, useradd makes it.
func (u *user) planHome(_ context.Context, h *host.Reader, have *host.User) ([]resource.Change, error) {
	if have == nil {
		return nil, nil
	}
	home := cmp.Or(u.Home, have.Home)
	if !filepath.IsAbs(home) || !u.wantsHome(u.isSystem(have), home) {
		return nil, nil
	}
	info, err := h.Stat(home)
	// useradd makes the directory with no permissions at all, and only then hands it over.
	if halfMade := info.Kind == host.Directory && info.Mode == 0; err != nil || (info.Exists() && !halfMade) {
		return nil, err
	}
	return []resource.Change{{
		Summary: "create its home " + home, Makes: []resource.Thing{resource.Path.Named(home)},
		Apply: func(ctx context.Context, w *host.Writer) error {
			account, err := u.account(w.Reader)
			if err != nil {
				return err
			}
			if !info.Exists() {
				if err := w.MkdirAll(filepath.Dir(home)); err != nil {
					return err
				}
				if err := w.Mkdir(home, host.Attrs{Mode: new(uint32(0))}); err != nil {
					return err
				}
			}
			// The mode comes last, so that after an interruption the home is still seen to be half made.
			owner := host.Attrs{UID: &account.UID, GID: &account.GID}
			if err := copySkeleton(ctx, w, "/etc/skel", home, owner); err != nil {
				return err
			}
			owner.Mode = new(uint32(0o700))
			return w.SetAttrs(home, owner)
		},
	}}, nil
}

// account returns the user as an earlier change of the same turn has left it.
func (u *user) account(h *host.Reader) (*host.User, error) {
	found, err := h.LocalUser(u.Name)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, errors.New(noAccount(resource.User, u.Name).Problem)
	}
	return found, nil
}

// copySkeleton copies the contents of a directory for a new owner. What is there already is kept.
func copySkeleton(ctx context.Context, w *host.Writer, from, to string, owner host.Attrs) error {
	if found, err := w.Exists(from); err != nil || !found {
		return err
	}
	names, err := w.List(from)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := copySkeletonEntry(ctx, w, filepath.Join(from, name), filepath.Join(to, name), owner); err != nil {
			return err
		}
	}
	return nil
}

func copySkeletonEntry(ctx context.Context, w *host.Writer, source, target string, owner host.Attrs) error {
	info, err := w.Stat(source)
	if err != nil {
		return err
	}
	have, err := w.Stat(target)
	if err != nil {
		return err
	}
	owner.Mode = &info.Mode
	switch {
	case info.Kind == host.Directory:
		if !have.Exists() {
			if err := w.Mkdir(target, owner); err != nil {
				return err
			}
		}
		return copySkeleton(ctx, w, source, target, owner)
	case have.Exists():
		return nil
	case info.Kind == host.File:
		return w.WriteFile(ctx, target, host.Put{Content: w.Content(source, info), Attrs: owner})
	case info.Kind == host.Symlink:
		return w.Symlink(target, info.Target, owner)
	}
	return nil
}

func (u *user) planKeys(ctx context.Context, h *host.Reader, have *host.User) ([]resource.Change, error) {
	if u.AuthorizedKeys.items == nil {
		return nil, nil
	}
	home := u.expectedHome()
	if have != nil {
		home = cmp.Or(u.Home, have.Home)
	}
	rewrite := func(text string) string { return withKeys(text, u.keys, u.ExclusiveKeys) }
	var all steps
	all.add(planKeys(ctx, h, userKeyFile(u.Name, keysPath(home), rewrite)))
	if u.keys != nil && have != nil && (u.UID == nil || *u.UID == have.UID) { // with a new uid, usermod sees to the home
		all.add(planKeysAccess(ctx, h, u.Name, keysPath(home)))
	}
	return all.result()
}

// keyList is a list of lines for an authorized_keys file.
type keyList struct {
	// items is nil if there is no list. written also counts the nulls, which items leaves out.
	items   []string
	written int
}

func (*keyList) Syntax() string { return "list of strings" }

func (*keyList) DecodesInPart() {}

func (k *keyList) Decode(v cty.Value, _ resource.Origin) error {
	if err := resource.DecodeInto(&k.items, v); err != nil {
		return err
	}
	k.written = v.LengthInt()
	return nil
}

func (k *keyList) Same(other resource.Decoder) bool {
	items := other.(*keyList).items
	return slices.Equal(k.items, items) && (k.items == nil) == (items == nil)
}
