package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trueup/internal/host"
)

func TestSSHDPorts(t *testing.T) {
	for _, test := range []struct{ main, dropIn, args, want string }{
		{"#Port 1", "", "", "22"},
		{"port=1\nPort \"2\" # 3", "Port 4", "", "4 1 2"},
		{"Port 1\nListenAddress [::1]:2", "ListenAddress 10.0.0.1:3 rdomain a", "", "3 2"},
		{"Port 1\nListenAddress ::1\nListenAddress a.test:2", "", "", "1 2"},
		{"Port 1", "", "-Dp2 -p 3", "2 3"},
		{"Port 1", "", "-D -o Port=2", "2 1"},
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{"main": "Include " + dir + "/*.conf\n" + test.main, "a.conf": test.dropIn} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		got, err := SSHDPorts(host.NewReader(), append(strings.Fields(test.args), "-f", dir+"/main"))
		if err != nil || strings.Join(got, " ") != test.want {
			t.Errorf("%+v: got %v, %v", test, got, err)
		}
	}
}
