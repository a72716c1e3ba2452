package states

import (
	"os"
	"strings"
	"testing"

	"trueup/internal/host"
	"trueup/internal/resource"
)

func TestEveryTypeSaysHowItIsTakenBack(t *testing.T) {
	page, err := os.ReadFile("../docs/pruning.md")
	if err != nil {
		t.Fatal(err)
	}
	var subjects string
	for line := range strings.Lines(string(page)) {
		if cells := strings.Split(line, "|"); len(cells) > 2 {
			subjects += cells[1]
		}
	}
	for _, kind := range Types() {
		if _, ok := kind.New().Resource().(resource.Holder); !ok {
			t.Errorf("%s is no resource.Holder", kind.Name)
		}
		if !strings.Contains(subjects, "`"+kind.Name+"`") {
			t.Errorf("docs/pruning.md has no row for %s", kind.Name)
		}
	}
}

func TestPathsThatLetSomebodyInAreNeverPutBack(t *testing.T) {
	for path, want := range map[string]resource.Way{
		"/root/.ssh/authorized_keys":                  resource.Revoke,
		"/etc/ssh/authorized_keys.d/ann":              resource.Revoke,
		"/etc/sudoers.d/ann":                          resource.Revoke,
		"/etc/sudoers":                                resource.Remove,
		"/etc/nginx/.htpasswd":                        resource.Remove,
		"/etc/iptables/rules.v4":                      resource.Remove,
		"/usr/local/bin/fetch_authorized_keys":        resource.PutBack,
		"/etc/ssh/sshd_config.d/authorized_keys.conf": resource.PutBack,
	} {
		if got := wayOfPath(path); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestWhomSSHDAdmits(t *testing.T) {
	root := &host.User{Name: "root"}
	ann := &host.User{Name: "ann", UID: 1000}
	for _, c := range []struct {
		keyword, value string
		root, ann      bool
	}{
		{"port", "22", true, true},
		{"permitrootlogin", "no", false, true},
		{"pubkeyauthentication", "no", false, false},
		{"allowusers", "bob a*@10.0.0.0/8", false, true},
		{"denyusers", "ann root@10.0.0.1", true, false},
		{"allowgroups", "ann-group", false, true},
		{"denygroups", "*-group", false, false},
	} {
		sshd := sshdLogins{c.keyword: {strings.Fields(c.value)}}
		if got := sshd.admits(root, []string{"root-group"}); got != c.root {
			t.Errorf("%s %s, root: got %t", c.keyword, c.value, got)
		}
		if got := sshd.admits(ann, []string{"ann-group"}); got != c.ann {
			t.Errorf("%s %s, ann: got %t", c.keyword, c.value, got)
		}
	}
}
