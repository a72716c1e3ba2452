package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/packer-plugin-sdk/packer"
)

// guest is the machine that is being built.
type guest struct {
	comm packer.Communicator
	// user is the one that Packer has logged in as.
	user string
	// system is what uname -sm prints.
	system string
	// stage is the temporary directory that trueup is uploaded to.
	stage string
	sudo  bool
}

// openGuest identifies the guest's system, and makes a temporary directory there. If sudo is nil, commands
// go through sudo for every user except root.
func openGuest(ctx context.Context, comm packer.Communicator, sudo *bool) (*guest, error) {
	g := &guest{comm: comm}
	out, err := g.output(ctx, shell(`echo; id -un; id -u; uname -sm; mktemp -d /tmp/trueup-packer.XXXXXX`))
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(out, "\r", "")), "\n")
	if len(lines) < 4 {
		return nil, fmt.Errorf("the guest needs a POSIX shell, and answered %q", out)
	}
	lines = lines[len(lines)-4:] // The login profile may have printed lines before ours.
	g.user = lines[0]
	g.sudo = lines[1] != "0"
	g.system = lines[2]
	g.stage = lines[3]
	if sudo != nil {
		g.sudo = *sudo
	}
	return g, nil
}

// cleanUp removes the temporary directory.
func (g *guest) cleanUp(ctx context.Context) error {
	_, err := g.output(ctx, shell(`rm -rf -- "$1"`, g.stage))
	return err
}

// shell returns a command line that runs a script in /bin/sh, with args as its parameters.
func shell(script string, args ...string) string {
	line := "/bin/sh -c"
	for _, word := range append([]string{script, "trueup"}, args...) {
		line += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return line
}

func (g *guest) asRoot(script string, args ...string) string {
	if g.sudo {
		return "sudo -n " + shell(script, args...)
	}
	return shell(script, args...)
}

// withOneLine returns a command line that reads one line, and pipes it to another command line. With ssh_pty, a
// program that read the terminal itself would never see its end, and sudo may drop what is waiting there.
func withOneLine(command string) string {
	return shell(`read -r line && printf '%s\n' "$line" | ` + command)
}

func (g *guest) output(ctx context.Context, line string) (string, error) {
	var out, errs bytes.Buffer
	cmd := &packer.RemoteCmd{Command: line}
	// RunWithUi, unlike Wait, returns only once all the output has arrived.
	if err := cmd.RunWithUi(ctx, g.comm, &packer.BasicUi{Writer: &out, ErrorWriter: &errs}); err != nil {
		return "", err
	}
	if cmd.ExitStatus() != 0 {
		said := cmp.Or(errs.String(), out.String()) // A terminal has only the one stream.
		return "", fmt.Errorf("a command on the guest exited with code %d: %s", cmd.ExitStatus(), strings.TrimSpace(said))
	}
	return out.String(), nil
}

func (g *guest) upload(binary string) error {
	f, err := os.Open(binary)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		err = g.comm.Upload(g.stage+"/trueup", f, &info)
	}
	if err != nil {
		return fmt.Errorf("upload %s: %w", binary, err)
	}
	return nil
}

// uploadStates sends the states in encrypted form and returns their key, so their secrets never reach the guest's disk.
func (g *guest) uploadStates(states []byte) (string, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	block, err := aes.NewCipher(key)
	if err != nil {
		return "", err
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return "", err
	}
	if err := g.comm.Upload(g.stage+"/states", bytes.NewReader(gcm.Seal(nil, nil, states, nil)), nil); err != nil {
		return "", fmt.Errorf("upload the states: %w", err)
	}
	return hex.EncodeToString(key), nil
}
