package cloudconfig

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	tr "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// refreshing has each family's commands to refresh the indexes, and to upgrade.
var refreshing = map[string][2]string{
	"debian": {
		"apt-get --quiet -o DPkg::Lock::Timeout=300 update",
		"DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold dist-upgrade",
	},
	"redhat": {"yum -y makecache", "yum -y upgrade"},
	"suse":   {"zypper --non-interactive refresh", "zypper --non-interactive update"},
	"arch":   {"pacman --noconfirm -Sy", "pacman --noconfirm -Su"},
}

func (t *translator) packages() {
	step := t.step("packages", Final)
	update := t.config.Get("package_update", "apt_update")
	upgrade := t.config.Get("package_upgrade", "apt_upgrade")
	commands, known := refreshing[t.OS.Family]
	if wanted := cmp.Or(upgrade, update); (update.Flag(false) || upgrade.Flag(false)) && !known {
		wanted.Errorf("There is no package manager for %s.", t.OS.ID)
	} else if update.Flag(false) || upgrade.Flag(false) {
		// apt does not wait for the lock on its lists, which its own timers take at boot.
		t.command(step, "package_update", wanted.Place, tr.Quote(commands[0])).Set("retry", `{ attempts = 6, interval = "5s" }`)
		if upgrade.Flag(false) {
			t.command(step, "package_upgrade", upgrade.Place, tr.Quote(commands[1]))
		}
	}
	for _, entry := range t.config.Get("packages").List() {
		if !entry.Is(yaml11.Map) {
			addPackage(step, entry)
		} else if t.OS.Family == "debian" {
			for _, item := range entry.Get("apt").List() {
				addPackage(step, item)
			}
		}
	}
	if n := t.config.Get("package_reboot_if_required", "apt_reboot_if_required"); n.Flag(false) && step.Blocks != nil {
		t.step("package_reboot_if_required", Final).Add("reboot", "packages", "", n.Place).Set("if_required", "true")
	}
}

func addPackage(step *Step, entry *yaml11.Node) {
	if words := entry.Strs(); len(words) > 2 || (words != nil && strings.ContainsAny(words[0], " ,")) {
		entry.Errorf("It must be one name, or a list of a name and a version.")
	} else if words != nil {
		name, version, _ := strings.Cut(strings.Join(words, "="), "=")
		step.Add("package", name, "name", entry.Place).Set("version", tr.Text(version))
	}
}

func (t *translator) yumRepos() {
	step := t.step("yum_repos", Final)
	dir := cmp.Or(t.config.Get("yum_repo_dir").Str(), "/etc/yum.repos.d")
	for _, repo := range t.config.Get("yum_repos").Entries() {
		id := strings.NewReplacer(" ", "_", "/", "_", "\n", "_").Replace(repo.Key.Text)
		text := "[" + id + "]\n"
		for _, option := range repo.Value.Entries() {
			value := strings.Join(option.Value.Strs(), "\n")
			if option.Value.Is(yaml11.Bool) {
				value = map[bool]string{true: "1", false: "0"}[option.Value.Flag(false)]
			}
			text += strings.ToLower(strings.ReplaceAll(option.Key.Text, "-", "_")) + "=" + strings.ReplaceAll(strings.TrimSpace(value), "\n", "\n  ") + "\n"
		}
		switch {
		case !repo.Value.Get("baseurl", "metalink", "mirrorlist").Given():
			repo.Value.Errorf("It needs a baseurl, a metalink or a mirrorlist.")
		case t.OS.Family != "redhat":
			repo.Value.Note(diag.Warning, repo.Value.Path+" is not carried out", t.OS.ID+" does not use yum.")
		default:
			step.Add("file", path.Join(dir, id+".repo"), "path", repo.Value.Place).Set("content", tr.Script(text)).Set("replace", "false").Set("makedirs", "true").
				Set("sensitive", tr.When(repo.Value.Get("password").Given(), "true"))
		}
	}
}

