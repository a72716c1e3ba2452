//go:build nodes

package nodes

import (
	"testing"
	"time"

	"trueup/test/internal/lab"
)

// managedImage has a service, and user-data whose download makes the network stage wait for NetworkManager.
const managedImage = `mkdir -p /root/states /var/lib/cloud/seed/nocloud
echo 'module "boot" { source = "builtin/first-boot" }' > /root/states/main.hcl
/lab/bin/trueup bake /root/states
cat > /etc/systemd/system/app.service <<'END'
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'cat /srv/app.conf >> /run/starts'
[Install]
WantedBy=multi-user.target
END
systemctl enable NetworkManager app
echo mine > /srv/source
cd /var/lib/cloud/seed/nocloud
echo 'instance-id: one' > meta-data
echo 'config: disabled' > network-config
cat > user-data <<'END'
#cloud-config
ssh_genkeytypes: [ed25519]
bootcmd: [nmcli -t -f RUNNING general >> /run/starts]
write_files: [{path: /srv/app.conf, source: {uri: "file:///srv/source"}}]
runcmd: [echo runcmd >> /run/starts]
END
systemctl reboot --no-block`

// TestNetworkManagerStartsEarly boots a container in which NetworkManager, an ordinary service, must start
// before the network stage, and every other one after it.
func TestNetworkManagerStartsEarly(t *testing.T) {
	t.Parallel()
	needs := scenario{suite: slowSuite, machines: []string{"cloud-init"}}
	if !needs.shouldRun(t) {
		return
	}
	node := lab.Boot(t, images()["cloud-init"], kit+":/lab")
	mustRun(t, node.Command("sh", "-ec", managedImage))
	for deadline := time.Now().Add(2 * time.Minute); node.Command("test", "-e", "/run/cloud-init/result.json").Run() != nil; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			jobs, _ := node.Command("systemctl", "list-jobs").CombinedOutput() // The node may be down.
			t.Fatalf("the boot has not ended:\n%s", jobs)
		}
	}
	out, err := node.Command("sh", "-c", "cat /run/starts; journalctl -b | grep -i 'ordering cycle'; cloud-init status --wait").CombinedOutput()
	if err != nil || string(out) != "running\nmine\nruncmd\nstatus: done\n" {
		t.Errorf("%v\n%s", err, out)
	}
}
