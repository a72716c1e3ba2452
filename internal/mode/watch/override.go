package watch

import (
	"context"
	"slices"
	"strings"
	"time"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/lang"
)

// override is somebody's apply of the watch's set of states. Unless it was of all of the watch's own states
// and values, the watch gives way: it leaves alone what then differs from those, and prunes nothing.
type override struct {
	Run string `json:"run"`
	// Since is when it began. An edit of the states after that ends it.
	Since     time.Time    `json:"since"`
	Scope     engine.Scope `json:"scope"`
	Revisions string       `json:"revisions,omitempty"`
	Success   bool         `json:"success,omitempty"`
	// How says what it has applied, once it has been compared with the watch's states.
	How string `json:"how,omitempty"`
	// Declared is a hash of the addresses that those had, once what differs from them is held.
	Declared string `json:"declared,omitempty"`

	ended time.Time
}

// fetchTime is how long after an apply a revision that the watch fetches counts as older than that apply.
const fetchTime = time.Minute

func (o *override) String() string { return "the run " + o.Run + " applied " + o.How }

func newOverride(run engine.Recent) *override {
	o := &override{Run: run.ID, Since: run.Started, Scope: *run.Scope}
	if report := run.Report; report != nil {
		var revisions []string
		for _, source := range report.Sources {
			revisions = append(revisions, source.Revision)
		}
		o.Revisions = strings.Join(revisions, " ")
		o.Success = report.Success
		o.ended = run.Started.Add(time.Duration(report.DurationMS) * time.Millisecond)
	}
	return o
}

func declaredBy(states *job.Resident) string {
	return digest([]byte(strings.Join(slices.Sorted(slices.Values(states.Addresses())), "\n")))
}

// judge compares the latest apply with states that are about to run. If it was of just those, it is no override.
func (m *memory) judge(states *job.Resident) {
	o := m.Override
	if o == nil || o.How != "" {
		return
	}
	own := states.Scope(states.Dir)
	o.How = engine.Departure(o.Scope, own)
	if lang.IsURL(states.Path()) {
		if o.How == "" && o.Revisions != "" && o.Revisions != versionOf(states).Revisions {
			o.How = "another revision of the states"
		}
		if time.Since(o.ended) < fetchTime {
			o.Since = later(o.Since, states.LastEdit())
		}
	}
	if o.How == "" {
		m.release(func(_ string, h hold) bool { return o.Success && h.Run < o.Run })
		m.endOverride()
	}
}

func (m *memory) endOverride() {
	m.Override = nil
	m.release(func(_ string, h hold) bool { return h.Override != "" })
	m.save()
}

// endOutdatedOverride ends one from before the states' latest change.
func (m *memory) endOutdatedOverride(states *job.Resident, edited time.Time) {
	if o := m.Override; o.Since.Before(edited) || (o.Declared != "" && o.Declared != declaredBy(states)) {
		m.endOverride()
	}
}

func (m *memory) holdForOverride(addresses []string) {
	for _, address := range addresses {
		if h, isHeld := m.Holds[address]; !isHeld || h.Repair {
			m.Holds[address] = hold{Run: m.Override.Run, Since: m.Override.Since, Override: m.Override.String()}
		}
	}
}

// giveWay has the states watched without applying them. A plan finds what differs from them, and that is held.
func (w *watch) giveWay(ctx context.Context, states *job.Resident, pass engine.Pass) (ending, error) {
	limited, release := host.StartTimeLimit(ctx, w.Settings.Timeout)
	defer release()
	w.hasRunSinceIdle = true
	settings := w.Settings
	settings.Plan = true
	planned := states.Run(limited, pass, settings, engine.Hooks{Events: func(event.Event) {}})
	switch {
	case host.Stopping(ctx):
		return refused, errDone
	case planned.Dir == "":
		w.refuse(planned.Report.Diagnostics)
		return refused, ErrReported
	case !planned.HasBegun:
		w.refuse(planned.Report.Diagnostics)
		return refused, nil
	}
	w.states = states
	w.ahead = nil
	if err := w.senses.reset(states.CanDrift()); err != nil {
		return gaveWay, err
	}
	var differing []string
	for _, result := range planned.Report.Resources {
		if isDrift(result) || result.Status == event.Deferred || result.Blocked {
			differing = append(differing, result.Address)
		}
	}
	m := w.memory
	m.release(func(_ string, h hold) bool { return h.Override != "" })
	m.holdForOverride(differing)
	// A plan lists a change that several resources need only under the first.
	differing, err := w.check(ctx, w.senses.addresses)
	if err != nil {
		return gaveWay, err
	}
	clear(w.drift)
	m.holdForOverride(differing)
	m.Override.Declared = declaredBy(states)
	m.save()
	m.announce(states)
	w.note(m.Override.String() + "; what differs is left alone and nothing is pruned, " + untilOver)
	return gaveWay, nil
}
