//go:build nodes

package nodes

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"trueup/test/internal/lab"
)

// reached prints the actual state of everything that the reference node declares.
const reached = `cd /srv; find d* /etc/systemd/system/s?.service -printf '%p %y %m %u\n' | sort; cat d*/* /etc/systemd/system/s?.service
getent passwd | grep -o '^u[0-9]:'; systemctl is-active s0 s1 s2 s3 s4; systemctl is-enabled s0 s1 s2 s3 s4`

// cfengineSetup does what CFEngine's bootstrap would, without which it cannot look at packages. Its
// daemons would take time from every tool.
const cfengineSetup = `cp -r /usr/share/cfengine3/masterfiles/. /var/lib/cfengine3/inputs
install -D /var/lib/cfengine3/inputs/modules/packages/vendored/apt_get.mustache /var/lib/cfengine3/modules/packages/apt_get
ln -s python3 /usr/bin/cfengine-selected-python
systemctl mask cfengine3 cf-execd cf-monitord cf-serverd` //nolint:misspell // the unit has that name

// BenchmarkPeers times the first run and unchanged runs of the reference node, with trueup from its .deb
// and with each peer. Each first run has a fresh node.
func BenchmarkPeers(b *testing.B) {
	const nodes, unchangedRuns = 3, 3
	image := lab.Image{
		Suite:     "trixie",
		Installed: []string{"systemd", "systemd-sysv", "dbus", "procps", "time", "strace", "cfengine3", "puppet-agent", "ansible-core", "ansible-mitogen", "python3-apt"},
		Finish:    cfengineSetup,
	}
	commands := map[string]string{
		"trueup": "/usr/bin/trueup apply states", "cfengine": "cf-agent -K -f /lab/site.cf", "puppet": "puppet apply site.pp",
		"mitogen": "ansible-playbook -i localhost, -c local playbook.yaml",
	}
	own := ownKit(b, []string{"packages"})
	writeAll(b, own, referenceNode())
	first := map[string][]time.Duration{}
	unchanged := map[string][]time.Duration{}
	peak := map[string]int{}
	states := map[string]string{}
	for round := range nodes {
		for _, name := range slices.Sorted(maps.Keys(commands)) {
			b.Run(fmt.Sprint(name, round), func(b *testing.B) {
				n := lab.Boot(b, image, own+":/lab")
				ask := func(script string) string {
					out, err := n.Command("sh", "-ec", script).CombinedOutput()
					if err != nil {
						b.Fatalf("%s: %v\n%s", script, err, out)
					}
					return strings.TrimSpace(string(out))
				}
				run := func(command string) time.Duration {
					took := timed(b, n, command)
					ask("! grep -i error: /tmp/log") // CFEngine and Puppet exit with 0 whatever fails
					return took
				}
				ask("dpkg -i /lab/packages/*.deb; sync")
				first[name] = append(first[name], run(commands[name]))
				states[name] = ask(reached)
				const stamps = "stat -c %z /srv/d*/* /etc/passwd; systemctl show -p InvocationID s0 s1 s2 s3 s4"
				before := ask(stamps)
				run("/usr/bin/time -f %M -o /tmp/peak " + commands[name])
				kilobytes, _ := strconv.Atoi(ask("cat /tmp/peak"))
				peak[name] = max(peak[name], kilobytes)
				for range unchangedRuns {
					unchanged[name] = append(unchanged[name], run(commands[name]))
				}
				if name == "trueup" && ask("cd /lab; strace -f -e trace=execve -o /tmp/started "+commands[name]+" > /dev/null; grep -c 'execve(' /tmp/started") != "1" {
					b.Error("an unchanged run has started a process")
				} else if ask(stamps) != before {
					b.Error("an unchanged run has changed something")
				}
			})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(states)) {
		if states[name] != states["trueup"] {
			b.Errorf("%s has reached\n%s\nand trueup\n%s", name, states[name], states["trueup"])
		}
		fmt.Printf("%-9s unchanged %-8v first %-8v %d MB\n", name, median(unchanged[name]).Round(100*time.Microsecond), median(first[name]).Round(time.Millisecond), peak[name]/1000)
	}
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
