package cloudconfig

import (
	"cmp"
	"net/url"
	"runtime"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

const mainAptList = "/etc/apt/sources.list"

// mirrors are the archives that the main lists of sources are to name. One that is "" stays as the image has it.
type mirrors struct {
	primary, security string
	// disabled are the suites that are taken out.
	disabled []string
}

func (t *translator) ownAptList() string { return "/etc/apt/sources.list.d/" + t.OS.ID + ".sources" }

// aptMirrors writes the main list of sources, or else changes it. It returns what fills in variables such as $MIRROR.
func (t *translator) aptMirrors(step *Step, config *yaml11.Node) *strings.Replacer {
	m := t.readMirrors(step, config)
	variables := t.aptVariables(m)
	var pairs []string
	for _, name := range []string{"RELEASE", "MIRROR", "PRIMARY", "SECURITY"} {
		value := jinja.Text(variables.Get(jinja.Str(name)))
		pairs = append(pairs, "$"+name, value, "${"+name+"}", value)
	}
	list := config.Get("sources_list", "custom_sources_list")
	asksForChange := list.Given() || m.primary != "" || m.security != "" || m.disabled != nil
	preserve := config.Get("preserve_sources_list")
	// Debian's cloud images keep their lists, and have the mirrors in files that those name.
	onlyMirrorFiles := config.Get("generate_mirrorlists").Flag(false) && preserve.Flag(false)
	switch {
	case !asksForChange:
		preserve.Flag(false)
	case onlyMirrorFiles:
		t.changeMirrors(step, config, mirrors{primary: m.primary, security: m.security}, true)
	case preserve.Flag(false) && t.isImages(preserve):
		config.Note(diag.Warning, "apt's main list of sources is not changed",
			preserve.File+" preserves it. Add preserve_sources_list: false below apt.")
	case preserve.Flag(false):
	case list.Given():
		if text, isValid := t.renderFile(list.File, list.Str(), variables); isValid {
			t.writeMainList(step, text, m, list.Place)
		}
	default:
		t.changeMainLists(step, config, m, variables)
	}
	return strings.NewReplacer(pairs...)
}

// changeMainLists makes the list from the image's template. An image that has none, or has files of mirrors, keeps its lists.
func (t *translator) changeMainLists(step *Step, config *yaml11.Node, m mirrors, variables *jinja.Dict) {
	lists := t.readFile(mainAptList) + t.readFile(t.ownAptList())
	name := "sources.list." + t.OS.ID
	for _, template := range []string{name + ".deb822", name, "sources.list"} {
		if text, found := t.renderImageTemplate(template, variables); found && !strings.Contains(lists, mirrorFile) {
			t.writeMainList(step, text, m, config.Place)
			return
		}
	}
	t.changeMirrors(step, config, m, false)
}

func (t *translator) readMirrors(step *Step, config *yaml11.Node) mirrors {
	m := mirrors{
		primary:  t.chooseMirror(step, config.Get("primary"), "primary"),
		security: t.chooseMirror(step, config.Get("security"), "security"),
	}
	old := t.firstMirror(config.Get("mirror"), config.Get("mirror_search"), config.Get("mirror_search_dns"), "primary")
	m.primary = cmp.Or(m.primary, old)
	if t.OS.ID == "ubuntu" { // Debian's security updates are an archive of their own, which the primary one lacks
		m.security = cmp.Or(m.security, m.primary)
	}
	for _, suite := range config.Get("disable_suites").Strs() {
		if slices.Contains([]string{"updates", "backports", "security", "proposed"}, suite) {
			suite = "$RELEASE-" + suite
		} else if suite == "release" {
			suite = "$RELEASE"
		}
		m.disabled = append(m.disabled, strings.ReplaceAll(suite, "$RELEASE", t.OS.Codename))
	}
	return m
}

// forThisMachine returns the entry that names this architecture, or else the last for "default", or nil.
func forThisMachine(entries *yaml11.Node) (chosen *yaml11.Node) {
	for _, entry := range entries.List() {
		arches := entry.Get("arches").Strs()
		if slices.Contains(arches, runtime.GOARCH) {
			return entry
		}
		if slices.Contains(arches, "default") {
			chosen = entry
		}
	}
	return chosen
}

// chooseMirror returns the URI that primary or security gives this machine, or "". It adds the entry's key.
func (t *translator) chooseMirror(step *Step, entries *yaml11.Node, kind string) string {
	chosen := forThisMachine(entries)
	for _, entry := range entries.List() {
		if entry != chosen {
			entry.Take()
		}
	}
	if chosen == nil {
		if entries.List() != nil {
			entries.Note(diag.Warning, entries.Path+" is not carried out", "No entry has "+runtime.GOARCH+" or default among its arches.")
		}
		return ""
	}
	if key := readAptKey(chosen); key.given() {
		t.mirrorKeys = append(t.mirrorKeys, kind)
		key.addFile(step, mirrorKeyFile(kind), chosen.Place)
	}
	return t.firstMirror(chosen.Get("uri"), chosen.Get("search"), chosen.Get("search_dns"), kind)
}

func mirrorKeyFile(kind string) string { return "/etc/apt/trusted.gpg.d/" + kind + ".asc" }

// firstMirror returns the URI, or else the first of the others whose host has an address.
func (t *translator) firstMirror(uri, search, byDNS *yaml11.Node, kind string) string {
	candidates := search.Strs()
	if byDNS.Flag(false) && t.Resolves != nil {
		_, fqdn, _ := t.hostnames()
		label := t.OS.ID + strings.Replace("-"+kind, "-primary", "", 1) + "-mirror"
		_, domain, _ := strings.Cut(fqdn, ".")
		for _, hostname := range []string{strings.TrimSuffix(label+"."+domain, "."), label + ".localdomain", label} {
			candidates = append(candidates, "http://"+hostname+"/"+t.OS.ID)
		}
	}
	if uri.Str() != "" {
		return oneLine(uri.Str())
	}
	for _, candidate := range candidates {
		if address, err := url.Parse(candidate); err == nil && (t.Resolves == nil || t.Resolves(address.Hostname())) {
			return candidate
		}
	}
	return ""
}

// aptVariables returns what a template of sources may name. A mirror that is not given is the image's, or the distribution's.
func (t *translator) aptVariables(m mirrors) *jinja.Dict {
	stock := mirrors{primary: "http://deb.debian.org/debian", security: "http://deb.debian.org/debian-security"}
	if t.OS.ID == "ubuntu" {
		stock = mirrors{primary: "http://archive.ubuntu.com/ubuntu", security: "http://security.ubuntu.com/ubuntu"}
	}
	failsafe := forThisMachine(t.config.Get("system_info").Get("package_mirrors")).Get("failsafe")
	primary := cmp.Or(m.primary, failsafe.Get("primary").Str(), stock.primary)
	security := cmp.Or(m.security, failsafe.Get("security").Str(), stock.security)
	variables := &jinja.Dict{}
	put := func(value string, names ...string) {
		for _, name := range names {
			variables.Put(name, jinja.Str(value))
		}
	}
	put(t.OS.Codename, "RELEASE", "codename")
	put(primary, "MIRROR", "PRIMARY", "mirror", "primary")
	put(security, "SECURITY", "security")
	for _, kind := range t.mirrorKeys {
		put(mirrorKeyFile(kind), kind+"_key")
	}
	return variables
}

// isDeb822 matches a list of sources in the form that a .sources file has.
var isDeb822 = lazy.Regexp(`(?m)^Types:`)

// writeMainList writes the distribution's list of sources, and removes the one in the other form if it would repeat them.
func (t *translator) writeMainList(step *Step, text string, m mirrors, from diag.Place) {
	path := mainAptList
	if isDeb822().MatchString(text) {
		path = t.ownAptList()
		if t.exists(mainAptList) {
			addAptFile(step, mainAptList, "# The sources are in "+path+".", from)
		}
	}
	text = editSources(text, mirrors{disabled: m.disabled}, t.OS.Codename, nil)
	addAptFile(step, path, moveLogins(step, "main", text, from), from)
}

// mirrorFile starts a URI that names a file of mirrors.
const mirrorFile = "mirror+file:"

// changeMirrors edits the main lists where they are. For a URI that names a file of mirrors, it writes that file.
func (t *translator) changeMirrors(step *Step, from *yaml11.Node, m mirrors, onlyMirrorFiles bool) {
	m.primary = moveLogins(step, "primary", m.primary, from.Place)
	m.security = moveLogins(step, "security", m.security, from.Place)
	written := map[string]bool{}
	replace := func(uri, mirror string) string {
		file, isFile := strings.CutPrefix(uri, mirrorFile)
		if isFile && !written[file] {
			written[file] = true
			addAptFile(step, "/"+strings.TrimLeft(file, "/"), mirror, from.Place)
		}
		if isFile || onlyMirrorFiles {
			return uri
		}
		return mirror
	}
	if !t.exists(mainAptList) && !t.exists(t.ownAptList()) {
		t.replaceStockMirrors(step, from, m)
		return
	}
	for _, path := range []string{mainAptList, t.ownAptList()} {
		old := t.readFile(path)
		if text := editSources(old, m, t.OS.Codename, replace); text != old {
			addAptFile(step, path, text, from.Place)
		}
	}
}

// These match the distributions' own mirrors. The last group of each is the space that follows the URL.
const (
	stockPrimary  = `https?://([\w.-]*(archive|ports)\.ubuntu\.com/ubuntu(-ports)?|(deb|ftp[\w.]*)\.debian\.org/debian)/?(\s)`
	stockSecurity = `https?://(security\.ubuntu\.com/ubuntu|(deb|security)\.debian\.org/debian-security)/?(\s)`
)

// replaceStockMirrors changes the lists of a machine that cannot be seen, by patterns.
func (t *translator) replaceStockMirrors(step *Step, from *yaml11.Node, m mirrors) {
	replace := func(uri, pattern, space string) {
		if uri == "" {
			return
		}
		for _, path := range []string{mainAptList, t.ownAptList()} {
			b := step.Add("file_replace", path, "path", from.Place).
				Set("pattern", hcl.Quote(pattern)).
				Set("replacement", hcl.Quote(strings.ReplaceAll(uri, "$", "$$")+space)).
				Set("onlyif", hcl.Texts("test", "-f", path))
			hideLogin(b, uri)
		}
	}
	replace(m.primary, stockPrimary, "$5")
	replace(m.security, stockSecurity, "$3")
	if m.disabled != nil {
		from.Note(diag.Warning, "apt.disable_suites is not carried out", "The machine's lists of sources cannot be seen from here.")
	}
}
