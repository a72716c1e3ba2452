package cloudconfig

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	tr "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// splitHostname returns the short and the whole name. Some platforms give an address for one.
func splitHostname(name string) (short, whole string) {
	if address, err := netip.ParseAddr(name); err == nil && address.Is4() {
		name = "ip-" + strings.ReplaceAll(name, ".", "-")
	}
	short, _, _ = strings.Cut(name, ".")
	return short, strings.TrimSuffix(strings.TrimSuffix(name, "."), ".localdomain")
}

// hostnames returns the machine's two names, and the key that gives them if the platform does not.
func (t *translator) hostnames() (short, whole string, from *yaml11.Node) {
	hostname := t.config.Get("hostname")
	fqdn := t.config.Get("fqdn")
	short, whole = splitHostname(cmp.Or(fqdn.Str(), t.Input.Hostname))
	if name := hostname.Str(); strings.Contains(name, ".") && fqdn.Str() == "" {
		short, whole = splitHostname(name)
	} else if name != "" {
		short = name
	}
	return short, cmp.Or(whole, short), cmp.Or(hostname, fqdn)
}

func (t *translator) hostname() {
	name, whole, from := t.hostnames()
	if t.config.Get("prefer_fqdn_over_hostname").Flag(t.OS.Family == "redhat") {
		name = whole
	}
	step := t.step("hostname", Local)
	step.Revision = name
	if !t.config.Get("preserve_hostname").Flag(false) && name != "" && (t.Booting || from != nil) {
		step.Add("hostname", name, "name", t.at(from))
	}
}

const etcHosts = `# Written at every boot, since manage_etc_hosts is true.
%s %s %s
127.0.0.1 localhost

::1 localhost ip6-localhost ip6-loopback
ff02::1 ip6-allnodes
ff02::2 ip6-allrouters
`

func (t *translator) etcHosts() {
	step := t.step("manage_etc_hosts", Network)
	manage := t.config.Get("manage_etc_hosts")
	short, whole, _ := t.hostnames()
	address := map[bool]string{true: "127.0.1.1", false: "127.0.0.1"}[t.OS.Family == "debian"]
	step.Frequency = PerBoot
	switch {
	case short == "":
	case manage.Str() == "localhost":
		step.Add("host_entry", whole, "name", manage.Place).Set("ip", tr.Quote(address)).Set("aliases", tr.When(short != whole, tr.Texts(short)))
	case manage.Str() == "template" || manage.Flag(false):
		step.Add("file", "/etc/hosts", "path", manage.Place).Set("content", tr.Script(fmt.Sprintf(etcHosts, address, whole, short)))
	}
}

func (t *translator) localeAndZone() {
	step := t.step("locale_and_timezone", Final)
	// The packages come later, but for those that these two need.
	for _, entry := range t.config.Get("packages").List() {
		if needs := map[string]string{"locales": "locale", "tzdata": "timezone"}[entry.Text]; needs != "" && t.config.Get(needs).Given() {
			addPackage(step, entry)
		}
	}
	if n := t.config.Get("locale"); n.Is(yaml11.String) && n.Text != "" {
		name := strings.Fields(n.Text + " C")[0]
		if !strings.Contains(name, ".") && name != "C" && name != "POSIX" {
			name += ".UTF-8"
		}
		step.Add("locale", name, "name", n.Place)
		if file := t.config.Get("locale_configfile"); file.Given() {
			step.Add("file_setting", file.Str(), "path", file.Place).Set("format", `"env"`).Set("create", "true").Set("set", tr.Object(tr.Field{Name: "LANG", Value: tr.Quote(name)}))
		}
	} else if n.Str() != "" && n.Flag(false) {
		step.Add("locale", "en_US.UTF-8", "name", n.Place)
	}
	if n := t.config.Get("timezone"); n.Str() != "" {
		step.Add("timezone", n.Str(), "name", n.Place)
	}
}

