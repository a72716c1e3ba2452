package cloudconfig

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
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
	// found is the user's entry in /etc/passwd, if a boot meets a user who was there before this instance.
	found *foundUser
	// usualHome is the user's home unless homedir names another.
	usualHome string
	// block is the user's block, once there is one.
	block *hcl.Block
}

func (a *account) home() string {
	if a.found != nil {
		return a.found.home
	}
	if dir := a.fields.Get("homedir").Str(); path.IsAbs(dir) {
		return dir
	}
	return a.usualHome
}

// homeBase has a group for the directory in which useradd makes homes.
var homeBase = lazy.Regexp(`(?m)^HOME=(/\S*)`)

// usualHome returns the home that a user has, or would get from useradd.
func (t *translator) usualHome(name string) string {
	if entry := t.fieldsOf("/etc/passwd", name, 7); entry != nil {
		return entry[5]
	}
	if name == "root" {
		return "/root"
	}
	if match := homeBase().FindStringSubmatch(t.readFile("/etc/default/useradd")); match != nil {
		return path.Join(match[1], name)
	}
	return "/home/" + name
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

// groupNames reads a user's groups, which older files give as the keys of a mapping.
func groupNames(n *yaml11.Node) (all []string) {
	if !n.Is(yaml11.Map) {
		return names(n)
	}
	for _, pair := range n.Take().Pairs {
		all = append(all, pair.Key.Text)
	}
	return all
}

// account returns the user of some name, and adds one if this is the first mention.
func (t *translator) account(name string, from *yaml11.Node) *account {
	i := slices.IndexFunc(t.users, func(a *account) bool { return a.name == name })
	if i < 0 {
		i = len(t.users)
		t.users = append(t.users, &account{name: name, from: t.at(from), usualHome: t.usualHome(name), found: t.findUser(name)})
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
	if !t.runs("users_groups") { // then the image must have the user
		a.fields.Take()
		a.fields = nil
		a.declared = false
	}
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
		case entry.Get("snapuser").Given():
			t.snapUsers = append(t.snapUsers, entry)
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
		groups := append(groupNames(a.fields.Get("groups")), a.fields.Get("primary_group").Str())
		if slices.Contains(groups, group) {
			return true
		}
	}
	return false
}

func (t *translator) accountsAndTheirFiles() {
	users := t.step("users", Network)
	t.accounts(users)
	files := t.files("write_files_of_users", Network, afterUsers)
	// cloud-init writes a file before it adds rules or keys to it, so those wait for an entry that waits for the users.
	stepFor := func(path string) *Step {
		if t.writes(path, afterUsers) {
			return files
		}
		return users
	}
	t.sudoRules(stepFor(sudoFile))
	t.doasRules(stepFor(doasFile))
	t.authorizedKeys(users, stepFor)
	step := t.step("snap_users", Config)
	for _, entry := range t.snapUsers {
		argv := []string{"snap", "create-user", "--sudoer"}
		if entry.Get("known").Flag(false) {
			argv = append(argv, "--known")
		}
		t.command(step, "snap_user", entry.Place, hcl.Texts(append(argv, "--", entry.Get("snapuser").Str())...))
	}
}

// accounts adds the groups and the users.
func (t *translator) accounts(step *Step) {
	t.recordNewUsers(step)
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
		fields := t.fieldsToApply(a)
		a.groups = append(a.groups, groupNames(fields.Get("groups"))...)
		slices.Sort(a.groups)
		a.groups = slices.Compact(a.groups)
		primary := fields.Get("primary_group").Str()
		if fields.Get("no_user_group").Flag(false) && primary == "" {
			primary = "users"
		}
		if fields.Get("create_groups").Flag(true) {
			for _, name := range append(slices.Clone(a.groups), primary) {
				group(name, a.from)
			}
		}
		t.user(step, a, fields, primary)
		if a.random != "" {
			step.Announce += "The password of " + a.name + " is " + a.random + "\n"
		}
	}
	if step.Announce != "" && !t.Booting {
		t.Add(diag.Warning, t.start, "A RANDOM password is shown only by a boot", "It is made anew for each translation.")
	}
}

