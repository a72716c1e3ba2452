package cloudconfig

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	tr "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// account is a user that the config speaks of. One that is not declared must be there already.
type account struct {
	name                string
	declared, isDefault bool
	// fields are its entry in users, if it has one.
	fields *yaml11.Node
	from   diag.Place
	groups []string
	// password is the argument that chpasswd sets, with its value.
	password tr.Field
	expire   bool
	random   string
}

func (a *account) home() string {
	return cmp.Or(a.fields.Get("homedir").Str(), map[string]string{"root": "/root"}[a.name], "/home/"+a.name)
}

func stockName(system host.OS) string {
	return cmp.Or(map[string]string{"amzn": "ec2-user", "rhel": "cloud-user", "centos": "cloud-user", "opensuse-leap": "opensuse", "opensuse-tumbleweed": "opensuse"}[system.ID], system.ID)
}

// stockUser is the distribution's default user, for an image that has no /etc/cloud to say so.
func (t *translator) stockUser() string {
	name := stockName(t.OS)
	gecos := cmp.Or(map[string]string{"debian": "Debian", "ubuntu": "Ubuntu", "amzn": "EC2 Default User", "rhel": "Cloud User", "centos": "Cloud User"}[t.OS.ID], name+" Cloud User")
	groups := cmp.Or(map[string]string{
		"debian": "adm, audio, cdrom, dialout, dip, floppy, netdev, plugdev, sudo, video", "redhat": "adm, systemd-journal", "suse": "cdrom, users", "arch": "wheel, users",
	}[t.OS.Family], "wheel, adm, systemd-journal")
	if t.OS.ID == "ubuntu" {
		groups = "adm, cdrom, dip, lxd, sudo"
	}
	return fmt.Sprintf(`{name: %q, gecos: %q, groups: [%s], sudo: "ALL=(ALL) NOPASSWD:ALL", shell: /bin/bash}`, name, gecos, groups)
}

// names reads a list, or a string with commas.
func names(n *yaml11.Node) (all []string) {
	for _, text := range n.Strs() {
		for name := range strings.SplitSeq(text, ",") {
			name = strings.TrimSpace(name)
			if name != "" {
				all = append(all, name)
			}
		}
	}
	return all
}

func (t *translator) account(name string, from *yaml11.Node) *account {
	i := slices.IndexFunc(t.users, func(a *account) bool { return a.name == name })
	if i < 0 {
		i = len(t.users)
		t.users = append(t.users, &account{name: name, from: t.at(from)})
	}
	return t.users[i]
}

// declare adds an entry's fields to those that the user has from an earlier one.
func (t *translator) declare(name string, from, fields *yaml11.Node) *account {
	a := t.account(name, from)
	a.declared = true
	if a.fields == nil {
		a.fields = fields
	} else if fields != nil {
		fillIn(a.fields, fields, false)
	}
	return a
}

func (t *translator) declareDefault(from *yaml11.Node) {
	fields := t.config.Like(yaml11.Map, "")
	if override := t.config.Get("user"); override.Is(yaml11.Map) {
		fields = override
	} else if override.Given() {
		fields.Set("name", override)
	}
	fillIn(fields, t.config.Get("system_info").Get("default_user"), false)
	// Some platforms make root the default user, which must not take on another's groups and name.
	if fields.Get("name").Str() != "root" {
		fillIn(fields, t.Parse(yaml11.Source{Name: t.stock.File, Text: []byte(t.stockUser())}).Take(), false)
	}
	t.declare(fields.Get("name").Str(), from, fields).isDefault = true
}

func (t *translator) readUsers() {
	users := t.config.Get("users")
	wantsDefault := users == nil || t.config.Get("user").Given()
	for _, entry := range users.List() {
		switch {
		case !entry.Is(yaml11.Map):
			for _, name := range names(entry) {
				wantsDefault = wantsDefault || name == "default"
				if name != "default" {
					t.declare(name, entry, nil)
				}
			}
		case entry.Get("name").Given() && entry.Get("name").Str() != "default":
			t.declare(entry.Get("name").Str(), entry, entry)
		case entry.Get("name").Given():
			wantsDefault = true
		case entry != users:
			entry.Errorf("It needs a name.")
		default:
			for _, pair := range entry.Entries() {
				if pair.Value.Is(yaml11.Map) {
					t.declare(pair.Key.Text, pair.Key, pair.Value)
				} else if wanted := pair.Value.Flag(true); wanted && pair.Key.Text != "default" {
					t.declare(pair.Key.Text, pair.Key, nil)
				} else {
					wantsDefault = wantsDefault || wanted
				}
			}
		}
	}
	if wantsDefault {
		t.declareDefault(users)
	} else {
		t.config.Get("system_info").Get("default_user").Take()
	}
	t.readPasswords()
}

