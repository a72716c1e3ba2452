package main

import (
	"os"

	"github.com/spf13/cobra"

	"trueup/internal/mode/resume"
	"trueup/internal/statedir"
	"trueup/internal/ui/report"
)

// afterRebootCommand is what trueup-resume.service runs.
func afterRebootCommand() *cobra.Command {
	return &cobra.Command{
		Use:    resume.Command + " STATE-DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			spec, settings, err := resume.Take(statedir.Dir(args[0]))
			if err != nil {
				return err
			}
			_, err = run(spec, settings, report.Text(os.Stdout, os.Stderr, false))
			return err
		},
	}
}
