package states

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

func TestServiceEnablement(t *testing.T) {
	on := new(true)
	off := new(false)
	for _, test := range []struct {
		service   service
		fileState string
		// want is the verbs, or part of the error.
		want string
	}{
		{service{Ensure: running, AutoEnable: true}, "disabled", "[enable]"},
		{service{Ensure: running, AutoEnable: true}, "enabled", "[]"},
		{service{Ensure: running, AutoEnable: true}, "enabled-runtime", "[enable]"},
		{service{Ensure: running, AutoEnable: true}, "linked", "[enable]"},
		{service{Ensure: running, AutoEnable: true}, "static", "[]"},
		{service{Ensure: running, AutoEnable: true}, "masked-runtime", "[unmask enable]"},
		{service{Ensure: running}, "disabled", "[]"},
		{service{Ensure: running}, "masked", "[unmask]"},
		{service{Ensure: running, Enabled: on}, "disabled", "[enable]"},
		{service{Ensure: running, Enabled: on}, "static", "no [Install] section"},
		{service{Ensure: running, Enabled: on}, "indirect", "only names other units"},
		{service{Ensure: running, Enabled: on}, "generated", "a generator makes it"},
		{service{Ensure: running, Enabled: on}, "transient", "only until it stops"},
		{service{Ensure: running, Enabled: on}, "bad", "no usable unit file"},
		{service{Ensure: running, Enabled: off}, "enabled", "[disable]"},
		{service{Ensure: running, Enabled: off}, "enabled-runtime", "[disable]"},
		{service{Ensure: running, Enabled: off}, "static", "[]"},
		{service{Ensure: running, Enabled: off}, "masked", "[unmask disable]"},
		{service{Ensure: "stopped", AutoEnable: true}, "disabled", "[]"},
		{service{Ensure: "stopped", AutoEnable: true}, "masked", "[]"},
		{service{Ensure: "stopped", Enabled: off}, "masked", "[]"},
		{service{Ensure: "stopped", Enabled: on}, "masked", "[unmask enable]"},
		{service{Ensure: unmasked, AutoEnable: true}, "masked", "[unmask]"},
		{service{Ensure: unmasked, AutoEnable: true}, "disabled", "[]"},
	} {
		verbs, err := test.service.enablement(systemd.Unit{Name: "a.service", FileState: test.fileState})
		got := fmt.Sprint(verbs)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%+v with a unit file that is %s: got %s, want %s", test.service, test.fileState, got, test.want)
		}
	}
}

