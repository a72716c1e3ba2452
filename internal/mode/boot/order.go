package boot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/systemd"
	"trueup/internal/compat/cloudconfig"
	"trueup/internal/host"
)

// Two orderings of the boot are waits, and not lines in the units: ordinary services come after the network
// stage, and the final stage after them. As lines, they would make a cycle with NetworkManager, with firewalld,
// or with an ordinary service that follows cloud-final.service, and systemd breaks a cycle by dropping any unit.

const (
	localUnit   = "trueup-boot-local.service"
	holdUnit    = "trueup-boot-hold.service"
	networkUnit = "trueup-boot-network.service"

	// The local stage leaves hasWorkPath if there is a source or an instance, and offlinePath if the
	// network stage may run before the network is up.
	hasWorkPath = runDir + "/has-work"
	offlinePath = runDir + "/offline"

	queueInterval = 200 * time.Millisecond
	// callerPatience is how long a systemctl must have waited before it counts as stuck.
	callerPatience = 2 * time.Second
)

// networkServices are the units that the network stage follows only in order to have a network.
var networkServices = []string{
	"systemd-networkd.service", "systemd-networkd-wait-online.service", "systemd-resolved.service",
	"NetworkManager.service", "NetworkManager-wait-online.service", "networking.service", "ifupdown-wait-online.service",
	"network.service", "wicked.service", "dhcpcd.service", "connman-wait-online.service",
}

// tellHold leaves what Hold must know. The plan is nil if the source has not been read yet.
func (b *booter) tellHold(plan *cloudconfig.Plan) error {
	offline := plan != nil && !b.awaitsInclude && !needsNetwork(plan, b.system)
	if offline && b.source.AwaitsNetwork != nil {
		offline = !b.source.AwaitsNetwork(&b.instance.Data)
	}
	return errors.Join(setFlag(hasWorkPath, b.source != nil || b.instance != nil), setFlag(offlinePath, offline))
}

func setFlag(path string, on bool) error {
	if on {
		return os.WriteFile(path, nil, 0o644)
	}
	return os.RemoveAll(path)
}

// needsNetwork reports whether the network stage may reach for the network. Its scripts can count on one
// wherever cloud-init gives them one, which on Debian and Ubuntu it does not do under NetworkManager.
func needsNetwork(plan *cloudconfig.Plan, system host.OS) bool {
	for _, step := range plan.Steps {
		if step.Stage != cloudconfig.Network {
			continue
		}
		if step.Script && !step.Empty() && system.Family != "debian" {
			return true
		}
		for _, block := range step.Blocks {
			device := string(block.Get("device"))
			isRemote := strings.Contains(device, ":/") || strings.HasPrefix(device, `"//`)
			if block.Type == "download" || (block.Type == "mount" && isRemote) {
				return true
			}
		}
	}
	return false
}

// gates are the targets that every ordinary unit follows, and so those that the hold keeps from being reached.
var gates = []string{"sysinit.target", "basic.target", "sockets.target", "timers.target", "paths.target"}

// busServices are those that a program on D-Bus calls without being ordered after them.
var busServices = []string{
	"dbus.service", "polkit.service", "NetworkManager-dispatcher.service",
	"systemd-hostnamed.service", "systemd-localed.service", "systemd-logind.service", "systemd-timedated.service",
}

// holder decides which units start although the ordinary ones are held.
type holder struct {
	// hasWork and offline are the flags that the local stage has left.
	hasWork, offline bool
	// wanted has the units that scripts wait for.
	wanted []string
	// admitted has the jobs that have been let through, and usesBus means that one of them needs D-Bus.
	admitted map[uint32]bool
	usesBus  bool
}

func (h *holder) isOver(q systemd.Queue) bool {
	return !q.Has(networkUnit) || (!q.Has(localUnit) && !h.hasWork)
}

// admit returns the units that are to start now, out of their turn.
func (h *holder) admit(q systemd.Queue) (units []string) {
	for _, unit := range h.candidates(q) {
		job := q[unit]
		if !h.admitted[job.ID] && q.WaitsFor(unit, holdUnit) && !q.CanAdvance(unit, holdUnit) {
			h.admitted[job.ID] = true
			h.usesBus = h.usesBus || slices.Contains(job.After, "dbus.socket")
			units = append(units, unit)
		}
	}
	return units
}

