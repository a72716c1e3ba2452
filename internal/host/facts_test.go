package host

import "testing"

func TestOSFamilies(t *testing.T) {
	for text, want := range map[string]OS{
		"ID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"24.04\"\nVERSION_CODENAME=noble\n": {"ubuntu", "debian", "24.04", "noble"},
		"ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=\"9.3\"\n":        {"rocky", "redhat", "9.3", ""},
		"ID='opensuse-leap'\r\nID_LIKE=\"suse opensuse\"\r\n":                       {"opensuse-leap", "suse", "", ""},
		"# nothing known\nID=nixos":                                                 {"nixos", "nixos", "", ""},
	} {
		if got := parseOSRelease(text); got != want {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}
