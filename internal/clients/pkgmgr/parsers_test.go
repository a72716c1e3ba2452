package pkgmgr

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"trueup/internal/host"
	"trueup/test/programs"
)

const dpkgStatusText = `Package: dpkg
Status: install ok installed
Architecture: amd64
Version: 1.21.22
Description: Debian package management system
 Version: this line only continues the description

Package: libc6
Status: install ok installed
Architecture: i386
Version: 2.36-9

Package: postfix
Status: hold ok installed
Architecture: amd64
Version: 3.7.11-0+deb12u1
Provides: default-mta (= 1), mail-transport-agent

Package: exim4
Status: deinstall ok config-files
Architecture: all
Version: 4.96-15
Provides: mail-transport-agent

Package: git
Status: install reinstreq half-installed
Architecture: amd64
Version: 1:2.39.5-0

Package: less
Status: install ok half-configured
Architecture: amd64
Version: 590-2
`

func TestDpkgStatus(t *testing.T) {
	db, arch := parseStatus(dpkgStatusText)
	same(t, "the native architecture", arch, "amd64")
	for name, want := range map[string]Package{
		"dpkg": installed("1.21.22"), "dpkg:amd64": installed("1.21.22"),
		"libc6": {}, "libc6:i386": installed("2.36-9"),
		"postfix": held("3.7.11-0+deb12u1"),
		"exim4":   {Version: "4.96-15", State: ConfigOnly},
		"git":     {Version: "1:2.39.5-0", State: Damaged},
		"less":    {Version: "590-2", State: Unfinished},
	} {
		same(t, name, db.packages[name], want)
	}
	same(t, "providers", db.providers, map[string][]string{"default-mta": {"postfix"}, "mail-transport-agent": {"postfix"}})
	same(t, "broken", db.broken(), true)
}

func TestRPMDatabase(t *testing.T) {
	db := parseRPMs(`kernel x86_64 5.14.0-503.el9 installonlypkg(kernel) kernel kernel(x86-64)
kernel x86_64 5.14.0-70.el9 installonlypkg(kernel) kernel kernel(x86-64)
postfix x86_64 2:3.5.25-1.el9 MTA config(postfix) postfix | MTA sendmail
`)
	same(t, "packages", db.packages, map[string]Package{
		"kernel": installed("5.14.0-503.el9"), "kernel.x86_64": installed("5.14.0-503.el9"),
		"postfix": installed("2:3.5.25-1.el9"), "postfix.x86_64": installed("2:3.5.25-1.el9"),
	})
	same(t, "providers", db.providers["MTA"], []string{"postfix"})
	same(t, "successors", db.successors, map[string]string{"MTA": "postfix"})
	same(t, "side by side", db.sideBySide["kernel"] && !db.sideBySide["postfix"], true)
}

func TestPacmanDatabase(t *testing.T) {
	db := newDatabase()
	addPacmanPackage(db, "%NAME%\nbash\n\n%VERSION%\n5.2.037-1\n\n%DESC%\nThe GNU Bourne Again shell\n\n%PROVIDES%\nsh\nlibbash.so=5-64\n\n")
	db.markHeld(ignoredPackages("[options]\n#IgnorePkg = linux\nIgnorePkg   = bash\n"))
	same(t, "packages", db.packages, map[string]Package{"bash": held("5.2.037-1")})
	same(t, "providers", db.providers, map[string][]string{"sh": {"bash"}, "libbash.so": {"bash"}})
}

func TestVersionLocks(t *testing.T) {
	for file, text := range map[string]string{
		"dnf.list":  "\n# Added lock on Mon Jan  6 10:00:00 2025\ndocker-ce-3:27.4.1-1.el9.*\n!git-0:2.43.5-1.el9.*\n",
		"yum.list":  "3:docker-ce-26.1.4-1.el7.*\n",
		"dnf5.toml": "version = \"1.0\"\n\n[[packages]]\nname = \"docker-ce\"\n\n[[packages.conditions]]\nkey = \"evr\"\n",
	} {
		path := filepath.Join(t.TempDir(), file)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		names, err := readVersionLocks(host.NewReader(), path)
		same(t, file, err, nil)
		same(t, file, names, []string{"docker-ce"})
	}
}