// candidates returns the network stage itself, if it lacks only a network that it can do without. Otherwise
// it returns the first units on the way to that stage, and to whatever else is called for.
func (h *holder) candidates(q systemd.Queue) (first []string) {
	if h.offline && !q[networkUnit].Running && !waitsForOtherThan(q, networkUnit, networkServices) {
		return []string{networkUnit}
	}
	called := slices.Clone(h.wanted)
	if h.usesBus {
		called = append(called, busServices...)
	}
	needed := []string{networkUnit}
	for _, name := range called {
		needed = append(needed, q.Resolve(name))
	}
	for i := 0; i < len(needed); i++ {
		unit := needed[i]
		if !q.Has(unit) || q[unit].Running || slices.Contains(gates, unit) || slices.Contains(needed[:i], unit) {
			continue
		}
		switch {
		case !waitsForOtherThan(q, unit, gates):
			first = append(first, unit)
		case unit == networkUnit && h.offline:
			needed = append(needed, without(q[unit].After, networkServices)...)
		default:
			needed = append(needed, q[unit].After...)
		}
	}
	return first
}

func waitsForOtherThan(q systemd.Queue, unit string, these []string) bool {
	return slices.ContainsFunc(without(q[unit].After, these), q.Has)
}

func without(units, these []string) []string {
	return slices.DeleteFunc(slices.Clone(units), func(unit string) bool { return slices.Contains(these, unit) })
}

// Hold returns once the network stage has ended. Until then its unit keeps ordinary services from starting,
// except those that the stage itself waits for. It tells say of each of those.
func Hold(ctx context.Context, say func(string)) error {
	machine := host.NewReader()
	defer machine.Close()
	callers := stuckCallers{host: machine, looked: time.Now()}
	h := &holder{admitted: map[uint32]bool{}}
	return watchQueue(ctx, machine, func(q systemd.Queue) (bool, error) {
		h.hasWork = exists(hasWorkPath)
		h.offline = exists(offlinePath)
		if h.isOver(q) {
			return true, nil
		}
		if q.Has(localUnit) && q.CanAdvance(localUnit, holdUnit) {
			return false, nil
		}
		h.wanted = append(h.wanted, callers.awaited(q)...)
		for _, unit := range h.admit(q) {
			if unit == networkUnit {
				say("the network comes up with the ordinary services, so the network stage runs without it")
			} else {
				say("the network stage needs " + unit + ", which starts before the other ordinary units")
			}
			if err := systemd.For(machine).StartOutOfTurn(ctx, unit); err != nil {
				return false, fmt.Errorf("start %s: %w", unit, err)
			}
		}
		return false, nil
	})
}

// AwaitServices returns once all that multi-user.target waits for has started, except what follows the final stage.
func AwaitServices(ctx context.Context) error {
	h := host.NewReader()
	defer h.Close()
	return watchQueue(ctx, h, func(q systemd.Queue) (bool, error) {
		return !q.CanAdvance("multi-user.target", finalUnit), nil
	})
}

// watchQueue shows systemd's queue to look until that is done. It outlasts a restart of systemd itself.
func watchQueue(ctx context.Context, h *host.Reader, look func(systemd.Queue) (done bool, err error)) error {
	const maxErrors = 5
	var last systemd.Queue
	failures := 0
	for {
		q, err := systemd.For(h).Queue(ctx, last)
		if err == nil {
			last = q
			failures = 0
			if done, err := look(q); done || err != nil {
				return err
			}
		} else {
			failures++
		}
		if failures == maxErrors {
			return err
		}
		if err := host.Sleep(ctx, queueInterval); err != nil {
			return err
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// stuckCallers finds a systemctl that waits for a unit which the hold keeps back, as in a bootcmd that starts a service.
type stuckCallers struct {
	host *host.Reader
	// seen has the calls that were there at the time looked.
	seen   []host.Process
	looked time.Time
}

// awaited returns the units that stuck calls wait for.
func (s *stuckCallers) awaited(q systemd.Queue) (units []string) {
	if time.Since(s.looked) < callerPatience {
		return nil
	}
	earlier := s.seen
	s.seen, _ = s.host.Processes(func(p host.Process) bool { return p.Name == "systemctl" }) // then the script's deadline ends it
	s.looked = time.Now()
	for _, p := range s.seen {
		if slices.ContainsFunc(earlier, func(other host.Process) bool { return other.PID == p.PID }) {
			units = append(units, heldUnitsIn(p.Arguments(), q)...)
		}
	}
	return units
}

// heldUnitsIn returns the held units whose jobs a call of systemctl waits for.
func heldUnitsIn(argv []string, q systemd.Queue) (units []string) {
	waits := slices.ContainsFunc(argv, func(word string) bool {
		return word == "--now" || word == "reload" || strings.HasSuffix(word, "start")
	})
	if !waits || slices.Contains(argv, "--no-block") {
		return nil
	}
	for _, word := range argv {
		if unit := q.Resolve(systemd.FullName(word)); q.WaitsFor(unit, holdUnit) {
			units = append(units, unit)
		}
	}
	return units
}
