//go:build nodes

package nodes

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"trueup/test/internal/lab"
)

// manyHosts is a script that makes 200 hosts of one. Each is a user, and so has a landing place and a state
// directory of its own. Their binaries are links to one file, as an earlier push would have left them.
const manyHosts = `
binary=$(ls /var/cache/trueup/bin)
install -m 755 /var/cache/trueup/bin/$binary /home/binary
for i in $(seq 200); do
	useradd -m host$i
	mkdir -p /home/host$i/.cache/trueup/push/bin
	cp -r /root/.ssh /home/host$i/
	chown -R host$i /home/host$i
	chmod 700 /home/host$i/.cache/trueup/push
	ln /home/binary /home/host$i/.cache/trueup/push/bin/$binary
done`

// BenchmarkPushScales times unchanged pushes to 20 hosts and to 200, and measures the workstation's memory.
func BenchmarkPushScales(b *testing.B) {
	own := ownKit(b, nil)
	files := map[string]string{"hosts.sh": manyHosts}
	sizes := []int{200, 3000}
	rounds := map[int]int{200: 3, 3000: 1}
	for _, resources := range sizes {
		var states strings.Builder
		for i := range resources {
			fmt.Fprintf(&states, "file \"/srv/many/service-%d.conf\" { content = \"port = %[1]d\\n\" }\n", i)
		}
		files[fmt.Sprintf("states%d/main.hcl", resources)] = states.String()
	}
	for _, hosts := range []int{20, 200} {
		for i := range hosts {
			files[fmt.Sprintf("hosts%d.hcl", hosts)] += fmt.Sprintf("host \"host%d\" { address = \"host%[1]d@node1\" }\n", i+1)
		}
	}
	writeAll(b, own, files)
	image := lab.Image{Suite: "bookworm", Installed: []string{"systemd", "systemd-sysv", "dbus", "openssh-client", "time"}}
	workstation := bootFleet(b, image, fleet{image: images()["sshd"], size: 1}, own)
	timed(b, workstation, "ssh node1 mkdir /srv/many && trueup push states3000 node1 --state-dir /run/setup && ssh node1 sh -e < hosts.sh")

	for _, resources := range sizes {
		push := func(hosts int, flags string) (took time.Duration, megabytes float64) {
			took = timed(b, workstation, fmt.Sprintf(
				"/usr/bin/time -f %%M -o /tmp/peak trueup push states%d --inventory hosts%d.hcl --no-sudo --detailed-exitcode %s", resources, hosts, flags))
			peak, err := workstation.Command("cat", "/tmp/peak").Output()
			kilobytes, parseErr := strconv.Atoi(strings.TrimSpace(string(peak)))
			if err != nil || parseErr != nil {
				b.Fatalf("the peak of memory is %q: %v", peak, err)
			}
			return took, float64(kilobytes) / 1000
		}
		b.Run(fmt.Sprint(resources, "-resources"), func(b *testing.B) {
			_, most := push(200, "--json")
			var few, many []time.Duration
			for b.Loop() {
				for range rounds[resources] {
					took, _ := push(20, "")
					few = append(few, took)
					took, megabytes := push(200, "")
					many = append(many, took)
					most = max(most, megabytes)
				}
			}
			b.ReportMetric(median(few).Seconds(), "s/20-hosts")
			b.ReportMetric(median(many).Seconds(), "s/200-hosts")
			b.ReportMetric(float64(median(many))/float64(median(few)), "ratio")
			b.ReportMetric(most, "MB")
			b.ReportMetric(0, "ns/op")
			if most >= 200 {
				b.Errorf("the workstation has used %.0f MB", most)
			}
		})
	}
}
