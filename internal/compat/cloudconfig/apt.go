package cloudconfig

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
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
	"apt_mirror_search", "apt_mirror_search_dns",
}

// aptConfig returns the apt key, with the top-level keys of older releases moved into it.
func (t *translator) aptConfig() *yaml11.Node {
	config := t.config.Get("apt")
	if t.OS.Family != "debian" {
		t.noteOtherFamily(config, "apt")
		return nil
	}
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
	config.Get("add_apt_repo_match") // which is for aptSource, if there are any
	if sources := config.Get("sources"); sources.Is(yaml11.List) {
		for i, entry := range sources.List() {
			t.aptSource(step, fmt.Sprint("cloud_config_sources_", i+1), entry, variables)
		}
	} else {
		for _, pair := range sources.Entries() {
			t.aptSource(step, pair.Key.Text, pair.Value, variables)
		}
	}
	for _, text := range itemsOrValues(config.Get("debconf_selections")) {
		t.debconf(step, text)
	}
	if t.Booting {
		hideTexts(step)
	}
}

// hideTexts keeps what a step writes to files off the console, since a password may be anywhere in apt's settings.
func hideTexts(step *Step) {
	for _, b := range step.Blocks {
		if b.Type == "file" && b.Get("content") != "" && b.Get("sensitive") == "" {
			b.Set("sensitive", "true").Set("mode", `"0644"`)
		}
	}
}

func (t *translator) aptPipelining() {
	step := t.step("apt_pipelining", Config)
	n := t.config.Get("apt_pipelining")
	depth := strings.ToLower(strings.TrimSpace(n.Str()))
	if on, isFlag := n.AsFlag(); isFlag && !on {
		depth = "0"
	}
	switch {
	case slices.Contains([]string{"", "os", "none", "unchanged"}, depth):
	case t.OS.Family != "debian":
		t.noteOtherFamily(n, "apt")
	case slices.Contains([]string{"0", "1", "2", "3", "4", "5"}, depth):
		addAptFile(step, "/etc/apt/apt.conf.d/90cloud-init-pipelining", `Acquire::http::Pipeline-Depth "`+depth+`";`, n.Place)
	default:
		n.Errorf("It must be false, os or a depth from 0 to 5.")
	}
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

// aptShorthand matches a source for add-apt-repository, such as ppa:owner/name.
var aptShorthand = lazy.Regexp(`^[\w-]+:\w`)

// isShorthand reports whether a source goes to add-apt-repository.
func (t *translator) isShorthand(source string) bool {
	own := t.config.Get("apt").Get("add_apt_repo_match")
	if own.Str() == "" {
		return aptShorthand().MatchString(source)
	}
	pattern, err := regexp.Compile(own.Str())
	if err != nil {
		own.Errorf("It must be a regular expression: %v.", err)
		return false
	}
	return pattern.MatchString(source)
}

// aptKey is the key of an apt source: its text, or its id on a keyserver.
type aptKey struct{ text, id, server string }

func readAptKey(entry *yaml11.Node) aptKey {
	return aptKey{
		text:   entry.Get("key").Str(),
		id:     entry.Get("keyid").Str(),
		server: cmp.Or(entry.Get("keyserver").Str(), "keyserver.ubuntu.com"),
	}
}

func (k aptKey) given() bool { return k.text != "" || k.id != "" }

func (t *translator) aptSource(step *Step, name string, entry *yaml11.Node, variables *strings.Replacer) {
	name = strings.TrimSuffix(path.Base(cmp.Or(entry.Get("filename").Str(), name)), ".list")
	source := strings.TrimSpace(variables.Replace(entry.Get("source").Str()))
	key := readAptKey(entry)
	appends := entry.Get("append").Flag(true)
	namesKeyFile := strings.Contains(source, "$KEY_FILE")
	switch {
	case !t.isShorthand(source) && !isValidAptSource(source):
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
		if !isComment && !isAptLine(line) {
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
	case t.isShorthand(source):
		t.installFor(step, "add-apt-repository", t.aptConfig(), "software-properties-common")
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
