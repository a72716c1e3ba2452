package cloudconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

// ntpClient is a program that keeps the time, with its names on Debian's family and on all others.
type ntpClient struct {
	name, program  string
	debian, others ntpNames
}

// ntpNames are a client's package, unit and configuration file. It has no package if it comes with systemd.
type ntpNames struct{ pkg, unit, config string }

const timesyncdConfig = "/etc/systemd/timesyncd.conf.d/cloud-init.conf"

// ntpClients are in the order in which "auto" prefers them.
var ntpClients = []ntpClient{
	{
		name:    "chrony",
		program: "/usr/sbin/chronyd",
		debian:  ntpNames{pkg: "chrony", unit: "chrony", config: "/etc/chrony/chrony.conf"},
		others:  ntpNames{pkg: "chrony", unit: "chronyd", config: "/etc/chrony.conf"},
	},
	{
		name:    "systemd-timesyncd",
		program: "/lib/systemd/systemd-timesyncd",
		debian:  ntpNames{pkg: "systemd-timesyncd", unit: "systemd-timesyncd", config: timesyncdConfig},
		others:  ntpNames{unit: "systemd-timesyncd", config: timesyncdConfig},
	},
	{
		name:    "ntp",
		program: "/usr/sbin/ntpd",
		debian:  ntpNames{pkg: "ntpsec", unit: "ntpsec", config: "/etc/ntpsec/ntp.conf"},
		others:  ntpNames{pkg: "ntp", unit: "ntpd", config: "/etc/ntp.conf"},
	},
}

// findNTPClient returns the client of some name. For "auto" that is the first that is installed, or else chrony.
func (t *translator) findNTPClient(name string) (ntpClient, bool) {
	for _, client := range ntpClients {
		if client.name == name || (name == "auto" && t.exists(client.program)) {
			return client, true
		}
	}
	return ntpClients[0], name == "auto"
}

func (t *translator) ntp() {
	step := t.step("ntp", Config)
	config := t.config.Get("ntp")
	if config == nil || !config.Get("enabled").Flag(true) {
		config.Take()
		return
	}
	t.unlessInvalid(step, func() { t.addNTP(step, config) })
}

func (t *translator) addNTP(step *Step, config *yaml11.Node) {
	config.Get("enabled").Flag(true)
	overrides := config.Get("config")
	name := cmp.Or(config.Get("ntp_client").Str(), "auto")
	if name == "auto" {
		name = cmp.Or(t.config.Get("system_info").Get("ntp_client").Str(), name)
	}
	client, found := t.findNTPClient(name)
	isDescribed := overrides.Get("confpath").Given() && overrides.Get("service_name").Given() && overrides.Get("template").Given()
	if !found && !isDescribed {
		config.Errorf("Its ntp_client must be chrony, systemd-timesyncd, ntp or auto, unless config has a confpath, a service_name and a template.")
		return
	}
	usual := client.others
	if t.OS.Family == "debian" {
		usual = client.debian
	}
	if !found {
		client = ntpClient{name: name, program: name}
		usual = ntpNames{}
	}
	program := cmp.Or(overrides.Get("check_exe").Str(), client.program)
	t.installFor(step, program, config, orElse(overrides.Get("packages").Strs(), strings.Fields(usual.pkg)...)...)
	path := cmp.Or(overrides.Get("confpath").Str(), usual.config)
	file := step.Add("file", path, "path", config.Place).
		Set("content", hcl.Script(t.ntpConfig(client.name, config))).
		Set("makedirs", "true")
	unit := cmp.Or(overrides.Get("service_name").Str(), usual.unit)
	step.Add("service", unit, "name", config.Place).Set("watch", hcl.List(file.Ref()))
}

// ntpConfig returns the client's configuration, from the user's template, or the image's, or our own words.
func (t *translator) ntpConfig(client string, config *yaml11.Node) string {
	pools := config.Get("pools").Strs()
	servers := config.Get("servers").Strs()
	if servers == nil && !config.Get("pools").Given() {
		pools = t.defaultPools()
	}
	variables := (&jinja.Dict{}).
		Put("pools", jinja.Strs(pools...)).
		Put("servers", jinja.Strs(servers...)).
		Put("peers", jinja.Strs(config.Get("peers").Strs()...)).
		Put("allow", jinja.Strs(config.Get("allow").Strs()...))
	if own := config.Get("config").Get("template"); own.Given() {
		text, _ := t.renderFile(own.File, own.Str(), variables) // an error is among the findings
		return text
	}
	template := client + ".conf." + t.OS.ID
	if client == "systemd-timesyncd" {
		template = "timesyncd.conf"
	}
	if text, found := t.renderImageTemplate(template, variables); found {
		return text
	}
	if client == "systemd-timesyncd" {
		return "[Time]\nNTP=" + oneLine(slices.Concat(servers, pools)...) + "\n"
	}
	text := "driftfile /var/lib/chrony/drift\nmakestep 1 3\nrtcsync\n"
	if client == "ntp" {
		text = "restrict default kod nomodify nopeer noquery limited\n" +
			"restrict source nomodify noquery\nrestrict 127.0.0.1\nrestrict ::1\n"
	}
	add := func(format string, values []string) {
		for _, value := range values {
			text += fmt.Sprintf(format, oneLine(value))
		}
	}
	add("pool %s iburst\n", pools)
	add("server %s iburst\n", servers)
	add("peer %s\n", config.Get("peers").Strs())
	if client == "chrony" {
		add("allow %s\n", config.Get("allow").Strs())
	}
	return text
}

// defaultPools returns the four pools of the distribution's zone at pool.ntp.org, or of the general zone.
func (t *translator) defaultPools() (pools []string) {
	zone := "pool.ntp.org"
	if slices.Contains([]string{"debian", "ubuntu", "fedora", "centos", "rhel", "arch"}, t.OS.ID) {
		zone = t.OS.ID + "." + zone
	}
	for i := range 4 {
		pools = append(pools, fmt.Sprintf("%d.%s", i, zone))
	}
	return pools
}

// oneLine joins texts with single spaces, so that none of them can start a new line of a file.
func oneLine(texts ...string) string {
	return strings.Join(strings.Fields(strings.Join(texts, " ")), " ")
}
