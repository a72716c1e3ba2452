package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/mode/push"
	"trueup/internal/review"
	"trueup/internal/ui/report"
)

// reviewFlags are those with which a plan is saved, or a run is held to one.
type reviewFlags struct {
	out, expect string
	confirm     bool
}

func addReviewFlags(cmd *cobra.Command) *reviewFlags {
	f := &reviewFlags{}
	flags := cmd.Flags()
	flags.StringVar(&f.expect, "expect", "", "fail with nothing changed unless the changes are those of the plan in `FILE`")
	if cmd.Name() != "apply" {
		flags.StringVar(&f.out, "out", "", "save the plan in `FILE`, for trueup show and --expect")
		check := cmd.PreRunE
		// It goes before anything can fail, or a pipeline would take it for the plan of this run.
		cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
			if f.out != "" && f.expect == "" {
				err = review.Discard(f.out)
			}
			if err != nil || check == nil {
				return err
			}
			return check(cmd, args)
		}
	}
	if cmd.Name() != "plan" {
		flags.BoolVar(&f.confirm, "confirm", false, "show the plan and ask, and then apply just that")
	}
	return f
}

func (f *reviewFlags) isGiven() bool { return *f != reviewFlags{} }

// open checks the flags, and returns the key and the plan that is expected. Either may be missing.
func (f *reviewFlags) open(plan bool) (key review.Key, expected *review.File, err error) {
	switch {
	case !f.isGiven():
		return "", nil, nil
	case f.out != "" && !plan:
		return "", nil, errors.New("--out saves a plan, so it needs --plan")
	case f.out != "" && f.expect != "":
		return "", nil, errors.New("give --out or --expect, not both")
	case f.confirm && (plan || f.expect != ""):
		return "", nil, errors.New("--confirm makes a plan of its own and applies it, so it takes neither --plan nor --expect")
	case f.confirm && !term.IsTerminal(int(os.Stdin.Fd())):
		return "", nil, errors.New("--confirm needs a terminal to ask at; without one, save a plan with --out and apply it with --expect")
	case f.confirm: // the plan never leaves this process, and neither does its key
		return review.NewKey(), nil, nil
	}
	key, err = review.GivenKey()
	if err == nil && f.expect != "" {
		expected, err = review.Read(f.expect)
	}
	return key, expected, err
}

// runReviewed is run, with whatever the review flags ask for.
func runReviewed(spec job.Spec, settings engine.Settings, flags *runFlags, f *reviewFlags) (*event.Report, error) {
	if !f.isGiven() {
		return run(spec, settings, flags.reporter())
	}
	key, expected, err := f.open(settings.Plan)
	if err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	settings.Review = &engine.Review{Host: hostname, Key: key.For(hostname)}
	switch {
	case f.out != "":
		return savePlan(spec, settings, flags.reporter(), func(saved *event.SavedPlan) error { return review.NewFile(saved).Write(f.out) })
	case f.confirm:
		settings.Review.Expect, err = confirmHere(spec, settings, flags)
	default:
		settings.Review.Expect, err = expected.Machine(hostname)
	}
	if err != nil {
		return nil, err
	}
	settings.Review.Key = key.For(settings.Review.Expect.Host)
	return run(spec, settings, flags.reporter())
}

// savePlan plans, and gives the plan to keep if it has succeeded.
func savePlan(spec job.Spec, settings engine.Settings, reporter report.Reporter, keep func(*event.SavedPlan) error) (*event.Report, error) {
	result, err := follow(reporter, settings.Timeout, func(ctx context.Context, send func(event.Event)) *event.Report {
		result := job.Run(ctx, spec, settings, engine.Hooks{Events: send})
		saved := result.Saved
		result.Saved = nil
		if !result.Success {
			return result
		}
		if err := keep(saved); err != nil {
			result.Fail("The plan is not saved", err)
		}
		return result
	})
	return result, exitFor(result, err)
}

// planOnly returns the settings of the plan that comes before a question.
func planOnly(settings engine.Settings) engine.Settings {
	settings.Plan = true
	settings.MetricsFile = ""
	return settings
}

// asking returns where the plan for a question goes: to the terminal, and not among JSON.
func (f *runFlags) asking() io.Writer {
	if f.json || f.events || !term.IsTerminal(int(os.Stdout.Fd())) {
		return os.Stderr
	}
	return os.Stdout
}

func confirmHere(spec job.Spec, settings engine.Settings, flags *runFlags) (plan *event.SavedPlan, err error) {
	result, err := savePlan(spec, planOnly(settings), report.Text(flags.asking(), os.Stderr, flags.verbose), func(saved *event.SavedPlan) error {
		plan = saved
		return nil
	})
	if err != nil || !result.HasChanges() {
		return plan, err
	}
	return plan, ask()
}

// ask returns nil if the user says yes.
func ask() error {
	ctx, _ := job.Listen(context.Background(), func() {})
	fmt.Fprint(os.Stderr, "\nApply this plan? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of the input is no yes
		answers <- line
	}()
	select {
	case line := <-answers:
		if slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line))) {
			return nil
		}
	case <-host.Stopped(ctx):
	}
	return errors.New("the plan was not confirmed, so nothing was changed")
}

// pushReviewed is pushAndReport, with whatever the review flags ask for.
func pushReviewed(opts push.Options, flags *runFlags, f *reviewFlags) (*report.Fleet, error) {
	key, expected, err := f.open(opts.Settings.Plan)
	if err != nil {
		return nil, err
	}
	if f.isGiven() {
		opts.Review = &push.Review{Key: key, Expect: expected}
	}
	if f.out != "" {
		opts.Review.Keep = func(saved *review.File) error { return saved.Write(f.out) }
	}
	if !f.confirm {
		return pushAndReport(opts, flags, os.Stdout)
	}
	planning := opts
	planning.Settings = planOnly(opts.Settings)
	planning.Review = &push.Review{Key: key, Keep: func(saved *review.File) error {
		opts.Review.Expect = saved
		return nil
	}}
	fleet, err := pushAndReport(planning, &runFlags{verbose: flags.verbose}, flags.asking())
	if err == nil && fleet.Success && fleet.HasChanges() {
		err = ask()
	}
	if err != nil || !fleet.Success {
		return fleet, err
	}
	return pushAndReport(opts, flags, os.Stdout)
}

func showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show FILE",
		Short: "Print a plan that --out has saved",
		Args:  cobra.ExactArgs(1),
	}
	format := cmd.Flags().String("format", "text", "`text`, markdown for a pull request, or json")
	asJSON := cmd.Flags().Bool("json", false, "the same as --format json")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		file, err := review.Read(args[0])
		switch {
		case err != nil:
			return err
		case *asJSON || *format == "json":
			return report.JSON(os.Stdout, file)
		case *format == "markdown":
			return say(report.SavedMarkdown(file))
		case *format == "text":
			return say(report.StyleFor(os.Stdout).Saved(file))
		}
		return fmt.Errorf("--format is text, markdown or json, not %s", *format)
	}
	return cmd
}
