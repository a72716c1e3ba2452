package states

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// planAccount plans useradd or usermod, which take the same options.
func (u *user) planAccount(ctx context.Context, h *host.Reader, have *host.User) ([]resource.Change, error) {
	var (
		old              host.User
		details, options []string
		missing          []resource.Requirement
	)
	if have != nil {
		old = *have
	}
	set := func(what, option, from, to string) {
		if have == nil {
			details = append(details, what+" "+cmp.Or(to, "none"))
			options = append(options, option, to)
		} else if from != to {
			details = append(details, fmt.Sprintf("%s %s -> %s", what, cmp.Or(from, "none"), cmp.Or(to, "none")))
			options = append(options, option, to)
		}
	}
	find := func(name string) (*host.Group, error) {
		found, err := h.LookupGroup(ctx, name)
		if found == nil {
			missing = append(missing, noAccount(resource.Group, name))
		}
		return found, err
	}

	if u.UID != nil {
		set("uid", "--uid", strconv.Itoa(old.UID), strconv.Itoa(*u.UID))
		if options != nil && !u.Unique {
			options = append(options, "--non-unique")
		}
	}
	if primary := u.primary(); primary != "" {
		found, err := find(primary)
		if err != nil {
			return nil, err
		}
		if found == nil || have == nil || found.GID != old.GID {
			set("group", "--gid", strconv.Itoa(old.GID), primary)
		}
	}
	if u.Groups != nil || u.OptionalGroups != nil {
		from, to, err := u.memberships(h)
		if err != nil {
			return nil, err
		}
		for _, name := range without(to, from) {
			if _, err := find(name); err != nil {
				return nil, err
			}
		}
		set("groups", "--groups", strings.Join(from, ","), strings.Join(to, ","))
	}
	if u.Home != "" {
		set("home", "--home", filepath.Clean(old.Home), u.Home)
	}
	if u.Shell != "" {
		set("shell", "--shell", old.Shell, u.Shell)
	}
	if u.Shell != "" && u.Shell != old.Shell {
		shell, err := u.missingShell(h)
		if err != nil {
			return nil, err
		}
		missing = append(missing, shell...)
	}
	if u.Comment != nil {
		set("comment", "--comment", old.Comment, *u.Comment)
	}

	var change resource.Change
	switch {
	case have == nil:
		change = u.planCreation(details, options)
	case details == nil:
		return nil, nil
	default:
		change = toolChange("set "+strings.Join(details, ", "), slices.Concat([]string{"usermod"}, options, []string{"--", u.Name})...)
	}
	change.Missing = missing
	if have != nil && u.UID != nil && *u.UID != have.UID {
		change.Renumbers = []resource.Thing{resource.User.Named(u.Name)}
	}
	if u.UID != nil && u.Unique {
		if other, _ := h.LocalUser(strconv.Itoa(*u.UID)); other != nil && other.Name != u.Name { // the table was read above
			change.DeferReason = fmt.Sprintf("this fails while the user %s has uid %d", other.Name, other.UID)
		}
	}
	return []resource.Change{change}, nil
}

// memberships returns the groups that the user is in, and those that it should be in, sorted.
func (u *user) memberships(h *host.Reader) (from, to []string, err error) {
	current, err := h.GroupsOf(u.Name)
	for _, g := range current {
		from = append(from, g.Name)
	}
	to = slices.Clone(u.Groups)
	if !u.ExclusiveGroups || u.Groups == nil {
		to = append(to, from...)
	}
	for _, name := range u.OptionalGroups {
		if found, _ := h.LocalGroup(name); found != nil { // the table was read above
			to = append(to, name)
		}
	}
	slices.Sort(to)
	return from, slices.Compact(to), err
}

func (u *user) planCreation(details, options []string) resource.Change {
	return resource.Change{
		Summary: entry{}.summary("create", details), Makes: u.Relations(resource.Known{}).Offers,
		Apply: func(ctx context.Context, w *host.Writer) error {
			homeOption := "--no-create-home"
			if u.wantsHome(u.System, u.expectedHome()) {
				homeOption = "--create-home"
			}
			forUID, err := u.uidOptions(ctx, w.Reader)
			if err != nil {
				return err
			}
			argv := slices.Concat([]string{"useradd", homeOption}, options, forUID)
			if i := slices.Index(argv, "--home"); i >= 0 { // the one option that usermod and useradd name differently
				argv[i] = "--home-dir"
			}
			if u.System {
				argv = append(argv, "--system")
			}
			if u.primary() == "" {
				// useradd will not make the user's own group if that exists, and will not use it unasked.
				own, err := w.LookupGroup(ctx, u.Name)
				if err != nil {
					return err
				}
				if own != nil {
					argv = append(argv, "--gid", u.Name)
				} else {
					argv = append(argv, "--user-group")
				}
			}
			_, err = w.Output(ctx, host.Tool(append(argv, "--", u.Name)...))
			return err
		},
	}
}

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
		_, found, err := h.PasswordHash(u.Name)
		if err != nil {
			return nil, err
		}
		if shadowed && !found {
			changes = append(changes, toolChange("add its missing line to /etc/shadow", "pwconv"))
		}
	}
	gid := strconv.Itoa(have.GID)
	if found, err := h.LookupGroup(ctx, gid); err != nil || found != nil || u.primary() != "" {
		return changes, err
	}
	own, err := h.LocalGroup(u.Name)
	if err != nil {
		return nil, err
	}
	if own != nil {
		return append(changes, toolChange("set its missing group to "+u.Name, "usermod", "--gid", u.Name, "--", u.Name)), nil
	}
	change := toolChange("create its missing group", "groupadd", "--gid", gid, "--", u.Name)
	change.Makes = []resource.Thing{resource.Group.Named(u.Name)}
	return append(changes, change), nil
}
