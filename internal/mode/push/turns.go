package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"trueup/internal/host"
	"trueup/internal/input/inventory"
	"trueup/internal/ui/report"
)

// pace says how much of the inventory's order holds for a command. Its flags always do.
type pace int

const (
	// atOnce is for what takes no host out of service, such as a plan.
	atOnce pace = iota
	// inBatches respects each group's batch, and inOrder its after too.
	inBatches
	inOrder
)

// rulesFor returns when each of the hosts may have its turn.
func (o *Options) rulesFor(inv *inventory.Inventory, hosts []inventory.Host, pace pace) (r rules, err error) {
	if o.Parallel < 1 || (o.Batch.given && o.Batch.n == 0) {
		return r, errors.New("--parallel and --batch must be more than zero")
	}
	r.parallel = o.Parallel
	all := batchRule{size: len(hosts), allowed: o.MaxFailures.of(len(hosts))}
	for i, h := range hosts {
		r.names = append(r.names, h.Name)
		all.hosts = append(all.hosts, i)
	}
	allows := "--max-failures " + cmp.Or(o.MaxFailures.String(), "0") + " allows"
	all.halt = "more hosts had failed than " + allows
	if o.Batch.given {
		all.size = max(o.Batch.of(len(hosts)), 1)
	}
	if o.Batch.given || o.MaxFailures.given {
		r.batches = append(r.batches, all)
	}
	if pace == atOnce {
		return r, nil
	}
	for _, group := range inv.Groups() {
		var share Share
		if group.Batch == "" || share.Set(group.Batch) != nil { // the inventory has checked it
			continue
		}
		rule := batchRule{halt: fmt.Sprintf("more hosts of the group %s, which goes in batches, had failed than %s", group.Name, allows)}
		size := len(group.Hosts)
		for i, h := range hosts {
			if slices.Contains(h.Groups, group.Name) {
				rule.hosts = append(rule.hosts, i)
				if !h.Listed {
					size++
				}
			}
		}
		rule.size = max(share.of(size), 1)
		rule.allowed = o.MaxFailures.of(size)
		r.batches = append(r.batches, rule)
	}
	if pace == inOrder {
		r.waits, err = inv.WaitsAmong(hosts)
	}
	return r, err
}

// takeTurns calls turn for each host when the rules allow, in a goroutine of its own, or else skipped.
// interrupted is why hosts are skipped after a stop request.
func takeTurns(ctx context.Context, r rules, interrupted string, turn func(i int) report.HostStatus, skipped func(i int, why string)) {
	type end struct {
		host   int
		status report.HostStatus
	}
	s := newSchedule(r)
	ends := make(chan end)
	for {
		stop := ""
		if host.Stopping(ctx) {
			stop = interrupted
		}
		begin, skips := s.next(stop)
		for _, skip := range skips {
			skipped(skip.host, skip.why)
		}
		for _, i := range begin {
			go func() { ends <- end{host: i, status: turn(i)} }()
		}
		if s.running == 0 {
			return
		}
		ended := <-ends
		s.finish(ended.host, ended.status)
	}
}

func findSSH() error {
	if _, err := exec.LookPath("ssh"); err != nil {
		return errors.New("ssh is not installed")
	}
	return nil
}
