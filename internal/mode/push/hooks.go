package push

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/engine"
	"trueup/internal/host"
	"trueup/internal/statedir"
)

// drain is a host's note that --before-host has run for it, and --after-host has not. It is on the
// host, so that anybody's push finds it. It is a stored format.
type drain struct {
	statedir.Header
	By    string    `json:"by"`
	Since time.Time `json:"since"`
	// Limits are the flags that have limited the run to a part of its states.
	Limits []string `json:"limits,omitempty"`
}

func drainPath(landing string) string { return filepath.Join(landing, "drained.json") }

// readDrain returns nil for a host that is not drained. A note that cannot be read still means that it is.
func readDrain(landing string) *drain {
	var d drain
	if found, err := statedir.Read(drainPath(landing), &d); !found && err == nil {
		return nil
	}
	return &d
}

func forgetDrain(landing string) error { return os.RemoveAll(drainPath(landing)) }

func limitsOf(s engine.Settings) (flags []string) {
	for flag, values := range map[string][]string{"--target ": s.Targets, "--tag ": s.Tags, "--exclude ": s.Exclude} {
		for _, value := range values {
			flags = append(flags, flag+value)
		}
	}
	slices.Sort(flags)
	return flags
}

// runBeforeHost runs --before-host, unless it has run before a reboot.
func (s *session) runBeforeHost(ctx context.Context) error {
	if s.hooked {
		return nil
	}
	s.hooked = true
	if err := s.hook(ctx, "--before-host", s.BeforeHost); err != nil {
		return err
	}
	if s.BeforeHost != "" {
		s.note("making its first change")
	}
	return nil
}

// putBack runs --after-host for a host that has succeeded, if this push or an earlier one has drained it.
func (s *session) putBack(ctx context.Context, first *followUps) error {
	d := s.drain
	limits := limitsOf(s.Settings)
	switch {
	case d == nil:
		return nil
	case s.Settings.Plan || s.AfterHost == "":
		s.warnOfDrain("A push with --after-host puts it back.")
		return nil
	case limits != nil && !slices.Equal(limits, d.Limits):
		s.warnOfDrain("This push is of only a part of the states, so it does not show that the host is well. A push of all puts it back.")
		return nil
	}
	s.drain = nil
	if err := s.hook(ctx, "--after-host", s.AfterHost); err != nil {
		return fmt.Errorf("%w\nThe host has its changes, and the next push that succeeds there runs --after-host again", err)
	}
	const patience = 10 * time.Second // the run may have cut its own connection
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := first.ask(waiting, followUp{PutBack: true})
	if err != nil {
		_, _, err = s.knock(ctx, s.doors()[0], func(time.Time) followUp { return followUp{PutBack: true} })
	}
	if err != nil {
		s.warn("The next push will run --after-host again", "The host could not be told that it has run: "+err.Error())
	}
	return nil
}

func (s *session) warnOfDrain(advice string) {
	s.warn("The host is still drained", fmt.Sprintf("A push by %s ran --before-host for it on %s, and no --after-host has run since. %s",
		s.drain.By, s.drain.Since.Local().Format(time.DateTime), advice))
	s.drain = nil
}

// hook runs one of the user's commands here on the workstation.
func (s *session) hook(ctx context.Context, flag, script string) error {
	if script == "" {
		return nil
	}
	s.note("running " + flag)
	dir, _ := os.Getwd() // without one it starts in /
	h := host.NewReader()
	defer h.Close()
	out, err := h.Run(ctx, host.Command{Script: script, Dir: dir, Env: map[string]string{
		"TRUEUP_HOST": s.host.Name, "TRUEUP_ADDRESS": s.host.Address, "TRUEUP_GROUPS": strings.Join(s.host.Groups, " "),
	}})
	return cmp.Or(err, out.Err(flag))
}
