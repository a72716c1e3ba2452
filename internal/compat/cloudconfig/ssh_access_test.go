package cloudconfig_test

import (
	"io/fs"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"trueup/internal/compat/cloudconfig"
)

func TestKeysThatSSHDWillRefuse(t *testing.T) {
	const userData = "#cloud-config\nusers: [{name: a, ssh_authorized_keys: " +
		"[ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB]}]"
	for _, c := range []struct {
		owner      uint32
		mode       fs.FileMode
		sshd, want string
	}{
		{owner: 1000, mode: 0o700},
		{owner: 0, mode: 0o755},
		{owner: 0, mode: 0o700, want: "/home/a/.ssh has the owner 0 and the mode 0700, so that user cannot read it."},
		{owner: 1001, mode: 0o755, want: "/home/a/.ssh belongs to another user."},
		{owner: 1000, mode: 0o777, want: "/home/a/.ssh has the mode 0777, so others can write to it."},
		{owner: 1000, mode: 0o777, sshd: "StrictModes no"},
	} {
		in := input("debian", []byte(userData))
		in.Root = fstest.MapFS{
			"etc/passwd":          {Data: []byte("a:x:1000:1000::/home/a:/bin/sh\n")},
			"etc/ssh/sshd_config": {Data: []byte(c.sshd)},
			"home/a/.ssh":         {Mode: fs.ModeDir | c.mode, Sys: &syscall.Stat_t{Uid: c.owner, Gid: c.owner}},
		}
		var details []string
		for _, d := range cloudconfig.Translate(in).Diagnostics {
			details = append(details, d.Detail)
		}
		if got := strings.Join(details, " "); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}
