package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/statedir"
)

// writeMetrics replaces the file whole, since Prometheus' textfile collector may read it at any time.
func writeMetrics(outcome engine.Outcome, settings engine.Settings) error {
	return WriteMetrics(settings.MetricsFile, MetricsOf(outcome.Report, isPaused(outcome, settings), time.Now()))
}

// WriteMetrics is for a caller that adds metrics of its own.
func WriteMetrics(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	return host.WriteWhole(path, host.Put{Content: host.Bytes([]byte(text)), Attrs: host.Attrs{Mode: new(host.DefaultFileMode)}})
}

// isPaused ignores errors, since a run that meets one has failed and says so.
func isPaused(outcome engine.Outcome, settings engine.Settings) bool {
	dir, _ := statedir.Choice{Flag: cmp.Or(string(outcome.Dir), settings.StateDir)}.Resolve()
	pause, _ := dir.Paused()
	return pause != nil || outcome.Report.Paused != nil
}

// MetricsOf returns the metrics of a run that ended at the given time.
func MetricsOf(report *event.Report, paused bool, ended time.Time) string {
	var text strings.Builder
	command := fmt.Sprintf("command=%q", report.Command)
	head := func(name, help string) {
		fmt.Fprintf(&text, "# HELP trueup_%[1]s %[2]s\n# TYPE trueup_%[1]s gauge\n", name, help)
	}
	gauge := func(name, help, value string) {
		head(name, help)
		fmt.Fprintf(&text, "trueup_%s{%s} %s\n", name, command, value)
	}
	count := func(status event.Status, n int) {
		fmt.Fprintf(&text, "trueup_resources{%s,status=%q} %d\n", command, status, n)
	}
	stale := slices.ContainsFunc(report.Sources, func(f event.Fetched) bool { return f.Stale != "" })

	gauge("run_success", "Whether the last run succeeded.", zeroOrOne(report.Success))
	gauge("run_timestamp_seconds", "When the last run ended.", fmt.Sprint(ended.Unix()))
	gauge("run_duration_seconds", "How long the last run took.", fmt.Sprintf("%.3f", float64(report.DurationMS)/1000))
	head("resources", "The resources of the last run, by status.")
	count(event.OK, report.Summary.OK)
	count(event.Changed, report.Summary.Changed)
	count(event.Deferred, report.Summary.Deferred)
	count(event.Failed, report.Summary.Failed)
	count(event.Skipped, report.Summary.Skipped)
	gauge("orphans", "How many things are no longer declared, and may still be pruned.", fmt.Sprint(report.Unpruned()))
	gauge("owed", "How many restarts, reboots and other refreshes are still owed.", fmt.Sprint(len(report.Owed)))
	gauge("paused", "Whether the machine is paused.", zeroOrOne(paused))
	gauge("source_stale", "Whether an older copy stood in for a source that is unreachable or was rolled back.", zeroOrOne(stale))
	return text.String()
}

func zeroOrOne(is bool) string {
	if is {
		return "1"
	}
	return "0"
}