func (t *translator) caCerts() {
	step := t.step("ca_certs", Network)
	config := t.config.Get("ca_certs")
	if remove := config.Get("remove_defaults"); remove.Flag(false) && t.OS.Family != "debian" {
		remove.Note(diag.Warning, remove.Path+" is not carried out", "That is done only on Debian and its kin.")
	} else if remove.Flag(false) {
		edit := step.Add("file_replace", "/etc/ca-certificates.conf", "path", remove.Place).Set("pattern", `"^([^#!\\n].*)"`).Set("replacement", `"!$1"`)
		t.command(step, "forget_default_certificates", remove.Place, tr.Texts("update-ca-certificates", "--fresh")).Set("onchanges", tr.List(edit.Ref()))
	}
	for i, certificate := range config.Get("trusted").List() {
		step.Add("ca_certificate", fmt.Sprintf("cloud-init-ca-cert-%d", i+1), "name", certificate.Place).Set("content", tr.Script(certificate.Str()))
	}
}

// ntpClient is where a client is found, on Debian and its kin and then elsewhere.
type ntpClient struct {
	name, program     string
	pkg, unit, config [2]string
}

var ntpClients = []ntpClient{
	{"chrony", "/usr/sbin/chronyd", [2]string{"chrony", "chrony"}, [2]string{"chrony", "chronyd"}, [2]string{"/etc/chrony/chrony.conf", "/etc/chrony.conf"}},
	{"systemd-timesyncd", "/lib/systemd/systemd-timesyncd", [2]string{"systemd-timesyncd"}, [2]string{"systemd-timesyncd", "systemd-timesyncd"},
		[2]string{"/etc/systemd/timesyncd.conf.d/cloud-init.conf", "/etc/systemd/timesyncd.conf.d/cloud-init.conf"}},
	{"ntp", "/usr/sbin/ntpd", [2]string{"ntpsec", "ntp"}, [2]string{"ntpsec", "ntpd"}, [2]string{"/etc/ntpsec/ntp.conf", "/etc/ntp.conf"}},
}

func (t *translator) ntp() {
	step := t.step("ntp", Final)
	config := t.config.Get("ntp")
	if config == nil || !config.Get("enabled").Flag(true) {
		config.Take()
		return
	}
	wanted := cmp.Or(config.Get("ntp_client").Str(), "auto")
	i := slices.IndexFunc(ntpClients, func(c ntpClient) bool { return c.name == wanted || (wanted == "auto" && t.has(c.program)) })
	if i < 0 && wanted != "auto" {
		config.Errorf("Its ntp_client must be chrony, systemd-timesyncd, ntp or auto.")
		return
	}
	client := ntpClients[max(i, 0)]
	family := map[bool]int{false: 1}[t.OS.Family == "debian"]
	if !t.has(client.program) && client.pkg[family] != "" {
		step.Add("package", client.pkg[family], "name", config.Place)
	}
	own := config.Get("config")
	file := step.Add("file", cmp.Or(own.Get("confpath").Str(), client.config[family]), "path", config.Place).
		Set("content", tr.Script(t.ntpConfig(client.name, config))).Set("makedirs", "true")
	step.Add("service", cmp.Or(own.Get("service_name").Str(), client.unit[family]), "name", config.Place).Set("watch", tr.List(file.Ref()))
}

func (t *translator) ntpConfig(client string, config *yaml11.Node) string {
	pools := config.Get("pools").Strs()
	servers := config.Get("servers").Strs()
	for i := 0; i < 4 && servers == nil && !config.Get("pools").Given(); i++ {
		vendor := map[bool]string{true: t.OS.ID + "."}[slices.Contains([]string{"debian", "ubuntu", "fedora", "centos", "rhel", "arch"}, t.OS.ID)]
		pools = append(pools, fmt.Sprintf("%d.%spool.ntp.org", i, vendor))
	}
	if client == "systemd-timesyncd" {
		return "[Time]\nNTP=" + strings.Join(strings.Fields(strings.Join(append(servers, pools...), " ")), " ") + "\n"
	}
	text := "driftfile /var/lib/chrony/drift\nmakestep 1 3\nrtcsync\n"
	if client == "ntp" {
		text = "restrict default kod nomodify nopeer noquery limited\nrestrict source nomodify noquery\nrestrict 127.0.0.1\nrestrict ::1\n"
	}
	add := func(format string, values []string) {
		for _, value := range values {
			text += fmt.Sprintf(format, strings.Join(strings.Fields(value), " "))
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
