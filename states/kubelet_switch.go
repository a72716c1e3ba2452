package states

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// The steps of a switch, in order, as its memo names them.
const (
	stepDrain    = "drain"
	stepStop     = "stop"
	stepEnd      = "end pods"
	stepPoint    = "repoint"
	stepStart    = "start"
	stepVerify   = "verify"
	stepUncordon = "uncordon"
	stepBack     = "go back"
)

// switchMemo is a switch that has begun, with all that its way back needs. It is a stored format.
// Every step can be taken twice, so a switch that was cut off is simply taken again, towards
// whatever is declared by then and with the same way back.
type switchMemo struct {
	// Step is the step in progress.
	Step string `json:"step"`
	// From is what worked before, under Driver. Tried is each chain that has been aimed at since.
	From   kubelet.Chain   `json:"from"`
	Driver string          `json:"cgroup_driver"`
	Tried  []kubelet.Chain `json:"tried"`
	// Files has the text that each had before, or null if it did not exist.
	Files   map[string]*string `json:"files"`
	Drained bool               `json:"drained,omitempty"`
	// Stopped means that the way back has work to do. Before is known from then on.
	Stopped bool       `json:"stopped,omitempty"`
	Before  nodeHealth `json:"before"`
}

func switchKey(unit string) string { return "the switch of " + unit }

// runtimeSwitch takes a kubelet from one chain to another.
type runtimeSwitch struct {
	*kubeletRuntime
	host     *host.Reader
	kubelet  *kubelet.Kubelet
	files    []resource.Change
	memo     switchMemo
	patience time.Duration
	// resumed means that an earlier run began it, and drains that it takes the node out of service.
	resumed, drains bool
}

func newSwitch(ctx context.Context, h *host.Reader, r *kubeletRuntime, k *kubelet.Kubelet, files []resource.Change) (s *runtimeSwitch, err error) {
	s = &runtimeSwitch{kubeletRuntime: r, host: h, kubelet: k, files: files, patience: r.Patience}
	s.memo, err = resource.Recall[switchMemo](ctx, switchKey(r.unit()))
	if err != nil {
		return nil, err
	}
	// A switch that reached the uncordon hook can no longer go back; only that hook is still owed.
	s.resumed = s.memo.Step != ""
	if !s.resumed || (s.memo.Step == stepUncordon && s.moves()) {
		s.memo = switchMemo{From: k.Chain, Files: map[string]*string{}, Drained: s.memo.Drained}
		if s.moves() {
			s.memo.Driver = k.DriverInUse(ctx)
		}
	}
	for _, change := range files {
		file := change.Files[0]
		if _, kept := s.memo.Files[file.Path]; kept {
			continue
		}
		text, err := h.ReadFile(file.Path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			s.memo.Files[file.Path] = nil
		case err != nil:
			return nil, err
		default:
			s.memo.Files[file.Path] = new(string(text))
		}
	}
	return s, nil
}

// moves reports whether kubelet's files, or its process, are other than declared.
func (s *runtimeSwitch) moves() bool {
	return s.files != nil || (s.kubelet.Configured && !s.kubelet.Chain.Same(s.chain()))
}

// leaving lists the runtimes of the given chains whose pods cannot stay once kubelet is on another.
// Pods are in cgroups that their driver has named, so under a new one none can.
func (s *runtimeSwitch) leaving(chains []kubelet.Chain, to kubelet.Chain) (left []kubelet.Runtime) {
	newDriver := s.CgroupDriver != "" && s.memo.Driver != "" && s.CgroupDriver != s.memo.Driver
	for _, chain := range chains {
		for _, r := range chain.Runtimes() {
			same := func(other kubelet.Runtime) bool { return other.Socket == r.Socket }
			if (newDriver || !slices.ContainsFunc(to.Runtimes(), same)) && !slices.ContainsFunc(left, same) {
				left = append(left, r)
			}
		}
	}
	return left
}

func (s *runtimeSwitch) plan(ctx context.Context) ([]resource.Change, error) {
	to := s.chain()
	switch {
	case !s.moves() && !s.resumed:
		return nil, nil
	case !s.resumed && !s.kubelet.Wanted():
		return s.planIdle(ctx)
	}
	left := s.leaving(append([]kubelet.Chain{s.memo.From}, s.memo.Tried...), to)
	var all steps
	hasMoved := s.memo.Step == stepUncordon || (s.memo.Step == stepVerify && s.kubelet.Unit.Active())
	if s.moves() || !hasMoved {
		if !slices.ContainsFunc(s.memo.Tried, to.Same) {
			s.memo.Tried = append(s.memo.Tried, to)
		}
		all.add(s.planMove(ctx, left))
	}
	if s.memo.Step != stepUncordon {
		all.then(s.step(stepVerify, "check that kubelet stays up and that its pods run", func(ctx context.Context, w *host.Writer) error {
			if err := s.verify(ctx, to, s.memo.Before); err != nil {
				return err
			}
			if s.memo.Drained && s.Uncordon != nil {
				return s.record(ctx, stepUncordon)
			}
			return s.forget(ctx)
		}))
	}
	if s.memo.Step == stepUncordon || (s.Uncordon != nil && (s.memo.Drained || left != nil)) {
		all.then(resource.Change{Summary: "uncordon", Text: hookText(s.Uncordon), Action: true, Apply: s.uncordon})
	}
	return all.result()
}

