package job

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/engine"
	"trueup/internal/event"
)

// writeMetrics replaces the file whole, since Prometheus' textfile collector may read it at any time.
func writeMetrics(s Settings, report *event.Report) error {
	var text strings.Builder
	command := fmt.Sprintf("command=%q", report.Command)
	head := func(name, help string) {
		fmt.Fprintf(&text, "# HELP trueup_%[1]s %[2]s\n# TYPE trueup_%[1]s gauge\n", name, help)
	}
	gauge := func(name, help, value string) {
		head(name, help)
		fmt.Fprintf(&text, "trueup_%s{%s} %s\n", name, command, value)
	}
	flag := map[bool]string{false: "0", true: "1"}
	dir, _ := engine.StateDir(s.StateDir) // a run without one has failed, and says so
	pause, _ := engine.Paused(dir)        // likewise

	gauge("run_success", "Whether the last run succeeded.", flag[report.Success])
	gauge("run_timestamp_seconds", "When the last run ended.", fmt.Sprint(time.Now().Unix()))
	gauge("run_duration_seconds", "How long the last run took.", fmt.Sprintf("%.3f", float64(report.DurationMS)/1000))
	head("resources", "The resources of the last run, by status.")
	sum := report.Summary
	for i, status := range []event.Status{event.OK, event.Changed, event.Deferred, event.Failed, event.Skipped} {
		fmt.Fprintf(&text, "trueup_resources{%s,status=%q} %d\n", command, status, []int{sum.OK, sum.Changed, sum.Deferred, sum.Failed, sum.Skipped}[i])
	}
	gauge("owed", "How many restarts, reboots and other refreshes are still owed.", fmt.Sprint(len(report.Owed)))
	gauge("paused", "Whether the machine is paused.", flag[pause != nil || report.Paused != nil])
	gauge("source_stale", "Whether an older copy stood in for a source that is unreachable or was rolled back.",
		flag[slices.ContainsFunc(report.Sources, func(f event.Fetched) bool { return f.Stale != "" })])

	if err := os.MkdirAll(filepath.Dir(s.MetricsFile), 0o755); err != nil {
		return err
	}
	if info, err := os.Lstat(s.MetricsFile); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	file, err := os.CreateTemp(filepath.Dir(s.MetricsFile), ".trueup-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.WriteString(text.String())
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), s.MetricsFile)
}
