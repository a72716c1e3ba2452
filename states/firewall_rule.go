package states

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"trueup/internal/clients/nft"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// firewallRuleKind without a name is what every rule offers.
const firewallRuleKind resource.Kind = "firewall rule"

// A rule of the machine's `firewall`, which any module may declare.
//
// A packet must match every argument that is given. One that is left out matches anything, and an empty
// list matches nothing. A rule is kept on the machine until it is declared absent, pruned or purged.
// One that accepts `"ssh"`, or a port of sshd's by its number, takes the place of the rule that keeps that
// open to everyone. [Firewall](firewall.md) has the details.
//
//	package "nftables" {}
//
//	firewall "main" {}
//
//	firewall_rule "postgresql" {
//	  port = 5432
//	  from = ["10.0.1.0/24", "2001:db8:1::/64"]
//	}
type firewallRule struct {
	// Its name, which is one for the whole machine.
	Name string `arg:"name,label"`
	// Whether it exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// What becomes of a packet that matches. `"reject"` tells the sender, and `"drop"` does not.
	Action string `arg:"action,public" default:"accept" enum:"accept,drop,reject"`
	// Destination ports: numbers, ranges such as `"8000-8100"`, or `"ssh"` for whichever sshd has.
	Port *resource.Strings `arg:"port,public"`
	// `"tcp"`, which is the default with a `port`; `"udp"`, `"sctp"`, `"icmp"` for both IPv4 and IPv6, `"igmp"`,
	// `"ipip"`, `"gre"`, `"esp"`, `"ah"`, `"ospf"`, `"vrrp"`, or a number.
	Protocol *resource.Strings `arg:"protocol,public"`
	// Sources, in IPv4 and IPv6: addresses, networks, or ranges such as `"10.0.0.5-10.0.0.9"`.
	From *resource.Strings `arg:"from,public"`
	// Destinations, likewise.
	To *resource.Strings `arg:"to,public"`
	// The interfaces by which a packet arrives. A name may end in `*`, and need not exist yet.
	Interface *resource.Strings `arg:"interface,public"`
	// Those by which a forwarded packet leaves.
	OutInterface *resource.Strings `arg:"out_interface,public"`
	// Whether it is for packets to this machine, or for those that it routes.
	Chain string `arg:"chain,public" default:"input" enum:"input,forward"`
	// The first rule that matches decides, and lower numbers come first. Among equals, rules with `from` or `interface`
	// come first, and then those that deny. Below 0, it also comes before loopback and established connections.
	Order resource.Signed `arg:"order,public" default:"0"`
	// Text that `nft list ruleset` shows after its name.
	Comment string `arg:"comment,public"`

	declared resource.Declared
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
} = (*firewallRule)(nil)

func (f *firewallRule) SetDeclared(declared resource.Declared) { f.declared = declared }

func (f *firewallRule) rule() nft.Rule {
	list := func(arg *resource.Strings) []string {
		if arg == nil {
			return nil
		}
		return *arg
	}
	return nft.Rule{
		Name: f.Name, Comment: f.Comment, Chain: f.Chain, Action: f.Action, Order: int(f.Order), Protocol: list(f.Protocol), Port: list(f.Port),
		From: list(f.From), To: list(f.To), Interface: list(f.Interface), OutInterface: list(f.OutInterface),
	}
}

func (f *firewallRule) Validate(known resource.Known) error {
	const maxName = 80 // escaped, it must fit in a file's name
	if f.Name == "" || len(f.Name) > maxName {
		return resource.BadArg("name", "it must have from 1 to %d bytes", maxName)
	}
	rule := f.rule()
	if err := rule.CheckValues(); err != nil || f.Ensure == absent {
		return err
	}
	matchesAll := !slices.ContainsFunc([]*resource.Strings{f.Port, f.Protocol, f.From, f.To, f.Interface, f.OutInterface},
		func(arg *resource.Strings) bool { return arg != nil })
	denies := f.Action == nft.Drop || f.Action == nft.Reject
	switch {
	case matchesAll && !known.IsLate("port", "protocol", "from", "to", "interface", "out_interface"):
		return errors.New("it would match every packet; give it a port, protocol, from, to or interface, or set the firewall's input or forward")
	case f.Port != nil && rule.ProtocolWithoutPorts() != "":
		return resource.BadArg(blame(known, "port", "protocol"), "%s has no ports", rule.ProtocolWithoutPorts())
	case f.OutInterface != nil && f.Chain == nft.Input:
		return resource.BadArg("out_interface", `only a forwarded packet has one; set chain = "forward"`)
	case rule.MixesFamilies() && !known.IsLate("from", "to"):
		return resource.BadArg("to", "no packet goes between IPv4 and IPv6, so it could never match together with from")
	case denies && f.Chain == nft.Input && rule.IsForLoopback() && f.Order >= 0 && !known.IsLate("order"):
		return resource.BadArg("action", "loopback is accepted before this rule is reached; set order = -1 to come first")
	}
	return nil
}

