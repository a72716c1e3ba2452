package states

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var _ interface {
	resource.Holder
	resource.Reclaimer
	resource.Protector
	resource.Prover
} = (*service)(nil)

// unitAsFound is how a unit was before its first change. It is a stored format.
type unitAsFound struct {
	Enabled bool `json:"enabled"`
	Active  bool `json:"active"`
	Masked  bool `json:"masked,omitempty"`
}

func (s *service) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	note := func(ctx context.Context, h *host.Reader, sight resource.Sight) (json.RawMessage, error) {
		if sight.Was != nil {
			return sight.Was, nil
		}
		u, err := systemd.For(h).Unit(ctx, s.unit())
		return resource.Encode(unitAsFound{Enabled: u.FileState == "enabled", Active: u.Active(), Masked: u.Masked()}), err
	}
	return []resource.Holding{{Thing: resource.Unit.Named(s.unit()), Way: resource.PutBack, Note: note, Terms: resource.Encode(s.Ensure)}}
}

func (*service) Prove(deed resource.Deed) []resource.Proof {
	if deed.Unit == nil || !slices.Contains(deed.Summaries, string(systemd.Enable)) {
		return nil
	}
	holding := resource.Holding{Thing: *deed.Unit, Way: resource.PutBack}
	return []resource.Proof{{Holding: holding, Provenance: resource.Found, Was: resource.Encode(unitAsFound{})}}
}

// Exists counts a unit as gone if a block declares it under another of its names.
func (s *service) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	u, err := systemd.For(h).Unit(ctx, held.Thing.Name)
	_, isDeclared := s.declared.Claimant(held.Thing)
	for _, name := range u.Names {
		if _, ok := s.declared.Claimant(resource.Unit.Named(name)); ok && !isDeclared {
			return false, err
		}
	}
	return u.Exists() || u.Active(), err
}

// TakeBack stops and disables a unit that trueup has enabled, and lifts a mask that it has set. It starts and enables nothing.
func (s *service) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	was, errWas := resource.Decoded[unitAsFound](held.Was)
	ensure, errTerms := resource.Decoded[string](held.Terms)
	u, err := systemd.For(h).Unit(ctx, held.Thing.Name)
	if err := errors.Join(errWas, errTerms, err); err != nil {
		return nil, err
	}
	if why, err := whyInService(h, u.Name); why != "" || err != nil {
		return nil, cmp.Or(err, resource.Stays("%s", why))
	}
	back := &service{Name: held.Thing.Name, Ensure: "stopped", declared: s.declared}
	// A unit that was enabled and down may only have been late, as during a boot.
	goesAnyway := pruning.IsGoing(resource.Package.Named(systemd.Stem(u.Name)))
	switch {
	case ensure == masked && u.Masked() && !was.Masked:
		back.Ensure = unmasked
	case u.FileState == "enabled" && !was.Enabled:
		back.Enabled = new(false)
	case !was.Active && ensure == running && (!was.Enabled || goesAnyway):
	case was.Enabled && u.FileState == "enabled" && ensure == running:
		return nil, resource.StaysForGood("it was enabled before")
	default:
		return nil, resource.StaysForGood("pruning starts and enables nothing, and stops only what trueup has started")
	}
	for _, name := range append(u.Names, u.Name) {
		if keeper := pruning.Keeper(resource.Unit.Named(name)); keeper != "" {
			return nil, resource.StaysForGood("%s declares it too", keeper)
		}
	}
	changes, err := back.Plan(ctx, h)
	for i := range changes {
		if !strings.Contains(changes[i].Summary, u.Name) {
			changes[i].Summary += " " + u.Name
		}
	}
	return changes, err
}

