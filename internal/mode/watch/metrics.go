package watch

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/job"
)

// tally is what the metrics tell.
type tally struct {
	// full is the latest full run, without its resources, and fullEnded when it ended.
	full      *event.Report
	fullEnded time.Time

	repaired, failed int
	lastRepair       time.Time

	drifted, held, fights, unwatched int
	paused, statesBroken, overridden bool
}

func (t tally) String() string {
	var text strings.Builder
	text.WriteString(job.MetricsOf(t.full, t.paused, t.fullEnded))
	head := func(name, kind, help string) {
		fmt.Fprintf(&text, "# HELP trueup_watch_%[1]s %[3]s\n# TYPE trueup_watch_%[1]s %[2]s\n", name, kind, help)
	}
	gauge := func(name, help string, value int) {
		head(name, "gauge", help)
		fmt.Fprintf(&text, "trueup_watch_%s %d\n", name, value)
	}
	head("repairs_total", "counter", "The repairs since the watch started, by result.")
	fmt.Fprintf(&text, "trueup_watch_repairs_total{result=\"repaired\"} %d\n", t.repaired)
	fmt.Fprintf(&text, "trueup_watch_repairs_total{result=\"failed\"} %d\n", t.failed)
	gauge("last_repair_timestamp_seconds", "When the last repair ended, or 0.", int(max(t.lastRepair.Unix(), 0)))
	gauge("drifted", "How many resources are known not to be as declared.", t.drifted)
	gauge("held", "How many resources are left alone after an undo, a rollback or an apply that the watch gives way to.", t.held)
	gauge("fights", "How many resources something else keeps changing.", t.fights)
	gauge("unwatched_directories", "How many directories inotify cannot watch.", t.unwatched)
	flag := func(name, help string, isSet bool) {
		value := 0
		if isSet {
			value = 1
		}
		gauge(name, help, value)
	}
	flag("states_broken", "Whether the states fail to load, so that the last good ones stand in.", t.statesBroken)
	flag("overridden", "Whether the watch gives way to an apply of a part of its states, or of other states or values.", t.overridden)
	return text.String()
}

// writeMetrics replaces the file if it would be different.
func (w *watch) writeMetrics() {
	if w.tally.full == nil && w.tally.paused {
		w.noteFullRun(w.Settings.Refuse(diag.Failure("Paused", errors.New(w.waiting))))
	}
	if w.Settings.MetricsFile == "" || w.tally.full == nil { // until then, those of the last run stand
		return
	}
	w.tally.drifted = len(w.drift)
	w.tally.statesBroken = w.faults != nil
	w.tally.fights = 0
	for _, b := range w.backoffs {
		if b.isReported && !b.isCalm(time.Now()) {
			w.tally.fights++
		}
	}
	if w.memory != nil {
		w.tally.held = len(w.memory.Holds)
		if o := w.memory.Override; o == nil || o.Declared != "" { // or it is yet to be judged
			w.tally.overridden = o != nil
		}
	}
	w.tally.unwatched = len(w.senses.files.Unwatched())
	if text := w.tally.String(); text != w.metrics {
		w.metrics = text
		if err := job.WriteMetrics(w.Settings.MetricsFile, text); err != nil {
			w.metrics = ""
			w.warnOnce(warning("Cannot write the metrics", w.Settings.MetricsFile+": "+err.Error()))
		}
	}
}