const aptPolicy = `mta:
  Installed: (none)
  Candidate: (none)
  Version table:
nginx:
  Installed: 1.20-1
  Candidate: 1.22-9
  Version table:
     1.26-1~bpo12 100
        100 http://deb.debian.org/debian bookworm-backports/main amd64 Packages
     1.22-9 500
        500 http://deb.debian.org/debian bookworm/main amd64 Packages
        500 http://deb.debian.org/debian-security bookworm-security/main amd64 Packages
 *** 1.20-1 100
        100 /var/lib/dpkg/status
`

const aptShowpkg = `Package: mta
Versions: 

Reverse Depends: 
  mutt,mta
Dependencies: 
Provides: 
Reverse Provides: 
postfix 3.7.11-0+deb12u1 (= )
postfix 3.7.10-0+deb12u1 (= )
exim 4.96-15 (= )
`

const dnfList = `Last metadata expiration check: 0:12:01 ago on Mon Jan  6 10:00:00 2025.
Available Packages
nginx.src                      1.28-1                appstream-source
nginx.x86_64                   1.22-9                appstream
nginx.x86_64
                               1.26-1~bpo12          appstream
`

const dnfProvides = `postfix-2:3.5.25-1.el9.x86_64 : Postfix Mail Transport Agent
Repo        : appstream
Matched from:
Provide    : mta

exim-4.98-1.el9.x86_64 : The exim mail transfer agent
Repo        : epel
Matched from:
Provide    : mta
`

func zypperFound(solvables string) string {
	return `<?xml version='1.0'?><stream><search-result version="0.0"><solvable-list>` + solvables + `</solvable-list></search-result></stream>`
}

func TestOffers(t *testing.T) {
	names := []string{"mta", "nginx", "nginx:amd64", "nginx.x86_64"}
	mta := offer{providers: []string{"exim", "postfix"}}
	nginx := versions("1.22-9", "1.26-1~bpo12")
	check := func(t *testing.T, found map[string]offer, err error, want map[string]offer) {
		t.Helper()
		same(t, "the error", err, nil)
		for name, offer := range want {
			got := found[name]
			got.repositories = nil
			same(t, name, got, offer)
		}
	}
	t.Run("apt", func(t *testing.T) {
		b, _ := scripted(t, "apt",
			programs.Answer{To: "apt-cache policy", Stdout: aptPolicy},
			programs.Answer{To: "apt-cache showpkg mta", Stdout: aptShowpkg},
		)
		preferred := offer{candidate: "1.22-9", versions: []string{"1.26-1~bpo12", "1.22-9"}}
		found, err := b.offers(t.Context(), names, Scope{})
		check(t, found, err, map[string]offer{"mta": mta, "nginx": preferred, "nginx:amd64": preferred})
	})
	t.Run("dnf", func(t *testing.T) {
		b, _ := scripted(t, "dnf",
			programs.Answer{To: "dnf --cacheonly list", Stdout: dnfList},
			programs.Answer{To: "dnf --cacheonly repoquery --whatprovides mta", Stdout: "postfix\n\nexim\n"},
			programs.Answer{To: "dnf --cacheonly repoquery"},
		)
		found, err := b.offers(t.Context(), names, Scope{})
		check(t, found, err, map[string]offer{"mta": mta, "nginx": nginx, "nginx.x86_64": nginx, "nginx:amd64": {}})
	})
	same(t, "yum's providers", parseProvides(dnfProvides), mta.providers)
	t.Run("zypper", func(t *testing.T) {
		b, _ := scripted(t, "zypper",
			programs.Answer{To: "zypper --no-refresh search --provides mta", Stdout: zypperFound(`<solvable name="postfix"/><solvable name="exim"/>`)},
			programs.Answer{To: "zypper --no-refresh search --provides", Code: 104, Stdout: "<stream></stream>"},
			programs.Answer{To: "zypper --no-refresh search", Stdout: zypperFound(`
<solvable status="installed" name="nginx" kind="package" edition="1.20-1" arch="x86_64" repository="(System Packages)"/>
<solvable status="other-version" name="nginx" kind="package" edition="1.22-9" arch="x86_64" repository="Main"/>
<solvable status="other-version" name="nginx" kind="package" edition="1.26-1~bpo12" arch="x86_64" repository="Update"/>`)},
		)
		found, err := b.(*zypper).search(t.Context(), names)
		check(t, found, err, map[string]offer{"mta": mta, "nginx": nginx})
	})
	t.Run("pacman", func(t *testing.T) {
		b, _ := scripted(t, "pacman",
			programs.Answer{To: "pacman --sync --list", Stdout: "core nginx 1.22-9 [installed]\nextra nginx 1.26-1\n"},
			programs.Answer{To: "pacman --sync --print mta", Stdout: "exim\n"},
		)
		found, err := b.(*pacman).search(t.Context(), names[:2])
		check(t, found, err, map[string]offer{"mta": {providers: []string{"exim"}}, "nginx": versions("1.22-9")})
	})
}

