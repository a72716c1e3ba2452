//go:build linux

package lab

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// Switch joins networks, as an Ethernet switch joins machines. It has no link to this machine's own network.
type Switch struct {
	inside Network
}

// NewSwitch makes a switch that lasts until the test ends.
func NewSwitch(t testing.TB) Switch {
	t.Helper()
	s := Switch{inside: NewNetwork(t)}
	s.inside.configure(t, "link add switch type bridge", "link set switch up")
	return s
}

// Plug makes a network whose eth0 is on the switch, with the addresses 10.77.0.NUMBER and fd77::NUMBER.
func (s Switch) Plug(t testing.TB, number int) Network {
	t.Helper()
	net := NewNetwork(t)
	s.inside.configure(t,
		fmt.Sprintf("link add port%d type veth peer name eth0 netns %s", number, net),
		fmt.Sprintf("link set port%d master switch up", number))
	net.configure(t,
		fmt.Sprintf("address add 10.77.0.%d/24 dev eth0", number),
		fmt.Sprintf("address add fd77::%d/64 dev eth0 nodad", number),
		"link set eth0 up",
		"route add default via 10.77.0.254") // Nothing answers there. A machine's own address is that of its default route.
	return net
}

// configure runs commands of ip(8) in the network.
func (net Network) configure(t testing.TB, commands ...string) {
	t.Helper()
	cmd := exec.Command("nsenter", "--net="+string(net), "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("set up a network: %v\n%s", err, out)
	}
}
