package states

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// The numbers of ordinary users, as nearly every distribution has them.
const firstOrdinaryUID, lastOrdinaryUID = 1000, 60000

// planRepair adds what a useradd that was killed between two files left out.
func (u *user) planRepair(ctx context.Context, h *host.Reader, have *host.User) (changes []resource.Change, err error) {
	if have == nil {
		return nil, nil
	}
	if os.Geteuid() == 0 {
		shadowed, err := h.Exists("/etc/shadow")
		if err != nil {
			return nil, err
		}
		if _, found, err := h.PasswordHash(u.Name); err != nil {
			return nil, err
		} else if shadowed && !found {
			changes = append(changes, toolChange("add its missing line to /etc/shadow", "pwconv"))
		}
	}
	gid := strconv.Itoa(have.GID)
	if found, err := h.LookupGroup(ctx, gid); err != nil || found != nil || u.primary() != "" {
		return changes, err
	}
	if own, err := h.LocalGroup(u.Name); err != nil {
		return nil, err
	} else if own != nil {
		return append(changes, toolChange("set its missing group to "+u.Name, "usermod", "--gid", u.Name, "--", u.Name)), nil
	}
	change := toolChange("create its missing group", "groupadd", "--gid", gid, "--", u.Name)
	change.Makes = []resource.Thing{resource.Group.Named(u.Name)}
	return append(changes, change), nil
}

func (u *user) wantsHome(system bool, home string) bool {
	if u.CreateHome != nil {
		return *u.CreateHome
	}
	return home != "/nonexistent" && home != "/dev/null" && (!system || u.Home != "" || len(u.AuthorizedKeys) > 0)
}

// planHome makes the home of an account that exists. useradd sees to a new one's.
func (u *user) planHome(_ context.Context, h *host.Reader, have *host.User) ([]resource.Change, error) {
	if have == nil {
		return nil, nil
	}
	home := cmp.Or(u.Home, have.Home)
	if !filepath.IsAbs(home) || !u.wantsHome(u.System || have.UID < firstOrdinaryUID || have.UID > lastOrdinaryUID, home) {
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
			// The mode comes last, so that a cut leaves the mark of a half-made home.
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
	if err == nil && found == nil {
		err = errors.New(noAccount(resource.User, u.Name).Problem)
	}
	return found, err
}

func copySkeleton(ctx context.Context, w *host.Writer, from, to string, owner host.Attrs) error {
	if found, err := w.Exists(from); err != nil || !found {
		return err
	}
	names, err := w.List(from)
	for _, name := range names {
		source := filepath.Join(from, name)
		target := filepath.Join(to, name)
		info, err := w.Stat(source)
		if err != nil {
			return err
		}
		have, err := w.Stat(target)
		owner.Mode = &info.Mode
		switch {
		case err != nil || have.Exists():
		case info.Kind == host.File:
			err = w.WriteFile(ctx, target, host.Put{Content: w.Content(source, info), Attrs: owner})
		case info.Kind == host.Symlink:
			err = w.Symlink(target, info.Target, owner)
		case info.Kind == host.Directory:
			err = w.Mkdir(target, owner)
		}
		if err == nil && info.Kind == host.Directory {
			err = copySkeleton(ctx, w, source, target, owner)
		}
		if err != nil {
			return err
		}
	}
	return err
}

func (u *user) planKeys(_ context.Context, h *host.Reader, have *host.User) ([]resource.Change, error) {
	if u.AuthorizedKeys == nil {
		return nil, nil
	}
	home := u.newHome()
	if have != nil {
		home = cmp.Or(u.Home, have.Home)
	}
	return planKeyFile(h, u.Name, filepath.Join(home, ".ssh", "authorized_keys"), func(text string) string {
		return withKeys(text, u.keys, u.ExclusiveKeys)
	})
}
