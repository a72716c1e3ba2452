//go:build nodes

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"trueup/test/internal/lab"
)

// BenchmarkPush times unchanged runs of the reference node: on 20 hosts against Ansible with Mitogen,
// and on one host against a local run and a bare SSH login.
func BenchmarkPush(b *testing.B) {
	const size = 20
	own := ownKit(b, nil)
	files := referenceNode()
	for i := range size {
		files["hosts"] += fmt.Sprintf("node%d\n", i+1)
	}
	writeAll(b, own, files)
	base := []string{"systemd", "systemd-sysv", "dbus"}
	workstation := bootFleet(b,
		lab.Image{Suite: "trixie", Installed: append(base, "openssh-client", "ansible-core", "ansible-mitogen")},
		fleet{image: lab.Image{Suite: "bookworm", Installed: append(base, "openssh-server", "python3", "python3-apt"), Finish: noSSHYet}, size: size}, own)

	timed(b, workstation, "trueup push states --inventory hosts")
	timed(b, workstation, "trueup apply states")

	// The cases take turns, so that a slow period of the machine affects each equally.
	compare := func(name string, rounds int, cases map[string]string) {
		b.Run(name, func(b *testing.B) {
			times := map[string][]time.Duration{}
			for b.Loop() {
				for range rounds {
					for unit, line := range cases {
						times[unit] = append(times[unit], timed(b, workstation, line))
					}
				}
			}
			for unit, all := range times {
				b.ReportMetric(float64(median(all).Microseconds())/1000, "ms/"+unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
	compare("one", 51, map[string]string{
		"local": "trueup apply states --detailed-exitcode", "ssh": "ssh node1 true", "push": "trueup push states node1 --detailed-exitcode",
	})
	compare("fleet", 5, map[string]string{"push": "trueup push states --inventory hosts --detailed-exitcode"})
	compare("mitogen", 1, map[string]string{
		"ansible": "ansible-playbook -i hosts playbook.yaml > /tmp/ansible; tail -n 30 /tmp/ansible; [ $(grep -c 'changed=0 .*unreachable=0 .*failed=0' /tmp/ansible) = 20 ]",
	})
}

// timed runs a line of bash, which must succeed, and times it by the node's own clock.
func timed(b *testing.B, n *lab.Node, line string) time.Duration {
	b.Helper()
	out, err := n.Command("bash", "-c", `cd /lab; PATH=/lab/bin:$PATH; export LC_ALL=C.UTF-8; from=${EPOCHREALTIME/./}
{ `+line+`; } > /tmp/log 2>&1 < /dev/null || { tail -n 40 /tmp/log; exit 1; }
printf %sus $((${EPOCHREALTIME/./} - from))`).CombinedOutput()
	took, parseErr := time.ParseDuration(string(out))
	if err != nil || parseErr != nil {
		b.Fatalf("%s: %v\n%s", line, err, out)
	}
	return took
}

func writeAll(b *testing.B, dir string, files map[string]string) {
	b.Helper()
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755); err != nil {
			b.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			b.Fatal(err)
		}
	}
}
