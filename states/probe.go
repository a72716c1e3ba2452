package states

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"trueup/internal/host"
	"trueup/internal/resource"
)

const maxProbeOutput = 4 << 20

// A command that reads something at run time, for other resources to use.
//
// It also runs in a plan, so it must change nothing. A plan defers it while something that it
// requires has changes pending. If any of its arguments is sensitive, so is what it prints.
//
//	probe "init" {
//	  run = ["readlink", "/proc/1/exe"]
//	}
//
//	file "/etc/init-path" {
//	  content = "${probe.init.stdout}\n"
//	}
type probe struct {
	resource.HoldsNothing
	process
	// Take any exit code as an answer, rather than as a failure.
	AllowFailure bool `arg:"allow_failure" default:"false"`

	// Its standard output, without the newlines at the end. At most 4 MiB of UTF-8.
	Stdout string `out:"stdout"`
	// Its standard error, without the newlines at the end.
	Stderr string `out:"stderr"`
	// Its exit code.
	ExitCode int `out:"exit_code"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.GuardRunner
} = (*probe)(nil)

func (p *probe) Traits() resource.Traits {
	return resource.Traits{Observes: true, NeedsRunningMachine: p.NeedsMachine, Sensitive: p.Sensitive}
}

func (p *probe) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	cmd := p.command()
	cmd.Limit = maxProbeOutput
	cmd.Quiet = p.Sensitive
	out, err := h.Run(ctx, cmd)
	switch {
	case err != nil:
		return nil, err
	case out.Code != 0 && !p.AllowFailure:
		return nil, out.Err("the probe")
	case out.Cut:
		return nil, fmt.Errorf("the probe printed more than %d MiB", maxProbeOutput>>20)
	case !utf8.ValidString(out.Stdout):
		return nil, errors.New("the probe printed bytes that are not UTF-8; pipe them through base64")
	}
	p.Stdout = strings.TrimRight(out.Stdout, "\n")
	p.ExitCode = out.Code
	p.Stderr = strings.ToValidUTF8(strings.TrimRight(out.Stderr, "\n"), "\ufffd")
	return nil, nil
}
