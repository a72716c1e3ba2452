package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/cri"
	"trueup/internal/clients/docker"
	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
)

const (
	// answerTimeout is how long a runtime that has been started may take to answer.
	answerTimeout = time.Minute
	// minRollbackTimeout is the least time that going back may take, however short the switch's own limit is.
	minRollbackTimeout = 5 * time.Minute
	// kubeletSettle is how long kubelet must stay healthy, since it finds some faults only after it first reports health.
	kubeletSettle = 2 * time.Second
)

// nodeHealth is what worked before a switch, and so must work after it. It is a stored format.
type nodeHealth struct {
	Up      bool `json:"up"`
	Network bool `json:"network"`
	// RuntimeDown means that the old runtime did not answer, so that going back has nothing to wait for.
	RuntimeDown bool `json:"runtime_down,omitempty"`
	// Static are the pods that kubelet starts by itself. The cluster may move the others meanwhile,
	// so of those it is only noted that there were some.
	Static []string `json:"static"`
	Pods   bool     `json:"pods"`
}

// fatal marks an error that waiting will not fix.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// poll repeats a check until it passes, is fatal, or has run out of time.
func poll(ctx context.Context, patience time.Duration, check func(context.Context) error) error {
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := check(ctx)
		if _, isFatal := errors.AsType[fatal](err); err == nil || isFatal {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s, %w", patience, err)
		}
		if cause := host.Sleep(ctx, pause); cause != nil {
			return fmt.Errorf("%w: %w", cause, err)
		}
	}
}

func (s *runtimeSwitch) job(ctx context.Context, verb systemd.Verb, unit string) error {
	return systemd.For(s.host).Do(ctx, []systemd.Job{{Verb: verb, Unit: unit}})[0]
}

// hasNetwork reports whether the old runtime gives pods a network through plugins. Docker's own
// bridge is always "ready", and says nothing of what another runtime will find.
func hasNetwork(ctx context.Context, k *kubelet.Kubelet, from kubelet.Runtime) bool {
	if from.OnDocker() && slices.Contains(k.ShimFlags(kubelet.Want{}), "--network-plugin=") {
		return false
	}
	return k.Ask(ctx, from).Holds(cri.NetworkReady) == nil
}

func inspectNode(ctx context.Context, k *kubelet.Kubelet, from kubelet.Runtime) nodeHealth {
	sandboxes, err := k.Sandboxes(ctx, from) // a runtime that is down runs nothing that we could miss
	all, static := kubelet.Running(sandboxes)
	return nodeHealth{Up: k.Unit.Active(), Network: hasNetwork(ctx, k, from), RuntimeDown: err != nil, Static: static, Pods: all != nil}
}