const aptSimulation = `NOTE: This is only a simulation!
The following packages will be REMOVED:
  ntp
Remv ntp [1:4.2.8p15]
Inst libedit (3.1-2 Debian:12.8/stable [amd64])
Inst chrony (4.3-2 Debian:12.8/stable [amd64])
Conf chrony (4.3-2 Debian:12.8/stable [amd64])
`

const dnfSimulation = `Dependencies resolved.
================================================================================
 Package          Architecture    Version               Repository         Size
================================================================================
Installing:
 libedit          x86_64          3.1-38.el9            baseos            104 k
     replacing  ntp.x86_64 4.2.8-1.el9
Installing dependencies:
 chrony
                  x86_64          4.5-3.el9             baseos            333 k

Transaction Summary
================================================================================
Install  2 Packages
`

const dnf5Simulation = `Package         Arch   Version      Repository      Size
Removing:
 ntp            x86_64 4.2.8-1.fc41 fedora       1.2 MiB
Upgrading:
 libedit        x86_64 3.1-54.fc41  updates    244.1 KiB
   replacing libedit x86_64 3.1-53.fc41 fedora 244.1 KiB
Installing:
 chrony         x86_64 4.6.1-1.fc41 updates    664.0 KiB

Transaction Summary:
 Installing:         1 package
`

const zypperSimulation = `<?xml version='1.0'?>
<stream>
<install-summary download-size="1" space-usage-diff="1" packages-to-change="3">
<to-upgrade><solvable type="package" name="chrony" edition="4.1-1" arch="x86_64"/></to-upgrade>
<to-install><solvable type="package" name="libedit" edition="3.1-1" arch="x86_64"/></to-install>
<to-remove><solvable type="package" name="ntp" edition="4.2.8-1" arch="x86_64"/></to-remove>
</install-summary>
</stream>
`

func TestSimulations(t *testing.T) {
	install := []Step{{Verb: Install, Name: "chrony", To: "4.3-2"}}
	for _, c := range []struct {
		backend string
		steps   []Step
		answers []programs.Answer
	}{
		{"apt", install, []programs.Answer{{To: "apt-get install --simulate", Stdout: aptSimulation}}},
		{"dnf", install, []programs.Answer{{To: "dnf --cacheonly --assumeno", Stdout: dnfSimulation, Stderr: "Operation aborted.\n", Code: 1}}},
		{"dnf", install, []programs.Answer{{To: "dnf --cacheonly --assumeno", Stdout: dnf5Simulation, Code: 1}}},
		{"zypper", install, []programs.Answer{{To: "zypper install --dry-run", Stdout: zypperSimulation}}},
		{"pacman", append(install, Step{Verb: Remove, Name: "ntp"}), []programs.Answer{
			{To: "pacman --remove --print", Stdout: "ntp\n"},
			{To: "pacman --sync --print", Stdout: ":: looking for conflicting packages...\nlibedit\nchrony\n"},
		}},
	} {
		b, _ := scripted(t, c.backend, c.answers...)
		got, err := b.simulate(t.Context(), c.steps, newDatabase())
		same(t, c.backend, err, nil)
		got.moves = nil
		same(t, c.backend, got, effects{installs: []string{"libedit", "chrony"}, removes: []string{"ntp"}})
	}
}

func TestLikeliestCause(t *testing.T) {
	for output, want := range map[string]string{
		"unmet dependencies:\n chrony :  Conflicts: time-daemon\nE: Unable to correct problems\n": "chrony : Conflicts: time-daemon",
		"dnf exited with code 1:\nError: Unable to find a match: x\n":                             "Error: Unable to find a match: x",
	} {
		same(t, output, likeliestCause(errors.New(output)), want)
	}
}