// Relations never has Removal, since the firewall must also come after a rule that goes.
func (f *firewallRule) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: firewallRuleKind.Named(f.Name)}, {Thing: resource.Path.Named(storedRulePath(f.Name)), Whole: true}},
		Offers: []resource.Thing{firewallRuleKind.Named("")},
		Edits:  []resource.Thing{resource.Path.Named(firewallRules)},
	}
}

// Plan stores the rule. It also loads the table, unless the firewall's own turn is still to come in this run.
func (f *firewallRule) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	plannedRules(h).Store(f.Name, true)
	if err := f.refuseLockout(ctx, h); err != nil {
		return nil, err
	}
	changes, err := planOwned(h, storedRulePath(f.Name), f.Ensure, storedText(f.rule()), 0o644)
	if err != nil {
		return nil, err
	}
	owner, isDeclared := f.declared.Claimant(firewallKind.Named(""))
	if isDeclared && owner.Removal && f.Ensure == present {
		return nil, fmt.Errorf("it would have no effect, since %s is absent; make the rule absent too", owner.Address)
	}
	mayFollow := false
	for later := range f.declared.Later(firewallKind) {
		if !later.Conditional && !later.Unselected {
			return changes, nil
		}
		mayFollow = mayFollow || !later.Unselected
	}
	isSetUp, err := h.Exists(firewallRuleset)
	switch {
	case err != nil:
		return nil, err
	case !isSetUp && (mayFollow || f.Ensure == absent):
		return changes, nil
	case !isSetUp:
		return withoutFirewall(changes, owner.Address), nil
	case !checksTable(h, f.Name) && changes == nil:
		return nil, nil
	}
	table, err := f.tableWithIt(ctx, h)
	if err != nil {
		return nil, err
	}
	table.concerns = table.rules
	if !checksTable(h, f.Name) { // the others have been looked at
		table.concerns = slices.DeleteFunc(slices.Clone(table.rules), func(rule nft.Rule) bool { return rule.Name != f.Name })
	}
	loading, err := table.plan(ctx, h)
	return append(changes, loading...), err
}

// refuseLockout keeps a list that has come out empty from closing sshd's port to everyone.
func (f *firewallRule) refuseLockout(ctx context.Context, h *host.Reader) error {
	rule := f.rule()
	if f.Ensure == absent || !rule.MatchesNothing() {
		return nil
	}
	ports, err := SSHDPorts(ctx, h)
	if err == nil && rule.TakesOver(ports) {
		return errors.New(`one of its lists is empty, so nobody could reach sshd; if that is meant, declare action = "drop" for that port`)
	}
	return err
}

// withoutFirewall returns a change that cannot be made until there is a firewall.
func withoutFirewall(changes []resource.Change, declaredAs string) []resource.Change {
	problem := "this machine has no firewall, so the rule would have no effect; declare a firewall block"
	if declaredAs != "" {
		problem = "this machine has no firewall yet, so the rule would have no effect; apply " + declaredAs + " too"
	}
	if changes == nil {
		changes = []resource.Change{{Summary: "load the rules"}}
	}
	changes[0].Missing = []resource.Requirement{{Thing: firewallKind.Named(""), Problem: problem}}
	return changes
}

// tableWithIt returns the machine's table as it will be once this rule is stored.
func (f *firewallRule) tableWithIt(ctx context.Context, h *host.Reader) (firewallTable, error) {
	var table firewallTable
	if err := readStored(h, firewallPolicy, &table.policy); err != nil {
		return table, fmt.Errorf("%w; apply the firewall block again", err)
	}
	names, err := storedRuleNames(h)
	if err != nil {
		return table, err
	}
	for _, name := range without(names, []string{f.Name}) {
		if err := table.addStored(h, name); err != nil {
			return table, err
		}
	}
	if f.Ensure == present {
		table.rules = append(table.rules, f.rule())
	}
	table.sshd, err = SSHDPorts(ctx, h)
	return table, err
}
