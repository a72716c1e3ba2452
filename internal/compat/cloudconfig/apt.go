package cloudconfig

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	"trueup/internal/clients/pkgmgr"
	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

// oldAptKeys are the top-level keys that older releases of cloud-init have in place of those below apt.
var oldAptKeys = []string{
	"apt_sources", "apt_proxy", "apt_http_proxy", "apt_https_proxy", "apt_ftp_proxy",
	"apt_preserve_sources_list", "apt_mirror", "apt_custom_sources_list", "debconf_selections",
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
	for _, name := range oldAptKeys {
		old := t.config.Get(name)
		key := strings.TrimPrefix(name, "apt_")
		if old.Given() && config.Is(yaml11.Map) && !config.Get(key).Given() {
			config.Set(key, old)
		}
	}
	return config
}

func (t *translator) apt() {
	step := t.step("apt", Config)
	config := t.aptConfig()
	addAptFile(step, "/etc/apt/apt.conf.d/90cloud-init-aptproxy", aptProxies(config), placeOf(config))
	addAptFile(step, "/etc/apt/apt.conf.d/94cloud-init-config", config.Get("conf").Str(), placeOf(config.Get("conf")))
	variables := t.aptMirrors(step, config)
	if sources := config.Get("sources"); sources.Is(yaml11.List) {
		for i, entry := range sources.List() {
			t.aptSource(step, fmt.Sprint("cloud_config_sources_", i+1), entry, variables)
		}
	} else {
		for _, pair := range sources.Entries() {
			t.aptSource(step, pair.Key.Text, pair.Value, variables)
		}
	}
	debconf(step, config.Get("debconf_selections"))
}

// addAptFile writes a file unless its text is empty. Only root may read one that has a login in a URL.
func addAptFile(step *Step, path, text string, from diag.Place) {
	if text != "" {
		b := step.Add("file", path, "path", from).Set("content", hcl.Script(strings.TrimSuffix(text, "\n")+"\n"))
		hideLogin(b, text)
	}
}

// hideLogin makes a secret of the file that a block writes a text to, if a URL in that has a login.
func hideLogin(b *hcl.Block, text string) {
	if pkgmgr.HasLogin(text) {
		b.Set("mode", `"0600"`).Set("sensitive", "true")
	}
}

// urlWithLogin matches a URL that has a user or a password.
var urlWithLogin = lazy.Regexp(`[\w+]+://[^\s/]*@\S+`)

// moveLogins returns a list of sources without the logins in its URLs, and puts those where apt looks for them.
func moveLogins(step *Step, name, list string, from diag.Place) string {
	var logins string
	list = urlWithLogin().ReplaceAllStringFunc(list, func(address string) string {
		bare, login := pkgmgr.SplitAptLogin(address)
		if !strings.Contains(logins, login) {
			logins += login
		}
		return bare
	})
	if logins != "" {
		step.Add("file", pkgmgr.AptAuthDir+"cloud-config-"+name+".conf", "path", from).
			Set("content", hcl.Script(logins)).
			Set("mode", `"0600"`).
			Set("sensitive", "true").
			Set("makedirs", "true")
	}
	return list
}

func placeOf(n *yaml11.Node) diag.Place {
	if n == nil {
		return diag.Place{}
	}
	return n.Place
}

func aptProxies(config *yaml11.Node) (text string) {
	add := func(scheme string, keys ...string) {
		if proxy := config.Get(keys...).Str(); proxy != "" {
			text += fmt.Sprintf("Acquire::%s::Proxy %q;\n", scheme, proxy)
		}
	}
	add("http", "http_proxy", "proxy")
	add("https", "https_proxy")
	add("ftp", "ftp_proxy")
	return text
}

// These match the distributions' own mirrors. The last group of each is the space that follows the URL.
const (
	stockPrimary  = `https?://([\w.-]*(archive|ports)\.ubuntu\.com/ubuntu(-ports)?|(deb|ftp[\w.]*)\.debian\.org/debian)/?(\s)`
	stockSecurity = `https?://(security\.ubuntu\.com/ubuntu|(deb|security)\.debian\.org/debian-security)/?(\s)`
)

// aptMirrors writes the main list of sources, or else replaces the mirrors in it. It returns what fills
// in variables such as $MIRROR.
func (t *translator) aptMirrors(step *Step, config *yaml11.Node) *strings.Replacer {
	primary := cmp.Or(mirror(config.Get("primary")), config.Get("mirror").Str())
	security := mirror(config.Get("security"))
	stock := "http://deb.debian.org/debian"
	if t.OS.ID == "ubuntu" {
		stock = "http://archive.ubuntu.com/ubuntu"
	}
	variables := strings.NewReplacer(
		"$RELEASE", t.OS.Codename,
		"$MIRROR", cmp.Or(primary, stock),
		"$PRIMARY", cmp.Or(primary, stock),
		"$SECURITY", cmp.Or(security, primary, stock),
	)
	list := config.Get("sources_list", "custom_sources_list")
	switch {
	case config.Get("preserve_sources_list").Flag(false):
	case list.Given():
		path := "/etc/apt/sources.list"
		if isDeb822 := regexp.MustCompile(`(?m)^Types:`).MatchString(list.Str()); isDeb822 {
			path = "/etc/apt/sources.list.d/" + t.OS.ID + ".sources"
		}
		addAptFile(step, path, moveLogins(step, "main", variables.Replace(list.Str()), list.Place), list.Place)
	default:
		t.replaceMirror(step, config, moveLogins(step, "primary", primary, placeOf(config)), stockPrimary, "$5")
		t.replaceMirror(step, config, moveLogins(step, "security", security, placeOf(config)), stockSecurity, "$3")
	}
	return variables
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
		b := step.Add("file_replace", path, "path", from.Place).
			Set("pattern", hcl.Quote(pattern)).
			Set("replacement", hcl.Quote(strings.ReplaceAll(uri, "$", "$$")+space)).
			Set("onlyif", hcl.Texts("test", "-f", path))
		hideLogin(b, uri)
	}
}

