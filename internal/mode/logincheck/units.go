package logincheck

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

type watchedUnit struct {
	name string
	area Area
}

// sshdUnits has the sockets first, since one does not start while its service runs.
func sshdUnits() []string {
	return []string{"ssh.socket", "sshd.socket", "ssh.service", "sshd.service"}
}

func watchedUnits() (all []watchedUnit) {
	add := func(area Area, names ...string) {
		for _, name := range names {
			all = append(all, watchedUnit{systemd.FullName(name), area})
		}
	}
	add(AreaNetwork, "systemd-networkd.socket", "systemd-networkd", "NetworkManager", "networking", "network")
	add(AreaFirewall, "nftables", "trueup-firewall", "firewalld", "ufw", "netfilter-persistent", "iptables", "ip6tables")
	add(AreaSSHD, sshdUnits()...)
	return all
}

// activeUnits names those of the watched units that run. An alias is left out.
func activeUnits(ctx context.Context, h *host.Reader) (names []string) {
	if hasSystemd, _ := systemd.Running(h); !hasSystemd { // if that cannot be told, it cannot be asked either
		return nil
	}
	for _, watched := range watchedUnits() {
		if systemd.FileOf(h, watched.name) == "" {
			continue
		}
		if unit, err := systemd.For(h).Unit(ctx, watched.name); err == nil && !unit.Down() && unit.Name == watched.name {
			names = append(names, watched.name)
		}
	}
	return names
}

func tool(summary string, argv ...string) resource.Change {
	return resource.Change{Summary: summary, Apply: func(ctx context.Context, w *host.Writer) error {
		ctx, cancel := context.WithTimeout(ctx, Grace)
		defer cancel()
		_, err := w.Output(ctx, host.Tool(argv...))
		return err
	}}
}

func systemctl(verb, unit string) resource.Change {
	change := tool(verb+" "+unit, "systemctl", verb, "--", unit)
	run := change.Apply
	change.Apply = func(ctx context.Context, w *host.Writer) error {
		_, _ = w.Run(ctx, host.Tool("systemctl", "reset-failed", "--", unit)) // it may have been started too often
		return run(ctx, w)
	}
	return change
}

// regainsAlias reports whether a unit had another name, which it has no more.
func (first *look) regainsAlias(unit string, now *look) bool {
	for path, was := range first.Files {
		if filepath.Base(was.Target) == unit && filepath.Base(path) != unit && !now.Files[path].exists() {
			return true
		}
	}
	return false
}

// planStops stops the units that did not run before, while their files are still there. It also stops an sshd
// that is to get its alias back, since systemd may lose track of one that runs then, or crash.
func (first *look) planStops(now *look) (changes []resource.Change) {
	for _, unit := range now.Active {
		// A socket starts its service only for a login, and that is no change.
		isOnDemand := slices.Contains(first.Active, strings.TrimSuffix(unit, ".service")+".socket")
		isNew := !slices.Contains(first.Active, unit) && !isOnDemand
		if isNew || (slices.Contains(sshdUnits(), unit) && first.regainsAlias(unit, now)) {
			changes = append(changes, systemctl("stop", unit))
		}
	}
	return changes
}

// planStarts has the units that ran before run on their restored files. It follows the watchers, which may have done so.
func (first *look) planStarts(now *look, restored []Area) (changes []resource.Change) {
	hasLostLinks := slices.ContainsFunc(first.Links, func(link string) bool { return !slices.Contains(now.Links, link) })
	for _, unit := range watchedUnits() {
		isStale := slices.Contains(restored, unit.area)
		switch {
		case !slices.Contains(first.Active, unit.name):
		case unit.area == AreaSSHD && isStale && strings.HasSuffix(unit.name, ".socket"):
			if service := strings.TrimSuffix(unit.name, ".socket") + ".service"; slices.Contains(now.Active, service) {
				changes = append(changes, systemctl("stop", service))
			}
			changes = append(changes, systemctl("restart", unit.name))
		case !slices.Contains(now.Active, unit.name):
			changes = append(changes, systemctl("start", unit.name))
		case !isStale || strings.HasSuffix(unit.name, ".socket"):
		case unit.name == "firewalld.service": // nothing else may write its table
			changes = append(changes, systemctl("reload", unit.name))
		case unit.area == AreaSSHD || (unit.area == AreaNetwork && hasLostLinks):
			changes = append(changes, systemctl("restart", unit.name))
		}
	}
	return changes
}

// readLinks returns the machine's addresses that others can reach, and the interface and gateway of each default route.
func readLinks() (links []string) {
	addresses, _ := net.InterfaceAddrs() // then none is missed later
	for _, address := range addresses {
		if prefix, ok := address.(*net.IPNet); ok && prefix.IP.IsGlobalUnicast() {
			links = append(links, prefix.String())
		}
	}
	routes, _ := os.ReadFile("/proc/net/route")
	for line := range strings.Lines(string(routes)) {
		const device, destination, gateway = 0, 1, 2
		if fields := strings.Fields(line); len(fields) > gateway && fields[destination] == "00000000" {
			links = append(links, fields[device]+" "+fields[gateway])
		}
	}
	return links
}
