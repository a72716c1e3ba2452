package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/mode/push"
	"trueup/internal/ui/report"
)

func ownedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "owned [PATH]",
		Short: "List what each set of states manages on this machine, or say which block manages a path",
		Args:  cobra.MaximumNArgs(1),
	}
	stateDir := historyDirFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one JSON document")
	hosts := addFleetFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		path := argOr(args, 0, "")
		if hosts.picksHosts() {
			return ownedOnHosts(hosts, path, *asJSON)
		}
		dir, err := stateDir()
		if err == nil && path != "" {
			path, err = filepath.Abs(path)
		}
		if err != nil {
			return err
		}
		owned, err := engine.OwnedAt(dir, path)
		if err != nil {
			return err
		}
		if *asJSON {
			return report.JSON(os.Stdout, struct {
				FormatVersion int                 `json:"format_version"`
				Owned         []engine.Possession `json:"owned"`
			}{event.FormatVersion, owned})
		}
		if len(owned) == 0 {
			return say("No run in " + string(dir) + " owns anything.\n")
		}
		return say(describeOwned(owned))
	}
	return cmd
}

func describeOwned(owned []engine.Possession) string {
	var out strings.Builder
	for i, p := range owned {
		if i == 0 || owned[i-1].States != p.States {
			out.WriteString(report.Printable(p.States) + "\n")
		}
		out.WriteString(report.Printable(fmt.Sprintf("  %s: %s (%s)", p.Address, strings.TrimPrefix(p.Thing, "path "), notesOn(p))) + "\n")
	}
	return out.String()
}

func notesOn(p engine.Possession) string {
	notes := []string{string(p.Provenance)}
	if !p.Declared {
		notes = append(notes, "no longer declared")
	}
	if p.Kept {
		notes = append(notes, "kept")
	}
	if p.File != "" {
		notes = append(notes, fmt.Sprintf("%s:%d", p.File, p.Line))
	}
	return strings.Join(notes, ", ")
}

func ownedOnHosts(hosts *hostFlags, path string, asJSON bool) error {
	stateDir, err := hosts.stateDir()
	if err := cmp.Or(err, checkHostPaths(path)); err != nil {
		return err
	}
	rows := func(a report.Answer) (rows [][]string) {
		for _, p := range a.Owned {
			rows = append(rows, []string{p.States, p.Address, strings.TrimPrefix(p.Thing, "path "), notesOn(p)})
		}
		return rows
	}
	table := report.Table{Columns: []string{"STATES", "ADDRESS", "THING", "NOTES"}, Rows: rows}
	return hosts.ask(push.Errand{Owned: &push.OwnedErrand{Path: path}, StateDir: stateDir}, asJSON, table)
}

func disownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "disown ADDRESS|PATH...",
		Short: "Leave what a block or a module has managed on this machine for good, so that it is never pruned",
		Long: `Leave what a block or a module has managed on this machine for good, so that it is never pruned.

An absolute path names the things at that path. With --states alone, all that is known of that set of
states is dropped: do that for states that will not run here again.`,
	}
	stateDir := historyDirFlag(cmd)
	var what engine.Disowning
	cmd.Flags().StringVar(&what.States, "states", "", "only of the states with this `NAME` or place, as trueup owned lists them")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && what.States == "" {
			return errors.New("give an address, a path or --states; trueup owned lists them")
		}
		what.What = append(what.What, args...)
		dir, err := stateDir()
		if err != nil {
			return err
		}
		waiting := event.Listener{Note: func(message string) { fmt.Fprintln(os.Stderr, message) }}
		left, err := engine.Disown(event.WithListener(cmd.Context(), waiting), dir, what)
		if err != nil {
			return err
		}
		return say("Disowned:\n" + describeOwned(left))
	}
	return cmd
}
