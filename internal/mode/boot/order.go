package boot

import (
	"context"
	"errors"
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

// holdStep is what Hold does next.
type holdStep uint8

const (
	keepHolding holdStep = iota
	startOffline
	giveWay
	holdIsOver
)

// nextHoldStep decides from the queue, and from the flags that the local stage has left.
func nextHoldStep(q systemd.Queue, hasWork, offline bool) holdStep {
	switch {
	case !q.Has(networkUnit), !q.Has(localUnit) && !hasWork:
		return holdIsOver
	case q.CanAdvance(networkUnit, holdUnit):
		return keepHolding
	}
	followsOthers := slices.ContainsFunc(q[networkUnit].After, func(unit string) bool {
		return q.Has(unit) && !slices.Contains(networkServices, unit)
	})
	if offline && !followsOthers {
		return startOffline
	}
	return giveWay
}

// Hold returns once ordinary services may start, which its unit keeps them from. That is after the network
// stage, unless the stage itself waits for one of them. It tells say of any such reason.
func Hold(ctx context.Context, say func(string)) error {
	h := host.NewReader()
	defer h.Close()
	callers := stuckCallers{host: h, looked: time.Now()}
	started := false
	return watchQueue(ctx, h, func(q systemd.Queue) (bool, error) {
		switch nextHoldStep(q, exists(hasWorkPath), exists(offlinePath)) {
		case holdIsOver:
			return true, nil
		case giveWay:
			say("the network stage waits for " + q.Blockers(networkUnit)[0] + ", so ordinary services start before it")
			return true, nil
		case startOffline:
			if started {
				return false, nil
			}
			started = true
			say("the network comes up with the ordinary services, so the network stage runs without it")
			return false, systemd.For(h).StartOutOfTurn(ctx, networkUnit)
		default:
			unit := callers.awaited(q)
			if unit != "" {
				say("a script waits for " + unit + ", so ordinary services start before the network stage has ended")
			}
			return unit != "", nil
		}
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

// awaited returns the unit that a stuck call waits for, or "".
func (s *stuckCallers) awaited(q systemd.Queue) string {
	if time.Since(s.looked) < callerPatience {
		return ""
	}
	earlier := s.seen
	s.seen, _ = s.host.Processes(func(p host.Process) bool { return p.Name == "systemctl" }) // then the script's deadline ends it
	s.looked = time.Now()
	for _, p := range s.seen {
		if !slices.ContainsFunc(earlier, func(other host.Process) bool { return other.PID == p.PID }) {
			continue
		}
		if unit := heldUnitIn(p.Arguments(), q); unit != "" {
			return unit
		}
	}
	return ""
}

// heldUnitIn returns the held unit whose job a call of systemctl waits for, or "".
func heldUnitIn(argv []string, q systemd.Queue) string {
	waits := slices.ContainsFunc(argv, func(word string) bool {
		return word == "--now" || word == "reload" || strings.HasSuffix(word, "start")
	})
	if !waits || slices.Contains(argv, "--no-block") {
		return ""
	}
	for _, word := range argv {
		if unit := q.Resolve(systemd.FullName(word)); q.WaitsFor(unit, holdUnit) {
			return unit
		}
	}
	return ""
}
