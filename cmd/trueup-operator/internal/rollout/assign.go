package rollout

import (
	"slices"
	"time"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
)

// newFor is how long a node without the startup taint counts as new. An older one that gets a label has pods, and waits for its turn.
const newFor = 10 * time.Minute

// assign gives the machine each state's latest revision, and for as long as that has not reached it also the last complete one.
func (m *Machine) assign(now time.Time) {
	for _, s := range m.states {
		if s.Status.Revision == nil {
			continue
		}
		stored := &m.Report.Spec
		ofState := func(a api.Assignment) bool { return a.State == s.Name }
		isFirst := !slices.ContainsFunc(stored.Assignments, ofState)
		wasJoining := slices.ContainsFunc(stored.Assignments, func(a api.Assignment) bool { return ofState(a) && a.Joining })
		isJoining := (wasJoining || (isFirst && m.isNewTo(s, now))) && !m.hasReached(s)

		run := m.Report.Status.RunOf(s.target())
		// A node that an unfinished rollout has reached is not taken back to the complete revision when a third one comes.
		isOnComplete := isFirst || isJoining || stored.AssignmentOf(s.complete()) != nil
		if s.Status.Complete != nil && s.complete() != s.target() && isOnComplete && (run == nil || !run.Reached) {
			m.add(s, s.Status.Complete, isJoining)
		}
		m.add(s, s.Status.Revision, isJoining && s.complete() == s.target())
	}
}

func (m *Machine) isNewTo(s *State, now time.Time) bool {
	created := m.Node.CreationTimestamp
	return HasStartupTaint(m.Node) || (s.CreationTimestamp.Before(&created) && now.Sub(created.Time) < newFor)
}

func (m *Machine) add(s *State, revision *api.Revision, isJoining bool) {
	a := api.Assignment{Subject: s.subject(revision), Interval: *s.Spec.Interval, Suspended: s.Spec.Suspend, Joining: isJoining}
	r := s.Spec.Rollout
	for flag, isAllowed := range map[string]bool{"--allow-reboot": r.AllowReboot, "--allow-restart": r.AllowRestart, "--allow-prune": r.AllowPrune} {
		if isAllowed {
			a.Allow = append(a.Allow, flag)
		}
	}
	slices.Sort(a.Allow)
	if revision.HasSecrets {
		a.Secrets = &api.Sealed{}
		if old := m.Report.Spec.AssignmentOf(a.Subject); old != nil && old.Secrets != nil && old.Secrets.Recipient == m.Report.Status.Recipient {
			a.Secrets = old.Secrets
		}
	}
	m.Spec.Assignments = append(m.Spec.Assignments, a)
}
