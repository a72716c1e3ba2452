package systemd

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"trueup/internal/host"
)

// A unit that systemd generates from an init script has no links of its own. The run levels' links enable it.

// IsScript reports whether the unit stands for an init script.
func (u Unit) IsScript() bool { return filepath.Base(filepath.Dir(u.source)) == "init.d" }

// scriptFor returns the init script from which a reload would generate a service, or "".
func scriptFor(name string) string {
	script := "/etc/init.d/" + strings.TrimSuffix(name, ".service")
	if info, err := os.Stat(script); err != nil || info.IsDir() || info.Mode()&0o100 == 0 {
		return ""
	}
	return script
}

// scriptState returns "enabled" if a run level of a multi-user system starts the script, or else "disabled".
func scriptState(script string) string {
	for _, top := range []string{"/etc", "/etc/rc.d", "/etc/init.d"} {
		links, _ := filepath.Glob(top + "/rc[2345S].d/S[0-9][0-9]*") // the pattern is ours
		for _, link := range links {
			if filepath.Base(link)[len("S00"):] == filepath.Base(script) {
				return "enabled"
			}
		}
	}
	return "disabled"
}

// linkScript has systemctl call the distribution's tool, which systemd's own interface does not.
func (c *Client) linkScript(ctx context.Context, job Job) error {
	_, err := c.host.Output(ctx, host.Tool("systemctl", "--no-reload", string(job.Verb), "--", job.Unit))
	return err
}

// FollowsConfig reports whether a socket's addresses may come from its daemon's configuration, by way of a
// generator. Ubuntu's for sshd leaves no file until the port is changed.
func (u Unit) FollowsConfig(h *host.Reader) bool {
	for _, path := range append([]string{u.file}, u.dropIns...) {
		if isGenerated(path) {
			return true
		}
	}
	for _, dir := range []string{"/etc", "/usr/local/lib", "/usr/lib", "/lib"} {
		generators, _ := h.List(dir + "/systemd/system-generators") // most are missing
		for _, name := range generators {
			if strings.HasPrefix(name, Stem(u.Name)) && strings.Contains(name, "socket") {
				return true
			}
		}
	}
	return false
}
