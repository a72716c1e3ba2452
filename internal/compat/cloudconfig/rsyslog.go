package cloudconfig

import (
	"cmp"
	"path"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/lazy"
)

// reloadSyslog never waits, since rsyslog may be ordered after the stage that this runs in.
const reloadSyslog = "if systemctl --quiet is-active rsyslog; then systemctl --no-block restart rsyslog; fi"

// rsyslogConfig returns the rsyslog key, with the list and the top-level keys of older releases moved into it.
func (t *translator) rsyslogConfig() *yaml11.Node {
	config := t.config.Get("rsyslog")
	if !config.Is(yaml11.List) {
		return config
	}
	modern := config.Like(yaml11.Map, "")
	modern.Set("configs", config)
	for old, key := range map[string]string{"rsyslog_filename": "config_filename", "rsyslog_dir": "config_dir"} {
		if value := t.config.Get(old); value.Given() {
			modern.Set(key, value)
		}
	}
	return modern
}

func (t *translator) rsyslog() {
	step := t.step("rsyslog", Network)
	config := t.rsyslogConfig()
	program := cmp.Or(config.Get("check_exe").Str(), "rsyslogd")
	packages := config.Get("packages").Strs()
	if install := config.Get("install_rsyslog"); install.Flag(false) {
		step.Stage = Config // a package's service cannot start before the network stage has ended
		t.installFor(step, program, install, orElse(packages, "rsyslog")...)
	}
	files := t.rsyslogFiles(step, config)
	reload := config.Get("service_reload_command")
	words := reload.Strs()
	switch {
	case files == nil:
	case words == nil || reload.Text == "auto":
		t.command(step, "reload_rsyslog", config.Place, hcl.Quote(reloadSyslog)).Set("onchanges", refs(files))
	default:
		step.Stage = Config // the command may wait for the service
		t.runEntry(step, "reload_rsyslog", reload, words).Set("onchanges", refs(files))
	}
}

func orElse(given []string, otherwise ...string) []string {
	if given == nil {
		return otherwise
	}
	return given
}

// rsyslogFiles adds a block for each file that the config has lines for, and returns them.
func (t *translator) rsyslogFiles(step *Step, config *yaml11.Node) (files []*hcl.Block) {
	dir := cmp.Or(config.Get("config_dir").Str(), "/etc/rsyslog.d")
	usual := cmp.Or(config.Get("config_filename").Str(), "20-cloud-config.conf")
	var paths []string
	texts := map[string]string{}
	add := func(name, text string) {
		if !path.IsAbs(name) {
			name = path.Join(dir, name)
		}
		if texts[name] == "" {
			paths = append(paths, name)
		}
		texts[name] += strings.TrimSuffix(text, "\n") + "\n"
	}
	for _, entry := range config.Get("configs").List() {
		switch {
		case !entry.Is(yaml11.Map):
			add(usual, entry.Str())
		case entry.Get("content").Given():
			add(cmp.Or(strings.TrimSpace(entry.Get("filename").Str()), usual), entry.Get("content").Str())
		default:
			entry.Errorf("It needs content.")
		}
	}
	if remotes := rsyslogRemotes(config.Get("remotes")); remotes != "" {
		add(usual, "# begin remotes\n"+remotes+"# end remotes")
	}
	for _, name := range paths {
		files = append(files, t.configFile(step, name, texts[name], "0644", config))
	}
	return files
}

// syslogRemote has groups for the selector, the protocol's @ or @@, and the host with its port.
var syslogRemote = lazy.Regexp(`^\s*(?:([^\s#]+)[ \t]+)?(@{0,2})((?:\[[^\]\s]+\]|[^:@\s#\[]+)(?::\d+)?)\s*(?:#.*)?$`)

func rsyslogRemotes(remotes *yaml11.Node) (lines string) {
	for _, remote := range remotes.Entries() {
		match := syslogRemote().FindStringSubmatch(remote.Value.Str())
		if match != nil {
			lines += cmp.Or(match[1], "*.*") + " " + cmp.Or(match[2], "@") + match[3] + " # " + oneLine(remote.Key.Text) + "\n"
		} else if remote.Value.Str() != "" {
			remote.Value.Errorf(`It must be a host, with a selector, a protocol and a port if need be, as in "*.* @@logs:514".`)
		}
	}
	return lines
}
