package watch

import (
	"context"
	"time"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/statedir"
)

const (
	// No event marks the release of a lock, so it is looked at again after lockInterval while work waits for it.
	lockInterval = 100 * time.Millisecond
	// stateInterval is the same for systemd's state, and for a fault.
	stateInterval   = time.Second
	systemdPatience = 30 * time.Second
)

// obstacle is what keeps the watch from acting now.
type obstacle struct {
	// message tells the user. It is "" if there is no obstacle.
	message string
	// retry is when to look again. If it is zero, an event will come.
	retry  time.Time
	paused bool
}

// findObstacle is asked before each check and each run.
func findObstacle(ctx context.Context, dir statedir.Dir, plan bool) obstacle {
	h := host.NewReader()
	defer h.Close()
	in := func(d time.Duration) time.Time { return time.Now().Add(d) }
	if other := dir.Running(); other != "" {
		return obstacle{message: "waiting for another run: " + other, retry: in(lockInterval)}
	}
	if !plan {
		pause, err := dir.Paused()
		if err != nil {
			return obstacle{message: "nothing is changed while the pause cannot be read: " + err.Error(), retry: in(stateInterval)}
		}
		if pause != nil {
			return obstacle{message: "paused: " + pause.String(), retry: pause.Until, paused: true}
		}
	}
	if lock := pkgmgr.Busy(h); lock != "" {
		return obstacle{message: "waiting for " + lock, retry: in(lockInterval)}
	}
	if why := whyGoingDown(ctx, h); why != "" {
		return obstacle{message: "nothing is changed, since " + why, retry: in(stateInterval)}
	}
	return obstacle{}
}

// whyGoingDown returns "" unless systemd is stopping the machine's services, or has.
func whyGoingDown(ctx context.Context, h *host.Reader) string {
	ctx, cancel := context.WithTimeout(ctx, systemdPatience)
	defer cancel()
	state, _ := systemd.For(h).SystemState(ctx) // a systemd that cannot be asked cannot be made to start anything
	switch state {
	case "stopping":
		return "the machine is shutting down"
	case "maintenance":
		return "the machine is in rescue mode"
	}
	return ""
}
