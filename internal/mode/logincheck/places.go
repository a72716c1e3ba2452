package logincheck

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// place is where some of an area's files are: a path with all that is below it, whether or not it exists. It is a stored format.
type place struct {
	Area   Area   `json:"area"`
	Path   string `json:"path"`
	IsGlob bool   `json:"glob,omitempty"`
	// Grammar is set for files that also say who else may log in.
	Grammar grammarName `json:"grammar,omitempty"`
	// AttrsOnly leaves out a file's content, and what is in a directory. KeepsLinks leaves out what a link leads to.
	AttrsOnly  bool `json:"attrs_only,omitempty"`
	KeepsLinks bool `json:"keeps_links,omitempty"`
	// KeepsNew means that a file which appears here is a package's, and does no harm by itself.
	KeepsNew bool `json:"keeps_new,omitempty"`
	// Package is the one to install if the path, which is a program, goes away.
	Package string `json:"package,omitempty"`
}

// placeList gathers the places of a login. The first that leads to a path decides how that is treated.
type placeList struct {
	host *host.Reader
	all  []place
}

func (l *placeList) add(like place, paths ...string) {
	for _, path := range paths {
		like.Path = path
		if filepath.IsAbs(path) && !slices.Contains(l.all, like) {
			l.all = append(l.all, like)
		}
	}
}

func placesOf(h *host.Reader, l login, sshd sshdSettings) []place {
	list := &placeList{host: h}
	list.addAccount(l, sshd)
	if os.Geteuid() != 0 {
		return list.all
	}
	list.addSSHD(sshd)
	list.addPAM("sshd")
	if l.ViaSudo {
		list.addSudo()
	}
	list.addFirewalls()
	list.add(place{Area: AreaNetwork, KeepsNew: !h.Has("ifup")}, "/etc/network/interfaces", "/etc/network/interfaces.d")
	list.add(place{Area: AreaNetwork, KeepsNew: !h.Has("NetworkManager")}, "/etc/NetworkManager")
	list.add(place{Area: AreaNetwork}, "/etc/netplan", "/etc/systemd/network", "/etc/systemd/networkd.conf", "/etc/systemd/networkd.conf.d",
		"/etc/sysconfig/network", "/etc/sysconfig/network-scripts", "/etc/dhcp/dhclient.conf", "/etc/dhcpcd.conf")
	for _, unit := range watchedUnits() {
		list.add(place{Area: unit.area, IsGlob: true, KeepsLinks: true}, "/etc/systemd/system/"+unit.name, "/etc/systemd/system/*/"+unit.name)
		list.add(place{Area: unit.area}, "/etc/systemd/system/"+unit.name+".d")
	}
	return list.all
}

func (l *placeList) addAccount(who login, sshd sshdSettings) {
	user := who.User
	keyFiles := sshd.keyFiles(user)
	l.add(place{Area: AreaAccount, Grammar: keysGrammar}, keyFiles...)
	l.add(place{Area: AreaAccount, Grammar: namesGrammar}, sshd.files("authorizedprincipalsfile", user)...)
	for _, name := range []string{".ssh/rc", ".ssh/environment", ".bashrc", ".zshenv"} { // sshd and the shell read these for any command
		l.add(place{Area: AreaAccount}, filepath.Join(user.Home, name))
	}
	// sshd refuses keys in a directory that others may write to.
	for _, path := range append(keyFiles, filepath.Join(user.Home, ".ssh")) {
		l.add(place{Area: AreaAccount, AttrsOnly: true, KeepsNew: true}, slices.Collect(resource.Ancestors(path))...)
	}
	if os.Geteuid() == 0 {
		l.add(place{Area: AreaAccount, AttrsOnly: true, Package: filepath.Base(user.Shell)}, user.Shell)
	}
}

var (
	sshdInclude = lazy.Regexp(`(?mi)^\s*Include[\s=]+(.+)$`)
	sudoInclude = lazy.Regexp(`(?m)^\s*[#@]include(?:dir)?\s+(.+)$`)
	pamInclude  = lazy.Regexp(`(?m)^(?:@|\s*-?\w+\s+)(?:include|substack)\s+(\S+)`)
	pamFile     = lazy.Regexp(`(?m)^[^#\n]*\s(?:file|accessfile|conf)=(/\S+).*$`)
)

