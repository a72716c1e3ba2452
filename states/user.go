package states

import (
	"cmp"
	"context"
	"errors"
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
// To remove one, trueup first locks and expires it, then ends its processes, then runs userdel, and
// last removes its home if `remove_home` is set. Processes in a container are left, and so are all
// if another account has the same uid. The account that the run has logged in through, by SSH or
// sudo, is refused.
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
	// Its login shell, which must exist unless it is `nologin` or `false`.
	Shell string `arg:"shell,public"`
	// With false, the shell may be missing, as when it is installed later.
	CheckShell bool `arg:"check_shell" default:"true"`
	// Its full name or description.
	Comment *string `arg:"comment,public"`
	// Make a new user a system user.
	System bool `arg:"system" default:"false"`
	// Its password, hashed as by `openssl passwd -6`, or `"*"` for none. Always sensitive.
	PasswordHash *string `arg:"password_hash,secret"`
	// Its password as text, in place of `password_hash`. It is stored as SHA-512. Always sensitive.
	Password *string `arg:"password,secret"`
	// The password is only a first one, which must be changed at the first login. The one that the user
	// chooses stays, until you declare another. /etc/trueup/first-passwords has the hash of each that was given.
	ExpirePassword bool `arg:"expire_password" default:"false"`
	// The day on which the account stops working, such as `"2030-12-31"`, or `"never"`.
	Expires string `arg:"expires,public"`
	// The days that must pass between two changes of the password. For this and the next three, -1 is none.
	// shadow 4.20 has dropped this limit, so there it can only be 0 or -1.
	MinDays *resource.Signed `arg:"min_days"`
	// The days after which the password must be changed. Limits that would shut out the account which this run has come through are refused.
	MaxDays *resource.Signed `arg:"max_days"`
	// The days of warning before that.
	WarnDays *resource.Signed `arg:"warn_days"`
	// The days after that until the account is disabled.
	InactiveDays *resource.Signed `arg:"inactive_days"`
	// Whether its password is locked. SSH keys still work.
	Locked *bool `arg:"locked"`
	// Lines for `~/.ssh/authorized_keys`. A key that is there with other options or another comment
	// is replaced.
	AuthorizedKeys keyList `arg:"authorized_keys"`
	// Remove every key that `authorized_keys` does not list. An empty item in that list is then an error.
	ExclusiveKeys bool `arg:"exclusive_keys" default:"false"`

	// Its number. All outputs are null if it is absent.
	FoundUID *int `out:"uid,same"`
	// The number of its primary group.
	FoundGID *int `out:"gid,same"`
	// Its home directory.
	FoundHome *string `out:"home,same"`

	keys     []sshKey
	declared resource.Declared
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Implier
	resource.Preparer
	resource.Producer
} = (*user)(nil)

func (u *user) Validate(known resource.Known) error {
	if err := u.checkAging(); err != nil {
		return err
	}
	errs := []error{checkAccountName("name", u.Name), atMostOne(given{"group", u.Group != ""}, given{"gid", u.GID != nil})}
	for _, name := range u.Groups {
		errs = append(errs, checkAccountName("groups", name))
	}
	errs = append(errs,
		checkAccountField("home", &u.Home),
		checkAccountField("shell", &u.Shell),
		checkAccountField("comment", u.Comment),
		checkAccountField("password_hash", u.PasswordHash),
	)
	if hash := u.PasswordHash; hash != nil && (*hash == "" || !strings.ContainsAny((*hash)[:1], "$*!")) {
		errs = append(errs, resource.BadArg("password_hash",
			`it must be a hash, which starts with $, or "*" for no password; make one with openssl passwd -6`))
	}
	if u.Password != nil && *u.Password == "" {
		errs = append(errs, resource.BadArg("password", `it is empty, which would let anyone log in; for no password, set password_hash = "*"`))
	}
	if u.Shell != "" && !filepath.IsAbs(u.Shell) {
		errs = append(errs, resource.BadArg("shell", `it must be a whole path, such as "/bin/bash"`))
	}
	_, err := u.expiryDay()
	errs = append(errs, err, atMostOne(given{"password", u.Password != nil}, given{"password_hash", u.PasswordHash != nil}))
	return errors.Join(append(errs, u.validateKeys(known))...)
}