// aptShorthand matches a source for add-apt-repository, such as ppa:owner/name.
var aptShorthand = lazy.Regexp(`^[\w-]+:\w`)

// aptKey is the key of an apt source: its text, or its id on a keyserver.
type aptKey struct{ text, id, server string }

func (k aptKey) given() bool { return k.text != "" || k.id != "" }

func (t *translator) aptSource(step *Step, name string, entry *yaml11.Node, variables *strings.Replacer) {
	name = strings.TrimSuffix(path.Base(cmp.Or(entry.Get("filename").Str(), name)), ".list")
	source := strings.TrimSpace(variables.Replace(entry.Get("source").Str()))
	key := aptKey{
		text:   entry.Get("key").Str(),
		id:     entry.Get("keyid").Str(),
		server: cmp.Or(entry.Get("keyserver").Str(), "keyserver.ubuntu.com"),
	}
	appends := entry.Get("append").Flag(true)
	namesKeyFile := strings.Contains(source, "$KEY_FILE")
	switch {
	case !isValidAptSource(source):
		entry.Errorf(`Its source must be a line such as "deb URL SUITE COMPONENT", or "ppa:OWNER/NAME".`)
	case namesKeyFile && !key.given():
		entry.Errorf("Its source names $KEY_FILE, so it needs a key or a keyid.")
	case key.given() && isAptLine(source): // the key is then trusted for this repository alone
		b := step.Add("apt_repository", name, "name", entry.Place)
		hcl.AptLine(b, source)
		if key.text == "" {
			hcl.KeyserverKey(b, key.server, key.id)
		}
		b.Set("key", hcl.Script(key.text))
	default:
		keyFile := "/etc/apt/trusted.gpg.d/" + name + ".asc"
		if namesKeyFile {
			keyFile = "/etc/apt/cloud-init.gpg.d/" + name + ".asc"
		}
		key.addFile(step, keyFile, entry.Place)
		t.addAptList(step, name, strings.ReplaceAll(source, "$KEY_FILE", keyFile), appends, entry.Place)
	}
}

func isAptLine(line string) bool { return hcl.AptLine(&hcl.Block{}, line) }

func isValidAptSource(source string) bool {
	for line := range strings.Lines(source) {
		isComment := strings.TrimSpace(line) == "" || line[0] == '#'
		if !isComment && !aptShorthand().MatchString(line) && !isAptLine(line) {
			return false
		}
	}
	return true
}

// addFile puts the key in a file, if there is a key.
func (k aptKey) addFile(step *Step, path string, from diag.Place) {
	if k.text != "" {
		step.Add("file", path, "path", from).Set("content", hcl.Script(k.text)).Set("makedirs", "true")
	} else if k.id != "" {
		var repository hcl.Block // only to learn the key's URL
		hcl.KeyserverKey(&repository, k.server, k.id)
		step.Add("download", path, "path", from).
			Set("url", repository.Get("key_url")).
			Set("skip_checksum", "true").
			Set("makedirs", "true")
	}
}

// addAptList adds a source as it is written, through add-apt-repository or in a list of its own.
func (t *translator) addAptList(step *Step, name, source string, appends bool, from diag.Place) {
	list := "/etc/apt/sources.list.d/" + name + ".list"
	switch {
	case source == "":
	case aptShorthand().MatchString(source):
		t.command(step, "add_"+name, from, hcl.Texts("add-apt-repository", "--yes", source))
	case appends:
		source = moveLogins(step, "source-"+name, source, from)
		b := step.Add("file_block", name, "", from).
			Set("path", hcl.Quote(list)).
			Set("create", "true").
			Set("markers", "false").
			Set("content", hcl.Script(source+"\n"))
		hideLogin(b, source)
	default:
		addAptFile(step, list, moveLogins(step, "source-"+name, source, from), from)
	}
}

// debconfLine has groups for the package, the question, the type and the value.
var debconfLine = lazy.Regexp(`^\s*([^#\s]\S*)\s+(\S+)\s+(\S+)[ \t]*(.*)`)

// debconf translates debconf_selections, which is a text or a mapping of names to texts.
func debconf(step *Step, selections *yaml11.Node) {
	if !selections.Is(yaml11.Map) {
		addDebconfLines(step, selections)
		return
	}
	for _, pair := range selections.Entries() {
		addDebconfLines(step, pair.Value)
	}
}

func addDebconfLines(step *Step, text *yaml11.Node) {
	for line := range strings.Lines(text.Str()) {
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
			continue
		}
		match := debconfLine().FindStringSubmatch(line)
		if match == nil {
			text.Errorf("Each line has a package, a question, a type and a value.")
			continue
		}
		step.Add("debconf", match[2], "name", text.Place).
			Set("package", hcl.Quote(match[1])).
			Set("type", hcl.Quote(match[3])).
			Set("value", hcl.Quote(match[4]))
	}
}
