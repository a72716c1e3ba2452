package states

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

var _ = []reclaimsItself{(*selinuxBoolean)(nil), (*selinuxContext)(nil), (*selinuxPort)(nil)}

// booleanValues are "0", "1", or "" where there is none. It is a stored format.
type booleanValues struct {
	Running string `json:"running,omitempty"`
	Stored  string `json:"stored,omitempty"`
}

func readBoolean(h *host.Reader, name string) (values booleanValues, _ error) {
	stored, err := localSELinux(h, "booleans.local")
	for _, value := range []string{"0", "1"} {
		if slices.Contains(stored, name+"="+value) {
			values.Stored = value
		}
	}
	if err != nil || h.SELinux().Mode == "disabled" || h.IsImage() {
		return values, err
	}
	state, err := readText(h, "/sys/fs/selinux/booleans/"+name)
	values.Running, _, _ = strings.Cut(state, " ")
	return values, err
}

func (b *selinuxBoolean) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return []resource.Holding{{
		Thing: resource.Kind("SELinux boolean").Named(b.Name), Way: resource.PutBack, Terms: resource.Encode(b.Value),
		Note: noteOnce(func(h *host.Reader) (booleanValues, error) { return readBoolean(h, b.Name) }),
	}}
}

func (*selinuxBoolean) Exists(_ context.Context, h *host.Reader, _ resource.Held) (bool, error) {
	return h.SELinux().Policy != "", nil
}

// TakeBack stores the old value, since semanage cannot drop one that is stored without dropping all.
func (*selinuxBoolean) TakeBack(_ context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	name := held.Thing.Name
	isOn, was, errHeld := decodeHeld[bool, booleanValues](held)
	now, err := readBoolean(h, name)
	declared := "0"
	if isOn {
		declared = "1"
	}
	atBoot := cmp.Or(was.Stored, was.Running)
	switch {
	case errHeld != nil || err != nil:
		return nil, cmp.Or(errHeld, err)
	case atBoot == "":
		return nil, resource.StaysForGood("SELinux was not running, so it is not known how it was before")
	case cmp.Or(now.Stored, atBoot) == atBoot && cmp.Or(now.Running, was.Running) == was.Running:
		return nil, nil
	case cmp.Or(now.Running, now.Stored) != declared:
		return nil, changedSince()
	}
	var changes []resource.Change
	if now.Stored != "" && now.Stored != atBoot {
		changes = append(changes, policyChange(h, "put "+name+" back", "policycoreutils", "setsebool", "-P", name, atBoot))
		now.Running = strings.Repeat(atBoot, len(now.Running))
	}
	if now.Running != "" && was.Running != "" && now.Running != was.Running {
		changes = append(changes, liveChange("put "+name+" back for now", "setsebool", name, was.Running))
	}
	return changes, nil
}

// typeRule is a rule that gives a type to paths or ports. It is a stored format.
type typeRule struct {
	// For is the pattern or the port, and Class the kind of path or the protocol.
	For   string `json:"for"`
	Class string `json:"class"`
	Type  string `json:"type"`
}

func holdTypeRule(thing resource.Thing, ensure string, rule typeRule, look func(*host.Reader) (string, error)) []resource.Holding {
	return []resource.Holding{{Thing: thing, Way: resource.PutBack, Ends: ensure == absent, Terms: resource.Encode(rule), Note: noteOnce(look)}}
}

func (c *selinuxContext) Holdings(_ context.Context, _ *host.Reader, known resource.Known) []resource.Holding {
	return holdTypeRule(c.Relations(known).Claims[0].Thing, c.Ensure, typeRule{For: c.Pattern, Class: c.Kind, Type: c.Type}, c.storedType)
}

func (*selinuxContext) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	rule, errTerms := resource.Decoded[typeRule](held.Terms)
	have, err := (&selinuxContext{Pattern: rule.For, Kind: rule.Class}).storedType(h)
	return have != "", cmp.Or(errTerms, err)
}

func (*selinuxContext) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	rule, was, errHeld := decodeHeld[typeRule, string](held)
	back := &selinuxContext{Pattern: rule.For, Kind: rule.Class, Type: was, Ensure: presentIf(was != "")}
	have, err := back.storedType(h)
	switch {
	case errHeld != nil || err != nil || have == was:
		return nil, cmp.Or(errHeld, err)
	case have != rule.Type:
		return nil, changedSince()
	}
	changes, err := back.Plan(ctx, h)
	return naming(rule.For, changes, err)
}

func (p *selinuxPort) Holdings(_ context.Context, _ *host.Reader, known resource.Known) []resource.Holding {
	return holdTypeRule(p.Relations(known).Claims[0].Thing, p.Ensure, typeRule{For: p.Port, Class: p.Protocol, Type: p.Type}, p.storedType)
}

func (*selinuxPort) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	rule, errTerms := resource.Decoded[typeRule](held.Terms)
	have, err := (&selinuxPort{Port: rule.For, Protocol: rule.Class}).storedType(h)
	return have != "", cmp.Or(errTerms, err)
}

func (*selinuxPort) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	rule, was, errHeld := decodeHeld[typeRule, string](held)
	back := &selinuxPort{Port: rule.For, Protocol: rule.Class, Type: was, Ensure: presentIf(was != "")}
	have, err := back.storedType(h)
	switch {
	case errHeld != nil || err != nil || have == was:
		return nil, cmp.Or(errHeld, err)
	case have != rule.Type:
		return nil, changedSince()
	case have == "ssh_port_t":
		return nil, resource.StaysForGood("%s", neverSSHD)
	}
	changes, err := back.Plan(ctx, h)
	return naming("port "+rule.For+"/"+rule.Class, changes, err)
}
