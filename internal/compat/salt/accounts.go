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

var accountFunctions = map[string]func(*state){
	"user.present": (*state).user,
	"user.absent": func(s *state) {
		s.ignore("force")
		s.add("user", "name").Set("ensure", `"absent"`).Set("remove_home", s.ifTrue("purge"))
	},
	"group.present": func(s *state) {
		s.add("group", "name").Set("gid", s.number("gid")).Set("system", s.ifTrue("system")).Set("members", s.names("members")).
			Set("add_members", hcl.Texts(s.arg("addusers").Strs()...)).Set("remove_members", hcl.Texts(s.arg("delusers").Strs()...))
	},
	"group.absent": func(s *state) { s.add("group", "name").Set("ensure", `"absent"`) },
}

// names returns a list, also an empty one, or no value if it is not given.
func (s *state) names(arg string) hcl.Expr {
	return hcl.When(s.arg(arg) != nil, cmp.Or(hcl.Texts(strings.Fields(strings.ReplaceAll(strings.Join(s.arg(arg).Strs(), " "), ",", " "))...), "[]"))
}

// home returns where a user's is, or is going to be. "" is whoever runs the states.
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

// renumbers reports whether the state would give a user another number, which Salt does only if told to.
func (s *state) renumbers() bool {
	account, err := user.Lookup(s.name)
	uidFixed := !s.flag("allow_uid_change", false)
	gidFixed := !s.flag("allow_gid_change", false)
	if err != nil || !s.here {
		return false
	}
	gid := s.text("gid")
	if group, err := user.LookupGroup(gid); err == nil {
		gid = group.Gid
	}
	for _, id := range []struct {
		name, have, want string
		fixed            bool
	}{{"uid", account.Uid, s.text("uid"), uidFixed}, {"gid", account.Gid, gid, gidFixed}} {
		if id.fixed && id.want != "" && id.want != id.have {
			s.fail(fmt.Sprintf("the %s of %s is %s; to change it to %s, set allow_%[1]s_change", id.name, s.name, id.have, id.want))
			return true
		}
	}
	return false
}

func (s *state) user() {
	s.ignore("nologinit loginclass date")
	if s.renumbers() {
		return
	}
	b := s.add("user", "name").Set("uid", s.number("uid")).Set("unique", hcl.When(!s.flag("unique", true), "false"))
	if _, err := strconv.Atoi(s.text("gid")); err == nil {
		b.Set("gid", s.number("gid"))
	} else {
		b.Set("group", cmp.Or(s.quoted("gid"), hcl.When(s.flag("gid_from_name", false), hcl.Quote(s.name))))
	}
	s.ignore("gid_from_name")
	if !s.flag("usergroup", true) && s.arg("gid") == nil {
		b.Set("group", `"users"`)
	}
	var gecos []string
	for _, field := range []string{"fullname", "roomnumber", "workphone", "homephone", "other"} {
		gecos = append(gecos, s.text(field))
	}
	b.Set("groups", s.names("groups")).Set("optional_groups", hcl.Texts(s.arg("optional_groups").Strs()...)).Set("exclusive_groups", hcl.When(!s.flag("remove_groups", true), "false")).
		Set("home", s.quoted("home")).Set("shell", s.quoted("shell")).Set("system", s.ifTrue("system")).Set("comment", hcl.Text(strings.TrimRight(strings.Join(gecos, ","), ",")))
	if create := s.flag("createhome", true); !create || s.flag("system", false) {
		b.Set("create_home", hcl.Bool(create))
	}
	for _, names := range [][2]string{{"mindays", "min_days"}, {"maxdays", "max_days"}, {"warndays", "warn_days"}, {"inactdays", "inactive_days"}} {
		b.Set(names[1], s.number(names[0]))
	}
	if days := s.arg("expire"); days.Number(0) < 0 {
		b.Set("expires", `"never"`)
	} else if days != nil {
		b.Set("expires", hcl.Quote(time.Unix(0, 0).UTC().AddDate(0, 0, days.Number(0)).Format(time.DateOnly)))
	}
	s.password(b.Set("locked", s.boolean("password_lock")))
}

func (s *state) password(b *hcl.Block) {
	password := s.arg("password")
	enforced := s.flag("enforce_password", true)
	argument := map[bool]string{true: "password", false: "password_hash"}[s.flag("hash_password", false)]
	stored := shell("getent", "shadow", s.name) + " | cut -d: -f2"
	switch {
	case s.flag("empty_password", false):
		s.skipIf(s.part("command", "password").Set("run", hcl.Texts("passwd", "-d", "--", s.name)), `test -z "$(`+stored+`)"`)
	case password.Str() == "":
	case enforced:
		b.Set(argument, hcl.Quote(password.Text))
	default:
		s.skipIf(s.part("user", "password").Set("name", hcl.Quote(s.name)).Set(argument, hcl.Quote(password.Text)).Set("create_home", b.Get("create_home")).Set("shared", "true"), stored+" | grep -q '[^!*]'")
	}
}
