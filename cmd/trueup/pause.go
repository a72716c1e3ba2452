package main

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trueup/internal/event"
	"trueup/internal/mode/push"
	"trueup/internal/ui/report"
)

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause REASON",
		Short: "Hold every apply, push and pull on this machine",
		Long: `Hold every apply, push and pull on this machine, until trueup resume.

A run that is under way finishes its changes in progress and stops. Plans still run. Run it as root: a
pause holds only the runs of whoever made it.`,
		Args: cobra.MinimumNArgs(1),
	}
	stateDir := stateDirFlag(cmd)
	lasts := cmd.Flags().Duration("for", 0, "lift it by itself after this long, such as 2h")
	hosts, asJSON := addPauseFleetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pause := event.Pause{Reason: strings.Join(args, " "), By: cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER")), Since: time.Now()}
		switch {
		case strings.TrimSpace(pause.Reason) == "":
			return errors.New("give a reason, for whoever runs into it")
		case cmd.Flags().Changed("for") && *lasts <= 0:
			return errors.New("--for must be more than zero")
		case *lasts > 0:
			pause.Until = pause.Since.Add(*lasts)
		}
		if hosts.picksHosts() {
			return hosts.ask(push.Errand{Pause: &push.PauseErrand{Reason: pause.Reason, For: *lasts}, StateDir: *stateDir}, *asJSON, pauseTable())
		}
		dir, err := stateDir.Resolve()
		if err != nil {
			return err
		}
		old, err := dir.SetPause(&pause)
		if err != nil {
			return err
		}
		text := "Paused: " + pause.String() + "\n"
		if old != nil {
			text += "This replaces: " + old.String() + "\n"
		}
		if os.Geteuid() != 0 {
			text += "It holds only your own runs. For the machine's, run it as root.\n"
		}
		return say(text)
	}
	return cmd
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resume", Short: "Lift a pause", Args: cobra.NoArgs}
	stateDir := stateDirFlag(cmd)
	hosts, asJSON := addPauseFleetFlags(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		if hosts.picksHosts() {
			return hosts.ask(push.Errand{Resume: true, StateDir: *stateDir}, *asJSON, pauseTable())
		}
		dir, err := stateDir.Resolve()
		if err != nil {
			return err
		}
		old, err := dir.SetPause(nil)
		switch {
		case err != nil:
			return err
		case old == nil && os.Geteuid() != 0:
			return say("You have made no pause. To lift the machine's, run this as root.\n")
		case old == nil:
			return say("There is no pause in " + string(dir) + ".\n")
		}
		return say("Lifted: " + old.String() + "\n")
	}
	return cmd
}

// addPauseFleetFlags adds --json too, which these commands have only for other hosts.
func addPauseFleetFlags(cmd *cobra.Command) (hosts *hostFlags, asJSON *bool) {
	hosts = addFleetFlags(cmd)
	asJSON = hosts.set.Bool("json", false, "with --limit or --inventory, print one JSON document")
	cmd.Flags().AddFlag(hosts.set.Lookup("json"))
	return hosts, asJSON
}

func pauseTable() report.Table {
	return report.Table{Columns: []string{"PAUSE"}, Rows: func(a report.Answer) [][]string {
		var told []string
		if a.Paused != nil {
			told = append(told, "paused: "+a.Paused.String())
		}
		if a.Lifted != nil {
			told = append(told, "lifted: "+a.Lifted.String())
		}
		if told == nil {
			told = []string{"there is no pause"}
		}
		if a.NotRoot {
			told = append(told, "without sudo, this concerns only the runs of the user who logs in")
		}
		return [][]string{{strings.Join(told, "; ")}}
	}}
}
