package states

import (
	"context"

	"trueup/internal/clients/nft"
	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const (
	firewallUnit     = "trueup-firewall.service"
	firewallUnitFile = adminUnitDir + "/" + firewallUnit
	firewallUnitLink = adminUnitDir + "/sysinit.target.wants/" + firewallUnit
	// firewallDropIn has a late name, since a drop-in after it could clear its commands.
	firewallDropIn = adminUnitDir + "/nftables.service.d/zz-trueup-firewall.conf"
)

// firewallUnitText has no conflict with shutdown.target, so the rules stay for as long as the network does.
const firewallUnitText = managedNotice + `
[Unit]
Description=The firewall that trueup manages
DefaultDependencies=no
After=nftables.service
Wants=network-pre.target
Before=network-pre.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nft --file ` + firewallRuleset + `
ExecReload=nft --file ` + firewallRuleset + `
ExecStop=nft "add table ` + nft.Table + ` ; delete table ` + nft.Table + `"

[Install]
WantedBy=sysinit.target
`

// firewallDropInText does what no dependency between the units can: nftables.service may be started while ours is active.
const firewallDropInText = managedNotice + `# Each of this unit's commands may flush the whole ruleset, so trueup's table is loaded again after it.

[Service]
ExecStartPost=-nft --file ` + firewallRuleset + `
ExecReload=-nft --file ` + firewallRuleset + `
ExecStopPost=-nft --file ` + firewallRuleset + `
`

// planFirewallUnit has the ruleset loaded at boot, and after each flush by nftables.service.
func planFirewallUnit(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	var s steps
	s.add(planOwned(h, firewallUnitFile, present, firewallUnitText, 0o644))
	s.add(planOwned(h, firewallDropIn, present, firewallDropInText, 0o644))
	isRewritten := s.changes != nil
	link, err := h.Stat(firewallUnitLink)
	if err != nil {
		return nil, err
	}
	s.add(one(entry{path: firewallUnitLink, label: firewallUnitLink, parents: makeParents}.symlink(h, link, firewallUnitFile)))
	isRunning, err := systemd.Running(h)
	if err != nil || !isRunning {
		if !h.IsImage() {
			event.Warn(ctx, "Nothing loads the firewall at boot", "systemd is not running. Have this machine's init run: nft --file "+firewallRuleset)
		}
		s.add(nil, err)
		return s.result()
	}
	unit, err := systemd.For(h).Unit(ctx, firewallUnit)
	s.add(nil, err)
	if isRewritten {
		s.then(reloadSystemd())
	}
	if !unit.Active() {
		s.then(firewallJob(systemd.Start))
	}
	return s.result()
}

// Prepare reloads systemd if an earlier run died between the write and the reload.
func (f *firewall) Prepare(ctx context.Context, w *host.Writer) error {
	if isRunning, err := systemd.Running(w.Reader); err != nil || !isRunning {
		return err
	}
	return systemd.For(w.Reader).ReloadIfStale(ctx, "nftables.service")
}

func reloadSystemd() resource.Change {
	return resource.Change{Summary: "reload systemd", NeedsRunningMachine: true, Refresh: true, Apply: func(ctx context.Context, w *host.Writer) error {
		return systemd.For(w.Reader).Reload(ctx)
	}}
}

func firewallJob(verb systemd.Verb) resource.Change {
	return resource.Change{Summary: string(verb) + " " + firewallUnit, NeedsRunningMachine: true, Refresh: true, Apply: func(ctx context.Context, w *host.Writer) error {
		return systemd.For(w.Reader).Do(ctx, []systemd.Job{{Verb: verb, Unit: firewallUnit}})[0]
	}}
}

// planNoFirewall takes away the table, and all that would load it again.
func planNoFirewall(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	var s steps
	isRunning, err := systemd.Running(h)
	s.add(nil, err)
	if isRunning {
		unit, err := systemd.For(h).Unit(ctx, firewallUnit)
		s.add(nil, err)
		if unit.Active() && h.Has("nft") {
			s.then(firewallJob(systemd.Stop))
		}
	}
	for _, path := range []string{firewallDropIn, firewallUnitLink, firewallUnitFile, firewallRuleset, firewallPolicy} {
		s.add(planOwned(h, path, absent, "", 0))
	}
	if isRunning && s.changes != nil {
		s.then(reloadSystemd())
	}
	kernel, err := nft.Look(ctx, h)
	s.add(nil, err)
	if kernel.Listing != "" {
		s.then(deleteTable())
	}
	return s.result()
}
