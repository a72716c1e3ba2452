package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A local user, through useradd, usermod and userdel.
//
// An account that an interrupted useradd left without its group, shadow entry or home is finished.
//
//	user "deploy" {
//	  shell           = "/bin/bash"
//	  groups          = ["adm"]
//	  authorized_keys = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIG0ZUqBCbD0XzMoRFdYOCbzM1eBeGTSZVCE5BDDP3fbs laptop"]
//	}
type user struct {
	// The user's name.
	Name string `arg:"name,label"`
	// Whether the account exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its number. If that changes, the files in its home follow.
	UID *int `arg:"uid"`
	// With false, another user may have the same `uid`.
	Unique bool `arg:"unique,early" default:"true"`
	// Its primary group, by name. A new user without one gets a group of their own name.
	Group string `arg:"group,public"`
	// Its primary group, by number.
	GID *int `arg:"gid"`
	// Its other groups.
	Groups []string `arg:"groups,public"`
	// More groups, each only if it exists.
	OptionalGroups []string `arg:"optional_groups,public"`
	// Whether it is taken out of groups that `groups` does not list.
	ExclusiveGroups bool `arg:"exclusive_groups" default:"true"`
	// Its home directory. If that changes, the old one stays where it is.
	Home string `arg:"home,path"`
	// Whether a missing home is made, from /etc/skel. Without this, it is made for an ordinary user,
	// and for a system user only if `home` is given.
	CreateHome *bool `arg:"create_home"`
	// With `ensure = "absent"`, also remove its home, after backing it up.
	RemoveHome bool `arg:"remove_home" default:"false"`
	// Its login shell.
	Shell string `arg:"shell,public"`
	// Its full name or description.
	Comment *string `arg:"comment,public"`
	// Make a new user a system user.
	System bool `arg:"system" default:"false"`
	// Its password, hashed as by `openssl passwd -6`, or `"*"` for none. Always sensitive.
	PasswordHash *string `arg:"password_hash,secret"`
	// Its password as text, in place of `password_hash`. It is stored as SHA-512. Always sensitive.
	Password *string `arg:"password,secret"`
	// A password that this sets must be changed at the first login. The next run then sets it back.
	ExpirePassword bool `arg:"expire_password" default:"false"`
	// The day on which the account stops working, such as `"2030-12-31"`, or `"never"`.
	Expires string `arg:"expires,public"`
	// The days that must pass between two changes of the password. For this and the next three, -1 is none.
	MinDays *int `arg:"min_days"`
	// The days after which the password must be changed.
	MaxDays *int `arg:"max_days"`
	// The days of warning before that.
	WarnDays *int `arg:"warn_days"`
	// The days after that until the account is disabled.
	InactiveDays *int `arg:"inactive_days"`
	// Whether its password is locked. SSH keys still work.
	Locked *bool `arg:"locked"`
	// Lines for `~/.ssh/authorized_keys`. A key that is there with other options or another comment
	// is replaced.
	AuthorizedKeys []string `arg:"authorized_keys"`
	// Remove every key that `authorized_keys` does not list.
	ExclusiveKeys bool `arg:"exclusive_keys" default:"false"`

	// Its number. All outputs are null if it is absent.
	FoundUID *int `out:"uid,same"`
	// The number of its primary group.
	FoundGID *int `out:"gid,same"`
	// Its home directory.
	FoundHome *string `out:"home,same"`

	keys []sshKey
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Producer
} = (*user)(nil)

func (u *user) Validate(known resource.Known) error {
	errs := []error{checkAccountName("name", u.Name), atMostOne(given{"group", u.Group != ""}, given{"gid", u.GID != nil})}
	for _, name := range u.Groups {
		errs = append(errs, checkAccountName("groups", name))
	}
	for arg, text := range map[string]*string{"home": &u.Home, "shell": &u.Shell, "comment": u.Comment, "password_hash": u.PasswordHash} {
		if text != nil && strings.ContainsFunc(*text, func(c rune) bool { return c == ':' || c < ' ' }) {
			errs = append(errs, resource.BadArg(arg, "it cannot hold a colon, a newline or another control character"))
		}
	}
	if hash := u.PasswordHash; hash != nil && (*hash == "" || !strings.ContainsAny((*hash)[:1], "$*!")) {
		errs = append(errs, resource.BadArg("password_hash", `it must be a hash, which starts with $, or "*" for no password; make one with openssl passwd -6`))
	}
	if u.Shell != "" && !filepath.IsAbs(u.Shell) {
		errs = append(errs, resource.BadArg("shell", `it must be a whole path, such as "/bin/bash"`))
	}
	if u.ExclusiveKeys && u.AuthorizedKeys == nil && !known.IsLate("authorized_keys") {
		errs = append(errs, resource.BadArg("exclusive_keys", "it needs authorized_keys; to remove every key, give an empty list"))
	}
	_, err := u.expiryDay()
	errs = append(errs, err, atMostOne(given{"password", u.Password != nil}, given{"password_hash", u.PasswordHash != nil}))
	u.keys, err = parseKeys(u.AuthorizedKeys)
	if err != nil {
		errs = append(errs, resource.BadArg("authorized_keys", "%v", err))
	}
	return errors.Join(errs...)
}

