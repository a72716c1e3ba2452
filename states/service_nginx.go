package states

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
)

// checkNginx runs the test that the unit itself makes, which at a restart comes after nginx has stopped.
func checkNginx(ctx context.Context, h *host.Reader, start systemd.Command) error {
	for _, argv := range start.Before {
		hasVariable := slices.ContainsFunc(argv, func(arg string) bool { return strings.Contains(arg, "$") })
		if argv[0] == start.Program && slices.Contains(argv, "-t") && !hasVariable {
			return passes(ctx, h, "nginx -t", argv)
		}
	}
	return nil
}

// nginxWorkers returns the process ids of the workers, if the unit is an nginx that runs.
func nginxWorkers(ctx context.Context, h *host.Reader, unit string) (workers []int) {
	if !strings.HasSuffix(unit, ".service") {
		return nil
	}
	start, err := systemd.For(h).Command(ctx, unit)
	if err != nil || start.PID == 0 || filepath.Base(start.Program) != "nginx" {
		return nil
	}
	children, _ := h.Processes(func(p host.Process) bool { return p.Parent == start.PID }) // without them there is no check
	for _, child := range children {
		workers = append(workers, child.PID)
	}
	return workers
}

// awaitNewWorkers fails unless nginx has taken its reload. If it cannot, as with a port that is in use,
// it says so only in its log, and goes on with the old workers.
func (s *service) awaitNewWorkers(ctx context.Context, h *host.Reader, unit string) error {
	old := s.lastStart.workers
	if old == nil {
		return nil
	}
	// It tries a port for 2.5 s. Reading its files takes about as long as it took the reload's own command.
	deadline := time.Now().Add(5*time.Second + 3*time.Since(s.lastStart.at))
	for !slices.ContainsFunc(nginxWorkers(ctx, h, unit), func(pid int) bool { return !slices.Contains(old, pid) }) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%s has not taken the reload, and runs on its old configuration; its error log says why", unit)
		}
		if err := host.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
