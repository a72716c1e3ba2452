package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/job"
	"trueup/internal/mode/push"
	"trueup/internal/statedir"
	"trueup/internal/ui/report"
)

// historyDirFlag is stateDirFlag, which also respects the state_dir of the states in the working directory.
func historyDirFlag(cmd *cobra.Command) func() (statedir.Dir, error) {
	choice := stateDirFlag(cmd)
	return func() (statedir.Dir, error) {
		src := job.NewSource(".")
		src.Inputs.Environ = job.Environ()
		states := engine.Inspect(src)
		if states.StateDirUnknown && !choice.IsMade() {
			return "", errors.New("the state_dir of the states in this directory cannot be read, and trueup validate says why; name it with --state-dir")
		}
		choice.Declared = states.StateDir
		return choice.Resolve()
	}
}

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [RUN]",
		Short: "List this machine's runs and what each changed, or show one with its diffs",
		Args:  cobra.MaximumNArgs(1),
	}
	stateDir := historyDirFlag(cmd)
	flags := cmd.Flags()
	all := flags.Bool("all", false, "also list the runs that changed nothing")
	asJSON := flags.Bool("json", false, "print one JSON document")
	hosts := addFleetFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if hosts.picksHosts() {
			return historyOfHosts(hosts, &push.HistoryErrand{Run: argOr(args, 0, ""), All: *all}, *asJSON)
		}
		dir, err := stateDir()
		if err != nil {
			return err
		}
		runs, err := engine.ListRuns(dir, argOr(args, 0, ""), *all)
		if err != nil {
			return err
		}
		if *asJSON {
			return report.JSON(os.Stdout, struct {
				FormatVersion int           `json:"format_version"`
				Runs          []engine.Past `json:"runs"`
			}{event.FormatVersion, runs})
		}
		if len(runs) == 0 {
			return say("No run in " + string(dir) + " has changed anything.\n")
		}
		var texts []string
		for _, past := range slices.Backward(runs) {
			texts = append(texts, describePast(past, len(args) == 1))
		}
		return say(strings.Join(texts, "\n"))
	}
	return cmd
}

func historyOfHosts(hosts *hostFlags, e *push.HistoryErrand, asJSON bool) error {
	stateDir, err := hosts.stateDir()
	if err != nil {
		return err
	}
	table := report.Table{Columns: []string{"RUN", "SUMMARY", "CHANGES"}, Rows: historyRows}
	if e.Run != "" {
		table.Details = func(a report.Answer) string {
			if len(a.Runs) == 0 {
				return ""
			}
			return describePast(a.Runs[0], true)
		}
	}
	return hosts.ask(push.Errand{History: e, StateDir: stateDir}, asJSON, table)
}

// historyRows has a row for each run, the latest last, with the first of its changes.
func historyRows(a report.Answer) (rows [][]string) {
	for _, past := range slices.Backward(a.Runs) {
		head, lines := summarizePast(past, false)
		if len(lines) > 2 {
			lines = []string{lines[0], fmt.Sprintf("and %d more", len(lines)-1)}
		}
		rows = append(rows, []string{past.ID, head, strings.Join(lines, "; ")})
	}
	return rows
}

// describePast lists the first of a run's changes, or with whole all of them, with diffs and output.
func describePast(p engine.Past, whole bool) string {
	const listed = 10
	head, lines := summarizePast(p, whole)
	if !whole && len(lines) > listed+1 {
		lines = append(lines[:listed:listed], fmt.Sprintf("and %d more", len(lines)-listed))
	}
	return report.Printable(strings.Join(append([]string{p.ID + "  " + head}, lines...), "\n  ")) + "\n"
}

// summarizePast returns a line about a run, and the lines of all its changes.
func summarizePast(p engine.Past, whole bool) (string, []string) {
	head := "cut off, or under way"
	lines := p.Paths
	if r := p.Report; r != nil {
		head = fmt.Sprintf("%s %s: %d changed, %d failed", r.Command, p.States, r.Summary.Changed, r.Summary.Failed)
		lines = nil
		for _, result := range r.Resources {
			lines = append(lines, describeResult(result, whole)...)
		}
	}
	if p.PushedBy != "" {
		head += "; pushed by " + p.PushedBy
	}
	if p.Commit != "" {
		head += "; commit " + p.Commit
	}
	if p.Modified {
		head += ", with uncommitted changes"
	}
	if p.Damage != "" {
		head += "; its record is damaged"
		lines = append([]string{p.Damage}, lines...)
	}
	if p.UndoneBy != "" {
		head += "; undone"
	}
	return head, lines
}

func describeResult(result event.Result, whole bool) (lines []string) {
	indent := func(text string) string { return strings.ReplaceAll(text, "\n", "\n    ") }
	for _, change := range result.Changes {
		lines = append(lines, result.Address+": "+change.Summary)
		if whole && change.Diff != "" {
			lines = append(lines, "  "+indent(strings.TrimSuffix(change.Diff, "\n")))
		}
	}
	problem, _, _ := strings.Cut(result.Error, "\n")
	switch {
	case problem != "" && whole:
		return append(lines, result.Address+" failed: "+indent(result.Error))
	case problem != "":
		return append(lines, result.Address+" failed: "+strings.TrimSuffix(problem, ":"))
	case !whole || result.Output == nil:
		return lines
	case len(result.Changes) == 0:
		lines = append(lines, result.Address+": no change")
	}
	for _, stream := range []string{result.Output.Stdout, result.Output.Stderr} {
		for line := range strings.Lines(stream) {
			lines = append(lines, "  | "+strings.TrimRight(line, "\r\n"))
		}
	}
	return lines
}
