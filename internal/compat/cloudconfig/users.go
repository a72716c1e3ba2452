package cloudconfig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// account is a user that the config mentions. One that is not declared must exist already.
type account struct {
	name                string
	declared, isDefault bool
	// fields is the user's entry under the key users, or nil.
	fields *yaml11.Node
	from   diag.Place
	groups []string
	// password is the argument that chpasswd sets, with its value.
	password hcl.Field
	expire   bool
	// random is the password if it was made up, and has to be announced.
	random string
}

func (a *account) home() string {
	if dir := a.fields.Get("homedir").Str(); dir != "" {
		return dir
	}
	if a.name == "root" {
		return "/root"
	}
	return "/home/" + a.name
}

// stockName returns the name that a distribution's cloud images give their default user.
func stockName(system host.OS) string {
	switch system.ID {
	case "amzn":
		return "ec2-user"
	case "rhel", "centos":
		return "cloud-user"
	case "opensuse-leap", "opensuse-tumbleweed":
		return "opensuse"
	}
	return system.ID
}

func stockGecos(system host.OS) string {
	switch system.ID {
	case "debian":
		return "Debian"
	case "ubuntu":
		return "Ubuntu"
	case "amzn":
		return "EC2 Default User"
	case "rhel", "centos":
		return "Cloud User"
	}
	return stockName(system) + " Cloud User"
}

func stockGroups(system host.OS) string {
	if system.ID == "ubuntu" {
		return "adm, cdrom, dip, lxd, sudo"
	}
	switch system.Family {
	case "debian":
		return "adm, audio, cdrom, dialout, dip, floppy, netdev, plugdev, sudo, video"
	case "redhat":
		return "adm, systemd-journal"
	case "suse":
		return "cdrom, users"
	case "arch":
		return "wheel, users"
	}
	return "wheel, adm, systemd-journal"
}

// stockUser returns the distribution's default user, for what the image's /etc/cloud does not say.
func (t *translator) stockUser() *yaml11.Node {
	text := fmt.Sprintf(`{name: %q, gecos: %q, groups: [%s], sudo: "ALL=(ALL) NOPASSWD:ALL", shell: /bin/bash}`,
		stockName(t.OS), stockGecos(t.OS), stockGroups(t.OS))
	return t.Parse(yaml11.Source{Name: t.start.File, Text: []byte(text)}).Take()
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

// account returns the user of some name, and adds one if this is the first mention.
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
		fillIn(fields, t.stockUser(), false)
	}
	a := t.declare(fields.Get("name").Str(), from, fields)
	a.isDefault = true
}

func (t *translator) readUsers() {
	users := t.config.Get("users")
	wantsDefault := users == nil || t.config.Get("user").Given()
	add := func(name string, from, fields *yaml11.Node) {
		if name == "default" {
			wantsDefault = true
		} else {
			t.declare(name, from, fields)
		}
	}
	for _, entry := range users.List() {
		switch {
		case !entry.Is(yaml11.Map):
			for _, name := range names(entry) {
				add(name, entry, nil)
			}
		case entry.Get("name").Given():
			add(entry.Get("name").Str(), entry, entry)
		case entry != users:
			entry.Errorf("It needs a name.")
		default: // users is a mapping of each name to its fields, or to whether it is wanted
			for _, pair := range entry.Entries() {
				if pair.Value.Is(yaml11.Map) {
					t.declare(pair.Key.Text, pair.Key, pair.Value)
				} else if pair.Value.Flag(true) {
					add(pair.Key.Text, pair.Key, nil)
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

// readGroups calls each for every top-level group, with its members.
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

// makesGroup reports whether the config creates a group, by listing it or by putting a user in it.
func (t *translator) makesGroup(group string) bool {
	listed := false
	t.readGroups(func(name string, _, _ *yaml11.Node) { listed = listed || name == group })
	if listed || group == "" || group == "root" {
		return listed
	}
	for _, a := range t.users {
		groups := append(names(a.fields.Get("groups")), a.fields.Get("primary_group").Str())
		if slices.Contains(groups, group) {
			return true
		}
	}
	return false
}

// accounts adds the groups, the users, their sudo rules and their SSH keys.
func (t *translator) accounts(step *Step) {
	made := map[string]bool{}
	group := func(name string, from diag.Place) {
		if name != "" && !made[name] {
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
		a.groups = append(a.groups, names(a.fields.Get("groups"))...)
		slices.Sort(a.groups)
		a.groups = slices.Compact(a.groups)
		primary := a.fields.Get("primary_group").Str()
		if a.fields.Get("no_user_group").Flag(false) && primary == "" {
			primary = "users"
		}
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
		t.Add(diag.Warning, t.start, "A RANDOM password is shown only by a boot", "It is made anew for each translation.")
	}
}

func (t *translator) user(step *Step, a *account, primary string) {
	// A user who is only mentioned must not be created, so a probe fails first if there is none.
	var exists *hcl.Block
	if !a.declared && a.name != "root" {
		exists = step.Add("probe", "user_"+a.name, "", a.from).Set("run", hcl.Texts("id", "--", a.name))
	}
	f := a.fields
	b := step.Add("user", a.name, "name", a.from)
	number := func(n *yaml11.Node) hcl.Expr { return hcl.When(n.Given(), hcl.Int(n.Number(0))) }
	system := f.Get("system").Flag(false)
	b.Set("uid", number(f.Get("uid"))).
		Set("group", hcl.Text(primary)).
		Set("comment", hcl.Text(f.Get("gecos").Str())).
		Set("home", hcl.Text(f.Get("homedir").Str())).
		Set("shell", hcl.Text(f.Get("shell").Str())).
		Set("check_shell", hcl.When(t.mayInstall(f.Get("shell").Str()), "false")).
		Set("system", hcl.When(system, "true")).
		Set("create_home", hcl.When(f.Get("no_create_home").Flag(false) || system, "false")).
		Set("groups", hcl.Texts(a.groups...)).
		Set("exclusive_groups", hcl.When(a.groups != nil, "false")).
		Set("expires", hcl.Text(f.Get("expiredate").Str())).
		Set("inactive_days", number(f.Get("inactive")))
	f.Get("no_log_init") // ignored: it only saves space in lastlog
	t.setPassword(b, a)
	if exists != nil {
		b.Set("require", hcl.List(exists.Ref()))
	}
}

// mayInstall reports whether a login shell may come with a later step than the one that makes the users.
func (t *translator) mayInstall(shell string) bool {
	isStock := slices.Contains([]string{"", ".", "sh", "bash", "nologin", "false"}, filepath.Base(shell))
	return !isStock && (t.hasScripts || t.config.Get("packages").Given() || t.config.Get("runcmd").Given() || t.config.Get("write_files").Given())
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
		// visudo may be missing, since packages are installed in a later step.
		step.Add("file_block", "sudo_"+a.name, "", sudo.Place).
			Set("path", hcl.Quote(path)).
			Set("markers", "false").
			Set("content", hcl.Script(text)).
			Set("validate", hcl.Quote("! command -v visudo > /dev/null || visudo -cf %s"))
	}
}