// addIncluding adds the files of a place, and those that they include. A relative name starts in dir.
func (l *placeList) addIncluding(p place, include *regexp.Regexp, dir string) {
	if slices.Contains(l.all, p) {
		return
	}
	l.all = append(l.all, p)
	for _, f := range readFiles(l.host, []place{p}) {
		for _, match := range include.FindAllSubmatch(f.Content, -1) {
			names, _, _ := strings.Cut(string(match[1]), "#")
			for name := range strings.FieldsSeq(names) {
				p.Path = resource.Origin{Dir: dir}.Abs(strings.Trim(name, `"`))
				l.addIncluding(p, include, dir)
			}
		}
	}
}

func (l *placeList) addSSHD(sshd sshdSettings) {
	for _, path := range []string{sshdConfig(l.host), "/etc/ssh/sshd_config.d/*.conf"} {
		l.addIncluding(place{Area: AreaSSHD, Path: path, IsGlob: true, Grammar: sshdGrammar}, sshdInclude(), "/etc/ssh")
	}
	l.add(place{Area: AreaSSHD, Grammar: keysGrammar}, sshd["trustedusercakeys"]...)
	l.add(place{Area: AreaSSHD, Grammar: revokedKeysGrammar}, sshd["revokedkeys"]...)
	for _, key := range slices.Concat(sshd["hostkey"], sshd["hostcertificate"]) {
		l.add(place{Area: AreaSSHD}, key, key+".pub")
	}
	command, _, _ := strings.Cut(sshd.first("authorizedkeyscommand"), " ")
	l.add(place{Area: AreaSSHD}, command, "/etc/ssh/sshrc", "/etc/ssh/moduli", "/etc/ssh/sshd_not_to_be_run", "/etc/default/ssh", "/etc/sysconfig/sshd",
		"/etc/crypto-policies/back-ends/opensshserver.config", "/etc/hosts.allow", "/etc/hosts.deny")
	l.add(place{Area: AreaSSHD, AttrsOnly: true}, "/etc/ssh")
	l.add(place{Area: AreaSSHD, AttrsOnly: true, Package: "openssh-server"}, l.host.Which("sshd"))
}

// addPAM adds what PAM reads for some services.
func (l *placeList) addPAM(services ...string) {
	first := len(l.all)
	for _, service := range services {
		l.addIncluding(place{Area: AreaPAM, Path: "/etc/pam.d/" + service}, pamInclude(), "/etc/pam.d")
	}
	for _, f := range readFiles(l.host, l.all[first:]) {
		for _, match := range pamFile().FindAllStringSubmatch(string(f.Content), -1) {
			l.add(place{Area: AreaPAM, Grammar: grammarForPAM(match[0])}, match[1])
		}
	}
	l.add(place{Area: AreaPAM, Grammar: accessGrammar}, "/etc/security/access.conf", "/etc/security/access.d")
	l.add(place{Area: AreaPAM}, "/etc/security/limits.conf", "/etc/security/limits.d", "/etc/security/time.conf", "/etc/security/faillock.conf",
		"/etc/nologin", "/etc/nsswitch.conf")
	l.add(place{Area: AreaPAM, KeepsNew: true}, "/etc/sssd/sssd.conf", "/etc/nslcd.conf")
}

// grammarForPAM returns the grammar of the file that a line of PAM's names.
func grammarForPAM(line string) grammarName {
	switch {
	case strings.Contains(line, "pam_access"):
		return accessGrammar
	case !strings.Contains(line, "pam_listfile"):
		return ""
	case strings.Contains(line, "sense=deny"):
		return deniedNamesGrammar
	}
	return namesGrammar
}

func (l *placeList) addSudo() {
	for _, path := range []string{"/etc/sudoers", "/etc/sudoers-rs", "/etc/sudoers.d"} {
		l.addIncluding(place{Area: AreaSudo, Path: path, Grammar: sudoersGrammar}, sudoInclude(), "/etc")
	}
	l.add(place{Area: AreaSudo}, "/etc/sudo.conf")
	l.add(place{Area: AreaSudo, AttrsOnly: true, Package: "sudo"}, l.host.Which("sudo"))
	l.addPAM("sudo")
}

func (l *placeList) addFirewalls() {
	add := func(program string, paths ...string) {
		l.add(place{Area: AreaFirewall, KeepsNew: !l.host.Has(program)}, paths...)
	}
	l.add(place{Area: AreaFirewall}, "/etc/trueup-firewall")
	add("nft", "/etc/nftables.conf", "/etc/nftables", "/etc/nftables.d", "/etc/sysconfig/nftables.conf")
	add("ufw", "/etc/ufw", "/etc/default/ufw")
	add("firewalld", "/etc/firewalld")
	add("iptables", "/etc/iptables", "/etc/sysconfig/iptables", "/etc/sysconfig/ip6tables")
}
