package boot

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"trueup/internal/clients/systemd"
	"trueup/internal/compat/cloudconfig"
	"trueup/internal/host"
)

// queueOf takes a line for each job: its unit, and then those that it is after. A job with none is running.
func queueOf(lines ...string) systemd.Queue {
	q := systemd.Queue{}
	for i, line := range append(lines, holdUnit, "sysinit.target "+holdUnit) {
		units := strings.Fields(line)
		q[units[0]] = systemd.Queued{ID: uint32(i), Names: units[:1], After: units[1:], Running: len(units) == 1}
	}
	return q
}

func TestTheHoldAdmitsOnlyWhatTheStageWaitsFor(t *testing.T) {
	const manager, networkd, ordinary = "NetworkManager.service", "systemd-networkd.service", " sysinit.target"
	stage := networkUnit + " "
	underManager := []string{stage + manager, manager + " dbus.socket" + ordinary, "dbus.socket" + ordinary}
	for name, c := range map[string]struct {
		jobs []string
		holder
		want string
	}{
		"the stage runs":    {jobs: []string{networkUnit}},
		"networkd comes up": {jobs: []string{stage + networkd, networkd}, holder: holder{offline: true}},
		"a local seed":      {jobs: underManager, holder: holder{offline: true}, want: networkUnit},
		"a remote source":   {jobs: underManager, want: "dbus.socket"},
		"the manager calls": {
			jobs:   []string{stage + manager, manager, "NetworkManager-dispatcher.service" + ordinary},
			holder: holder{usesBus: true}, want: "NetworkManager-dispatcher.service",
		},
		"a firewall comes first": {jobs: []string{stage + networkd, networkd + " fw.service", "fw.service" + ordinary}, want: "fw.service"},
		"a service is named first": {
			jobs:   []string{stage + "own.service " + manager, "own.service" + ordinary, manager + ordinary},
			holder: holder{offline: true}, want: "own.service",
		},
		"an early unit still runs": {jobs: []string{stage + manager, manager + " early.service" + ordinary, "early.service"}, holder: holder{offline: true}},
		"a script waits": {
			jobs:   []string{networkUnit, "web.service db.service" + ordinary, "db.service" + ordinary},
			holder: holder{wanted: []string{"web.service"}}, want: "db.service",
		},
	} {
		q := queueOf(append(c.jobs, "app.service"+ordinary)...)
		c.admitted = map[uint32]bool{}
		if got := strings.Join(c.admit(q), " "); got != c.want || c.admit(q) != nil {
			t.Errorf("%s: it admits %q, and not %q once", name, got, c.want)
		}
	}
}

func TestTheHoldEndsWithTheStageOrWithoutASource(t *testing.T) {
	working := holder{hasWork: true}
	var idle holder
	if !working.isOver(queueOf()) || working.isOver(queueOf(networkUnit)) {
		t.Error("it does not last just as long as the stage")
	}
	if !idle.isOver(queueOf(networkUnit)) || idle.isOver(queueOf(networkUnit+" "+localUnit, localUnit)) {
		t.Error("without a source, it does not end with the local stage")
	}
}

func TestWhichCallsOfSystemctlAreHeld(t *testing.T) {
	q := queueOf("app.service sysinit.target", "early.service")
	for call, want := range map[string]string{
		"systemctl start app":                   "app.service",
		"systemctl --quiet restart app.service": "app.service",
		"systemctl enable --now app":            "app.service",
		"systemctl enable app":                  "",
		"systemctl --no-block start app":        "",
		"systemctl restart early":               "",
		"systemctl daemon-reload":               "",
	} {
		if got := strings.Join(heldUnitsIn(strings.Fields(call), q), " "); got != want {
			t.Errorf("%s waits for %q, not %q", call, got, want)
		}
	}
}

func TestWhatNeedsTheNetwork(t *testing.T) {
	for _, c := range []struct {
		family, config string
		want           bool
	}{
		{"debian", "{users: [alice], runcmd: [date], mounts: [[/dev/vdb, /srv]], bootcmd: [date]}", false},
		{"redhat", "{users: [alice], runcmd: [date]}", false},
		{"redhat", "bootcmd: [date]", true},
		{"debian", "mounts: [['files:/export', /srv, nfs]]", true},
		{"debian", "mounts: [[//files/share, /srv, cifs]]", true},
		{"debian", "write_files: [{path: /srv/a, source: {uri: 'http://127.0.0.1/a'}}]", true},
	} {
		in := cloudconfig.Input{OS: host.OS{ID: c.family, Family: c.family}, Root: fstest.MapFS{}, Booting: true}
		in.UserData = []byte("#cloud-config\n" + c.config)
		if got := needsNetwork(cloudconfig.Translate(in), in.OS); got != c.want {
			t.Errorf("%s on %s: it is %t", c.config, c.family, got)
		}
	}
}

func TestOnlyAUsersMarkerTurnsTheBootOff(t *testing.T) {
	path := filepath.Join(t.TempDir(), "marker")
	if isTurnedOff(path) {
		t.Error("it is off without a marker")
	}
	for text, want := range map[string]bool{"": true, "by the installer\n": true, "# trueup boot has taken its place.\n": false} {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil || isTurnedOff(path) != want {
			t.Errorf("whether %q turns it off is not %t: %v", text, want, err)
		}
	}
}
