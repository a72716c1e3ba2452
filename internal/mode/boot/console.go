package boot

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"trueup/internal/host"
)

const (
	consolePath = "/dev/console"
	// consolePatience is enough for the host keys on a slow serial line.
	consolePatience = 10 * time.Second
)

// writeConsole gives up on a console that takes no text, and when the boot is told to stop. Opening and closing
// a terminal can block too, and no deadline covers those, so the attempt is left behind.
func writeConsole(ctx context.Context, path, text string) error {
	ctx, stop := host.UntilStopped(ctx)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, consolePatience)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		console, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOCTTY, 0)
		if err == nil {
			_, err = console.WriteString(text)
			err = errors.Join(err, console.Close())
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return &os.PathError{Op: "write", Path: path, Err: ctx.Err()}
	}
}