func (s *runtimeSwitch) uncordon(ctx context.Context, _ *host.Writer) error {
	if err := s.hook(ctx, "uncordon", s.Uncordon); err != nil {
		return fmt.Errorf("the node works on %s, and the next apply tries this again: %w", s.chain(), err)
	}
	return s.forget(ctx)
}

func (s *runtimeSwitch) planMove(ctx context.Context, left []kubelet.Runtime) ([]resource.Change, error) {
	to := s.chain()
	var all steps
	all.then(s.step("", fmt.Sprintf("move from %s to %s, once that answers", s.memo.From, to), s.checkTarget))
	if to.Same(s.memo.From) {
		all.changes[0].Summary = fmt.Sprintf("check that %s answers", to.Runtime)
	}
	if s.carriesImages() && !s.memo.Stopped {
		all.then(s.step("", "copy the images of the pods", s.carryImages))
	}
	if left != nil && (s.Drain != nil || s.Uncordon != nil) && !s.memo.Stopped {
		drain := s.step(stepDrain, "drain", func(ctx context.Context, w *host.Writer) error { return s.hook(ctx, "drain", s.Drain) })
		s.drains = true
		drain.Text = hookText(s.Drain)
		if s.Drain != nil {
			all.then(drain)
		}
	}
	all.then(s.step(stepStop, "stop kubelet", func(ctx context.Context, _ *host.Writer) error { return s.job(ctx, systemd.Stop, s.unit()) }))
	for _, r := range left {
		summary, _, err := s.describeEnd(ctx, r)
		if err != nil {
			return nil, err
		}
		all.then(s.step(stepEnd, summary, func(ctx context.Context, _ *host.Writer) error { return s.endPods(ctx, r) }))
	}
	for _, file := range s.files {
		file.Apply = s.step(stepPoint, "", file.Apply).Apply
		all.then(file)
	}
	summary := "start kubelet"
	if to.Proxy != "" {
		summary = "restart criproxy, and start kubelet"
	}
	all.then(s.step(stepStart, summary, func(ctx context.Context, _ *host.Writer) error { return s.start(ctx, to) }))
	return all.result()
}

// planIdle is for a kubelet that is not there, has yet to join, or that someone has stopped. It is not started.
func (s *runtimeSwitch) planIdle(ctx context.Context) ([]resource.Change, error) {
	var all steps
	for _, r := range s.leaving([]kubelet.Chain{s.memo.From}, s.chain()) {
		if !s.kubelet.Configured {
			break
		}
		summary, count, err := s.describeEnd(ctx, r)
		if err != nil {
			return nil, err
		}
		if count > 0 {
			end := func(ctx context.Context, _ *host.Writer) error { return s.endPods(ctx, r) }
			all.then(resource.Change{Summary: summary, Action: true, Disrupts: true, Apply: end})
		}
	}
	all.add(s.files, nil)
	if s.kubelet.Configured && all.changes != nil {
		event.Warn(ctx, "Kubelet is stopped, and is left so",
			fmt.Sprintf("It has not been tried on %s. Start it with: systemctl start %s", s.chain(), s.unit()))
	}
	if s.kubelet.Version == "" && s.files != nil {
		event.Warn(ctx, "There is no kubelet yet",
			"Its flags depend on its version, and one up to 1.23 needs more. Apply again once it is installed.")
	}
	if s.chain().Proxy != "" && s.files != nil {
		restart := func(ctx context.Context, _ *host.Writer) error { return s.startProxy(ctx, s.chain()) }
		all.then(resource.Change{Summary: "restart criproxy", Action: true, Apply: restart})
	}
	return all.result()
}

func (s *runtimeSwitch) describeEnd(ctx context.Context, r kubelet.Runtime) (summary string, count int, err error) {
	sandboxes, err := s.kubelet.Sandboxes(ctx, r)
	if errors.Is(err, kubelet.ErrUnreachable) {
		return fmt.Sprintf("end the pods on %s, if it answers by then", r), 0, nil
	}
	var pods []string
	for _, sandbox := range sandboxes {
		pods = append(pods, sandbox.Pod())
	}
	slices.Sort(pods)
	count = len(slices.Compact(pods))
	if count == 1 {
		return fmt.Sprintf("end 1 pod on %s", r), 1, err
	}
	return fmt.Sprintf("end %d pods on %s", count, r), count, err
}

// step returns a change that is journalled under a name before it is made, and that goes back if it fails.
func (s *runtimeSwitch) step(name, summary string, do applyFunc) resource.Change {
	return resource.Change{Summary: summary, Action: true, Disrupts: name == stepStop, Apply: func(ctx context.Context, w *host.Writer) error {
		if name == stepDrain || name == stepStop {
			s.memo.Drained = s.memo.Drained || s.drains
		}
		if name == stepStop && !s.memo.Stopped {
			s.memo.Before = inspectNode(ctx, s.kubelet, s.memo.From.Runtime)
			s.memo.Stopped = true
		}
		if name != "" {
			if err := s.record(ctx, name); err != nil {
				return s.goBack(ctx, w, err)
			}
		}
		if err := do(ctx, w); err != nil {
			return s.goBack(ctx, w, err)
		}
		return nil
	}}
}

