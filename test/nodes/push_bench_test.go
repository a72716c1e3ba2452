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

	// median runs a line of bash so many times, by the workstation's own clock. Each must succeed.
	median := func(runs int, line string) time.Duration {
		script := fmt.Sprintf(`cd /lab; PATH=/lab/bin:$PATH; export LC_ALL=C.UTF-8
for i in $(seq %d); do from=${EPOCHREALTIME/./}; { %s; } > /tmp/log 2>&1 < /dev/null || { tail -n 40 /tmp/log; exit 1; }; echo $((${EPOCHREALTIME/./} - from))us; done`, runs, line)
		out, err := desk.Command("bash", "-c", script).CombinedOutput()
		var times []time.Duration
		for text := range strings.FieldsSeq(string(out)) {
			took, parseErr := time.ParseDuration(text)
			if err != nil || parseErr != nil {
				b.Fatalf("%s: %v\n%s", line, err, out)
			}
			times = append(times, took)
		}
		slices.Sort(times)
		return times[len(times)/2]
	}
	median(1, "trueup push states --inventory hosts")
	median(1, "trueup apply states")
	for b.Loop() {
		for _, c := range []struct {
			unit string
			runs int
			line string
		}{
			{"ms/local-run", 31, "trueup apply states --detailed-exitcode"},
			{"ms/ssh-true", 31, "ssh node1 true"},
			{"ms/push-1", 31, "trueup push states node1 --detailed-exitcode"},
			{"ms/push-20", 5, "trueup push states --inventory hosts --detailed-exitcode"},
			{"ms/mitogen-20", 1, "ansible-playbook -i hosts playbook.yaml > /tmp/ansible; tail -n 30 /tmp/ansible; [ $(grep -c 'changed=0 .*unreachable=0 .*failed=0' /tmp/ansible) = 20 ]"},
		} {
			took := median(c.runs, c.line)
			b.Log(c.unit, took)
			b.ReportMetric(float64(took.Microseconds())/1000, c.unit)
		}
	}
	b.ReportMetric(0, "ns/op")
}
