package states

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A command, for what no other type does.
//
// It runs on every apply and counts as a change, unless `creates`, `unless`, `onlyif` or
// `onchanges` holds it back. With `watch` it runs in spite of its guards when a watched resource has
// changed. It has no terminal and cannot prompt. A `timeout` ends its whole process group. Its
// output is shown if it fails, and then the last 30 lines of each stream.
//
// If it has failed, it runs again even if what it left satisfies `creates` or `unless`. If a run is killed, it goes
// on, and the next run waits for it. A process that it starts in the background lives on, and its output is discarded.
//
//	command "make_key" {
//	  run     = "head -c 64 /dev/urandom > /etc/example.key"
//	  creates = "/etc/example.key"
//	}
type command struct {
	resource.HoldsNothing
	process
	// The exit codes that count as success, in place of 0 alone.
	SuccessCodes []int `arg:"success_codes"`
	// Also show its output if it succeeds, up to the last 64 KiB of each stream, and keep that in the
	// history. It has no effect on a command that is sensitive, or has a sensitive value.
	ShowOutput bool `arg:"show_output" default:"false"`
	// A file that its output is added to as it comes, with no secret scrubbed. A new one is "0600".
	Log string `arg:"log,path"`
	// A pattern. Each line of its output that matches becomes a warning, unless it fails.
	WarnOn string `arg:"warn_on"`
	// A pattern. It counts as a change only if its standard output matches. A plan cannot know, and shows one.
	ChangedOn string `arg:"changed_on"`

	warnOn, changedOn *regexp.Regexp
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Implier
	resource.Refresher
	resource.Repeatable
	resource.Fingerprinter
	resource.GuardRunner
	resource.Judge
} = (*command)(nil)

func (c *command) Traits() resource.Traits {
	return resource.Traits{RunsOnRefresh: true, NeedsRunningMachine: c.NeedsMachine, Sensitive: c.Sensitive}
}

func (c *command) Validate(known resource.Known) error {
	var warnErr, changedErr error
	c.warnOn, warnErr = compilePattern("warn_on", c.WarnOn)
	c.changedOn, changedErr = compilePattern("changed_on", c.ChangedOn)
	return errors.Join(warnErr, changedErr, c.process.Validate(known))
}

func (c *command) Manages(context.Context, *host.Reader) []resource.Managed {
	if c.Log == "" {
		return nil
	}
	return []resource.Managed{{Path: c.Log, Own: resource.Relied}}
}

func (c *command) Fingerprint() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, c.Run.String(), c.User, c.Cwd, c.Env, c.Stdin)))
}

func (c *command) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	change := resource.Change{Summary: "run", Text: c.Run.String(), Action: true, Opaque: true, Apply: c.run}
	if c.User != "" {
		change.Summary += " as " + c.User
		found, err := h.LookupUser(ctx, c.User)
		if err != nil {
			return nil, err
		}
		if found == nil {
			change.Missing = append(change.Missing, noAccount(resource.User, c.User))
		}
	}
	if c.Cwd != "" {
		found, err := h.Exists(c.Cwd)
		if err != nil {
			return nil, err
		}
		if !found {
			change.Missing = append(change.Missing, missingPath(c.Cwd, "the working directory "+c.Cwd+" does not exist"))
		}
	}
	return []resource.Change{change}, nil
}

func (c *command) PlanRefresh(ctx context.Context, h *host.Reader, _ []resource.Cause) ([]resource.Change, error) {
	return c.Plan(ctx, h)
}

func (c *command) run(ctx context.Context, w *host.Writer) error {
	cmd := c.command()
	cmd.Log = c.Log
	cmd.Tracked = true
	cmd.Live = true
	cmd.Quiet = c.Sensitive
	if c.warnOn != nil {
		cmd.Limit = 16 << 20
	}
	out, err := w.Run(ctx, cmd)
	if c.ShowOutput && err == nil {
		event.Show(ctx, out.Shown())
	}
	for line := range strings.Lines(out.Stdout + "\n" + out.Stderr) {
		line = strings.TrimSpace(line)
		if c.warnOn != nil && !c.Sensitive && c.warnOn.MatchString(line) {
			event.Warn(ctx, line, "")
		}
	}
	if err != nil {
		return err
	}
	if err := checkCode(out, "the command", c.SuccessCodes); err != nil {
		return err
	}
	if c.changedOn != nil && !c.changedOn.MatchString(out.Stdout) {
		return resource.ErrUnchanged
	}
	return nil
}

func (c *command) Succeeded(code int) bool {
	return checkCode(host.Outcome{Code: code}, "", c.SuccessCodes) == nil
}

// checkCode fails on any exit code other than the given ones, or other than 0 if none is given.
func checkCode(out host.Outcome, what string, codes []int) error {
	switch {
	case slices.Contains(codes, out.Code):
		return nil
	case out.Code == 0 && len(codes) > 0:
		return fmt.Errorf("%s exited with code 0, which is not among success_codes", what)
	}
	return out.Err(what)
}
