package systemd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

const journalLines = 15

var (
	troubleWords = lazy.Regexp(`level=(warning|error|fatal)`)
	unknownKey   = lazy.Regexp(`(?m)^(/.*?:\d+): Unknown (?:key|lvalue|section)`)
)

// logged returns the lines since a moment that fit journalctl's arguments, or "" if they cannot be had.
func (c *Client) logged(ctx context.Context, since time.Time, args ...string) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, _ = c.host.Run(ctx, host.Tool("journalctl", "--sync")) // at worst the last lines are missing
	// With --since, some versions take --lines from the start.
	from := fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000)
	cmd := host.Tool(append([]string{"journalctl", "--quiet", "--no-pager", "--no-hostname", from}, args...)...)
	cmd.Limit = 64 << 10
	text, err := c.host.Output(ctx, cmd)
	if err != nil {
		return ""
	}
	return strings.TrimSpace(text)
}

// WarnOfUnknown passes on the lines of these files that systemd has ignored since a moment. It
// gives only their places, since their text may be part of a secret.
func (c *Client) WarnOfUnknown(ctx context.Context, paths []string, since time.Time) {
	if running, _ := Running(c.host); !running || paths == nil { // this is only advice
		return
	}
	args := []string{"--output=cat"}
	for _, path := range paths {
		args = append(args, "CONFIG_FILE="+path)
	}
	for _, match := range unknownKey().FindAllStringSubmatch(c.logged(ctx, since, args...), -1) {
		event.Warn(ctx, match[1]+": systemd does not know this key or section, and ignores it", "")
	}
}

// Journal returns the last of what a unit has logged since a moment, ready to end an error with.
func (c *Client) Journal(ctx context.Context, name string, since time.Time) string {
	text := c.logged(ctx, since, "--unit="+name)
	if text == "" {
		return ""
	}
	lines := slices.Compact(strings.Split(text, "\n"))
	// A daemon that goes on without a part of itself says so early, and then talks of other things.
	last := lastOf(lines, journalLines)
	var trouble []string
	for _, line := range lines[:len(lines)-len(last)] {
		if troubleWords().MatchString(line) {
			trouble = append(trouble, line)
		}
	}
	return "\n" + strings.Join(slices.Concat(lastOf(trouble, journalLines/2), last), "\n")
}

func lastOf(lines []string, count int) []string { return lines[max(len(lines)-count, 0):] }
