//go:build nodes

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"trueup/test/internal/lab"
)

// referenceNode returns 200 resources as states and as an Ansible playbook: 10 installed packages, 10
// users, 15 directories, 155 files, 5 units, and 5 services that each watch a file.
func referenceNode() (states, playbook string) {
	playbook = "- hosts: all\n  gather_facts: false\n  tasks:\n"
	both := func(block, task string) { states, playbook = states+block+"\n", playbook+"  - "+task+"\n" }
	for name := range strings.FieldsSeq("bash coreutils dash dpkg findutils grep gzip sed tar util-linux") {
		states += fmt.Sprintf("package %q {}\n", name)
	}
	// One task for all, as Ansible's manual advises.
	playbook += "  - apt: {name: [bash, coreutils, dash, dpkg, findutils, grep, gzip, sed, tar, util-linux]}\n"
	for i := range 10 {
		both(fmt.Sprintf(`user "u%d" {}`, i), fmt.Sprintf("user: {name: u%d, create_home: false}", i))
	}
	for i := range 15 {
		both(fmt.Sprintf(`directory "/srv/d%d" { mode = "0755" }`, i), fmt.Sprintf("file: {path: /srv/d%d, state: directory, mode: '0755'}", i))
	}
	handlers := "  handlers:\n"
	for i := range 155 {
		path, notify := fmt.Sprintf("/srv/d%d/f%d", i%15, i), ""
		if i < 5 {
			notify = fmt.Sprintf("\n    notify: s%d", i)
		}
		both(fmt.Sprintf("file %q {\n  content = \"%d\\n\"\n  mode = \"0644\"\n}", path, i), fmt.Sprintf("copy: {dest: %s, content: \"%d\\n\", mode: '0644'}%s", path, i, notify))
	}
	const unit = `"[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"`
	for i := range 5 {
		both(fmt.Sprintf("systemd_unit \"s%d\" { content = %s }", i, unit), fmt.Sprintf("copy: {dest: /etc/systemd/system/s%d.service, content: %s}", i, unit))
	}
	for i := range 5 {
		both(fmt.Sprintf(`service "s%[1]d" { watch = [file["/srv/d%[1]d/f%[1]d"]] }`, i), fmt.Sprintf("systemd: {name: s%d, state: started, enabled: true}", i))
		handlers += fmt.Sprintf("  - {name: s%[1]d, systemd: {name: s%[1]d, state: restarted}}\n", i)
	}
	return states, playbook + handlers
}

const ansibleConfig = `[defaults]
strategy_plugins = /usr/lib/python3/dist-packages/ansible_mitogen/plugins/strategy
strategy = mitogen_linear
interpreter_python = /usr/bin/python3
forks = 20
`

// BenchmarkPush times unchanged runs of the reference node: on 20 hosts beside Ansible with Mitogen,
// and on one host beside the local run and the login that it cannot do without.
func BenchmarkPush(b *testing.B) {
	const size = 20
	own := b.TempDir()
	states, playbook := referenceNode()
	hosts := ""
	for i := range size {
		hosts += fmt.Sprintf("node%d\n", i+1)
	}
	if err := os.CopyFS(own, os.DirFS(kit)); err != nil {
		b.Fatal(err)
	}
	for name, text := range map[string]string{"states/main.hcl": states, "playbook.yaml": playbook, "hosts": hosts, "ansible.cfg": ansibleConfig} {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(own, name)), 0o755); err != nil {
			b.Fatal(err)
		} else if err := os.WriteFile(filepath.Join(own, name), []byte(text), 0o644); err != nil {
			b.Fatal(err)
		}
	}
	base := []string{"systemd", "systemd-sysv", "dbus"}
	desk := bootFleet(b,
		lab.Image{Suite: "trixie", Installed: append(base, "openssh-client", "ansible-core", "ansible-mitogen")},
		lab.Image{Suite: "bookworm", Installed: append(base, "openssh-server", "python3", "python3-apt"), Finish: noSSHYet}, size, own)

	timed(b, desk, "trueup push states --inventory hosts")
	timed(b, desk, "trueup apply states")

	// The cases take turns, so that a slow moment of the machine's falls on each alike.
	compare := func(name string, rounds int, cases map[string]string) {
		b.Run(name, func(b *testing.B) {
			times := map[string][]time.Duration{}
			for b.Loop() {
				for range rounds {
					for unit, line := range cases {
						times[unit] = append(times[unit], timed(b, desk, line))
					}
				}
			}
			for unit, all := range times {
				slices.Sort(all)
				b.ReportMetric(float64(all[len(all)/2].Microseconds())/1000, "ms/"+unit)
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
