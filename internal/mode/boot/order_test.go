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
	for _, line := range append(lines, holdUnit, "sysinit.target "+holdUnit) {
		units := strings.Fields(line)
		q[units[0]] = systemd.Queued{Names: units[:1], After: units[1:], Running: len(units) == 1}
	}
	return q
}

func TestTheHoldNeverWaitsForWhatWaitsForIt(t *testing.T) {
	const manager, networkd = "NetworkManager.service", "systemd-networkd.service"
	underManager := []string{networkUnit + " " + localUnit + " " + manager, manager + " sysinit.target"}
	for name, c := range map[string]struct {
		jobs             []string
		hasWork, offline bool
		want             holdStep
	}{
		"the stage has ended":       {nil, true, true, holdIsOver},
		"the stage runs":            {[]string{networkUnit}, true, true, keepHolding},
		"networkd comes up":         {[]string{networkUnit + " " + networkd, networkd}, true, true, keepHolding},
		"there is no source":        {[]string{networkUnit + " " + networkd, networkd}, false, false, holdIsOver},
		"the local stage runs":      {append([]string{localUnit}, underManager...), false, false, keepHolding},
		"a local seed":              {underManager, true, true, startOffline},
		"a remote source":           {underManager, true, false, giveWay},
		"a firewall comes first":    {[]string{networkUnit + " " + networkd, networkd + " fw.service", "fw.service sysinit.target"}, true, true, startOffline},
		"a service is named first":  {[]string{networkUnit + " own.service", "own.service sysinit.target"}, true, true, giveWay},
		"an early unit comes first": {[]string{networkUnit + " early.service " + manager, "early.service", manager + " sysinit.target"}, true, true, keepHolding},
	} {
		if got := nextHoldStep(queueOf(c.jobs...), c.hasWork, c.offline); got != c.want {
			t.Errorf("%s: the step is %d, not %d", name, got, c.want)
		}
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
		if got := heldUnitIn(strings.Fields(call), q); got != want {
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
