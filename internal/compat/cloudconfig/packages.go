package cloudconfig

import (
	"cmp"
	"path"
	"strings"

	"trueup/internal/clients/pkgmgr"
	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// packageCommands has each family's commands to refresh the package indexes and to upgrade all packages.
var packageCommands = map[string]struct{ update, upgrade string }{
	"debian": {
		update: "apt-get --quiet -o DPkg::Lock::Timeout=300 update",
		upgrade: "DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes -o DPkg::Lock::Timeout=300 " +
			"-o Dpkg::Options::=--force-confold dist-upgrade",
	},
	"redhat": {update: "yum -y makecache", upgrade: "yum -y upgrade"},
	"suse":   {update: "zypper --non-interactive refresh", upgrade: "zypper --non-interactive update"},
	"arch":   {update: "pacman --noconfirm -Sy", upgrade: "pacman --noconfirm -Su"},
}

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
	// apt does not wait for the lock on its lists, which its own timers take at boot.
	t.command(step, "package_update", from.Place, hcl.Quote(commands.update)).Set("retry", `{ attempts = 6, interval = "5s" }`)
	if upgrade.Flag(false) {
		t.command(step, "package_upgrade", upgrade.Place, hcl.Quote(commands.upgrade))
	}
}

func (t *translator) packages() {
	step := t.step("packages", Final)
	t.updateAndUpgrade(step)
	for _, entry := range t.config.Get("packages").List() {
		if !entry.Is(yaml11.Map) {
			addPackage(step, entry)
		} else if t.OS.Family == "debian" {
			for _, item := range entry.Get("apt").List() {
				addPackage(step, item)
			}
		}
	}
	n := t.config.Get("package_reboot_if_required", "apt_reboot_if_required")
	if n.Flag(false) && step.Blocks != nil {
		t.step("package_reboot_if_required", Final).Add("reboot", "packages", "", n.Place).Set("if_required", "true")
	}
}

// addPackage adds an entry of packages: a name, name=version, or a list of a name and a version.
func addPackage(step *Step, entry *yaml11.Node) {
	words := entry.Strs()
	if words == nil {
		return
	}
	if len(words) > 2 || strings.ContainsAny(words[0], " ,") {
		entry.Errorf("It must be one name, or a list of a name and a version.")
		return
	}
	name, version, _ := strings.Cut(strings.Join(words, "="), "=")
	step.Add("package", name, "name", entry.Place).Set("version", hcl.Text(version))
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
			repo.Value.Note(diag.Warning, repo.Value.Path+" is not carried out", t.OS.ID+" does not use yum.")
		default:
			step.Add("file", path.Join(dir, id+".repo"), "path", repo.Value.Place).
				Set("content", hcl.Script(text)).
				Set("replace", "false").
				Set("makedirs", "true").
				Set("sensitive", hcl.When(repo.Value.Get("password", "proxy_password").Given() || pkgmgr.HasLogin(text), "true"))
		}
	}
}
