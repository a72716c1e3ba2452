package pkgmgr

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"trueup/internal/host"
	"trueup/test/programs"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\ngot  %+v\nwant %+v", what, got, want)
	}
}

// scripted returns a backend whose programs give the answers, and whose locks are always free.
func scripted(t *testing.T, name string, answers ...programs.Answer) (backend, *programs.Fake) {
	fake := programs.New(t, answers...)
	h := host.Machine{Programs: fake}.NewReader()
	switch name {
	case "apt":
		return &apt{host: h, lockFinder: noLock, arch: "amd64"}, fake
	case "zypper":
		return &zypper{host: h, lockFinder: noLock}, fake
	case "pacman":
		return &pacman{host: h, lockFinder: noLock}, fake
	}
	return &dnf{host: h, lockFinder: noLock, program: name}, fake
}

// succeeding returns a backend all of whose commands succeed.
func succeeding(t *testing.T, name string) (backend, *programs.Fake) {
	return scripted(t, name,
		programs.Answer{To: "apt-get"}, programs.Answer{To: "apt-mark"}, programs.Answer{To: "dpkg"},
		programs.Answer{To: "dnf"}, programs.Answer{To: "yum"}, programs.Answer{To: "pacman"},
		programs.Answer{To: "zypper", Stdout: "<?xml version='1.0'?>\n<stream>\n</stream>\n"},
	)
}

func TestCommandsOfATransaction(t *testing.T) {
	const (
		aptGet     = "apt-get install --yes --quiet --no-auto-remove "
		aptOptions = " -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold -o Dpkg::Use-Pty=false -o APT::Cmd::Pattern-Only=true"
		dnfOptions = " --assumeyes --setopt=clean_requirements_on_remove=false "
		zypperIn   = "zypper --non-interactive --xmlout --no-refresh install --auto-agree-with-licenses --oldpackage "
	)
	swap := []Step{{Verb: Install, Name: "chrony", To: "1:4.3-1"}, {Verb: Remove, Name: "ntp"}}
	purge := []Step{{Verb: Purge, Name: "ntp"}}
	downgrade := []Step{{Verb: Downgrade, Name: "nginx", To: "1.22-1"}}
	lean := []Step{{Verb: Install, Name: "git", To: "2.4-1", want: Want{Recommends: new(false)}}, {Verb: exclude, Name: "less"}}
	file := []Step{{Verb: Install, Name: "tool", To: "1-1", want: Want{File: "/srv/tool.pkg"}}}
	for _, c := range []struct {
		backend string
		steps   []Step
		want    []string
	}{
		{"apt", swap, []string{aptGet + "chrony=1:4.3-1 ntp-" + aptOptions}},
		{"apt", purge, []string{aptGet + "--purge ntp-" + aptOptions}},
		{"apt", downgrade, []string{aptGet + "nginx=1.22-1 --allow-downgrades" + aptOptions}},
		{"apt", lean, []string{aptGet + "-o APT::Install-Recommends=false git=2.4-1 less-" + aptOptions}},
		{"apt", file, []string{aptGet + "/srv/tool.pkg" + aptOptions}},
		{"dnf", swap, []string{"dnf" + dnfOptions + "remove ntp", "dnf" + dnfOptions + "install chrony-4.3-1"}},
		{"dnf", downgrade, []string{"dnf" + dnfOptions + "install nginx-1.22-1"}},
		{"yum", downgrade, []string{"yum" + dnfOptions + "downgrade nginx-1.22-1"}},
		{"dnf", lean, []string{"dnf" + dnfOptions + "--setopt=install_weak_deps=false --exclude=less install git-2.4-1"}},
		{"dnf", file, []string{"dnf" + dnfOptions + "install /srv/tool.pkg"}},
		{"dnf", []Step{{Verb: Install, Name: "glibc.i686", To: "2.34-1"}}, []string{"dnf" + dnfOptions + "install glibc-2.34-1.i686"}},
		{"zypper", swap, []string{zypperIn + "-- chrony=1:4.3-1 !ntp"}},
		{"zypper", purge, []string{zypperIn + "--force-resolution -- !ntp"}},
		{"zypper", lean, []string{zypperIn + "--no-recommends -- git=2.4-1 !less"}},
		{"zypper", file, []string{zypperIn + "--allow-unsigned-rpm -- /srv/tool.pkg"}},
		{"pacman", swap, []string{"pacman --noconfirm --remove --cascade ntp", "pacman --noconfirm --sync --needed chrony"}},
		{"pacman", purge, []string{"pacman --noconfirm --remove --cascade ntp --nosave"}},
		{"pacman", lean, []string{"pacman --noconfirm --sync --needed git"}},
		{"pacman", file, []string{"pacman --noconfirm --upgrade --needed /srv/tool.pkg"}},
	} {
		b, fake := succeeding(t, c.backend)
		if err := b.commit(t.Context(), c.steps, newDatabase()); err != nil {
			t.Error(err)
		}
		same(t, c.backend+": "+describe(c.steps), fake.Ran(), c.want)
	}
}

