package agent

import (
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/report"
)

func begin(run *api.Run, turn string) {
	if run.Turn != turn {
		run.Turn = turn
		run.Phase = api.PhaseApplying
		run.Since = metav1.Now()
	}
}

func phaseOf(job Job, doc *report.Document) api.Phase {
	isPlan := job.Turn == ""
	switch {
	case doc.IsPaused() && (!isPlan || doc.Work() > 0):
		return api.PhasePaused
	case !doc.Success && isPlan:
		return api.PhasePlanFailed
	case !doc.Success:
		return api.PhaseFailed
	case isPlan && doc.Work() > 0:
		return api.PhasePending
	case doc.IsWaiting():
		return api.PhaseWaiting
	}
	return api.PhaseUpToDate
}

// note puts a job's outcome in a status. A plan that finds nothing new leaves that as it is.
func note(status *api.NodeReportStatus, job Job, doc *report.Document) {
	if status.RunOf(job.Subject) == nil {
		status.Runs = append(status.Runs, api.Run{Subject: job.Subject})
	}
	run := status.RunOf(job.Subject)
	phase := phaseOf(job, doc)
	isDone := phase == api.PhaseUpToDate || phase == api.PhaseWaiting
	if job.Turn == "" && isDone && run.Phase == phase {
		return
	}
	was := *run
	run.Phase = phase
	run.Disruptive = doc.IsDisruptive()
	run.Reached = run.Reached || isDone
	run.Applied = run.Applied || (isDone && job.Turn != "")
	run.HasFailed = phase == api.PhaseFailed || (run.HasFailed && !isDone)
	if job.Turn != "" {
		run.Turn = job.Turn
	}
	if job.Turn != "" || !run.HasFailed { // why an apply has failed says more than the next plan
		run.Message = doc.Message()
		run.Report = doc.Bounded()
	}
	if !reflect.DeepEqual(was, *run) {
		run.Since = metav1.Now()
	}
}

// tidy drops the runs of what is no longer assigned, and fills in the rest of the status.
func tidy(r *api.NodeReport, recipient string) {
	status := &r.Status
	status.Recipient = recipient
	status.Runs = slices.DeleteFunc(status.Runs, func(run api.Run) bool { return r.Spec.AssignmentOf(run.Subject) == nil })
	phases := map[string]api.Phase{}
	var names []string
	for _, a := range r.Spec.Assignments { // a state's latest revision comes last
		run := status.RunOf(a.Subject)
		if run == nil {
			continue
		}
		if phases[a.State] == "" {
			names = append(names, a.State)
		}
		phases[a.State] = run.Phase
		if run.HasFailed && run.Phase == api.PhasePending {
			phases[a.State] = api.PhaseFailed
		}
	}
	for i, name := range names {
		names[i] = name + "=" + string(phases[name])
	}
	status.Overview = strings.Join(names, ", ")
}
