package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"trueup/internal/lang/lazy"
)

// sshKey matches a private key in any PEM form, or a public key or a certificate, which picks a key of the agent.
var sshKey = lazy.Regexp(`(?m:^-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----)|\A(\s*#.*\n)*\s*[\w@.-]+[ \t]+AAAA[\w+/]{16}`)

// refuseNonKeys checks each -i. ssh passes over a file that is no key, and to Ansible the flag names
// the inventory, so the command would otherwise go to the hosts of another one.
func refuseNonKeys(cmd *cobra.Command) error {
	files, _ := cmd.Flags().GetStringArray("identity-file") // a command without the flag has none
	for _, file := range files {
		if err := checkKey(expandTilde(file)); err != nil {
			return fmt.Errorf("-i takes an SSH key, and %s %w; for an inventory, give --inventory %s", file, err, file)
		}
	}
	return nil
}

func checkKey(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return errors.New("does not exist")
	case err != nil:
		return fmt.Errorf("cannot be read: %w", err)
	case info.IsDir():
		return errors.New("is a directory")
	case info.Mode()&os.ModeNamedPipe != 0:
		return errors.New("is a pipe, which ssh cannot read for each login")
	case path == os.DevNull: // the usual way to turn off ssh's default keys
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 1<<16))
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	if !sshKey().Match(text) {
		return errors.New("is not one")
	}
	return nil
}

// expandTilde reads ~ and ~NAME as ssh does, for a path that no shell has expanded.
func expandTilde(path string) string {
	first, rest, _ := strings.Cut(path, "/")
	name, hasTilde := strings.CutPrefix(first, "~")
	if !hasTilde {
		return path
	}
	account, err := user.Current()
	if name != "" {
		account, err = user.Lookup(name)
	}
	if err != nil {
		return path
	}
	return filepath.Join(account.HomeDir, rest)
}