func TestCommandsThatRefreshHoldAndRelease(t *testing.T) {
	const zypper = "zypper --non-interactive --xmlout "
	for name, want := range map[string][]string{
		"apt": {"apt-get update --quiet -o APT::Update::Error-Mode=any", "apt-mark hold git", "apt-mark unhold git"},
		"dnf": {
			"dnf --assumeyes clean expire-cache", "dnf --assumeyes makecache",
			"dnf --assumeyes versionlock add git", "dnf --assumeyes versionlock delete git",
		},
		"zypper": {zypper + "refresh", zypper + "addlock git", zypper + "removelock git"},
	} {
		b, fake := succeeding(t, name)
		ctx := t.Context()
		if err := errors.Join(b.refresh(ctx), b.hold(ctx, nil, "git", true), b.hold(ctx, nil, "git", false)); err != nil {
			t.Error(err)
		}
		same(t, name, fake.Ran(), want)
	}
}

func TestAFailedDownloadIsToldFromOtherFailures(t *testing.T) {
	steps := []Step{{Verb: Install, Name: "git", To: "2.4-1"}}
	for name, answer := range map[string]programs.Answer{
		"apt":    {To: "apt-get", Code: 100, Stderr: "E: Failed to fetch http://deb.example/git_2.4-1_amd64.deb  404  Not Found\n"},
		"dnf":    {To: "dnf", Code: 1, Stderr: "Error: Error downloading packages:\n  git-2.4-1.x86_64: Cannot download\n"},
		"pacman": {To: "pacman", Code: 1, Stderr: "error: failed retrieving file 'git-2.4-1-x86_64.pkg.tar.zst' from mirror.example\n"},
		"zypper": {
			To: "zypper", Code: 8,
			Stdout: `<stream><message type="error">File './x86_64/git-2.4-1.x86_64.rpm' not found on medium 'http://suse.example/'</message></stream>`,
		},
	} {
		answer.Once = true
		b, _ := scripted(t, name, answer, programs.Answer{To: answer.To, Code: 1, Stderr: "No space left on device\n"})
		if err := b.commit(t.Context(), steps, newDatabase()); !errors.Is(err, errStaleIndexes) {
			t.Errorf("%s: a failed download gave %v", name, err)
		}
		if err := b.commit(t.Context(), steps, newDatabase()); err == nil || errors.Is(err, errStaleIndexes) {
			t.Errorf("%s: a full disk gave %v", name, err)
		}
	}
}

func TestACommandThatLosesTheLockIsTriedAgain(t *testing.T) {
	for name, answer := range map[string]programs.Answer{
		"apt":    {To: "apt-get", Once: true, Code: 100, Stderr: "E: Could not get lock /var/lib/apt/lists/lock. It is held by process 42 (apt)\n"},
		"zypper": {To: "zypper", Once: true, Code: 7},
	} {
		b, fake := succeeding(t, name)
		fake.Prefer(answer)
		if err := b.refresh(t.Context()); err != nil || len(fake.Ran()) != 2 {
			t.Errorf("%s ran %q and gave %v", name, fake.Ran(), err)
		}
	}
}

func TestAptReinstallsADamagedPackage(t *testing.T) {
	db := &database{packages: map[string]Package{"git": {Version: "2.4-1", State: Damaged}}}
	args := (&apt{}).transaction([]Step{{Verb: Finish, Name: "git", To: "2.4-1"}}, db)
	same(t, "arguments", strings.Join(args, " "), "install --yes --quiet --no-auto-remove --fix-broken git=2.4-1 --reinstall")
}

func TestDnfWithoutItsVersionlockPlugin(t *testing.T) {
	b, _ := scripted(t, "dnf", programs.Answer{To: "dnf", Code: 1, Stderr: "No such command: versionlock. Please use /usr/bin/dnf --help\n"})
	if got := fmt.Sprint(b.hold(t.Context(), nil, "git", true)); !strings.HasPrefix(got, "hold needs dnf's versionlock plugin") {
		t.Error(got)
	}
}

func TestPacmanHolds(t *testing.T) {
	for _, c := range []struct {
		conf string
		hold bool
		want string
	}{
		{"[options]\n#IgnorePkg =\n[core]\n", true, "[options]\nIgnorePkg = git\n#IgnorePkg =\n[core]\n"},
		{"[options]\nIgnorePkg = git\n", true, "[options]\nIgnorePkg = git\n"},
		{"[options]\nIgnorePkg = git\nColor\n", false, "[options]\nColor\n"},
		{"[options]\nIgnorePkg   = linux git git-lfs\n", false, "[options]\nIgnorePkg = linux git-lfs\n"},
		{"[options]\nIgnorePkg   = linux\n", false, "[options]\nIgnorePkg   = linux\n"},
	} {
		same(t, c.conf, setIgnored(c.conf, "git", c.hold), c.want)
	}
}

func TestPacmanPutsAPrereleaseFirst(t *testing.T) {
	if (&pacman{}).compare("1.0rc1-1", "1.0-1") >= 0 || compareRPM("1.0rc1-1", "1.0-1") <= 0 {
		t.Error("1.0rc1 comes before 1.0 for pacman, and after it for rpm")
	}
}
