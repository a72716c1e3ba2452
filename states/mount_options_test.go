package states

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitOptionsKeepsQuotedCommas(t *testing.T) {
	got := splitOptions(`ro,,context="a:b,c",x`)
	if want := []string{"ro", `context="a:b,c"`, "x"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOptionDrift(t *testing.T) {
	for _, test := range []struct{ declared, live, listed, want string }{
		{"defaults", "rw,relatime", "", ""},
		{"ro", "rw", "", "rw -> ro"},
		{"defaults", "rw,nosuid,noexec", "", "nosuid -> suid; noexec -> exec"},
		{"ro,rw", "rw", "", ""},
		{"user", "rw,nosuid,nodev,noexec", "", ""},
		{"user,exec", "rw,nosuid,nodev,noexec", "", "noexec -> exec"},
		{"nofail,_netdev,x-systemd.automount,comment=a", "rw", "defaults", ""},
		{"size=64M", "rw,size=65536k", "size=64M", ""},
		{"size=64M", "rw,size=32768k", "size=64M", "size 32 MiB -> 64 MiB"},
		{"size=1000", "rw,size=4k", "", ""},
		{"mode=0700", "rw,mode=700", "", ""},
		{"mode=0700", "rw,mode=755", "", "to mode=0700"},
		{"uid=app", "rw,uid=1000", "", ""},
		{"discard,commit=5", "rw", "commit=5,discard", ""},
		{"commit=9", "rw", "commit=5", "commit=5 -> commit=9"},
		{"bind", "rw,nosuid", "", ""},
		{"bind,ro", "rw,nosuid", "", "rw -> ro"},
		{"bind", "ro", "bind,ro", "ro -> rw"},
	} {
		var listed *fstabEntry
		if test.listed != "" {
			listed = &fstabEntry{options: test.listed}
		}
		if got := strings.Join(optionDrift(test.declared, test.live, listed), "; "); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestRemountOptions(t *testing.T) {
	for declared, want := range map[string]string{
		"defaults,nofail":    "remount,rw,suid,dev,exec,async,atime,diratime,relatime",
		"size=1G,ro,noatime": "remount,ro,suid,dev,exec,async,noatime,diratime,size=1G",
		"strictatime":        "remount,rw,suid,dev,exec,async,atime,diratime,strictatime",
		"rbind,owner":        "remount,rw,nosuid,nodev,exec,async,atime,diratime,relatime,bind",
	} {
		if got := remountOptions(declared); got != want {
			t.Errorf("%s: got %s, want %s", declared, got, want)
		}
	}
}
