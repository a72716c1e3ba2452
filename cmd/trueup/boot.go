package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/event"
	"trueup/internal/mode/boot"
	"trueup/internal/mode/resume"
	"trueup/internal/ui/report"
)

func bootCommand() *cobra.Command {
	cmd := group("boot", "Carry out a cloud machine's user-data, in cloud-init's place")
	cmd.AddCommand(bootRunCommand(), bootStatusCommand(), bootCleanCommand(), bootHoldCommand(), bootAwaitCommand())
	return cmd
}

// group returns a command that only holds subcommands. An unknown subcommand is an error.
func group(name, short string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
}

func bootRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run", Args: cobra.NoArgs, Short: "Run the stages of a boot now",
		Long: `Run the stages of a boot now, on this machine.

A new instance id gets all that a first boot does, new SSH host keys included. To see what user-data
would do, use trueup plan FILE. The network's files are written, and the running network is left alone.`,
	}
	var opts boot.Options
	cmd.Flags().StringVar(&opts.Seed, "seed", "", "take meta-data, user-data and the rest from `DIR`, and ask no platform")
	stage := cmd.Flags().String("stage", "", "run only the stage `NAME`, as its unit does: local, network, config or final; hotplug only updates the network")
	cmd.RunE = func(*cobra.Command, []string) error {
		opts.Stage = cloudconfig.Stage(*stage)
		if *stage != "" && opts.Stage != boot.Hotplug && !slices.Contains(boot.Stages, opts.Stage) {
			return errors.New("--stage is local, network, config or final")
		}
		if info, err := os.Stat(opts.Seed); cmd.Flags().Changed("seed") && (err != nil || !info.IsDir()) {
			return fmt.Errorf("--seed %q is not a directory", opts.Seed)
		}
		return exitFor(follow(report.Text(os.Stdout, os.Stderr, false), 0, func(ctx context.Context, send func(event.Event)) *event.Report {
			opts.Events = send
			return boot.Run(ctx, opts)
		}))
	}
	return cmd
}

// bootHoldCommand and bootAwaitCommand are what the units run to keep the boot's order.
func bootHoldCommand() *cobra.Command {
	return &cobra.Command{Use: "hold", Hidden: true, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return boot.Hold(cmd.Context(), func(reason string) { fmt.Fprintln(os.Stderr, reason) })
	}}
}

func bootAwaitCommand() *cobra.Command {
	return &cobra.Command{Use: "await-services", Hidden: true, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return boot.AwaitServices(cmd.Context())
	}}
}

func bootStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Args: cobra.NoArgs, Short: "Say how far this boot is, and what went wrong"}
	asJSON := cmd.Flags().Bool("json", false, "print it as one JSON document")
	return withStatus(cmd, func(s boot.Status) error {
		if *asJSON {
			return report.JSON(os.Stdout, s)
		}
		text := "status: " + string(s.State) + "\n"
		if s.State == boot.Running {
			text += "stage: " + string(s.Stage) + "\n"
		}
		if s.Source != "" {
			instance := s.InstanceID
			if s.NewInstance {
				instance += " (new)"
			}
			text += "source: " + s.Source + "\ninstance: " + instance + "\n"
		}
		err := say(text)
		report.Diagnostics(os.Stdout, append(s.Errors, s.Warnings...))
		return err
	})
}

// withStatus makes a command show the status, and fail if the boot has. Warnings do not count.
func withStatus(cmd *cobra.Command, show func(boot.Status) error) *cobra.Command {
	wait := cmd.Flags().BoolP("wait", "w", false, "first wait until the boot has ended")
	cmd.RunE = func(*cobra.Command, []string) error {
		read := boot.Current
		if *wait {
			read = boot.Wait
		}
		s, err := read(cmd.Context())
		if err == nil {
			err = show(s)
		}
		if err == nil && s.State == boot.Failed {
			return exitFailure
		}
		return err
	}
	return cmd
}

func bootCleanCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "clean", Args: cobra.NoArgs, Short: "Forget the instance, so that the next boot is a first one"}
	var c boot.Cleaning
	cmd.Flags().BoolVarP(&c.Logs, "logs", "l", false, "also remove the scripts' log")
	cmd.Flags().BoolVarP(&c.Seed, "seed", "s", false, "also remove /var/lib/cloud/seed")
	cmd.Flags().BoolVar(&c.MachineID, "machine-id", false, "also empty /etc/machine-id")
	configs := cmd.Flags().StringSliceP("configs", "c", nil, "with `network` or all, also remove the network's files")
	reboot := cmd.Flags().BoolP("reboot", "r", false, "then reboot")
	cmd.RunE = func(*cobra.Command, []string) error {
		for _, name := range *configs {
			if name == "network" || name == "all" {
				c.Network = true
			} else {
				fmt.Fprintf(os.Stderr, "Warning: --configs %s is not carried out\n", name)
			}
		}
		if err := boot.Clean(c); err != nil || !*reboot {
			return err
		}
		return resume.Reboot()
	}
	return cmd
}