func (s *runtimeSwitch) record(ctx context.Context, step string) error {
	s.memo.Step = step
	return resource.Remember(ctx, switchKey(s.unit()), &s.memo)
}

func (s *runtimeSwitch) forget(ctx context.Context) error {
	return resource.Remember[switchMemo](ctx, switchKey(s.unit()), nil)
}

// goBack puts the old chain back after a failure. A timeout does not stop it; a second Ctrl-C does,
// and leaves the switch to the next run.
func (s *runtimeSwitch) goBack(ctx context.Context, w *host.Writer, failure error) error {
	if errors.Is(ctx.Err(), context.Canceled) && !host.IsOverdue(ctx) {
		return fmt.Errorf("%w\nthe switch is unfinished; apply again to finish it", failure)
	}
	ctx, done := host.Recovering(ctx)
	defer done()
	s.patience = max(s.patience, minRollbackTimeout)
	from := s.memo.From
	outcome := errors.New("kubelet and its pods were not touched")
	if s.memo.Stopped {
		event.Note(ctx, "the switch failed; going back to "+from.String())
		if err := s.restore(ctx, w); err != nil {
			return fmt.Errorf("%w\nthe way back to %s failed too, and the next apply starts from here: %w", failure, from, err)
		}
		outcome = fmt.Errorf("%w, and works on %s", resource.ErrPutBack, from)
		if !s.memo.Before.Up {
			outcome = fmt.Errorf("%w, when kubelet did not run either", resource.ErrPutBack)
			_ = s.start(ctx, from) // systemd keeps retrying it, as it did before the switch
		} else if s.memo.Before.RuntimeDown {
			outcome = errors.Join(fmt.Errorf("%w, when %s did not answer either", resource.ErrPutBack, from), s.start(ctx, from))
		} else if err := errors.Join(s.start(ctx, from), s.verify(ctx, from, s.memo.Before)); err != nil {
			outcome = fmt.Errorf("%w, but does not work on %s either, so it has not been uncordoned: %w", resource.ErrPutBack, from, err)
			return errors.Join(fmt.Errorf("%w\n%w", failure, outcome), s.forget(ctx))
		}
	}
	if s.memo.Drained {
		if err := s.hook(ctx, "uncordon", s.Uncordon); err != nil {
			outcome = fmt.Errorf("%w, but is still cordoned: %w", outcome, err)
		}
	}
	return errors.Join(failure, outcome, s.forget(ctx))
}

// restore leaves kubelet stopped, with its old files and no pods but those of its old chain.
func (s *runtimeSwitch) restore(ctx context.Context, w *host.Writer) error {
	// Go back even if the step cannot be recorded, as on a full disk.
	_ = s.record(ctx, stepBack)
	if err := s.job(ctx, systemd.Stop, s.unit()); err != nil {
		return err
	}
	for _, r := range s.leaving(s.memo.Tried, s.memo.From) {
		if err := s.endPods(ctx, r); err != nil {
			event.Note(ctx, fmt.Sprintf("pods stay on %s: %v", r, err))
		}
	}
	if s.memo.From.Proxy == "" && slices.ContainsFunc(s.memo.Tried, func(c kubelet.Chain) bool { return c.Proxy != "" }) {
		_ = s.job(ctx, systemd.Stop, kubelet.ProxyUnit) // it may not have got as far as having a unit
	}
	if s.memo.From.Runtime.BuiltIn() { // the built-in dockershim is about to take the standalone one's socket
		_ = s.job(ctx, systemd.Stop, kubelet.ShimUnit) // it may have no unit
	}
	var errs []error
	for path, text := range s.memo.Files {
		if text == nil {
			errs = append(errs, w.Remove(path))
		} else {
			errs = append(errs, w.WriteFile(ctx, path, host.Put{Content: host.Bytes([]byte(*text))}))
		}
	}
	return errors.Join(append(errs, systemd.For(s.host).Reload(ctx))...)
}

func hookText(hook *resource.Program) string {
	if hook == nil {
		return ""
	}
	return hook.String()
}

func (s *runtimeSwitch) hook(ctx context.Context, name string, hook *resource.Program) error {
	return runHook(ctx, s.host, name, hook, hookEnv(s.cluster(s.kubelet, "").Node, s.Kubeconfig))
}

func hookEnv(node, kubeconfig string) map[string]string {
	env := map[string]string{"NODE_NAME": node}
	if kubeconfig != "" {
		env["KUBECONFIG"] = kubeconfig
	}
	return env
}

func runHook(ctx context.Context, h *host.Reader, name string, hook *resource.Program, env map[string]string) error {
	if hook == nil {
		return nil
	}
	out, err := h.Run(ctx, hook.In(host.Command{Env: env}))
	return errors.Join(err, out.Err("the "+name+" command"))
}
