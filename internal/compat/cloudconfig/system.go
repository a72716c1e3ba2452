package cloudconfig

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// splitHostname returns the short name and the FQDN. Some platforms give an address in place of a name.
func splitHostname(name string) (short, fqdn string) {
	if address, err := netip.ParseAddr(name); err == nil && address.Is4() {
		name = "ip-" + strings.ReplaceAll(name, ".", "-")
	}
	short, _, _ = strings.Cut(name, ".")
	return short, strings.TrimSuffix(strings.TrimSuffix(name, "."), ".localdomain")
}

// hostnames returns the machine's two names, and the key that gives them if the platform does not.
func (t *translator) hostnames() (short, fqdn string, from *yaml11.Node) {
	hostname := t.config.Get("hostname")
	fqdnKey := t.config.Get("fqdn")
	short, fqdn = splitHostname(cmp.Or(fqdnKey.Str(), t.Input.Hostname))
	if name := hostname.Str(); strings.Contains(name, ".") && fqdnKey.Str() == "" {
		short, fqdn = splitHostname(name)
	} else if name != "" {
		short = name
	}
	return short, cmp.Or(fqdn, short), cmp.Or(hostname, fqdnKey)
}

// maxHostname is the longest name that the kernel takes.
const maxHostname = 64

// nameKernelOnly sets the host name without making /etc/hostname.
const nameKernelOnly = `if command -v hostname >/dev/null; then exec hostname -- "$1"; fi
printf %s "$1" >/proc/sys/kernel/hostname
`

func (t *translator) hostname() {
	name, fqdn, from := t.hostnames()
	if t.config.Get("prefer_fqdn_over_hostname").Flag(t.OS.Family == "redhat") && len(fqdn) <= maxHostname {
		name = fqdn
	}
	if len(name) > maxHostname {
		name, _ = splitHostname(name)
	}
	step := t.step("hostname", Local)
	step.Revision = name
	makesFile := t.config.Get("create_hostname_file").Flag(true)
	switch {
	case t.config.Get("preserve_hostname").Flag(false) || name == "" || (!t.Booting && from == nil):
	case !t.runs("set_hostname") && !t.runs("update_hostname"):
		if from != nil && !t.isImages(from) {
			t.noteUnlisted(from.Place, from.Path, "set_hostname")
		}
	case makesFile || t.exists("/etc/hostname"):
		step.Add("hostname", name, "name", t.at(from))
	default:
		step.Frequency = PerBoot
		t.shell(step, "hostname", t.at(from), nameKernelOnly, hcl.Quote(name)).Set("log", "null")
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
	short, fqdn, _ := t.hostnames()
	address := "127.0.0.1"
	if t.OS.Family == "debian" {
		address = "127.0.1.1"
	}
	step.Frequency = PerBoot
	switch {
	case short == "":
	case manage.Str() == "localhost":
		step.Add("host_entry", fqdn, "name", manage.Place).
			Set("ip", hcl.Quote(address)).
			Set("aliases", hcl.When(short != fqdn, hcl.Texts(short)))
	case manage.Str() == "template" || manage.Flag(false):
		names := (&jinja.Dict{}).Put("hostname", jinja.Str(short)).Put("fqdn", jinja.Str(fqdn))
		text, found := t.renderImageTemplate("hosts."+t.OS.Family, names)
		if !found {
			text = fmt.Sprintf(etcHosts, address, fqdn, short)
		}
		step.Add("file", "/etc/hosts", "path", manage.Place).Set("content", hcl.Script(text)).Set("follow", "true")
	}
}

// packageNeededBy names the key that cannot be carried out before a package is installed.
var packageNeededBy = map[string]string{"locales": "locale", "tzdata": "timezone"}

func (t *translator) localeAndZone() {
	step := t.step("locale_and_timezone", Config)
	// All other packages are installed in a later step.
	for _, entry := range t.config.Get("packages").List() {
		if key := packageNeededBy[entry.Text]; key != "" && t.config.Get(key).Given() {
			t.addPackage(step, entry)
		}
	}
	t.locale(step)
	if n := t.config.Get("timezone"); n.Str() != "" {
		step.Add("timezone", n.Str(), "name", n.Place)
	}
}

// locale translates that key, which is a name, or true for the default.
func (t *translator) locale(step *Step) {
	n := t.config.Get("locale")
	if n.Str() == "" {
		return
	}
	if !n.Is(yaml11.String) {
		if n.Flag(false) {
			step.Add("locale", "en_US.UTF-8", "name", n.Place)
		}
		return
	}
	name := "C"
	if words := strings.Fields(n.Text); len(words) > 0 {
		name = words[0]
	}
	isBuiltIn := name == "C" || name == "POSIX"
	if !strings.Contains(name, ".") && !isBuiltIn {
		name += ".UTF-8"
	}
	file := t.config.Get("locale_configfile").Str()
	switch {
	case !isBuiltIn:
		step.Add("locale", name, "name", n.Place)
	case t.OS.Family == "debian":
		file = cmp.Or(file, "/etc/default/locale")
	default:
		file = cmp.Or(file, "/etc/locale.conf")
	}
	if file != "" {
		step.Add("file_setting", file, "path", n.Place).
			Set("format", `"env"`).
			Set("create", "true").
			Set("set", hcl.Object(hcl.Field{Name: "LANG", Value: hcl.Quote(name)}))
	}
}

func (t *translator) caCerts() {
	step := t.step("ca_certs", Network)
	config := t.config.Get("ca_certs")
	if remove := config.Get("remove_defaults"); remove.Flag(false) {
		t.removeDefaultCertificates(step, remove)
	}
	for i, certificate := range config.Get("trusted").List() {
		name := fmt.Sprintf("cloud-init-ca-cert-%d", i+1)
		step.Add("ca_certificate", name, "name", certificate.Place).Set("content", hcl.Script(certificate.Str()))
	}
}

func (t *translator) removeDefaultCertificates(step *Step, from *yaml11.Node) {
	if t.OS.Family != "debian" {
		from.Note(diag.Warning, from.Path+" is not carried out", "That is done only on Debian and its kin.")
		return
	}
	deselect := step.Add("file_replace", "/etc/ca-certificates.conf", "path", from.Place).
		Set("pattern", `"^([^#!\\n].*)"`).
		Set("replacement", `"!$1"`)
	t.command(step, "forget_default_certificates", from.Place, hcl.Texts("update-ca-certificates", "--fresh")).
		Set("onchanges", hcl.List(deselect.Ref()))
}