func TestServiceVerbs(t *testing.T) {
	const began = time.Minute
	boot := host.Now().Boot
	watch := resource.Cause{Via: "watch", Paths: []string{"/etc/a.conf"}}
	reloadOn := resource.Cause{Via: "reload_on", Paths: []string{"/etc/a.conf"}}
	dropIn := resource.Cause{Via: "reload_on", Paths: []string{"/etc/systemd/system/a.service.d/b.conf"}}
	doneAt := func(boot string, uptime time.Duration) []resource.Cause {
		return []resource.Cause{{Via: "watch", Done: &host.Instant{Boot: boot, Uptime: uptime}}}
	}
	reverting := func(via string, uptime time.Duration) []resource.Cause {
		return []resource.Cause{{Via: via, Reverts: &host.Instant{Boot: boot, Uptime: uptime}}}
	}
	for name, test := range map[string]struct {
		ensure, state, subState, fileState string
		reload, cannotReload, redefined    bool
		causes                             []resource.Cause
		want                               string
	}{
		"up":                         {ensure: running, state: "active", want: "[]"},
		"reloading":                  {ensure: running, state: "reloading", want: "[]"},
		"down":                       {ensure: running, state: "inactive", want: "[start]"},
		"down and disabled":          {ensure: running, state: "inactive", fileState: "disabled", want: "[enable start]"},
		"failed, with a change":      {ensure: running, state: "failed", causes: []resource.Cause{watch}, want: "[start]"},
		"starting":                   {ensure: running, state: "activating", want: "[start]"},
		"starting, with a change":    {ensure: running, state: "activating", causes: []resource.Cause{reloadOn}, want: "[restart]"},
		"waiting for its next try":   {ensure: running, state: "activating", subState: "auto-restart", want: "[restart]"},
		"a watched change":           {ensure: running, state: "active", causes: []resource.Cause{watch}, want: "[restart]"},
		"reload = true":              {ensure: running, state: "active", reload: true, causes: []resource.Cause{watch}, want: "[reload]"},
		"reload_on":                  {ensure: running, state: "active", causes: []resource.Cause{reloadOn}, want: "[reload]"},
		"a restart wins":             {ensure: running, state: "active", causes: []resource.Cause{reloadOn, watch}, want: "[restart]"},
		"it cannot reload":           {ensure: running, state: "active", cannotReload: true, causes: []resource.Cause{reloadOn}, want: "[restart]"},
		"a drop-in changes":          {ensure: running, state: "active", causes: []resource.Cause{dropIn}, want: "[restart]"},
		"its unit file is newer":     {ensure: running, state: "active", redefined: true, causes: []resource.Cause{reloadOn}, want: "[restart]"},
		"changed since its start":    {ensure: running, state: "active", causes: doneAt(boot, 2*began), want: "[restart]"},
		"started since the change":   {ensure: running, state: "active", causes: doneAt(boot, began/2), want: "[]"},
		"booted since the change":    {ensure: running, state: "active", causes: doneAt("another", 2*began), want: "[]"},
		"back to what it runs on":    {ensure: running, state: "active", causes: reverting("watch", 2*began), want: "[]"},
		"back from a restart":        {ensure: running, state: "active", causes: reverting("watch", began/2), want: "[restart]"},
		"back from a reload":         {ensure: running, state: "active", causes: reverting("reload_on", 2*began), want: "[reload]"},
		"to be stopped":              {ensure: "stopped", state: "activating", want: "[stop]"},
		"stopped, with a change":     {ensure: "stopped", state: "failed", causes: []resource.Cause{watch}, want: "[]"},
		"to be masked":               {ensure: masked, state: "active", want: "[stop mask]"},
		"masked only until a reboot": {ensure: masked, state: "inactive", fileState: "masked-runtime", want: "[mask]"},
		"masked":                     {ensure: masked, state: "inactive", fileState: "masked", want: "[]"},
		"to be unmasked":             {ensure: unmasked, state: "inactive", fileState: "masked", want: "[unmask]"},
		"unmasked, with a change":    {ensure: unmasked, state: "active", causes: []resource.Cause{watch}, want: "[]"},
	} {
		s := service{Ensure: test.ensure, AutoEnable: true, Reload: test.reload}
		u := systemd.Unit{
			ActiveState: test.state, SubState: test.subState, FileState: cmp.Or(test.fileState, "enabled"),
			CanReload: !test.cannotReload, Began: began,
		}
		verbs, err := s.verbs(u, s.unanswered(u, nil, test.causes), func() bool { return test.redefined })
		if err != nil || fmt.Sprint(verbs) != test.want {
			t.Errorf("%s: got %v, %v; want %s", name, verbs, err, test.want)
		}
	}
}

func TestOnlyAManualRestartOfARunningUnitNeedsConsent(t *testing.T) {
	for _, test := range []struct {
		restart, state string
		verb           systemd.Verb
		want           resource.Consent
	}{
		{"manual", "active", systemd.Restart, resource.AllowRestart},
		{"manual", "activating", systemd.Restart, ""},
		{"manual", "active", systemd.Reload, ""},
		{"manual", "inactive", systemd.Start, ""},
		{"auto", "active", systemd.Restart, ""},
	} {
		s := service{Ensure: running, Restart: test.restart}
		change, err := s.planJob(t.Context(), planReader(t, nil), systemd.Unit{ActiveState: test.state}, test.verb, nil)
		if err != nil || change.Consent != test.want {
			t.Errorf("%+v: the consent is %q, %v", test, change.Consent, err)
		}
	}
}
