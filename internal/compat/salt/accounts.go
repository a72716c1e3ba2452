package salt

import (
	"cmp"
	"fmt"
	"os/user"
	"strconv"
	"strings"
	"time"

	hcl "trueup/internal/compat/hclgen"
)

var accountFunctions = stateFunctions{
	"user.present": (*state).user,
	"user.absent": func(s *state) {
		s.ignore("force")
		s.add("user", "name").Set("ensure", `"absent"`).Set("remove_home", s.ifTrue("purge"))
	},
	"group.present": func(s *state) {
		s.add("group", "name").
			Set("gid", s.number("gid")).
			Set("system", s.ifTrue("system")).
			Set("members", s.names("members")).
			Set("add_members", hcl.Texts(s.arg("addusers").Strs()...)).
			Set("remove_members", hcl.Texts(s.arg("delusers").Strs()...))
	},
	"group.absent": func(s *state) { s.add("group", "name").Set("ensure", `"absent"`) },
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
	}
	return "/home/" + name
}

// forbiddenRenumbering returns a message if the state would change a user's uid or gid, which Salt does
// only if it is allowed to. Otherwise it returns "".
func (s *state) forbiddenRenumbering() string {
	allowUID := s.flag("allow_uid_change", false)
	allowGID := s.flag("allow_gid_change", false)
	if !s.here {
		return ""
	}
	account, err := user.Lookup(s.name)
	if err != nil {
		return ""
	}
	gid := s.text("gid")
	if group, err := user.LookupGroup(gid); err == nil {
		gid = group.Gid
	}
	const message = "the %s of %s is %s; to change it to %s, set allow_%[1]s_change"
	if uid := s.text("uid"); !allowUID && uid != "" && uid != account.Uid {
		return fmt.Sprintf(message, "uid", s.name, account.Uid, uid)
	}
	if !allowGID && gid != "" && gid != account.Gid {
		return fmt.Sprintf(message, "gid", s.name, account.Gid, gid)
	}
	return ""
}

func (s *state) user() {
	s.ignore("nologinit loginclass date")
	if problem := s.forbiddenRenumbering(); problem != "" {
		s.failAtRun(problem)
		return
	}
	b := s.add("user", "name").Set("uid", s.number("uid")).Set("unique", s.ifFalse("unique"))
	s.setPrimaryGroup(b)
	var gecos []string
	for _, field := range []string{"fullname", "roomnumber", "workphone", "homephone", "other"} {
		gecos = append(gecos, s.text(field))
	}
	b.Set("groups", s.names("groups"))
	b.Set("optional_groups", hcl.Texts(s.arg("optional_groups").Strs()...))
	b.Set("exclusive_groups", s.ifFalse("remove_groups"))
	b.Set("home", s.quoted("home"))
	b.Set("shell", s.quoted("shell"))
	b.Set("system", s.ifTrue("system"))
	b.Set("comment", hcl.Text(strings.TrimRight(strings.Join(gecos, ","), ",")))
	if create := s.flag("createhome", true); !create || s.flag("system", false) {
		b.Set("create_home", hcl.Bool(create))
	}
	s.setAgeing(b)
	b.Set("locked", s.boolean("password_lock"))
	s.password(b)
}

// setPrimaryGroup translates gid, which is a number or a group's name, and the flags that stand in for it.
func (s *state) setPrimaryGroup(b *hcl.Block) {
	gid := s.text("gid")
	if _, err := strconv.Atoi(gid); err == nil {
		s.ignore("gid_from_name")
		b.Set("gid", s.number("gid"))
	} else {
		if s.flag("gid_from_name", false) && gid == "" {
			gid = s.name
		}
		b.Set("group", hcl.Text(gid))
	}
	if !s.flag("usergroup", true) && s.arg("gid") == nil {
		b.Set("group", `"users"`)
	}
}

// setAgeing sets when the password and the account expire. Salt counts expire in days since 1970.
func (s *state) setAgeing(b *hcl.Block) {
	b.Set("min_days", s.number("mindays"))
	b.Set("max_days", s.number("maxdays"))
	b.Set("warn_days", s.number("warndays"))
	b.Set("inactive_days", s.number("inactdays"))
	if s.arg("expire") == nil {
		return
	}
	days := s.arg("expire").Number(0)
	if days < 0 {
		b.Set("expires", `"never"`)
		return
	}
	b.Set("expires", hcl.Quote(time.Unix(0, 0).UTC().AddDate(0, 0, days).Format(time.DateOnly)))
}

func (s *state) password(b *hcl.Block) {
	password := s.arg("password")
	enforced := s.flag("enforce_password", true)
	argument := "password_hash"
	if s.flag("hash_password", false) {
		argument = "password"
	}
	stored := shell("getent", "shadow", s.name) + " | cut -d: -f2"
	switch {
	case s.flag("empty_password", false):
		remove := s.addPart("command", "password").Set("run", hcl.Texts("passwd", "-d", "--", s.name))
		s.skipIf(remove, `test -z "$(`+stored+`)"`)
	case password.Str() == "":
	case enforced:
		b.Set(argument, hcl.Quote(password.Text))
	default: // the password is set only while the user has none
		initial := s.addPart("user", "password").
			Set("name", hcl.Quote(s.name)).
			Set(argument, hcl.Quote(password.Text)).
			Set("create_home", b.Get("create_home")).
			Set("shared", "true")
		s.skipIf(initial, stored+" | grep -q '[^!*]'")
	}
}