// checkTarget checks the new runtime as far as is possible while kubelet is still on the old.
func (s *runtimeSwitch) checkTarget(ctx context.Context, _ *host.Writer) error {
	to := s.chain().Runtime
	var part kubelet.Part
	network := !s.memo.Stopped && hasNetwork(ctx, s.kubelet, s.memo.From.Runtime)
	err := poll(ctx, min(s.patience, answerTimeout), func(ctx context.Context) error {
		if to.BuiltIn() {
			client, err := docker.Dial(ctx, s.host, s.kubelet.DockerSocket())
			if err != nil {
				return err
			}
			part.CgroupDriver = client.CgroupDriver
			return nil
		}
		part = s.kubelet.Ask(ctx, to)
		if part.Error != "" && s.memo.Stopped && to.Name == kubelet.Dockershim {
			_ = s.job(ctx, systemd.Restart, kubelet.ShimUnit) // its socket may be dead, as start explains; the next try shows whether this helped
		}
		if err := part.Holds(cri.RuntimeReady); err != nil || !network {
			return err
		}
		if err := part.Holds(cri.NetworkReady); err != nil {
			return fmt.Errorf("pods have a network now, and would have none on %w; give it the node's CNI directories", err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if driver := cmp.Or(s.CgroupDriver, s.memo.Driver); part.CgroupDriver != "" && part.CgroupDriver != driver {
		return fmt.Errorf("kubelet's cgroup driver would be %s and that of %s is %s, and they must be the same; "+
			"set cgroup_driver = %q", driver, to, part.CgroupDriver, part.CgroupDriver)
	}
	return s.checkVersionsMatch(s.kubelet, part.Link())
}

// endPods ends the pods of a runtime. If that is down it only warns, so that a node can still leave it.
func (s *runtimeSwitch) endPods(ctx context.Context, r kubelet.Runtime) error {
	err := s.kubelet.EndPods(ctx, r)
	if errors.Is(err, kubelet.ErrUnreachable) {
		event.Warn(ctx, "Pods may be left on "+r.String(), fmt.Sprintf("They could not be ended, since %v.", err))
		return nil
	}
	return err
}

// start brings up what is in front of a chain's runtime, and then kubelet.
func (s *runtimeSwitch) start(ctx context.Context, chain kubelet.Chain) error {
	// The built-in dockershim takes the standalone one's socket when it starts, and leaves it dead.
	if r := chain.Runtime; r.Name == kubelet.Dockershim && !r.BuiltIn() && s.kubelet.Ask(ctx, r).Error != "" {
		if err := s.job(ctx, systemd.Restart, kubelet.ShimUnit); err != nil {
			return err
		}
		if err := s.awaitAnswer(ctx, r); err != nil {
			return err
		}
	}
	if err := s.startProxy(ctx, chain); err != nil {
		return err
	}
	return s.job(ctx, systemd.Start, s.unit())
}

func (s *runtimeSwitch) startProxy(ctx context.Context, chain kubelet.Chain) error {
	if chain.Proxy == "" {
		return nil
	}
	if err := systemd.For(s.host).ReloadIfStale(ctx, kubelet.ProxyUnit); err != nil {
		return err
	}
	since := time.Now()
	if err := s.job(ctx, systemd.Restart, kubelet.ProxyUnit); err != nil {
		return err
	}
	if err := s.awaitAnswer(ctx, kubelet.Runtime{Name: "criproxy", Socket: chain.Proxy}); err != nil {
		return fmt.Errorf("%w%s", err, systemd.For(s.host).Journal(ctx, kubelet.ProxyUnit, since))
	}
	return nil
}

func (s *runtimeSwitch) awaitAnswer(ctx context.Context, r kubelet.Runtime) error {
	return poll(ctx, min(s.patience, answerTimeout), func(ctx context.Context) error { return s.kubelet.Ask(ctx, r).Holds(cri.RuntimeReady) })
}

func (s *runtimeSwitch) verify(ctx context.Context, chain kubelet.Chain, before nodeHealth) error {
	return verifyNode(ctx, s.host, s.kubelet, chain, before, s.patience)
}

// verifyNode waits until all that worked before works on the chain. A runtime that answers is not
// enough: one with no sandbox image, or no runc, answers well.
func verifyNode(ctx context.Context, h *host.Reader, k *kubelet.Kubelet, chain kubelet.Chain, before nodeHealth, patience time.Duration) error {
	client := systemd.For(h)
	k, err := k.ReadAgain(ctx)
	if err != nil {
		return err
	}
	since := time.Now().Add(k.Unit.Began - host.Now().Uptime)
	if before.Pods {
		event.Note(ctx, "waiting for the pods to run on "+chain.Runtime.String())
	}
	var wellSince time.Time
	err = poll(ctx, patience, func(ctx context.Context) error {
		unit, err := client.Unit(ctx, k.Unit.Name)
		if err != nil {
			return err
		}
		if !unit.Active() || unit.Invocation != k.Unit.Invocation {
			return fatal{fmt.Errorf("kubelet did not stay up on %s: %s", chain, client.Explain(ctx, unit, since))}
		}
		if err := checkNode(ctx, k, chain, before); err != nil {
			return err
		}
		if wellSince.IsZero() {
			wellSince = time.Now()
		}
		if time.Since(wellSince) < kubeletSettle {
			return errors.New("kubelet has only just become healthy")
		}
		return nil
	})
	if _, explained := errors.AsType[fatal](err); err != nil && !explained {
		return fmt.Errorf("%w%s", err, client.Journal(ctx, k.Unit.Name, since))
	}
	return err
}

func checkNode(ctx context.Context, k *kubelet.Kubelet, chain kubelet.Chain, before nodeHealth) error {
	if k.Chain.Runtime.Socket != chain.Runtime.Socket {
		return fatal{fmt.Errorf("kubelet has started on %s, not on %s", k.Chain, chain)}
	}
	if address := k.HealthURL(); address != "" {
		if err := getOnce(ctx, address, 0, false); err != nil {
			return errors.Join(fmt.Errorf("kubelet is not healthy: %w", err), checkPods(ctx, k, chain, before))
		}
	}
	part := k.Ask(ctx, chain.Runtime)
	if err := part.Holds(cri.RuntimeReady); err != nil {
		return err
	}
	if err := part.Holds(cri.NetworkReady); err != nil && before.Network {
		return err
	}
	return checkPods(ctx, k, chain, before)
}

func checkPods(ctx context.Context, k *kubelet.Kubelet, chain kubelet.Chain, before nodeHealth) error {
	sandboxes, err := k.Sandboxes(ctx, chain.Runtime)
	running, _ := kubelet.Running(sandboxes)
	missing := slices.DeleteFunc(slices.Clone(before.Static), func(pod string) bool { return slices.Contains(running, pod) })
	switch {
	case err != nil:
		return err
	case len(missing) > 0:
		return fmt.Errorf("these pods do not run on %s: %s", chain.Runtime, strings.Join(missing, ", "))
	case before.Pods && running == nil:
		return fmt.Errorf("no pod runs on %s", chain.Runtime)
	}
	return nil
}
