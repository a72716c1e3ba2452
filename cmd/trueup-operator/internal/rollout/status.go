package rollout

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
)

// standing is where the nodes of a state are with its latest revision.
type standing struct {
	unplanned, waiting, paused int
	// firstFailure names a node, and has its error.
	firstFailure string
}

func (s *State) count() (c standing) {
	status := &s.Status
	status.Nodes = len(s.machines)
	status.UpToDate = 0
	status.Failed = 0
	for _, m := range s.machines {
		run := m.Report.Status.RunOf(s.target())
		isInTurn := m.Spec.Turn != nil && m.Spec.Turn.State == s.Name
		switch {
		case run == nil:
			c.unplanned++
		case hasFailed(run):
			status.Failed++
			if c.firstFailure == "" {
				c.firstFailure = m.Node.Name + ": " + run.Message
			}
		case run.Phase == api.PhaseUpToDate && !isInTurn && (m.Spec.Turn != nil || !IsCordonedByUs(m.Node)):
			status.UpToDate++
		case run.Phase == api.PhaseWaiting:
			c.waiting++
		case run.Phase == api.PhasePaused:
			c.paused++
		}
	}
	status.Pending = status.Nodes - status.UpToDate - status.Failed
	return c
}

// summarize sets the counts and the conditions, except for Valid, which the controller has set.
func (s *State) summarize(now time.Time) {
	c := s.count()
	status := &s.Status
	status.ObservedGeneration = s.Generation
	set := func(kind string, isTrue bool, reason, message string) {
		condition := metav1.Condition{
			Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: s.Generation, LastTransitionTime: metav1.NewTime(now),
		}
		if isTrue {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	isStopped := s.isCurrent() && (status.Stopped != "" || s.hasTooManyFailures(s.target().Revision))
	if isStopped {
		c.firstFailure = cmp.Or(c.firstFailure, "It has failed on a node that is gone or no longer selected, or has been mended.")
		set(api.ConditionFailed, true, "TooManyFailures", c.firstFailure)
	} else {
		set(api.ConditionFailed, false, "WithinLimit", "")
	}
	if s.isCurrent() && c.unplanned == 0 {
		set(api.ConditionPlanned, true, "Planned", "")
	} else {
		set(api.ConditionPlanned, false, "Planning", "")
	}
	reason, message := s.progress(c, isStopped)
	set(api.ConditionReady, reason == "UpToDate", reason, message)
}

// progress returns the reason and the message of the condition Ready.
func (s *State) progress(c standing, isStopped bool) (reason, message string) {
	status := &s.Status
	switch valid := meta.FindStatusCondition(status.Conditions, api.ConditionValid); {
	case s.Spec.Suspend:
		return "Suspended", ""
	case valid != nil && valid.Status == metav1.ConditionFalse && valid.ObservedGeneration == s.Generation:
		return "Invalid", valid.Message
	case !s.isCurrent():
		return "Resolving", ""
	case isStopped:
		return "Stopped", c.firstFailure
	case status.Nodes == 0:
		return "NoNodes", "The nodeSelector matches no node."
	case status.UpToDate == status.Nodes:
		return "UpToDate", ""
	case s.Spec.Mode == api.ModePlan && c.unplanned == 0:
		return "Planned", fmt.Sprintf("%d nodes would change. Their NodeReports have the plans.", status.Pending)
	case status.Pending == 0:
		return "NodesFailed", c.firstFailure
	case status.Pending == c.waiting+c.paused:
		return "Waiting", fmt.Sprintf("%d nodes wait for allowReboot, allowRestart or allowPrune, and %d are paused.", c.waiting, c.paused)
	case !s.hasRoom() && s.tally(s.target().Revision).turns == 0:
		return "NoRoom", "As many nodes as maxUnavailable allows are not Ready, or in a turn of another NodeState."
	}
	return "Progressing", ""
}
