//go:build nodes

package nodes

import (
	"fmt"
	"strings"
	"testing"

	"trueup/test/internal/lab"
)

// serveSSH is a script that starts a host's sshd. It takes the host's number and the key that may log in
// as root, and prints the host's own key.
const serveSSH = `
echo node$1 > /etc/hostname
hostname node$1
echo 127.0.0.1 localhost node$1 > /etc/hosts
mkdir -p /root/.ssh
echo "$2" > /root/.ssh/authorized_keys
echo ListenAddress 127.0.1.$1 > /etc/ssh/sshd_config.d/lab.conf
ssh-keygen -q -N '' -t ed25519 -f /etc/ssh/ssh_host_ed25519_key
systemctl --quiet enable --now ssh
cat /etc/ssh/ssh_host_ed25519_key.pub`

// bootFleet starts a workstation, which has kit as /lab, and hosts that it knows as node1, node2 and so on.
func bootFleet(t testing.TB, workstation, hosts lab.Image, size int, kit string) *lab.Node {
	t.Helper()
	shell := func(n *lab.Node, script string, args ...string) string {
		t.Helper()
		var errs strings.Builder
		cmd := n.Command(append([]string{"sh", "-ec", script, "setup"}, args...)...)
		cmd.Stderr = &errs
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v\n%s", err, &errs)
		}
		return strings.TrimSpace(string(out))
	}
	network := lab.NewNetwork(t)
	client := network.Boot(t, workstation, kit+":/lab")
	key := shell(client, `ssh-keygen -q -N '' -t ed25519 -f /root/.ssh/id_ed25519; cat /root/.ssh/id_ed25519.pub`)
	for i := 1; i <= size; i++ {
		hostKey := shell(network.Boot(t, hosts), serveSSH, fmt.Sprint(i), key)
		shell(client, `echo 127.0.1.$1 node$1 >> /etc/hosts; echo "node$1,127.0.1.$1 $2" >> /root/.ssh/known_hosts`, fmt.Sprint(i), hostKey)
	}
	return client
}
