package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/report"
	"trueup/cmd/trueup-operator/internal/rollout"
)

const (
	// gather is how long a change waits for others, since each round looks at all nodes.
	gather = 100 * time.Millisecond
	// poll is how soon the next round comes while any node is in a turn.
	poll = 2 * time.Second
	// maxMessage bounds a condition's message, and maxEvent an event's.
	maxMessage, maxEvent = 4000, 1000
)

// conductor has one key in its queue, and so takes one round at a time for the whole fleet. That is what keeps
// a budget across NodeStates.
type conductor struct {
	cached    client.Client
	live      client.Reader
	namespace string
	events    events.EventRecorder
	metrics   *metrics
	drains    *drains
	wake      chan event.GenericEvent

	states  *memory[api.NodeState, *api.NodeState]
	nodes   *memory[corev1.Node, *corev1.Node]
	reports *memory[api.NodeReport, *api.NodeReport]
	// resting has the time until which a node gets no turn.
	resting map[string]time.Time

	mu       sync.Mutex
	resolved map[string]resolution
}

func newConductor(manager ctrl.Manager, clientset kubernetes.Interface, namespace string) *conductor {
	c := &conductor{
		cached: manager.GetClient(), live: manager.GetAPIReader(), namespace: namespace, events: manager.GetEventRecorder("trueup-operator"),
		metrics: newMetrics(), wake: make(chan event.GenericEvent, 1), resting: map[string]time.Time{}, resolved: map[string]resolution{},
		states: newMemory(func(*api.NodeState) {}), nodes: newMemory(trimNode), reports: newMemory(trimReport),
	}
	c.drains = &drains{clientset: clientset, namespace: namespace, done: c.poke, running: map[string]*drain{}}
	return c
}

func (c *conductor) register(manager ctrl.Manager) error {
	type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	soon := func(q queue) { q.AddAfter(ctrl.Request{}, gather) }
	round := handler.Funcs{
		CreateFunc:  func(_ context.Context, _ event.CreateEvent, q queue) { soon(q) },
		UpdateFunc:  func(_ context.Context, _ event.UpdateEvent, q queue) { soon(q) },
		DeleteFunc:  func(_ context.Context, _ event.DeleteEvent, q queue) { soon(q) },
		GenericFunc: func(_ context.Context, _ event.GenericEvent, q queue) { soon(q) },
	}
	return ctrl.NewControllerManagedBy(manager).Named("conductor").
		Watches(&api.NodeState{}, round).Watches(&api.NodeReport{}, round).Watches(&corev1.Node{}, round).
		WatchesRawSource(source.Channel(c.wake, round)).Complete(c)
}

// poke asks for a round.
func (c *conductor) poke() {
	select {
	case c.wake <- event.GenericEvent{Object: &api.NodeState{}}:
	default:
	}
}

func (c *conductor) hear(name string, found resolution) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resolved[name] = found
	c.poke()
}

// adopt puts what the resolver has found in a state's status.
func (c *conductor) adopt(s *api.NodeState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, ok := c.resolved[s.Name]
	if !ok || found.uid != s.UID || found.generation != s.Generation {
		return
	}
	valid := metav1.Condition{Type: api.ConditionValid, Status: metav1.ConditionTrue, Reason: "Valid", ObservedGeneration: s.Generation}
	if found.problem != nil {
		valid.Status = metav1.ConditionFalse
		valid.Reason = "Invalid"
		valid.Message = report.Cut(found.problem.Error(), maxMessage)
	} else {
		s.Status.Revision = found.revision
		s.Status.RevisionGeneration = s.Generation
	}
	meta.SetStatusCondition(&s.Status.Conditions, valid)
}

// revisionsInUse names those of a state that its status or any node has.
func (c *conductor) revisionsInUse(ctx context.Context, name string) (map[string]bool, error) {
	var (
		state   api.NodeState
		reports api.NodeReportList
	)
	err := errors.Join(c.live.Get(ctx, client.ObjectKey{Name: name}, &state), c.cached.List(ctx, &reports, client.UnsafeDisableDeepCopy))
	c.mu.Lock()
	defer c.mu.Unlock()
	used := map[string]bool{}
	for _, r := range []*api.Revision{state.Status.Revision, state.Status.Complete, c.resolved[name].revision} {
		if r != nil {
			used[api.Subject{State: name, Revision: r.ID}.Name()] = true
		}
	}
	for _, r := range reports.Items {
		for _, a := range r.Spec.Assignments {
			used[a.Name()] = true
		}
	}
	return used, err
}

// round is the objects of one round, as they are stored.
type round struct {
	now      time.Time
	stored   map[string]*api.NodeState
	states   []*rollout.State
	machines []*rollout.Machine
	// strays are the reports of nodes that are gone.
	strays []*api.NodeReport
}

