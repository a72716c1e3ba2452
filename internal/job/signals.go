package job

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Interrupts turns requests to stop into a channel and a context. At the first, the changes in hand
// finish and no more begin. The second ends those too.
type Interrupts struct {
	Stop <-chan struct{}
	// Ask makes the first request, and End the second.
	Ask, End func()
}

// Listen takes Ctrl-C, SIGTERM and SIGHUP for such requests, and calls heard at the first signal.
func Listen(heard func()) (context.Context, Interrupts) {
	ctx, cancel := context.WithCancelCause(context.Background())
	stop := make(chan struct{})
	i := Interrupts{Stop: stop, Ask: sync.OnceFunc(func() { close(stop) })}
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
