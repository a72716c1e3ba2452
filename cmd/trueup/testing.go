package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/spf13/cobra"

	"trueup/internal/event"
	"trueup/internal/job"
	"trueup/internal/ui/report"
)

func testCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test [PATH…]",
		Short: "Run a module's *.test.hcl files",
		Long: `Run a module's *.test.hcl files.

Each test loads the module with its own values and facts, and checks what that declares. Nothing is run
or changed, and no root is needed. PATH is a module's directory, or one file of tests in it.`,
	}
	pattern := cmd.Flags().String("run", "", "only the tests whose names match `PATTERN`")
	asJSON := cmd.Flags().Bool("json", false, "print the results as one JSON document")
	junit := cmd.Flags().String("junit", "", "also write them to `FILE`, as JUnit's XML")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		names, err := regexp.Compile(*pattern)
		if err != nil {
			return fmt.Errorf("--run: %w", err)
		}
		if len(paths) == 0 {
			paths = []string{"."}
		}
		results := job.Test(cmd.Context(), paths, names)
		if *asJSON {
			err = report.JSON(os.Stdout, results)
		} else {
			report.Diagnostics(os.Stderr, results.Diagnostics)
			err = report.Tests(os.Stdout, results)
		}
		if *junit != "" {
			err = errors.Join(err, writeJUnit(*junit, results))
		}
		if err == nil && !results.Success {
			return exitFailure
		}
		return err
	}
	return cmd
}

func writeJUnit(path string, results *event.TestReport) error {
	data, err := report.JUnit(results)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
