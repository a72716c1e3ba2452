package rollout

import (
	"crypto/rand"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
)

// AnswerTime is how long an agent may take to begin a turn. After that, another node has it.
const AnswerTime = 2 * time.Minute

// HasFinished reports whether the machine has a turn, and its agent is done with that.
func (m *Machine) HasFinished() bool {
	return m.hasBegun() && m.Report.Status.RunOf(m.Report.Spec.Turn.Subject).Phase != api.PhaseApplying
}

func (m *Machine) hasBegun() bool {
	turn := m.Report.Spec.Turn
	if turn == nil {
		return false
	}
	run := m.Report.Status.RunOf(turn.Subject)
	return run != nil && run.Turn == turn.ID
}

// IsSilent reports whether the machine's agent has let a turn pass.
func (m *Machine) IsSilent(now time.Time) bool {
	turn := m.Report.Spec.Turn
	return turn != nil && turn.Cleared && !m.hasBegun() && now.Sub(turn.Since.Time) > AnswerTime
}

// followTurn keeps the machine's turn, clears it once the node is drained, or ends it. One that is taken away cannot
// also begin, since the agent and the controller each write only over the version of the report that they have read.
func (m *Machine) followTurn(now time.Time) {
	if m.Report.Spec.Turn == nil {
		return
	}
	turn := *m.Report.Spec.Turn
	switch {
	case m.HasFinished() && (!turn.Drain || m.IsBack) && (!turn.WasReady || IsReady(m.Node)):
		return
	case m.hasBegun():
		if old := m.Report.Spec.AssignmentOf(turn.Subject); old != nil && m.Spec.AssignmentOf(turn.Subject) == nil {
			m.Spec.Assignments = append(m.Spec.Assignments, *old)
		}
	case m.IsResting || m.IsSilent(now) || m.stateThatWants(turn.Subject) == nil:
		return
	case !turn.Cleared && m.IsDrained:
		turn.Cleared = true
		turn.Since = metav1.NewTime(now)
	}
	m.Spec.Turn = &turn
}

// stateThatWants returns the state for which the machine is to apply a revision when there is room, or nil.
func (m *Machine) stateThatWants(subject api.Subject) *State {
	i := slices.IndexFunc(m.states, func(s *State) bool { return s.Name == subject.State })
	a := m.Spec.AssignmentOf(subject)
	run := m.Report.Status.RunOf(subject)
	if i < 0 || a == nil || run == nil || run.Phase != api.PhasePending || !m.states[i].changesNodes() {
		return nil
	}
	s := m.states[i]
	isStuck := s.hasTooManyFailures(subject.Revision)
	if subject == s.complete() {
		// After a failed repair only that node tries again, so that no more are broken.
		if isStuck && !a.Joining && !run.HasFailed {
			return nil
		}
		return s
	}
	if older := m.Spec.AssignmentOf(s.complete()); older != nil && older.Joining {
		return nil
	}
	if isStuck || run.HasFailed || s.Status.Stopped != "" || !s.isCurrent() {
		return nil
	}
	return s
}

// grantTurns serves rollouts before repairs. A node that is not Ready comes last, since it would be a poor first one.
func grantTurns(machines []*Machine, now time.Time) {
	for _, pass := range []struct{ isReady, isRepair bool }{{true, false}, {true, true}, {false, false}, {false, true}} {
		for _, m := range machines {
			if m.Report.Spec.Turn != nil || m.IsResting || IsReady(m.Node) != pass.isReady {
				continue
			}
			for _, a := range m.Spec.Assignments {
				s := m.stateThatWants(a.Subject)
				if s != nil && m.Spec.Turn == nil && (a.Subject == s.complete()) == pass.isRepair && (a.Joining || m.fits(s, a)) {
					m.grant(s, a, now)
				}
			}
		}
	}
}

// fits reports whether a turn would keep within the budget of every state that has the machine.
func (m *Machine) fits(s *State, a api.Assignment) bool {
	if t := s.tally(a.Revision); !t.isProven && t.turns > 0 {
		return false
	}
	if m.isUnavailable() { // it takes no more room, but they go one at a time once there is none
		return s.hasRoom() || s.tally(a.Revision).turns == 0
	}
	return !slices.ContainsFunc(m.states, func(other *State) bool { return other.Spec.Mode != api.ModePlan && !other.hasRoom() })
}

func (m *Machine) grant(s *State, a api.Assignment, now time.Time) {
	policy := s.Spec.Rollout.Drain
	drains := policy == api.DrainAlways || (policy != api.DrainNever && m.Report.Status.RunOf(a.Subject).Disruptive)
	m.Spec.Turn = &api.Turn{
		Subject: a.Subject, ID: rand.Text()[:10], Since: metav1.NewTime(now),
		Drain: drains, Gentle: !drains && policy != api.DrainNever, Cleared: !drains, WasReady: IsReady(m.Node),
	}
	s.tally(a.Revision).turns++
	if m.isUnavailable() {
		return
	}
	for _, other := range m.states {
		other.unavailable++
	}
}