func (u *user) validateKeys(known resource.Known) (err error) {
	const hint = "to remove every key, give an empty list"
	items := u.AuthorizedKeys.items
	u.keys, err = parseKeys(items)
	isLate := known.IsLate("authorized_keys")
	switch {
	case err != nil:
		return resource.BadArg("authorized_keys", "%v", err)
	case !u.ExclusiveKeys:
		return nil
	case items == nil && !isLate:
		return resource.BadArg("exclusive_keys", "it needs authorized_keys; %s", hint)
	case u.Ensure == absent:
		return nil
	case slices.ContainsFunc(items, func(item string) bool { return strings.TrimSpace(item) == "" }):
		return resource.BadArg("authorized_keys", "an item is empty, so exclusive_keys would remove the key that it stands for; %s", hint)
	case u.keys == nil && u.AuthorizedKeys.written > 0 && !isLate:
		return resource.BadArg("authorized_keys", "none of its items holds a key, so exclusive_keys would remove all; %s", hint)
	}
	return nil
}

func (u *user) Relations(known resource.Known) resource.Relations {
	r := resource.Relations{Claims: []resource.Claim{{Thing: resource.User.Named(u.Name)}}, Removal: u.Ensure == absent}
	if u.Unique {
		r.Claims = append(r.Claims, idClaim("uid", u.UID, u.Name, u.Ensure)...)
	}
	// A late argument may turn out to be null, so the user still comes after the group and the
	// directory that it would use then. For the same reason it offers them, and so a purge spares that home.
	for _, name := range slices.Concat([]string{cmp.Or(u.primary(), u.Name)}, u.Groups, u.OptionalGroups) {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Group.Named(name), Why: "group"})
	}
	r.Needs = append(r.Needs, u.shellNeeds()...)
	if u.ExclusiveKeys {
		r.Claims = append(r.Claims, resource.Claim{Thing: keysOf.Named(u.Name), Whole: true})
	}
	if u.primary() == "" {
		r.Offers = append(r.Offers, resource.Group.Named(u.Name))
	}
	home := u.expectedHome()
	if u.wantsHome(u.System, home) {
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(filepath.Dir(home)), Why: "parent of its home"})
		r.Offers = append(r.Offers, resource.Path.Named(home))
	}
	r.Admits = admitted(u.Name, u.keys, known.IsLate("authorized_keys"))
	if u.Password != nil || u.PasswordHash != nil || known.IsLate("password", "password_hash") {
		r.Admits = append(r.Admits, resource.Thing{Kind: resource.Password, User: u.Name})
	}
	r.Wants = u.wants(known)
	r.Bans = u.bans(known)
	return r
}

func (u *user) SetDeclared(declared resource.Declared) { u.declared = declared }

func (u *user) Produce(_ context.Context, h *host.Reader) error {
	have, err := h.LocalUser(u.Name)
	if have != nil {
		u.FoundUID = &have.UID
		u.FoundGID = &have.GID
		u.FoundHome = &have.Home
	}
	return err
}

func (u *user) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := h.LocalUser(u.Name)
	if err != nil {
		return nil, err
	}
	if u.Ensure == absent {
		return u.planRemoval(ctx, h, have)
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

// checkAccountField refuses text that would end its field or its line in /etc/passwd or /etc/shadow.
func checkAccountField(arg string, text *string) error {
	if text != nil && strings.ContainsFunc(*text, func(c rune) bool { return c == ':' || c < ' ' }) {
		return resource.BadArg(arg, "it cannot hold a colon, a newline or another control character")
	}
	return nil
}

// primary returns the declared primary group, by name or number, or "".
func (u *user) primary() string {
	if u.GID != nil {
		return strconv.Itoa(*u.GID)
	}
	return u.Group
}

// expectedHome is where the home is, as far as can be told without the account.
func (u *user) expectedHome() string { return cmp.Or(u.Home, usualHome(u.Name)) }

func usualHome(name string) string {
	if name == "root" {
		return "/root"
	}
	return "/home/" + name
}