func (t *translator) defaultUser() *account {
	if i := slices.IndexFunc(t.users, func(a *account) bool { return a.isDefault }); i >= 0 {
		return t.users[i]
	}
	return nil
}

func (t *translator) readPasswords() {
	chpasswd := t.config.Get("chpasswd")
	password := t.config.Get("password")
	expire := chpasswd.Get("expire").Flag(true)
	given := false
	set := func(from *yaml11.Node, name, kind, value string) {
		a := t.account(name, from)
		if kind == "RANDOM" {
			a.random = rand.Text()[:20]
			value = a.random
		}
		a.password = tr.Field{Name: map[bool]string{true: "password_hash", false: "password"}[kind == "hash"], Value: tr.Quote(value)}
		a.expire = expire
		given = true
	}
	guess := func(from *yaml11.Node, name, value string) {
		if value == "R" || value == "RANDOM" {
			set(from, name, "RANDOM", "")
		} else {
			set(from, name, map[bool]string{true: "hash"}[regexp.MustCompile(`^\$(1|2[aby]|5|6|y)(\$[^:]+){2}$`).MatchString(value)], value)
		}
	}
	for _, entry := range chpasswd.Get("users").List() {
		kind := cmp.Or(entry.Get("type").Str(), "hash")
		value := entry.Get("password")
		if !slices.Contains([]string{"hash", "text", "RANDOM"}, kind) || (kind != "RANDOM" && !value.Given()) || !entry.Get("name").Given() {
			entry.Errorf("It needs a name, and a password of the type hash or text, or the type RANDOM.")
		} else {
			set(entry, entry.Get("name").Str(), kind, value.Str())
		}
	}
	for _, entry := range chpasswd.Get("list").List() {
		for line := range strings.Lines(entry.Str()) {
			if name, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), ":"); ok {
				guess(entry, strings.TrimSpace(name), value)
			} else if strings.TrimSpace(line) != "" {
				entry.Errorf("Each line is NAME:PASSWORD.")
			}
		}
	}
	if password.Str() != "" && (given || t.defaultUser() == nil) {
		password.Note(diag.Warning, "password is not carried out", "It is the default user's, and counts only if there is one and chpasswd lists nobody.")
	} else if password.Str() != "" {
		guess(password, t.defaultUser().name, password.Str())
	}
}

// readGroups yields the top-level groups, each with its members.
func (t *translator) readGroups(each func(name string, from, members *yaml11.Node)) {
	for _, entry := range t.config.Get("groups").List() {
		if entry.Is(yaml11.Map) {
			for _, pair := range entry.Entries() {
				each(pair.Key.Text, pair.Key, pair.Value)
			}
			continue
		}
		for _, name := range names(entry) {
			each(name, entry, nil)
		}
	}
}

func (t *translator) makesGroup(group string) (made bool) {
	t.readGroups(func(name string, _, _ *yaml11.Node) { made = made || name == group })
	return made || slices.ContainsFunc(t.users, func(a *account) bool {
		return group != "" && group != "root" && slices.Contains(append(names(a.fields.Get("groups")), a.fields.Get("primary_group").Str()), group)
	})
}

