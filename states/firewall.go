package states

import (
	"context"
	"fmt"
	"os"
	"slices"

	"trueup/internal/clients/nft"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const firewallKind resource.Kind = "firewall"

// The machine's firewall: one nftables table, `inet trueup`, to which any module adds a `firewall_rule`.
//
// It comes after the rules, and loads them all in one transaction or not at all. `trueup-firewall.service`
// loads them at boot, and they outlast the `flush ruleset` of `nftables.service`. No other table is touched.
// Loopback, established connections, essential ICMP, DHCP replies and sshd's ports stay open unless a rule
// says otherwise. [Firewall](firewall.md) has the details.
//
//	package "nftables" {}
//
//	firewall "main" {}
//
//	firewall_rule "web" {
//	  port = [80, 443]
//	}
type firewall struct {
	// With `"absent"`, the table and its unit are removed. The rules stay on the disk, with no effect.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// What becomes of a packet for this machine that no rule matches.
	Input string `arg:"input,public" default:"drop" enum:"drop,reject,accept"`
	// The same for one that is routed, as to and from containers. Without this, those pass unless a rule stops them.
	Forward string `arg:"forward,public" enum:"drop,reject,accept"`
	// Remove the rules that these states do not declare: those whose blocks were deleted, and those of other states.
	Purge bool `arg:"purge" default:"false"`

	declared resource.Declared
}

var _ interface {
	resource.Related
	resource.Considerate
	resource.Preparer
	resource.Finisher
	resource.Follower
} = (*firewall)(nil)

func (f *firewall) SetDeclared(declared resource.Declared) { f.declared = declared }

func (f *firewall) Relations(resource.Known) resource.Relations {
	r := ownedRelations(f.Ensure, firewallRuleset, firewallPolicy, firewallUnitFile, firewallUnitLink, firewallDropIn)
	r.Claims = slices.Insert(r.Claims, 0, resource.Claim{Thing: firewallKind.Named("")})
	r.Edits = []resource.Thing{resource.Path.Named(firewallRules)}
	r.Needs = append(packageNeed("nftables"), resource.Need{Thing: firewallRuleKind.Named(""), Why: "rule", Gathers: f.Ensure == present})
	return r
}

func (f *firewall) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	checksTable(h, "")
	if f.Ensure == absent {
		return planNoFirewall(ctx, h)
	}
	table := firewallTable{policy: nft.Policy{Input: f.Input, Forward: f.Forward}}
	var err error
	table.sshd, err = SSHDPorts(ctx, h)
	if err != nil {
		return nil, fmt.Errorf("find sshd's ports: %w", err)
	}
	var s steps
	s.add(f.gatherRules(ctx, h, &table))
	if s.err != nil {
		return nil, s.err
	}
	s.add(planOwned(h, firewallPolicy, present, storedText(table.policy), 0o644))
	table.concerns = table.rules
	s.add(table.plan(ctx, h))
	s.add(planFirewallUnit(ctx, h))
	return s.result()
}

// gatherRules gives the table its rules, and returns what that changes among those that are stored.
func (f *firewall) gatherRules(ctx context.Context, h *host.Reader, table *firewallTable) ([]resource.Change, error) {
	names, err := storedRuleNames(h)
	if err != nil {
		return nil, err
	}
	var s steps
	for _, name := range names {
		_, isDeclared := f.declared.Claimant(firewallRuleKind.Named(name))
		if f.Purge && !isDeclared && !f.declared.MayName("name", name) {
			s.add(planOwned(h, storedRulePath(name), absent, "", 0))
		} else {
			s.add(nil, table.addStored(h, name))
		}
	}
	isSetUp, err := h.Exists(firewallRuleset)
	s.add(nil, err)
	if !isSetUp {
		s.add(f.addLaterRules(h, table))
		f.warnOfSkippedRules(ctx, h, table)
	}
	return s.result()
}

// addLaterRules keeps a new firewall from closing a port until a rule that depends on it has its turn. Such
// a rule opens nothing by being early, since everything is open now. One that restricts SSH can wait.
func (f *firewall) addLaterRules(h *host.Reader, table *firewallTable) ([]resource.Change, error) {
	var s steps
	for later := range f.declared.Later(firewallRuleKind) {
		block := later.Resource.(*firewallRule)
		rule := block.rule()
		if !later.Conditional {
			plannedRules(h).Store(rule.Name, true)
		}
		if block.Ensure == absent || later.Conditional || table.has(rule.Name) || rule.Action == nft.Drop || rule.Action == nft.Reject {
			continue
		}
		if later.Late {
			return nil, fmt.Errorf("it would block what %s is to accept, since that depends on it and has a late value; "+
				"declare the firewall where no rule depends on it", later.Address)
		}
		if !rule.TakesOver(table.sshd) {
			table.rules = append(table.rules, rule)
			s.add(planOwned(h, storedRulePath(rule.Name), present, storedText(rule), 0o644))
		}
	}
	return s.result()
}

// warnOfSkippedRules names the rules that a guard or a bake keeps out of a new firewall.
func (f *firewall) warnOfSkippedRules(ctx context.Context, h *host.Reader, table *firewallTable) {
	for thing, rule := range f.declared.All(firewallRuleKind) {
		if _, isPlanned := plannedRules(h).Load(thing.Name); !isPlanned && !table.has(thing.Name) {
			event.Warn(ctx, "The new firewall does not have "+rule.Address+" yet", "Until that has been applied, the other rules and the policy decide in its place.")
		}
	}
}

// PlanFinish follows sshd to the ports that the run has given it, whichever blocks did that. It keeps the
// rules that were last loaded, since a failure may have left the stored ones half changed.
func (*firewall) PlanFinish(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	ruleset, err := readText(h, firewallRuleset)
	if err != nil || ruleset == "" {
		return nil, err
	}
	ports, err := SSHDPorts(ctx, h)
	if err != nil {
		return nil, fmt.Errorf("find sshd's ports, for the firewall: %w", err)
	}
	wanted := nft.WithSSHD(ruleset, ports)
	if wanted == ruleset {
		return nil, nil
	}
	kernel, err := nft.Look(ctx, h)
	if err != nil {
		return nil, err
	}
	changes, err := planRuleset(h, wanted)
	if kernel.Listing != "" { // a firewall that has been stopped stays so
		changes = append(changes, loadRuleset("load the rules", wanted))
	}
	for i := range changes {
		changes[i].Summary += ", for sshd's ports"
		changes[i].Inert = true
	}
	return changes, err
}

// Follow gives the kernel the ruleset that an undo or a rollback has put back.
func (*firewall) Follow(_ context.Context, h *host.Reader, r resource.Restoring) (before, after []resource.Change, _ error) {
	switch {
	case h.IsImage() || !slices.Contains(r.Paths, firewallRuleset) || !h.Has("nft"):
		return nil, nil, nil
	case slices.Contains(r.Removed, firewallRuleset):
		return nil, []resource.Change{deleteTable()}, nil
	}
	load := liveChange("load the firewall's rules", "nft", "--file", firewallRuleset)
	load.Refresh = true
	return nil, []resource.Change{load}, nil
}
