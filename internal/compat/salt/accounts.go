package salt

import (
	"cmp"
	"context"
	"fmt"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var accountFunctions = stateFunctions{
	"user.present": (*state).user,
	"user.absent": func(s *state) {
		s.ignore("force")
		s.add("user", "name").Set("ensure", `"absent"`).Set("remove_home", s.ifTrue("purge"))
	},
	"group.present": (*state).presentGroup,
	"group.absent":  func(s *state) { s.add("group", "name").Set("ensure", `"absent"`) },
}

// names returns an argument as a list, which may be empty, or no value if the argument is not given.
func (s *state) names(arg string) hcl.Expr {
	if s.arg(arg) == nil {
		return ""
	}
	return cmp.Or(hcl.Texts(s.words(arg)...), "[]")
}

// home returns a user's home directory, as the states will leave it. The name "" is whoever runs the states.
func (s *state) home(name string) string {
	for _, other := range s.byName[name] {
		if other.module == "user" && other.text("home") != "" {
			return other.text("home")
		}
	}
	account, err := user.Lookup(name)
	if name == "" {
		account, err = user.Current()
	}
	switch {
	case err == nil && s.here && (name != "" || exists(account.HomeDir)):
		return account.HomeDir
	case name == "" && s.here:
		return "/"
	case name == "" || name == "root":
		return "/root"
	case !s.here:
		s.warn("The import takes the home of "+name+" to be /home/"+name, "Salt would look it up on each machine. If it is elsewhere, give home to user.present.")
	}
	return "/home/" + name
}

// setAgeing sets when the password and the account expire. Salt counts expire in days since 1970.
func (s *state) setAgeing(b *hcl.Block) {
	b.Set("min_days", s.number("mindays"))
	b.Set("max_days", s.number("maxdays"))
	b.Set("warn_days", s.number("warndays"))
	b.Set("inactive_days", s.number("inactdays"))
	days := s.arg("expire").Number(0)
	if days == 0 { // Salt takes that for no value
		return
	}
	if days < 0 {
		b.Set("expires", `"never"`)
		return
	}
	b.Set("expires", hcl.Quote(time.Unix(0, 0).UTC().AddDate(0, 0, days).Format(time.DateOnly)))
}

func (s *state) presentGroup() {
	if gid := s.text("gid"); s.flag("non_unique", false) && gid != "" {
		options := shell("--non-unique", "--gid", gid, "--", s.name)
		entry := shell("getent", "group", "--", s.name)
		b := s.addPart("command", "gid").Set("run", hcl.Quote("if "+entry+"; then groupmod "+options+"; else groupadd "+options+"; fi"))
		s.skipIf(b, `test "$(`+entry+` | cut -d: -f3)" = `+shell(gid))
	}
	b := s.add("group", "name").Set("gid", s.number("gid")).Set("system", s.ifTrue("system"))
	if s.here && s.arg("members", "addusers") != nil { // the group is made even if a member is missing, who may need it
		b = s.addPart("group", "members").Set("name", hcl.Quote(s.name)).Set("shared", "true")
	}
	b.Set("members", s.names("members")).
		Set("add_members", hcl.Texts(s.arg("addusers").Strs()...)).
		Set("remove_members", hcl.Texts(s.arg("delusers").Strs()...))
}

// account returns the state's user as the machine has it, or nil. An import knows of none. Whoever
// lets it decide something must call dependsOnMachine.
func (s *state) account() *host.User {
	if !s.here {
		return nil
	}
	found, _ := s.Machine().LocalUser(s.name) // the block reports an error
	return found
}

// gidOf returns the number of a group that is given by name or number, or "" if the machine has none of that name.
func (s *state) gidOf(group string) string {
	if _, err := strconv.Atoi(group); err == nil {
		return group
	}
	if found, _ := s.Machine().LookupGroup(s.Context(), group); found != nil { // the block reports an error
		return strconv.Itoa(found.GID)
	}
	return ""
}

// forbiddenRenumbering returns a message if the state would change a user's uid or gid, which Salt does
// only if it is allowed to. Otherwise it returns "".
func (s *state) forbiddenRenumbering(group string) string {
	allowUID := s.flag("allow_uid_change", false)
	allowGID := s.flag("allow_gid_change", false)
	account := s.account()
	if account == nil {
		return ""
	}
	const message = "the %s of %s is %d; to change it to %s, set allow_%[1]s_change"
	if uid := s.text("uid"); !allowUID && uid != "" && uid != strconv.Itoa(account.UID) {
		return fmt.Sprintf(message, "uid", s.name, account.UID, uid)
	}
	if !allowGID && group != "" && s.gidOf(group) != strconv.Itoa(account.GID) {
		return fmt.Sprintf(message, "gid", s.name, account.GID, group)
	}
	return ""
}

func (s *state) user() {
	s.ignore("nologinit loginclass")
	group := s.primaryGroup()
	if problem := s.forbiddenRenumbering(group); problem != "" {
		s.dependsOnMachine()
		s.failAtRun(problem)
		return
	}
	if strings.Contains(s.text("fullname")+s.text("roomnumber")+s.text("workphone"), ",") {
		s.failAtRun("fullname, roomnumber and workphone cannot hold a comma")
		return
	}
	createsHome := s.flag("createhome", true)
	if createsHome && s.here {
		s.addStep(missingHome(s.name, s.text("home")))
	}
	b := s.add("user", "name").Set("uid", s.number("uid")).Set("unique", s.ifFalse("unique"))
	if gid, err := strconv.Atoi(group); err == nil {
		b.Set("gid", hcl.Int(gid))
	} else {
		b.Set("group", hcl.Text(group))
	}
	s.setGroups(b)
	b.Set("home", s.quoted("home"))
	b.Set("shell", s.quoted("shell"))
	isUsualShell := slices.Contains([]string{".", "sh", "bash", "nologin", "false"}, path.Base(s.text("shell")))
	b.Set("check_shell", hcl.When(!isUsualShell, "false")) // a later state may install it
	b.Set("system", s.ifTrue("system"))
	b.Set("comment", s.gecos())
	if !createsHome || s.flag("system", false) {
		b.Set("create_home", hcl.Bool(createsHome))
	}
	s.setAgeing(b)
	b.Set("locked", s.boolean("password_lock"))
	s.password(b)
	if day := s.text("date"); day != "" {
		set := s.addPart("command", "date").Set("run", hcl.Texts("chage", "--lastday", day, "--", s.name))
		s.skipIf(set, `test "$(`+s.shadowField(3)+`)" = `+shell(day))
	}
}

func (s *state) shadowField(number int) string {
	return shell("getent", "shadow", s.name) + " | cut -d: -f" + strconv.Itoa(number)
}

// missingHome plans the home of a user who exists already, which Salt makes empty and readable by all.
func missingHome(name, declared string) planner {
	return func(_ context.Context, h *host.Reader) ([]resource.Change, error) {
		account, err := h.LocalUser(name)
		if account == nil {
			return nil, err
		}
		home := path.Clean(cmp.Or(declared, account.Home))
		if isThere, err := h.Exists(home); err != nil || isThere || !path.IsAbs(home) || home == "/nonexistent" {
			return nil, err
		}
		attrs := host.Attrs{UID: &account.UID, GID: &account.GID, Mode: new(uint32(0o755))}
		return []resource.Change{{
			Summary: "create its home " + home, Files: []resource.FileChange{{Path: home, Kind: host.Directory, Attrs: attrs}},
			Apply: func(_ context.Context, w *host.Writer) error {
				if err := w.MkdirAll(path.Dir(home)); err != nil {
					return err
				}
				return w.Mkdir(home, attrs)
			},
		}}, nil
	}
}

// needsUser plans nothing, and fails unless a user exists by then.
func needsUser(name string) planner {
	return func(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
		if account, err := h.LookupUser(ctx, name); account != nil || err != nil {
			return nil, err
		}
		missing := resource.Requirement{Thing: resource.User.Named(name), Problem: "there is no user " + name}
		return []resource.Change{{Summary: "use the account " + name, Missing: []resource.Requirement{missing}}}, nil
	}
}

// primaryGroup returns gid, which is a number or a group's name, or what the flags that stand in for it come to.
func (s *state) primaryGroup() string {
	gid := s.text("gid")
	fromName := s.flag("gid_from_name", false)
	choice := s.boolean("usergroup")
	if gid == "" && choice != "" && s.here {
		s.dependsOnMachine()
	}
	switch {
	case gid != "":
		return gid
	case fromName || (choice == "true" && s.here && s.gidOf(s.name) != ""):
		return s.name
	case choice == "false" && s.account() == nil:
		return "users"
	}
	return ""
}

// setGroups sets the other groups. If optional_groups names one that exists, that counts as the whole list too.
func (s *state) setGroups(b *hcl.Block) {
	optional := s.arg("optional_groups").Strs()
	groups := s.names("groups")
	if groups == "" && optional != nil && s.flag("remove_groups", true) {
		s.dependsOnMachine()
		if slices.ContainsFunc(optional, func(name string) bool { return s.gidOf(name) != "" }) {
			groups = "[]"
		}
	}
	b.Set("groups", groups).Set("optional_groups", hcl.Texts(optional...)).Set("exclusive_groups", s.ifFalse("remove_groups"))
}

// gecos returns the user's comment. Those of its fields that the state does not give stay as they are.
func (s *state) gecos() hcl.Expr {
	names := []string{"fullname", "roomnumber", "workphone", "homephone", "other"}
	if !slices.ContainsFunc(names, func(name string) bool { return s.arg(name) != nil }) {
		return ""
	}
	old := ""
	if account := s.account(); account != nil {
		old = account.Comment
	}
	fields := append(strings.SplitN(old, ",", len(names)), make([]string, len(names))...)[:len(names)]
	isChanged := false
	for i, name := range names {
		switch given := s.arg(name); {
		case given != nil:
			isChanged = isChanged || fields[i] != given.Str()
			fields[i] = given.Str()
		case fields[i] != "":
			s.dependsOnMachine()
		}
	}
	if !isChanged && old != "" {
		return hcl.Quote(old)
	}
	return hcl.Quote(strings.TrimRight(strings.Join(fields, ","), ","))
}

func (s *state) password(b *hcl.Block) {
	password := s.text("password")
	enforced := s.flag("enforce_password", true)
	argument := "password_hash"
	if s.flag("hash_password", false) {
		argument = "password"
	}
	hasOne := s.shadowField(2) + " | grep -q '[^!*]'"
	switch {
	case s.flag("empty_password", false):
		remove := s.addPart("command", "password").Set("run", hcl.Texts("passwd", "-d", "--", s.name))
		s.skipIf(remove, `test -z "$(`+s.shadowField(2)+`)"`)
	case password == "":
	case strings.ContainsAny(password, ":\n") && argument == "password_hash":
		s.failAtRun("the hash of a password cannot hold a colon or a newline")
	case argument == "password_hash" && !strings.ContainsAny(password[:1], "$*!"):
		s.warn("The password of "+s.name+" does not look like a hash", "It is stored as it is, as in Salt. For a password in clear text, set hash_password.")
		set := s.addPart("command", "password").
			Set("run", hcl.Texts("chpasswd", "--encrypted")).
			Set("stdin", hcl.Quote(s.name+":"+password+"\n")).
			Set("env", hcl.Object(hcl.Field{Name: "WANTED", Value: hcl.Quote(password)})).
			Set("sensitive", "true")
		if enforced {
			hasOne = `test "$(` + s.shadowField(2) + `)" = "$WANTED"`
		}
		s.skipIf(set, hasOne)
	case enforced:
		b.Set(argument, hcl.Quote(password))
		if b.Get("locked") == "" && (argument == "password" || password[0] == '$') { // Salt replaces the lock with the rest
			b.Set("locked", "false")
		}
	default: // the password is set only while the user has none
		initial := s.addPart("user", "password").
			Set("name", hcl.Quote(s.name)).
			Set(argument, hcl.Quote(password)).
			Set("create_home", b.Get("create_home")).
			Set("shared", "true")
		s.skipIf(initial, hasOne)
	}
}