// Reconcile takes one round.
func (c *conductor) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	r, err := c.look(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	rollout.Decide(r.states, r.machines, r.now)
	// No node acts on a revision, or on the end of a rollout, that a later controller would not know of.
	for _, s := range r.states {
		if err := c.writeStatus(ctx, r.stored[s.Name], s.NodeState); err != nil {
			return again(err)
		}
	}
	c.metrics.show(r.states)
	isBusy := len(c.resting) > 0
	for _, m := range r.machines {
		err = errors.Join(err, unlessConflict(c.serve(ctx, r, m)))
		isBusy = isBusy || m.Report.Spec.Turn != nil || m.Spec.Turn != nil
	}
	c.drains.keepOnly(r.machines)
	for _, stray := range r.strays {
		err = errors.Join(err, client.IgnoreNotFound(c.cached.Delete(ctx, stray, client.Preconditions{UID: &stray.UID})))
		c.reports.forget(stray.Name)
	}
	if err != nil || isBusy {
		return again(err)
	}
	return ctrl.Result{}, nil
}

// again asks for another round soon. It does not back off, since one node's trouble must not hold up the others.
func again(err error) (ctrl.Result, error) {
	if unlessConflict(err) != nil {
		ctrl.Log.Error(err, "trying again")
	}
	return ctrl.Result{RequeueAfter: poll}, nil
}

// unlessConflict drops the error of a write that has lost to another, since that one brings a round of its own.
func unlessConflict(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (c *conductor) look(ctx context.Context) (*round, error) {
	var (
		stateList  api.NodeStateList
		nodeList   corev1.NodeList
		reportList api.NodeReportList
	)
	for _, list := range []client.ObjectList{&stateList, &nodeList, &reportList} {
		if err := c.cached.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	states, stateErr := c.states.over(ctx, c.live, stateList.Items)
	nodes, nodeErr := c.nodes.over(ctx, c.live, nodeList.Items)
	reports, reportErr := c.reports.over(ctx, c.live, reportList.Items)
	if err := errors.Join(stateErr, nodeErr, reportErr); err != nil {
		return nil, err
	}
	r := &round{now: time.Now(), stored: states}
	for _, stored := range states {
		if s := stored.DeepCopy(); s.DeletionTimestamp == nil {
			c.adopt(s)
			r.states = append(r.states, &rollout.State{NodeState: s})
		}
	}
	for name, until := range c.resting {
		if r.now.After(until) {
			delete(c.resting, name)
		}
	}
	for name, node := range nodes {
		m := &rollout.Machine{Node: node, Report: &api.NodeReport{}}
		if own := reports[name]; own != nil && isOwnedBy(own, node) { // another is that of an earlier machine with this name
			m.Report = own
			delete(reports, name)
		}
		c.inspect(ctx, r, m)
		r.machines = append(r.machines, m)
	}
	for _, stray := range reports {
		r.strays = append(r.strays, stray)
	}
	return r, nil
}

func isOwnedBy(r *api.NodeReport, node *corev1.Node) bool {
	return len(r.OwnerReferences) > 0 && r.OwnerReferences[0].UID == node.UID
}

func (c *conductor) writeStatus(ctx context.Context, stored, next *api.NodeState) error {
	if equality.Semantic.DeepEqual(stored.Status, next.Status) {
		return nil
	}
	written := next.DeepCopy()
	if err := c.states.write(written, func() error { return c.cached.Status().Update(ctx, written) }); err != nil {
		return err
	}
	was := meta.FindStatusCondition(stored.Status.Conditions, api.ConditionReady)
	is := meta.FindStatusCondition(next.Status.Conditions, api.ConditionReady)
	if revision := next.Status.Revision; revision != nil && (stored.Status.Revision == nil || stored.Status.Revision.ID != revision.ID) {
		c.tell(next, nil, corev1.EventTypeNormal, "NewRevision", "The revision "+revision.ID+" is valid.")
	}
	if was != nil && was.Reason == is.Reason {
		return nil
	}
	switch is.Reason {
	case "Invalid", "Stopped", "NodesFailed":
		c.tell(next, nil, corev1.EventTypeWarning, is.Reason, is.Message)
	case "UpToDate":
		c.tell(next, nil, corev1.EventTypeNormal, is.Reason, "All nodes are up to date.")
	}
	return nil
}

// tell records an event on a NodeState, if that still exists. node may be nil.
func (c *conductor) tell(state *api.NodeState, node *corev1.Node, kind, reason, message string) {
	switch {
	case state == nil:
	case node == nil:
		c.events.Eventf(state, nil, kind, reason, reason, "%s", report.Cut(message, maxEvent))
	default:
		c.events.Eventf(state, node, kind, reason, reason, "%s", report.Cut(node.Name+": "+message, maxEvent))
	}
}
