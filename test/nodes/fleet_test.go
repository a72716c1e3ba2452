//go:build nodes

package nodes

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"trueup/test/internal/lab"
)

// serveSSH is a script that starts a host's sshd. It takes the host's number, the key that may log in as
// root, and on a shared network the address to listen on. It prints the host's own key.
const serveSSH = `
echo node$1 > /etc/hostname
hostname node$1
echo 127.0.0.1 localhost node$1 > /etc/hosts
mkdir -p /root/.ssh
echo "$2" > /root/.ssh/authorized_keys
mkdir -p /etc/ssh/sshd_config.d
[ -z "$3" ] || echo ListenAddress $3 > /etc/ssh/sshd_config.d/lab.conf
[ -e /etc/ssh/ssh_host_ed25519_key ] || ssh-keygen -q -N '' -t ed25519 -f /etc/ssh/ssh_host_ed25519_key
if [ ! -x /usr/sbin/sshd ]; then
	apt-get update >&2
	DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends openssh-server >&2
fi
systemctl --quiet enable --now ssh
cat /etc/ssh/ssh_host_ed25519_key.pub`

// workstationNumber is the end of the workstation's address on a switch.
const workstationNumber = 200

// fleet describes the hosts that a workstation has.
type fleet struct {
	image lab.Image
	size  int
	// hasOwnNetworks means that each machine has a network of its own, on one switch. Without it they share a loopback interface.
	hasOwnNetworks bool
}

// fleetOf reads a script's headers. The fleet's size is 0 if it asks for none.
func fleetOf(text string) fleet {
	size, _ := strconv.Atoi(header(text, "fleet"))
	return fleet{image: images()[hostsOf(text)], size: size, hasOwnNetworks: header(text, "networks") == "own"}
}

// hostsOf returns the kind of machine that a script asks for as the hosts of its fleet.
func hostsOf(text string) string { return cmp.Or(header(text, "hosts"), "sshd") }

// bootFleet starts a workstation, which has kit as /lab, and hosts that it knows as node1, node2 and so on.
func bootFleet(t testing.TB, workstation lab.Image, hosts fleet, kit string) *lab.Node {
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
	shared := lab.NewNetwork(t)
	networkOf := func(int) lab.Network { return shared }
	if hosts.hasOwnNetworks {
		hub := lab.NewSwitch(t)
		networkOf = func(number int) lab.Network { return hub.Plug(t, number) }
	}
	client := networkOf(workstationNumber).Boot(t, workstation, kit+":/lab")
	key := shell(client, `ssh-keygen -q -N '' -t ed25519 -f /root/.ssh/id_ed25519; cat /root/.ssh/id_ed25519.pub`)
	for i := 1; i <= hosts.size; i++ {
		address := fmt.Sprintf("127.0.1.%d", i)
		listen := address
		if hosts.hasOwnNetworks {
			address = fmt.Sprintf("10.77.0.%d", i)
			listen = ""
		}
		hostKey := shell(networkOf(i).Boot(t, hosts.image), serveSSH, fmt.Sprint(i), key, listen)
		shell(client, `echo $2 node$1 >> /etc/hosts; echo "node$1,$2 $3" >> /root/.ssh/known_hosts`, fmt.Sprint(i), address, hostKey)
	}
	return client
}