func (t *translator) accounts(step *Step) {
	made := map[string]bool{"": true}
	group := func(name string, from diag.Place) {
		if !made[name] {
			made[name] = true
			step.Add("group", name, "name", from)
		}
	}
	t.readGroups(func(name string, from, members *yaml11.Node) {
		group(name, from.Place)
		for _, member := range names(members) {
			a := t.account(member, members)
			a.groups = append(a.groups, name)
		}
	})
	for _, a := range t.users {
		a.groups = slices.Compact(slices.Sorted(slices.Values(append(a.groups, names(a.fields.Get("groups"))...))))
		primary := cmp.Or(a.fields.Get("primary_group").Str(), map[bool]string{true: "users"}[a.fields.Get("no_user_group").Flag(false)])
		if a.fields.Get("create_groups").Flag(true) {
			for _, name := range append(slices.Clone(a.groups), primary) {
				group(name, a.from)
			}
		}
		t.user(step, a, primary)
		if a.random != "" {
			step.Announce += "The password of " + a.name + " is " + a.random + "\n"
		}
	}
	t.sudoRules(step)
	t.authorizedKeys(step)
	if step.Announce != "" && !t.Booting {
		t.Add(diag.Warning, t.stock, "A RANDOM password is shown only by a boot", "It is made anew for each translation.")
	}
}

func (t *translator) user(step *Step, a *account, primary string) {
	var exists *tr.Block
	if !a.declared && a.name != "root" {
		exists = step.Add("probe", "user_"+a.name, "", a.from).Set("run", tr.Texts("id", "--", a.name))
	}
	f := a.fields
	b := step.Add("user", a.name, "name", a.from)
	number := func(n *yaml11.Node) tr.Expr { return tr.When(n.Given(), tr.Int(n.Number(0))) }
	system := f.Get("system").Flag(false)
	b.Set("uid", number(f.Get("uid"))).Set("group", tr.Text(primary)).Set("comment", tr.Text(f.Get("gecos").Str())).
		Set("home", tr.Text(f.Get("homedir").Str())).Set("shell", tr.Text(f.Get("shell").Str())).Set("system", tr.When(system, "true")).
		Set("create_home", tr.When(f.Get("no_create_home").Flag(false) || system, "false")).
		Set("groups", tr.Texts(a.groups...)).Set("exclusive_groups", tr.When(a.groups != nil, "false")).
		Set("expires", tr.Text(f.Get("expiredate").Str())).Set("inactive_days", number(f.Get("inactive")))
	f.Get("no_log_init") // which only saves space in lastlog
	hash := f.Get("hashed_passwd", "passwd").Str()
	text := f.Get("plain_text_passwd").Str()
	lock := f.Get("lock_passwd")
	switch locked := lock.Flag(true); {
	case a.password.Name != "":
		b.Set(a.password.Name, a.password.Value).Set("locked", "false").Set("expire_password", tr.When(a.expire, "true"))
	case hash != "" && !strings.ContainsAny(hash[:1], "$*!"):
		f.Get("hashed_passwd", "passwd").Errorf("It must be a hash, as from openssl passwd -6. For the password itself there is plain_text_passwd.")
	case hash != "" || text != "":
		b.Set("password_hash", tr.Text(hash)).Set("password", tr.When(hash == "", tr.Text(text))).Set("locked", tr.Bool(locked))
		if !lock.Given() {
			t.Add(diag.Warning, a.from, "The password of "+a.name+" is locked", "That is the default. To log in with it, add lock_passwd: false.")
		}
	case lock.Given() && locked && (a.name != "root" || !a.isDefault):
		b.Set("locked", "true")
	}
	if exists != nil {
		b.Set("require", tr.List(exists.Ref()))
	}
}

func (t *translator) sudoRules(step *Step) {
	const path = "/etc/sudoers.d/90-cloud-init-users"
	var made bool
	for _, a := range t.users {
		sudo := a.fields.Get("sudo")
		allowed, isFlag := sudo.AsFlag()
		if isFlag && allowed {
			sudo.Errorf(`It must be a rule, such as "ALL=(ALL) NOPASSWD:ALL".`)
			continue
		}
		if isFlag || sudo.Strs() == nil {
			continue
		}
		if !made {
			step.Add("directory", "/etc/sudoers.d", "path", sudo.Place).Set("mode", `"0750"`)
			step.Add("file", path, "path", sudo.Place).Set("mode", `"0440"`)
			made = true
		}
		text := "# User rules for " + a.name + "\n"
		for _, rule := range sudo.Strs() {
			text += a.name + " " + strings.TrimSpace(rule) + "\n"
		}
		// sudo may be among the packages, which come later.
		step.Add("file_block", "sudo_"+a.name, "", sudo.Place).Set("path", tr.Quote(path)).Set("markers", "false").Set("content", tr.Script(text)).
			Set("validate", tr.Quote("! command -v visudo > /dev/null || visudo -cf %s"))
	}
}