// Protect keeps the units without which the machine could not be reached, and the file of a unit that is still to run.
func (s *service) Protect(ctx context.Context, h *host.Reader, thing resource.Thing, changes []resource.Change, pruning resource.Pruning) error {
	for _, change := range changes {
		for _, ended := range slices.Concat(change.Ends, change.Retires) {
			if why := whyVital(ended.Name); why != "" && (ended.Kind == resource.Unit || ended.Kind == enablement) {
				return resource.StaysForGood("%s", why)
			}
			if ended.Kind == resource.Unit && ended.Name == systemd.For(h).OwnUnit(ctx) {
				return resource.Stays("this run is part of %s, so only one from outside can stop that", ended.Name)
			}
		}
	}
	if thing.Kind == resource.Group || (thing.Kind == resource.Path && removes(changes, thing.Name)) {
		if address := s.namedByUnits(h, pruning)[thing]; address != "" {
			return &resource.StaysError{Why: "the unit of " + address + " names it", Quietly: true}
		}
	}
	name, dropIn, isUnit := systemd.UnitOf(thing.Name)
	if thing.Kind != resource.Path || !isUnit || dropIn || !removes(changes, thing.Name) {
		return nil
	}
	if _, outlives := systemd.Successor(thing.Name); outlives {
		return nil
	}
	for unit, block := range s.declared.All(resource.Unit) {
		if !block.Removal && (unit.Name == name || systemd.Template(unit.Name) == name) {
			return &resource.StaysError{Why: block.Address + " needs it", Quietly: true}
		}
	}
	if keeper := pruning.Keeper(resource.Unit.Named(name)); keeper != "" {
		return resource.StaysForGood("%s needs it", keeper)
	}
	return nil
}

// namedByUnits returns the paths and groups without which a declared service could not start, each with its address.
func (s *service) namedByUnits(h *host.Reader, pruning resource.Pruning) map[resource.Thing]string {
	named := host.Shared(h, "what units name", func() *map[resource.Thing]string { return new(map[resource.Thing]string) })
	if *named != nil {
		return *named
	}
	*named = map[resource.Thing]string{}
	for unit, block := range s.declared.All(resource.Unit) {
		files := systemd.FilesOf(h, unit.Name)
		if stem, isTimer := strings.CutSuffix(unit.Name, ".timer"); isTimer {
			files = append(files, systemd.FilesOf(h, stem+".service")...)
		}
		for _, file := range files {
			if block.Removal || pruning.IsGoing(resource.Path.Named(file)) {
				continue
			}
			text, _ := readText(h, file) // what cannot be read names nothing
			for _, option := range systemd.OptionsIn(text) {
				for _, thing := range neededBy(option) {
					(*named)[thing] = block.Address
				}
			}
		}
	}
	return *named
}

// neededBy leaves out a path that starts with -, which may be missing.
func neededBy(option *systemd.Option) (things []resource.Thing) {
	for _, word := range systemd.Words(option.Value) {
		word = systemd.Unquote(word)
		switch name := option.Name; {
		case name == "Group" || name == "SupplementaryGroups":
			things = append(things, resource.Group.Named(word))
		case strings.HasPrefix(name, "Exec") || name == "EnvironmentFile" || name == "WorkingDirectory" || name == "LoadCredential":
			if start := strings.IndexByte(word, '/'); start >= 0 && word[:start] != "-" {
				things = append(things, resource.Path.Named(word[start:]))
			}
		}
	}
	return things
}

// removes reports whether the changes take a path away.
func removes(changes []resource.Change, path string) bool {
	return slices.ContainsFunc(changes, func(c resource.Change) bool {
		return slices.ContainsFunc(c.Files, func(f resource.FileChange) bool { return f.Path == path && f.Kind == host.Absent })
	})
}

func whyVital(unit string) string {
	networks := []string{"networking", "network", "NetworkManager", "systemd-networkd", "wicked", "dhcpcd"}
	switch {
	case isSSHUnit(unit):
		return neverSSHD
	case slices.Contains(networks, systemd.Stem(unit)):
		return "the machine's network may depend on it"
	}
	return ""
}
