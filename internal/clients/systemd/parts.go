package systemd

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Part is a unit that is PartOf another. Debian's postgresql.service does nothing itself, and its part
// postgresql@15-main.service does the work.
type Part struct {
	Unit
	// Wanted means that a start of the whole starts it too.
	Wanted bool
	// Excused means that it is not meant to be up: it is masked, a condition of its is not met, or it is
	// a oneshot that has finished or is at work.
	Excused bool
	// ReloadFailed means that it reloads along with the whole, and that its last reload has failed.
	ReloadFailed bool
}

// Parts returns the units that are part of u, and those that are part of these. systemd forgets a part
// that is down unless something names it, so known names those that the caller has seen.
func (c *Client) Parts(ctx context.Context, u Unit, known []string) ([]Part, error) {
	u.consistsOf = slices.Concat(u.consistsOf, known)
	all := []Part{{Unit: u, Wanted: true}}
	for i := 0; i < len(all); i++ {
		whole := all[i]
		for _, name := range slices.Sorted(slices.Values(whole.consistsOf)) {
			if slices.ContainsFunc(all, func(p Part) bool { return p.Name == name }) {
				continue
			}
			part, err := c.part(ctx, name, whole)
			if err != nil {
				return nil, err
			}
			all = append(all, part)
		}
	}
	return all[1:], nil
}

func (c *Client) part(ctx context.Context, name string, whole Part) (Part, error) {
	u, err := c.loaded(ctx, name)
	if err != nil {
		return Part{}, err
	}
	part := Part{
		Unit:    u,
		Wanted:  whole.Wanted && slices.Contains(whole.pullsIn, name),
		Excused: u.loadState == "masked" || (u.conditionFailed && u.ActiveState == "inactive"),
	}
	if !strings.HasSuffix(name, ".service") {
		return part, nil
	}
	service, err := c.properties(ctx, name, "Service")
	if err != nil {
		return Part{}, fmt.Errorf("ask systemd about %s: %w", name, err)
	}
	result := property[string](service, "Result")
	isOneshot := property[string](service, "Type") == "oneshot" && !property[bool](service, "RemainAfterExit")
	part.Excused = part.Excused || (isOneshot && result == "success") || result == "exec-condition"
	reload := property[string](service, "ReloadResult")
	part.ReloadFailed = reload != "" && reload != "success" && slices.Contains(u.reloadsWith, whole.Name)
	return part, nil
}

// InTransit reports whether the unit is on its way up or down, or is reloading. One that waits for
// systemd to restart it is not: it has died.
func (u Unit) InTransit() bool {
	if strings.HasPrefix(u.SubState, "auto-restart") {
		return false
	}
	return u.Busy || (!u.Down() && u.ActiveState != "active")
}
