package cloudconfig

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// housekeeping are the keys that steer only cloud-init's own process and its log, and so make no difference to the machine.
var housekeeping = []string{
	"_log", "log_cfgs", "logcfg", "log_basic", "def_log_file", "syslog_fix_perms", "conf_d", "warnings",
	"unverified_modules", "merge_how", "merge_type", "resize_rootfs_tmp",
}

// UnusedImageSettings returns a warning for each of the image's settings in /etc/cloud that a boot will not
// carry out. readOthers must ask the settings for the keys that the sources and the network use.
func UnusedImageSettings(system host.OS, root fs.FS, readOthers func(*yaml11.Node, *yaml11.Findings)) (unused []diag.Diagnostic) {
	in := Input{OS: system, Root: root, Booting: true}
	in.Hostname = "image"
	t := translate(in)
	for _, key := range housekeeping {
		t.config.Get(key).Take()
	}
	t.takeUsualSystemInfo()
	t.noteUnknownModules()
	readOthers(t.config, &t.Findings)
	t.noteUnreadKeys(func(*yaml11.Node) bool { return true })
	for _, d := range t.Diagnostics {
		isImages := slices.ContainsFunc(t.imageFiles, func(file yaml11.Source) bool { return file.Name == d.File })
		// No platform has given any data yet, so a template cannot be judged by what it misses.
		if isImages && !strings.HasPrefix(d.Summary, missingData) {
			d.Severity = diag.Warning
			unused = append(unused, d)
		}
	}
	return unused
}

// takeUsualSystemInfo marks what system_info says as read, as far as a boot does the same without being told.
func (t *translator) takeUsualSystemInfo() {
	info := t.config.Get("system_info")
	info.Get("distro")
	info.Get("ssh_svcname")
	info.Get("ntp_client")
	info.Get("paths").Get("templates_dir")
	usual := map[string]string{"cloud_dir": "/var/lib/cloud", "run_dir": "/run/cloud-init"}
	for _, pair := range info.Get("paths").Entries() {
		if dir, known := usual[pair.Key.Text]; known && path.Clean(pair.Value.Str()) != dir {
			pair.Value.Note(diag.Warning, pair.Value.Path+" is not carried out", "A boot uses "+dir+".")
		}
	}
	for _, entry := range info.Get("package_mirrors").List() {
		entry.Get("arches").Take()
		entry.Get("failsafe").Take()
	}
}

func (t *translator) noteUnknownModules() {
	for _, list := range moduleLists {
		for _, entry := range t.listed[list] {
			isKnown := slices.ContainsFunc(t.modules(), func(m module) bool { return m.name == entry.name })
			if !isKnown && !slices.Contains(idleModules, entry.name) {
				entry.from.Note(diag.Warning, "The module "+entry.name+" is not carried out", "trueup has no module of that name.")
			}
		}
	}
}
