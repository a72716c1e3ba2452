package systemd

import (
	"context"
	"fmt"
	"slices"

	"github.com/godbus/dbus/v5"
)

// Queue is systemd's jobs at one moment, by the name of each job's unit.
type Queue map[string]Queued

// Queued is a job that runs, or waits for its turn.
type Queued struct {
	ID      uint32
	Running bool
	// Names has every name of the job's unit, and After the units that it is ordered after.
	Names, After []string
}

// Queue lists the jobs. What an earlier Queue knows of a job is not asked again, which keeps polling cheap.
func (c *Client) Queue(ctx context.Context, earlier Queue) (Queue, error) {
	bus, err := c.connectBus(ctx)
	if err != nil {
		return nil, err
	}
	var jobs []struct {
		ID                uint32
		Unit, Type, State string
		Job, Object       dbus.ObjectPath
	}
	if err := bus.Object(busName, managerPath).CallWithContext(ctx, busName+".Manager.ListJobs", 0).Store(&jobs); err != nil {
		return nil, fmt.Errorf("list systemd's jobs: %w", err)
	}
	queue := Queue{}
	for _, job := range jobs {
		queued := earlier[job.Unit]
		if queued.ID != job.ID {
			queued = Queued{ID: job.ID}
			for name, list := range map[string]*[]string{"Names": &queued.Names, "After": &queued.After} {
				reply := bus.Object(busName, job.Object).CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, busName+".Unit", name)
				if err := reply.Store(list); err != nil {
					return nil, fmt.Errorf("read the order of %s: %w", job.Unit, err)
				}
			}
		}
		queued.Running = job.State == "running"
		queue[job.Unit] = queued
	}
	return queue, nil
}

// Has reports whether a unit has a job.
func (q Queue) Has(unit string) bool {
	_, has := q[unit]
	return has
}

// Resolve returns the name under which a unit's job is listed, or "" if it has none.
func (q Queue) Resolve(name string) string {
	for unit, job := range q {
		if slices.Contains(job.Names, name) {
			return unit
		}
	}
	return ""
}

// Blockers returns the units whose jobs must end before a unit's job can begin, the nearest first.
func (q Queue) Blockers(unit string) []string {
	found := []string{unit}
	for i := 0; i < len(found); i++ {
		job := q[found[i]]
		if job.Running {
			continue
		}
		for _, other := range job.After {
			if q.Has(other) && !slices.Contains(found, other) {
				found = append(found, other)
			}
		}
	}
	return found[1:]
}

// WaitsFor reports whether a unit's job cannot begin before another's has ended.
func (q Queue) WaitsFor(unit, other string) bool { return slices.Contains(q.Blockers(unit), other) }

// CanAdvance reports whether a unit's job comes nearer while the job of waiter goes on. That is what
// waiter can wait for without a deadlock.
func (q Queue) CanAdvance(unit, waiter string) bool {
	return slices.ContainsFunc(append(q.Blockers(unit), unit), func(other string) bool {
		return q.Has(other) && other != waiter && !q.WaitsFor(other, waiter)
	})
}

// StartOutOfTurn lets a unit's queued start begin now, whatever it is ordered after. It does not wait.
func (c *Client) StartOutOfTurn(ctx context.Context, unit string) error {
	bus, err := c.connectBus(ctx)
	if err != nil {
		return err
	}
	return bus.Object(busName, managerPath).CallWithContext(ctx, busName+".Manager.StartUnit", 0, unit, "ignore-dependencies").Err
}
