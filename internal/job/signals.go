package job

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"trueup/internal/host"
)

// Interrupts are the two ways to end a command. Ask makes a stop request: the changes in progress
// finish and no more begin. End cancels those too.
type Interrupts struct {
	Ask, End func()
}

// Listen returns the context of a command. The first Ctrl-C, SIGTERM or SIGHUP asks it to stop and
// calls heard, and the second ends it.
func Listen(parent context.Context, heard func()) (context.Context, Interrupts) {
	ctx, cancel := context.WithCancelCause(parent)
	ctx, ask := host.WithStop(ctx)
	i := Interrupts{Ask: ask}
	i.End = func() {
		i.Ask()
		cancel(errors.New("interrupted twice"))
	}

	// A reader that goes away, as in "trueup apply | head", must not kill us in mid-change.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		<-signals
		i.Ask()
		heard()
		for second := range signals {
			if second != syscall.SIGHUP { // a terminal that closes may send more than one
				i.End()
				signal.Stop(signals)
			}
		}
	}()
	return ctx, i
}
