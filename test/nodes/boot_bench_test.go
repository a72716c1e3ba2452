//go:build nodes

package nodes

import (
	"slices"
	"strings"
	"testing"
	"time"

	"trueup/test/internal/lab"
)

const benchSeed = `set -e
mkdir -p /var/lib/cloud/seed/nocloud && cd /var/lib/cloud/seed/nocloud
printf 'instance-id: one\nlocal-hostname: one\n' > meta-data
echo 'config: disabled' > network-config
cat > user-data <<'END'
#cloud-config
users: [alice]
write_files: [{path: /srv/file, content: text}]
ssh_genkeytypes: [ed25519]
runcmd: [touch /srv/ran]
END
rm /etc/cloud/cloud-init.disabled /etc/ssh/ssh_host_*
sync -f /`

// BenchmarkBoot times all stages of a first boot, each on a fresh node, beside cloud-init's.
func BenchmarkBoot(b *testing.B) {
	tools := [][2]string{
		{"cloud-init", "cloud-init init --local; cloud-init init; cloud-init modules --mode config; cloud-init modules --mode final"},
		{"trueup", "for stage in local network config final; do /lab/bin/trueup boot run --stage $stage; done"},
	}
	for _, tool := range tools {
		b.Run(tool[0], func(b *testing.B) {
			var times []time.Duration
			for range 7 {
				node := lab.Boot(b, images()["cloud-init"], kit+":/lab")
				shell := func(script string) string {
					out, err := node.Command("sh", "-c", script).CombinedOutput()
					if err != nil {
						b.Fatalf("%v\n%s", err, out)
					}
					return strings.TrimSpace(string(out))
				}
				shell(benchSeed)
				took, err := time.ParseDuration(shell("start=$(date +%s%N); { " + tool[1] + "; } > /tmp/log 2>&1; echo $(($(date +%s%N) - start))ns"))
				times = append(times, took)
				if err != nil {
					b.Fatal(err)
				}
				shell("id alice && ls /srv/file /srv/ran /etc/ssh/ssh_host_ed25519_key")
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2].Milliseconds()), "ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}
