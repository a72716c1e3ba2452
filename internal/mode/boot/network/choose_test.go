package network

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestRendererIsThatOfTheProgramInUse(t *testing.T) {
	for _, c := range []struct {
		has, preferred string
		want           *Renderer
		fallback       bool
	}{
		{has: "netplan networkctl ifup networking.service", want: Netplan, fallback: true},
		{has: "netplan networkctl ifup networking.service", preferred: "sysconfig eni netplan", want: Ifupdown, fallback: true},
		{has: "netplan ifup", preferred: "eni", want: Netplan, fallback: true},
		{has: "networkctl ifup networking.service", want: Ifupdown, fallback: true},
		{has: "networkctl ifup networking.service NetworkManager.service", want: Manager, fallback: true},
		{has: "networkctl systemd-networkd.service NetworkManager.service", want: Systemd, fallback: true},
		{has: "networkctl", want: Systemd, fallback: true},
		{has: "networkctl connman.service", want: Systemd},
		{has: "ifup networking.service dhcpcd.service", want: Ifupdown},
		{has: "ifup wicked.service"},
	} {
		has := func(name string) bool { return slices.Contains(strings.Fields(c.has), name) }
		image := Image{Has: has, Enabled: has, Preferred: strings.Fields(c.preferred)}
		if image.Renderer() != c.want || image.WantsFallback() != c.fallback {
			t.Errorf("%+v gives %+v and %v", c, image.Renderer(), image.WantsFallback())
		}
	}
}

func TestImageInterfaces(t *testing.T) {
	for _, c := range []struct {
		main                  string
		readsOurs, configures bool
	}{
		{main: "auto lo\niface lo inet loopback\n# iface ens3 inet dhcp"},
		{main: "source /etc/network/interfaces.d/*", readsOurs: true, configures: true},
		{main: "source interfaces.d/*.cfg", configures: true},
		{main: "source-directory interfaces.d\nsource interfaces", readsOurs: true},
		{main: "iface br0 inet dhcp\n bridge_ports eth9 \\\n ens4", configures: true},
	} {
		found := ReadImageInterfaces(fstest.MapFS{
			"etc/network/interfaces":           {Data: []byte(c.main)},
			"etc/network/interfaces.d/own.cfg": {Data: []byte("iface ens3.7 inet dhcp")},
			ifupdownPath[1:]:                   {Data: []byte("iface ens3 inet dhcp")},
		})
		if found.ReadsOurs != c.readsOurs || found.Configures(cards) != c.configures {
			t.Errorf("%q gives %+v", c.main, found)
		}
	}
}
