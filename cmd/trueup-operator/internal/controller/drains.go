package controller

import (
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	kubectl "k8s.io/kubectl/pkg/drain"

	"trueup/cmd/trueup-operator/internal/rollout"
)

// drains are those under way, and those whose turn has yet to be cleared. Only the conductor's rounds call its
// methods. A controller that takes over drains each node again, which finds nothing that is gone already.
type drains struct {
	clientset kubernetes.Interface
	namespace string
	// done is called as each ends.
	done    func()
	running map[string]*drain
}

type drain struct {
	turn   string
	cancel func()
	// over is closed once err is set.
	over chan struct{}
	err  error
}

// start evicts a node's pods in the background, unless that has begun for this turn.
func (d *drains) start(ctx context.Context, node, turn string, limit time.Duration) {
	if d.running[node] != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	one := &drain{turn: turn, cancel: cancel, over: make(chan struct{})}
	d.running[node] = one
	helper := &kubectl.Helper{
		Ctx: ctx, Client: d.clientset, Timeout: limit, Out: io.Discard, ErrOut: io.Discard, EvictErrorRetryDelay: 5 * time.Second,
		Force: true, DeleteEmptyDirData: true, IgnoreAllDaemonSets: true, GracePeriodSeconds: -1,
		AdditionalFilters: []kubectl.PodFilter{d.spareOwn},
	}
	go func() {
		defer d.done()
		defer close(one.over)
		one.err = kubectl.RunNodeDrain(helper, node)
	}()
}

// spareOwn keeps the controller, which may have no other node to go to.
func (d *drains) spareOwn(pod corev1.Pod) kubectl.PodDeleteStatus {
	if pod.Namespace == d.namespace && pod.Labels["app.kubernetes.io/name"] == "trueup" {
		return kubectl.MakePodDeleteStatusSkip()
	}
	return kubectl.MakePodDeleteStatusOkay()
}

// outcome tells how the drain for a turn has ended, if it has.
func (d *drains) outcome(node, turn string) (isOver bool, _ error) {
	one := d.running[node]
	if one == nil || one.turn != turn {
		return false, nil
	}
	select {
	case <-one.over:
		return true, one.err
	default:
		return false, nil
	}
}

// keepOnly ends the drains whose turns are over, or were taken away.
func (d *drains) keepOnly(machines []*rollout.Machine) {
	turns := map[string]bool{}
	for _, m := range machines {
		if m.Spec.Turn != nil {
			turns[m.Spec.Turn.ID] = true
		}
	}
	for node, one := range d.running {
		if !turns[one.turn] {
			one.cancel()
			delete(d.running, node)
		}
	}
}