// aptConfig returns the apt key, with the top-level keys of older releases moved into it.
func (t *translator) aptConfig() *yaml11.Node {
	if t.OS.Family != "debian" {
		return nil
	}
	config := t.config.Get("apt")
	if !config.Given() {
		config = t.config.Like(yaml11.Map, "")
	}
	for name := range strings.FieldsSeq("apt_sources apt_proxy apt_http_proxy apt_https_proxy apt_ftp_proxy apt_preserve_sources_list apt_mirror apt_custom_sources_list debconf_selections") {
		old := t.config.Get(name)
		key := strings.TrimPrefix(name, "apt_")
		if old.Given() && config.Is(yaml11.Map) && !config.Get(key).Given() {
			config.Set(key, old)
		}
	}
	return config
}

func (t *translator) apt() {
	step := t.step("apt", Final)
	config := t.aptConfig()
	write := func(path, text string, from *yaml11.Node) {
		if text != "" {
			step.Add("file", path, "path", from.Place).Set("content", tr.Script(strings.TrimSuffix(text, "\n")+"\n")).Set("sensitive", tr.When(strings.Contains(text, "@"), "true"))
		}
	}
	proxies := ""
	for _, scheme := range []string{"http", "https", "ftp"} {
		if proxy := config.Get(scheme+"_proxy", map[string]string{"http": "proxy"}[scheme]).Str(); proxy != "" {
			proxies += fmt.Sprintf("Acquire::%s::Proxy %q;\n", scheme, proxy)
		}
	}
	write("/etc/apt/apt.conf.d/90cloud-init-aptproxy", proxies, config)
	write("/etc/apt/apt.conf.d/94cloud-init-config", config.Get("conf").Str(), config.Get("conf"))

	primary := cmp.Or(mirror(config.Get("primary")), config.Get("mirror").Str())
	security := mirror(config.Get("security"))
	stock := map[bool]string{true: "http://archive.ubuntu.com/ubuntu", false: "http://deb.debian.org/debian"}[t.OS.ID == "ubuntu"]
	fill := strings.NewReplacer("$RELEASE", t.OS.Codename, "$MIRROR", cmp.Or(primary, stock), "$PRIMARY", cmp.Or(primary, stock), "$SECURITY", cmp.Or(security, primary, stock))
	if list := config.Get("sources_list", "custom_sources_list"); config.Get("preserve_sources_list").Flag(false) {
		primary = ""
		security = ""
	} else if list.Given() {
		deb822 := regexp.MustCompile(`(?m)^Types:`).MatchString(list.Str())
		write(map[bool]string{true: "/etc/apt/sources.list.d/" + t.OS.ID + ".sources", false: "/etc/apt/sources.list"}[deb822], fill.Replace(list.Str()), list)
		primary = ""
		security = ""
	}
	t.replaceMirror(step, config, primary, `https?://([\w.-]*(archive|ports)\.ubuntu\.com/ubuntu(-ports)?|(deb|ftp[\w.]*)\.debian\.org/debian)/?(\s)`, "$5")
	t.replaceMirror(step, config, security, `https?://(security\.ubuntu\.com/ubuntu|(deb|security)\.debian\.org/debian-security)/?(\s)`, "$3")

	if sources := config.Get("sources"); sources.Is(yaml11.List) {
		for i, entry := range sources.List() {
			t.aptSource(step, fmt.Sprint("cloud_config_sources_", i+1), entry, fill)
		}
	} else {
		for _, pair := range sources.Entries() {
			t.aptSource(step, pair.Key.Text, pair.Value, fill)
		}
	}
	debconf(step, config.Get("debconf_selections"))
}

// mirror returns the URI of the first entry that is for every architecture.
func mirror(entries *yaml11.Node) string {
	for _, entry := range entries.List() {
		if arches := strings.Join(entry.Get("arches").Strs(), " "); strings.Contains(arches, "default") && entry.Get("uri").Given() {
			return entry.Get("uri").Str()
		}
	}
	return ""
}

