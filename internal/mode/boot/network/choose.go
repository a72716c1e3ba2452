package network

import "slices"

// Image is what an image has for running its network.
type Image struct {
	// Has reports whether a program is installed, and Enabled whether a unit is enabled.
	Has, Enabled func(name string) bool
	// Preferred is cloud-init's list of renderers, from the image's settings.
	Preferred []string
}

// otherManagers are the units of the programs for which nothing can be written.
var otherManagers = []string{"wicked.service", "connman.service", "dhcpcd.service", "network.service", "netctl.service"}

// Renderer returns the renderer for the program that runs the network, or else for one that could, or nil.
func (i Image) Renderer() *Renderer {
	candidates := []struct {
		name     string
		renderer *Renderer
		inUse    bool
	}{
		{name: "netplan", renderer: Netplan, inUse: i.Has("netplan")},
		{name: "networkd", renderer: Systemd, inUse: i.Has("networkctl") && i.Enabled("systemd-networkd.service")},
		{name: "network-manager", renderer: Manager, inUse: i.Enabled("NetworkManager.service")},
		{name: "eni", renderer: Ifupdown, inUse: i.Has("ifup") && i.Enabled("networking.service")},
	}
	for _, name := range slices.Concat(i.Preferred, []string{"netplan", "networkd", "network-manager", "eni"}) {
		for _, c := range candidates {
			if c.name == name && c.inUse {
				return c.renderer
			}
		}
	}
	if i.Has("networkctl") {
		return Systemd
	}
	return nil
}

// WantsFallback reports whether a card is to get DHCP when nothing configures it. That is left to
// another manager, if the image has enabled one.
func (i Image) WantsFallback() bool {
	switch r := i.Renderer(); {
	case r == nil:
		return false
	case r == Ifupdown, r == Systemd && !i.Enabled("systemd-networkd.service"):
		return !slices.ContainsFunc(otherManagers, i.Enabled)
	}
	return true
}
