package states

import (
	"context"
	"slices"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

var (
	_ resource.Holder = (*partitionTable)(nil)
	_ resource.Holder = (*filesystem)(nil)
	_ reclaims        = (*mount)(nil)
	_ reclaims        = (*swap)(nil)
)

func (p *partitionTable) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return []resource.Holding{{Thing: resource.Kind("partition table of").Named(p.Device), Way: resource.Leave, Why: holdsData}}
}

func (f *filesystem) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return []resource.Holding{{Thing: filesystemKind.Named(f.Device), Way: resource.Leave, Why: holdsData}}
}

func (m *mount) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return []resource.Holding{{Thing: resource.Mount.Named(m.Path), Way: resource.Leave, Why: holdsData, Ends: m.Ensure == absent}}
}

func (*mount) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	if isMounted, err := h.IsMountPoint(held.Thing.Name); isMounted || err != nil {
		return isMounted, err
	}
	return isInFstab(h, func(e fstabEntry) bool { return e.path == held.Thing.Name })
}

func (*mount) TakeBack(context.Context, *host.Reader, resource.Held, resource.Pruning) ([]resource.Change, error) {
	return nil, resource.StaysForGood(holdsData)
}

func isInFstab(h *host.Reader, matches func(fstabEntry) bool) (bool, error) {
	text, err := readText(h, fstabPath)
	return slices.ContainsFunc(lines.Split(text).Lines, func(line string) bool {
		e, ok := parseFstabLine(line)
		return ok && matches(e)
	}), err
}

func (s *swap) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return []resource.Holding{{Thing: swapKind.Named(s.Device), Way: resource.Remove, Ends: s.Ensure == absent, Terms: resource.Encode(s.Size)}}
}

// Exists counts swap as gone if a block declares its device under another name.
func (s *swap) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	device := resolveDevice(ctx, h, held.Thing.Name)
	_, isDeclared := s.declared.Claimant(held.Thing)
	for other := range s.declared.All(swapKind) {
		if !isDeclared && resolveDevice(ctx, h, other.Name) == device {
			return false, nil
		}
	}
	active, err := activeSwaps(h)
	if _, isOn := active[device]; isOn || err != nil {
		return isOn, err
	}
	return isInFstab(h, func(e fstabEntry) bool { return e.kind == "swap" && resolveDevice(ctx, h, e.device) == device })
}

func (s *swap) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	size, err := resource.Decoded[resource.Size](held.Terms) // with one, it is a file of trueup's
	if err != nil {
		return nil, err
	}
	return (&swap{Device: held.Thing.Name, Ensure: absent, Size: size, declared: s.declared}).Plan(ctx, h)
}