func (t *translator) replaceMirror(step *Step, from *yaml11.Node, uri, pattern, space string) {
	if uri == "" {
		return
	}
	for _, path := range []string{"/etc/apt/sources.list", "/etc/apt/sources.list.d/" + t.OS.ID + ".sources"} {
		step.Add("file_replace", path, "path", from.Place).Set("pattern", tr.Quote(pattern)).
			Set("replacement", tr.Quote(strings.ReplaceAll(uri, "$", "$$")+space)).Set("onlyif", tr.Texts("test", "-f", path))
	}
}

func (t *translator) aptSource(step *Step, name string, entry *yaml11.Node, fill *strings.Replacer) {
	name = strings.TrimSuffix(path.Base(cmp.Or(entry.Get("filename").Str(), name)), ".list")
	line := strings.TrimSpace(fill.Replace(entry.Get("source").Str()))
	key := entry.Get("key").Str()
	id := entry.Get("keyid").Str()
	server := cmp.Or(entry.Get("keyserver").Str(), "keyserver.ubuntu.com")
	appends := entry.Get("append").Flag(true)
	shorthand := regexp.MustCompile(`^[\w-]+:\w`)
	keyFile := "/etc/apt/trusted.gpg.d/" + name + ".asc"
	if strings.Contains(line, "$KEY_FILE") {
		keyFile = "/etc/apt/cloud-init.gpg.d/" + name + ".asc"
	}
	for each := range strings.Lines(line) {
		if strings.TrimSpace(each) != "" && each[0] != '#' && !shorthand.MatchString(each) && !tr.AptLine(&tr.Block{}, each) {
			entry.Errorf(`Its source must be a line such as "deb URL SUITE COMPONENT", or "ppa:OWNER/NAME".`)
			return
		}
	}
	if key+id == "" && strings.Contains(line, "$KEY_FILE") {
		entry.Errorf("Its source names $KEY_FILE, so it needs a key or a keyid.")
		return
	}
	// A key of its own is trusted for this repository alone.
	if key+id != "" && tr.AptLine(&tr.Block{}, line) {
		b := step.Add("apt_repository", name, "name", entry.Place)
		tr.AptLine(b, line)
		if key == "" {
			tr.KeyserverKey(b, server, id)
		}
		b.Set("key", tr.Script(key))
		return
	}
	if key != "" {
		step.Add("file", keyFile, "path", entry.Place).Set("content", tr.Script(key)).Set("makedirs", "true")
	} else if draft := (&tr.Block{}); id != "" {
		tr.KeyserverKey(draft, server, id)
		step.Add("download", keyFile, "path", entry.Place).Set("url", draft.Get("key_url")).Set("skip_checksum", "true").Set("makedirs", "true")
	}
	list := "/etc/apt/sources.list.d/" + name + ".list"
	line = strings.ReplaceAll(line, "$KEY_FILE", keyFile)
	switch {
	case shorthand.MatchString(line):
		t.command(step, "add_"+name, entry.Place, tr.Texts("add-apt-repository", "--yes", line))
	case line != "" && appends:
		step.Add("file_block", name, "", entry.Place).Set("path", tr.Quote(list)).Set("create", "true").Set("markers", "false").Set("content", tr.Script(line+"\n"))
	case line != "":
		step.Add("file", list, "path", entry.Place).Set("content", tr.Script(line+"\n"))
	}
}

func debconf(step *Step, selections *yaml11.Node) {
	sets := []yaml11.Pair{{Value: selections}}
	if selections.Is(yaml11.Map) {
		sets = selections.Entries()
	}
	for _, set := range sets {
		for line := range strings.Lines(set.Value.Str()) {
			if match := regexp.MustCompile(`^\s*([^#\s]\S*)\s+(\S+)\s+(\S+)[ \t]*(.*)`).FindStringSubmatch(line); match != nil {
				step.Add("debconf", match[2], "name", set.Value.Place).Set("package", tr.Quote(match[1])).Set("type", tr.Quote(match[3])).Set("value", tr.Quote(match[4]))
			} else {
				line = strings.TrimSpace(line)
				if line != "" && line[0] != '#' {
					set.Value.Errorf("Each line has a package, a question, a type and a value.")
				}
			}
		}
	}
}
