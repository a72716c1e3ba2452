package cloudconfig

import (
	"cmp"
	"path"
	"strings"

	"trueup/internal/clients/pkgmgr"
	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// packageCommands has each family's commands to refresh the package indexes, and to install what only its manager can find.
var packageCommands = map[string]struct{ update, install string }{
	"debian": {
		update: "apt-get --quiet -o DPkg::Lock::Timeout=300 update",
		install: "DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes -o DPkg::Lock::Timeout=300 " +
			"-o Dpkg::Options::=--force-confold install",
	},
	"redhat": {update: "yum -y makecache", install: "yum -y install"},
	"suse":   {update: "zypper --non-interactive refresh", install: "zypper --non-interactive install"},
	"arch":   {update: "pacman --noconfirm -Sy", install: "pacman --noconfirm --needed -S"},
}

// whileLocked is how a refresh is tried again. apt does not wait for the lock on its lists, which its own timers take at boot.
const whileLocked = `{ attempts = 6, interval = "5s" }`

func (t *translator) updateAndUpgrade(step *Step) {
	update := t.config.Get("package_update", "apt_update")
	upgrade := t.config.Get("package_upgrade", "apt_upgrade")
	if !update.Flag(false) && !upgrade.Flag(false) {
		return
	}
	from := cmp.Or(upgrade, update)
	commands, known := packageCommands[t.OS.Family]
	if !known {
		from.Errorf("There is no package manager for %s.", t.OS.ID)
		return
	}
	if upgrade.Flag(false) { // which refreshes the indexes itself
		step.Add("package_upgrade", "all", "", upgrade.Place).Set("retry", whileLocked)
	} else {
		t.command(step, "package_update", from.Place, hcl.Quote(commands.update)).Set("retry", whileLocked)
	}
}

func (t *translator) packages() {
	step := t.step("packages", Final)
	step.Outdates = true
	t.updateAndUpgrade(step)
	var snaps []*yaml11.Node
	for _, entry := range t.config.Get("packages").List() {
		if !entry.Is(yaml11.Map) {
			t.addPackage(step, entry)
			continue
		}
		snaps = append(snaps, entry.Get("snap").List()...)
		if t.OS.Family != "debian" {
			t.noteOtherFamily(entry.Get("apt"), "apt")
			continue
		}
		for _, item := range entry.Get("apt").List() {
			t.addPackage(step, item)
		}
	}
	t.installSnaps(step, snaps)
	n := t.config.Get("package_reboot_if_required", "apt_reboot_if_required")
	if n.Flag(false) && step.Blocks != nil {
		t.step("package_reboot_if_required", Final).Add("reboot", "packages", "", n.Place).Set("if_required", "true")
	}
}

// addPackage adds an entry of packages: a name, name=version, or a list of a name and a version. apt also has
// name/release and name-, which removes it. What else a package manager takes, such as a pattern or a URL, goes to that as it is.
func (t *translator) addPackage(step *Step, entry *yaml11.Node) {
	words := entry.Strs()
	if words == nil {
		return
	}
	spelt := strings.TrimSuffix(strings.Join(words, "="), "=")
	if len(words) > 2 || strings.HasPrefix(spelt, "-") || (strings.ContainsAny(words[0], " ,") && !pkgmgr.IsGroup(spelt)) {
		entry.Errorf("It must be one name, or a list of a name and a version.")
		return
	}
	isPackage := func(name string) bool { return pkgmgr.CheckName(name) == nil }
	name, version, _ := strings.Cut(spelt, "=")
	bare, release, _ := strings.Cut(spelt, "/")
	unwanted, isRemoval := strings.CutSuffix(spelt, "-")
	isApt := t.OS.Family == "debian"
	commands, known := packageCommands[t.OS.Family]
	switch {
	case isPackage(name) || !known || spelt == "":
		step.Add("package", name, "name", entry.Place).Set("version", hcl.Text(version))
	case isApt && isRemoval && isPackage(unwanted):
		step.Add("package", unwanted, "name", entry.Place).Set("ensure", `"absent"`)
	case isApt && release != "" && isPackage(bare):
		step.Add("package", bare, "name", entry.Place).Set("ensure", `"latest"`).Set("target_release", hcl.Quote(release))
	default:
		if len(words) == 2 && t.OS.Family == "redhat" {
			spelt = words[0] + "-" + words[1]
		}
		script := commands.update + "\n" + commands.install + " " + host.ShellQuote(spelt) + "\n"
		t.runScript(step, "install", Script{Body: []byte(script), From: entry.Place})
	}
}

// yumOption returns the line of a .repo file for an option. The items of a list go on indented lines.
func yumOption(option yaml11.Pair) string {
	value := strings.Join(option.Value.Strs(), "\n")
	if option.Value.Is(yaml11.Bool) {
		value = "0"
		if option.Value.Flag(false) {
			value = "1"
		}
	}
	name := strings.ToLower(strings.ReplaceAll(option.Key.Text, "-", "_"))
	return name + "=" + strings.ReplaceAll(strings.TrimSpace(value), "\n", "\n  ") + "\n"
}

func (t *translator) yumRepos() {
	step := t.step("yum_repos", Config)
	dir := cmp.Or(t.config.Get("yum_repo_dir").Str(), "/etc/yum.repos.d")
	for _, repo := range t.config.Get("yum_repos").Entries() {
		id := strings.NewReplacer(" ", "_", "/", "_", "\n", "_").Replace(repo.Key.Text)
		text := "[" + id + "]\n"
		for _, option := range repo.Value.Entries() {
			text += yumOption(option)
		}
		switch {
		case !repo.Value.Get("baseurl", "metalink", "mirrorlist").Given():
			repo.Value.Errorf("It needs a baseurl, a metalink or a mirrorlist.")
		case t.OS.Family != "redhat":
			t.noteOtherFamily(repo.Value, "yum")
		default:
			step.Add("file", path.Join(dir, id+".repo"), "path", repo.Value.Place).
				Set("content", hcl.Script(text)).
				Set("replace", "false").
				Set("makedirs", "true").
				Set("sensitive", hcl.When(repo.Value.Get("password", "proxy_password").Given() || pkgmgr.HasLogin(text), "true"))
		}
	}
}

func (t *translator) zypper() {
	step := t.step("zypper", Config)
	step.Frequency = PerBoot
	config := t.config.Get("zypper")
	if t.OS.Family != "suse" {
		t.noteOtherFamily(config, "zypper")
		return
	}
	var settings string
	for _, option := range config.Get("config").Entries() {
		if option.Key.Text == "configdir" {
			option.Value.Note(diag.Warning, option.Value.Path+" is not carried out", "zypper's configuration cannot be moved.")
		} else if option.Value.Str() != "" {
			settings += oneLine(option.Key.Text) + "=" + oneLine(option.Value.Str()) + "\n"
		}
	}
	if settings != "" {
		step.Add("file_block", "zypper", "", config.Place).
			Set("path", `"/etc/zypp/zypp.conf"`).
			Set("markers", "false").
			Set("content", hcl.Script(settings))
	}
	dir := cmp.Or(config.Get("config").Get("reposdir").Str(), "/etc/zypp/repos.d")
	for _, repo := range config.Get("repos").List() {
		t.unlessInvalid(step, func() { addZypperRepo(step, dir, repo) })
	}
}

func addZypperRepo(step *Step, dir string, repo *yaml11.Node) {
	id := oneLine(repo.Get("id").Str())
	if id == "" || !repo.Get("baseurl").Given() {
		repo.Errorf("It needs an id and a baseurl.")
	}
	text := "[" + id + "]\n"
	for _, option := range repo.Entries() {
		if option.Key.Text != "id" {
			text += yumOption(option)
		}
	}
	for _, key := range []string{"enabled", "autorefresh"} {
		if repo.Get(key) == nil {
			text += key + "=1\n"
		}
	}
	name := strings.NewReplacer(" ", "_", "/", "_").Replace(id) + ".repo"
	b := step.Add("file", path.Join(dir, name), "path", repo.Place).
		Set("content", hcl.Script(text)).
		Set("replace", "false").
		Set("makedirs", "true")
	hideLogin(b, text)
}
