package push

import (
	"testing"
	"time"
)

func TestClassifyDrop(t *testing.T) {
	const throughProxy = "kex_exchange_identification: Connection closed by remote host\nConnection closed by UNKNOWN port 65535"
	const reset = "kex_exchange_identification: read: Connection reset by peer\nConnection reset by 192.0.2.1 port 22"
	for said, want := range map[string]drop{
		reset:                       surelyDropped,
		reset + "\n" + throughProxy: surelyDropped,
		throughProxy:                maybeDropped,
		"Connection closed by UNKNOWN port 65535":                                                             maybeDropped,
		"ssh_exchange_identification: Connection closed by remote host":                                       maybeDropped,
		"Unauthorised use: permission denied\n" + throughProxy:                                                maybeDropped,
		"ops@jump: Permission denied (publickey).\n" + throughProxy:                                           notDropped,
		"channel 0: open failed: connect failed: No route to host\nstdio forwarding failed\n" + throughProxy:  notDropped,
		"ssh: connect to host jump port 22: Connection refused\n" + throughProxy:                              notDropped,
		"Received disconnect from 192.0.2.1 port 22:2: Too many authentication failures\nDisconnected from x": notDropped,
		"Host key verification failed.":                                                                       notDropped,
		"":                                                                                                    notDropped,
	} {
		if got := classifyDrop(said); got != want {
			t.Errorf("%q gives %d, not %d", said, got, want)
		}
	}
}

func TestHowOftenALoginIsTried(t *testing.T) {
	for _, c := range []struct {
		why     drop
		crowd   int
		limited bool
		want    int
	}{
		{notDropped, 20, true, 1},
		{surelyDropped, 1, false, 6},
		{maybeDropped, 1, true, 1},
		{maybeDropped, 2, false, 1},
		{maybeDropped, 20, false, 2},
		{maybeDropped, 8, true, 4},
	} {
		tries := 1
		for worthRetrying(c.why, tries, c.crowd, c.limited) {
			tries++
		}
		if tries != c.want {
			t.Errorf("%+v is tried %d times", c, tries)
		}
	}
}

// admit begins as many logins as the gate lets in, up to twenty.
func admit(g *loginGate) (all []*login) {
	for range 20 {
		l := &login{gate: g}
		if entered, _ := l.tryEnter(); entered {
			all = append(all, l)
		}
	}
	return all
}

func TestLoginsAreLimitedOnlyOnceThatHasHelped(t *testing.T) {
	for helped, want := range map[bool]int{true: fewLogins, false: 20} {
		g := &loginGate{}
		count := func() int {
			all := admit(g)
			for _, l := range all {
				l.leave()
			}
			return len(all)
		}
		first := admit(g)
		for _, l := range first {
			l.leave()
		}
		if _, again := first[0].dropped(maybeDropped); len(first) != 20 || !again {
			t.Fatalf("%d logins began, and a retry is %t", len(first), again)
		}
		if got := count(); got != fewLogins {
			t.Errorf("during a retry, %d logins go at a time", got)
		}
		first[0].finish(helped)
		if got := count(); got != want {
			t.Errorf("after a retry that gave %t, %d logins go at a time", helped, got)
		}
	}
}

func TestDeadHostsHoldNoLoginUp(t *testing.T) {
	g := &loginGate{limit: fewLogins}
	for _, l := range admit(g) {
		l.began = time.Now().Add(-slowLogin)
	}
	if got := len(admit(g)); got != fewLogins {
		t.Errorf("%d more logins began", got)
	}
}