// user adds a user's block. f has the fields that describe the account itself.
func (t *translator) user(step *Step, a *account, f *yaml11.Node, primary string) {
	// A user who is only mentioned must not be created, so a probe fails first if there is none.
	var exists *hcl.Block
	if !a.declared && a.name != "root" {
		exists = step.Add("probe", "user_"+a.name, "", a.from).Set("run", hcl.Texts("id", "--", a.name))
	}
	b := step.Add("user", a.name, "name", a.from)
	a.block = b
	system := f.Get("system").Flag(false)
	shell := absolutePath(f.Get("shell"))
	keepsNoHome := a.found != nil && !a.isDefault && !a.fields.Get("ssh_authorized_keys").Given()
	b.Set("uid", t.count(f.Get("uid"))).
		Set("group", hcl.Text(primary)).
		Set("comment", hcl.Text(accountField(f.Get("gecos")))).
		Set("home", hcl.Text(absolutePath(f.Get("homedir")))).
		Set("shell", hcl.Text(shell)).
		Set("check_shell", hcl.When(t.allowsMissing(f.Get("shell"), shell), "false")).
		Set("system", hcl.When(system, "true")).
		Set("create_home", hcl.When(f.Get("no_create_home").Flag(false) || system || keepsNoHome, "false")).
		Set("groups", hcl.Texts(a.groups...)).
		Set("exclusive_groups", hcl.When(a.groups != nil, "false")).
		Set("expires", hcl.Text(expiryDate(f.Get("expiredate")))).
		Set("inactive_days", t.inactiveDays(f.Get("inactive")))
	f.Get("no_log_init") // ignored: it only saves space in lastlog
	t.setPassword(step, b, a)
	if exists != nil {
		b.Set("require", hcl.List(exists.Ref()))
	}
	if n := f.Get("selinux_user"); n.Str() != "" {
		t.command(step, "selinux_user_"+a.name, n.Place, hcl.Texts("usermod", "--selinux-user", n.Str(), "--", a.name)).
			Set("onchanges", hcl.List(b.Ref()))
	}
}

// count returns a number that is not negative, or no value if it is missing or invalid.
func (t *translator) count(n *yaml11.Node) hcl.Expr {
	number := 0
	if !n.Given() || !t.isValid(func() { number = n.Number(0) }) {
		return ""
	}
	if number < 0 {
		n.Errorf("It cannot be negative.")
		return ""
	}
	return hcl.Int(number)
}

func (t *translator) inactiveDays(n *yaml11.Node) hcl.Expr {
	switch {
	case n.Is(yaml11.Bool): // Cluster API writes this, and cloud-init passes over it
		n.Note(diag.Warning, n.Path+" is not carried out", "It must be the number of days that an expired password still works.")
		return ""
	case n.Given() && n.Text == "-1":
		return "-1"
	}
	return t.count(n)
}

// accountField returns a text for /etc/passwd, or "" if it would end its field or its line there.
func accountField(n *yaml11.Node) string {
	if strings.ContainsFunc(n.Str(), func(c rune) bool { return c == ':' || c < ' ' }) {
		n.Errorf("It cannot hold a colon, a newline or another control character.")
		return ""
	}
	return n.Str()
}

func absolutePath(n *yaml11.Node) string {
	text := accountField(n)
	if text != "" && !path.IsAbs(text) {
		n.Errorf("It must be an absolute path.")
		return ""
	}
	return text
}

func expiryDate(n *yaml11.Node) string {
	if n.Str() == "" || n.Text == "-1" {
		return ""
	}
	day, err := time.Parse("2006-1-2", n.Text)
	if err != nil {
		n.Errorf("It must be a date, such as 2030-12-31.")
		return ""
	}
	return day.Format(time.DateOnly)
}

// allowsMissing reports whether a user is made even if the login shell is missing. That is so if a later step may
// install it, and at a boot, which then warns.
func (t *translator) allowsMissing(from *yaml11.Node, shell string) bool {
	if shell == "" || slices.Contains([]string{"nologin", "false"}, path.Base(shell)) {
		return false
	}
	hasScripts := len(t.userParts.scripts)+len(t.userParts.trueup) > 0
	mayInstall := hasScripts || t.config.Get("packages").Given() || t.config.Get("runcmd").Given() || t.config.Get("write_files").Given()
	if !t.Booting {
		return mayInstall && !slices.Contains([]string{"sh", "bash"}, path.Base(shell))
	}
	if !mayInstall && !t.exists(shell) {
		from.Note(diag.Warning, "The shell "+shell+" does not exist", "Its user cannot log in until it is installed.")
	}
	return !t.exists(shell)
}
