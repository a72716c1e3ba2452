package states

import (
	"context"
	"slices"

	"trueup/internal/clients/nft"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var (
	_ reclaims = (*firewall)(nil)
	_ reclaims = (*firewallRule)(nil)
)

func (f *firewall) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return []resource.Holding{{Thing: firewallKind.Named(""), Way: resource.Remove, Ends: f.Ensure == absent}}
}

func (*firewall) Exists(ctx context.Context, h *host.Reader, _ resource.Held) (bool, error) {
	if isSetUp, err := h.Exists(firewallPolicy); err != nil || isSetUp {
		return isSetUp, err
	}
	kernel, err := nft.Look(ctx, h)
	return kernel.Listing != "", err
}

// TakeBack removes the table once no rule is left in it. That closes nothing, so it locks nobody out.
func (*firewall) TakeBack(ctx context.Context, h *host.Reader, _ resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	names, err := storedRuleNames(h)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return pruning.IsGoing(firewallRuleKind.Named(name)) })
	if len(names) > 0 {
		return nil, &resource.StaysError{Why: "it still has rules: " + firstFew(names), Quietly: true}
	}
	changes, err := planNoFirewall(ctx, h)
	if changes != nil {
		changes[0].Summary = "remove the firewall, which opens all that it has closed: " + changes[0].Summary
	}
	return changes, err
}

func (f *firewallRule) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return []resource.Holding{{Thing: firewallRuleKind.Named(f.Name), Way: resource.Revoke, Ends: f.Ensure == absent}}
}

func (*firewallRule) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	return h.Exists(storedRulePath(held.Thing.Name))
}

// TakeBack loads the table without any of the rules that go, so that none is in force without the others. The stored rule
// goes last, since it is what tells the next run to finish.
func (*firewallRule) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	back := &firewallRule{Name: held.Thing.Name, Ensure: absent}
	removal, err := planOwned(h, storedRulePath(back.Name), absent, "", 0)
	if err != nil || removal == nil {
		return nil, err
	}
	removal[0].Summary = "remove the firewall rule " + back.Name
	if isSetUp, err := h.Exists(firewallRuleset); err != nil || !isSetUp {
		return removal, err
	}
	table, err := back.tableWithIt(ctx, h)
	if err != nil {
		return nil, err
	}
	table.rules = slices.DeleteFunc(table.rules, func(rule nft.Rule) bool { return pruning.IsGoing(firewallRuleKind.Named(rule.Name)) })
	var trial resource.Change
	own := nft.Rule{Name: back.Name}
	_ = readStored(h, storedRulePath(back.Name), &own) // one that is damaged goes all the same
	if own.Action == nft.Accept && (table.refuseLockout(h, &trial) != nil || trial.Missing != nil) {
		return nil, resource.Stays("nobody could reach sshd without it")
	}
	if own.TakesOver(table.sshd) && !slices.ContainsFunc(table.rules, func(rule nft.Rule) bool { return rule.TakesOver(table.sshd) }) {
		removal[0].Summary += ", after which sshd is open to everyone again"
	}
	if table.refuseLockout(h, &trial) != nil || trial.Missing != nil { // the rules that let somebody in stay
		table, err = back.tableWithIt(ctx, h)
		if err != nil {
			return nil, err
		}
	}
	loading, err := table.plan(ctx, h)
	return append(loading, removal...), err
}
