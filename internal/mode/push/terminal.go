package push

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
)

const (
	// TerminalCommand is the hidden command that the bootstrap starts if sudo wants a terminal.
	TerminalCommand = "push-terminal"
	// terminalNote is a file in the user's landing, which says that this host's sudo has wanted one.
	terminalNote = "sudo-wants-terminal"
)

// WithTerminal runs a command with a controlling terminal of its own, and returns its exit code. dir is
// the private directory that the bootstrap has put this binary in.
//
// The command keeps our standard streams. So no byte of a push passes through the terminal, to be echoed
// or altered, and the end of the connection is no hangup that would kill a change in progress.
func WithTerminal(dir string, argv []string) (int, error) {
	_ = os.WriteFile(filepath.Join(dir, terminalNote), nil, 0o600) // without it, sudo is asked again
	removeOldBinaries(dir)

	master, terminal, err := openTerminal()
	if err != nil {
		return 0, fmt.Errorf("make a terminal for sudo, which wants one (requiretty): %w", err)
	}
	defer master.Close()
	defer terminal.Close()
	// To die of a write to a connection that has been cut would hang up on the command.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		_, _ = io.Copy(os.Stderr, master) // sudo and PAM write some of their messages there
		_, _ = io.Copy(io.Discard, master)
	}()

	const terminalFD = 3
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{terminal}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: terminalFD}
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}

// removeOldBinaries does for the user's landing what a run does for root's.
func removeOldBinaries(dir string) {
	self, _ := os.Executable()
	entries, _ := os.ReadDir(filepath.Join(dir, "bin"))
	for _, entry := range entries {
		if path := filepath.Join(dir, "bin", entry.Name()); path != self && isUnused(path) {
			_ = os.Remove(path) // the next push tries again
		}
	}
}
