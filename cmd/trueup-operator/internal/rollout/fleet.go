// Package rollout decides what each node is to do, from the objects as they are. It reads and writes nothing,
// and all that it must remember is in those objects, so a controller may die at any moment.
package rollout

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
)

// Machine is a node and its report. Neither is changed here.
type Machine struct {
	Node *corev1.Node
	// Report is empty for a node that has none yet.
	Report *api.NodeReport
	// IsDrained means that the drain for its turn is done, and IsResting that it is to have no turn for now.
	IsDrained, IsResting bool
	// IsBack means that its kubelet has been heard from since its turn's run.
	IsBack bool

	// Spec is what its report is to have.
	Spec api.NodeReportSpec

	states []*State
}

// State is a NodeState, whose Status is brought up to date.
type State struct {
	*api.NodeState

	machines []*Machine
	// unavailable counts those of its machines that are in a turn or out of service.
	unavailable int
	tallies     map[string]*tally
}

// tally is how the nodes of a state stand to one of its revisions.
type tally struct {
	// isProven means that some node has applied it well.
	isProven bool
	// failures counts the nodes that have failed, and failedApplies those of them that got as far as an apply.
	failures, failedApplies, turns int
}

// Decide sets each machine's Spec and each state's Status.
func Decide(states []*State, machines []*Machine, now time.Time) {
	slices.SortFunc(states, func(a, b *State) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(machines, func(a, b *Machine) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	for _, s := range states {
		s.gather(machines)
		s.advance()
	}
	for _, m := range machines {
		m.assign(now)
		m.followTurn(now)
	}
	grantTurns(machines, now)
	for _, s := range states {
		s.summarize(now)
	}
}

// gather finds the state's machines, and counts. It goes by the turns that are stored, so the room that one
// leaves is only used once its end has been written.
func (s *State) gather(machines []*Machine) {
	s.tallies = map[string]*tally{}
	selector, err := metav1.LabelSelectorAsSelector(&s.Spec.NodeSelector)
	if err != nil { // the condition Valid says so
		return
	}
	for _, m := range machines {
		// A turn keeps its room, and its result counts, also if its node is no longer selected.
		hasTurn := m.Report.Spec.Turn != nil && m.Report.Spec.Turn.State == s.Name
		if selector.Matches(labels.Set(m.Node.Labels)) {
			s.machines = append(s.machines, m)
			m.states = append(m.states, s)
		} else if !hasTurn {
			continue
		}
		if m.isUnavailable() {
			s.unavailable++
		}
		if hasTurn {
			s.tally(m.Report.Spec.Turn.Revision).turns++
		}
		for _, run := range m.Report.Status.Runs {
			if run.State == s.Name {
				s.tally(run.Revision).add(run, m)
			}
		}
	}
}

func (s *State) tally(revision string) *tally {
	if s.tallies[revision] == nil {
		s.tallies[revision] = &tally{}
	}
	return s.tallies[revision]
}

func (t *tally) add(run api.Run, m *Machine) {
	// The first node has proved nothing until it is back in service.
	t.isProven = t.isProven || (run.Applied && !run.HasFailed && !m.isUnavailable())
	if run.HasFailed {
		t.failedApplies++
	}
	if hasFailed(&run) {
		t.failures++
	}
}

func hasFailed(run *api.Run) bool {
	return run != nil && (run.HasFailed || run.Phase == api.PhasePlanFailed)
}

// share turns a number or a percentage of the state's nodes into a number. The API server has checked it, and filled it in.
func (s *State) share(given *intstr.IntOrString) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(given, len(s.machines), false)
	return n
}

func (s *State) hasRoom() bool { return s.unavailable < max(s.share(s.Spec.Rollout.MaxUnavailable), 1) }

func (s *State) hasTooManyFailures(revision string) bool {
	return s.tally(revision).failures > s.share(s.Spec.Rollout.MaxFailures)
}

func (s *State) subject(r *api.Revision) api.Subject {
	if r == nil {
		return api.Subject{State: s.Name}
	}
	return api.Subject{State: s.Name, Revision: r.ID}
}

func (s *State) target() api.Subject { return s.subject(s.Status.Revision) }

func (s *State) complete() api.Subject { return s.subject(s.Status.Complete) }

// isCurrent reports whether the revision is that of the spec as it is now.
func (s *State) isCurrent() bool {
	return s.Status.Revision != nil && s.Status.RevisionGeneration == s.Generation
}

func (s *State) changesNodes() bool { return s.Spec.Mode != api.ModePlan && !s.Spec.Suspend }

// advance notes that a rollout has stopped, or is complete.
func (s *State) advance() {
	target := s.target()
	if s.Status.Stopped != target.Revision {
		s.Status.Stopped = ""
	}
	if s.Status.Revision == nil || target == s.complete() {
		return
	}
	// This is kept, since the nodes that have failed may be replaced.
	if s.tally(target.Revision).failedApplies > s.share(s.Spec.Rollout.MaxFailures) {
		s.Status.Stopped = target.Revision
	}
	if s.Status.Stopped != "" || !s.isCurrent() || !s.changesNodes() || s.hasTooManyFailures(target.Revision) {
		return
	}
	reached := 0
	for _, m := range s.machines {
		switch run := m.Report.Status.RunOf(target); {
		case m.Report.Spec.Turn != nil && m.Report.Spec.Turn.Subject == target:
			return
		case run != nil && run.Reached && IsReady(m.Node):
			reached++
		case IsReady(m.Node) && !hasFailed(run) && (run == nil || run.Phase != api.PhasePaused):
			return
		}
	}
	// A revision that no node has tried does not take the place of one that has worked.
	if reached > 0 || (len(s.machines) == 0 && s.Status.Complete == nil) {
		s.Status.Complete = s.Status.Revision
	}
}

// IsReady reports whether a node's condition Ready is true.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// IsCordonedByUs reports whether the operator has yet to uncordon a node.
func IsCordonedByUs(node *corev1.Node) bool { return node.Annotations[api.CordonedAnnotation] != "" }

func (m *Machine) isUnavailable() bool {
	return m.Report.Spec.Turn != nil || !IsReady(m.Node) || IsCordonedByUs(m.Node)
}

// HasStartupTaint reports whether a node still waits for its first states.
func HasStartupTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == api.StartupTaint })
}

// IsConfigured reports whether some NodeState applies to the machine, and each that does has succeeded there.
func (m *Machine) IsConfigured() bool {
	count := 0
	for _, s := range m.states {
		if s.Spec.Mode == api.ModePlan {
			continue
		}
		if !m.hasReached(s) {
			return false
		}
		count++
	}
	return count > 0
}

func (m *Machine) hasReached(s *State) bool {
	return slices.ContainsFunc(m.Report.Status.Runs, func(run api.Run) bool { return run.State == s.Name && run.Reached })
}