// primary returns the declared primary group, by name or number, or "".
func (u *user) primary() string {
	if u.GID != nil {
		return strconv.Itoa(*u.GID)
	}
	return u.Group
}

// newHome is where the home is, as far as can be told without the account.
func (u *user) newHome() string { return cmp.Or(u.Home, usualHome(u.Name)) }

func usualHome(name string) string {
	if name == "root" {
		return "/root"
	}
	return "/home/" + name
}

func (u *user) Relations(known resource.Known) resource.Relations {
	r := resource.Relations{Claims: []resource.Claim{{Thing: resource.User.Named(u.Name)}}, Removal: u.Ensure == absent}
	if u.Unique {
		r.Claims = append(r.Claims, idClaim("uid", u.UID, u.Name, u.Ensure)...)
	}
	// A late argument may turn out to be null, so the user still comes after the group and the
	// directory that it would use then. It offers only what it makes whatever the late values are.
	for _, name := range slices.Concat([]string{cmp.Or(u.primary(), u.Name)}, u.Groups, u.OptionalGroups) {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Group.Named(name), Why: "group"})
	}
	if u.ExclusiveKeys {
		r.Claims = append(r.Claims, resource.Claim{Thing: keysOf.Named(u.Name), Whole: true})
	}
	if u.primary() == "" && !known.IsLate("group", "gid") {
		r.Offers = append(r.Offers, resource.Group.Named(u.Name))
	}
	home := u.newHome()
	if u.wantsHome(u.System, home) {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(filepath.Dir(home)), Why: "parent of its home"})
	}
	mayBeSystem := u.System || known.IsLate("system")
	if u.wantsHome(mayBeSystem, home) && !known.IsLate("home", "create_home") {
		r.Offers = append(r.Offers, resource.Path.Named(home))
	}
	return r
}

func (u *user) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := h.LocalUser(u.Name)
	if err != nil {
		return nil, err
	}
	if u.Ensure == absent {
		return u.planRemoval(h, have)
	}
	var changes []resource.Change
	for _, part := range []func(context.Context, *host.Reader, *host.User) ([]resource.Change, error){
		u.planRepair, u.planAccount, u.planPassword, u.planAging, u.planHome, u.planKeys,
	} {
		more, err := part(ctx, h, have)
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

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
		for _, name := range to {
			if err == nil && !slices.Contains(from, name) {
				_, err = find(name)
			}
		}
		if err != nil {
			return nil, err
		}
		set("groups", "--groups", strings.Join(from, ","), strings.Join(to, ","))
	}
	if u.Home != "" {
		set("home", "--home", filepath.Clean(old.Home), u.Home)
	}
	if u.Shell != "" {
		set("shell", "--shell", old.Shell, u.Shell)
	}
	if u.Comment != nil {
		set("comment", "--comment", old.Comment, *u.Comment)
	}

	var change resource.Change
	switch {
	case have == nil:
		change = u.creation(details, options)
	case details == nil:
		return nil, nil
	default:
		change = toolChange("set "+strings.Join(details, ", "), slices.Concat([]string{"usermod"}, options, []string{"--", u.Name})...)
	}
	change.Missing = missing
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

func (u *user) creation(details, options []string) resource.Change {
	return resource.Change{
		Summary: entry{}.summary("create", details), Makes: u.Relations(resource.Known{}).Offers,
		Apply: func(ctx context.Context, w *host.Writer) error {
			argv := append([]string{"useradd", "--no-create-home"}, options...)
			if i := slices.Index(argv, "--home"); i >= 0 {
				argv[i] = "--home-dir"
			}
			if u.wantsHome(u.System, u.newHome()) {
				argv[1] = "--create-home"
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
			_, err := w.Output(ctx, host.Tool(append(argv, "--", u.Name)...))
			return err
		},
	}
}

// planRemoval removes the home first: once the account is gone, nothing says where that was.
func (u *user) planRemoval(h *host.Reader, have *host.User) (changes []resource.Change, err error) {
	if have == nil {
		return nil, nil
	}
	if have.UID == 0 {
		return nil, fmt.Errorf("%s has uid 0, and is not removed", u.Name)
	}
	if u.RemoveHome {
		home, err := h.Stat(have.Home)
		if err != nil {
			return nil, err
		}
		if home.Exists() && home.UID != have.UID {
			return nil, fmt.Errorf("%s does not belong to %s, so it is not removed; leave remove_home out", have.Home, u.Name)
		}
		changes, err = one(entry{path: have.Home, label: have.Home}.removal(h, home))
		if err != nil {
			return nil, err
		}
	}
	return append(changes, toolChange("remove", "userdel", "--", u.Name)), nil
}

func (u *user) Produce(_ context.Context, h *host.Reader) error {
	have, err := h.LocalUser(u.Name)
	if have != nil {
		u.FoundUID = &have.UID
		u.FoundGID = &have.GID
		u.FoundHome = &have.Home
	}
	return err
}
