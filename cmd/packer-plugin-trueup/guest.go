package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/packer-plugin-sdk/packer"
)

// guest is the machine that is being built.
type guest struct {
	comm packer.Communicator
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
	out, err := g.output(ctx, shell(`echo; id -u; uname -sm; mktemp -d /tmp/trueup-packer.XXXXXX`))
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(out, "\r", "")), "\n")
	if len(lines) < 3 {
		return nil, fmt.Errorf("the guest needs a POSIX shell, and answered %q", out)
	}
	lines = lines[len(lines)-3:] // The login profile may have printed lines before ours.
	g.sudo = lines[0] != "0"
	g.system = lines[1]
	g.stage = lines[2]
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

func (g *guest) output(ctx context.Context, line string) (string, error) {
	var out, errs bytes.Buffer
	cmd := &packer.RemoteCmd{Command: line}
	// RunWithUi, unlike Wait, returns only once all the output has arrived.
	if err := cmd.RunWithUi(ctx, g.comm, &packer.BasicUi{Writer: &out, ErrorWriter: &errs}); err != nil {
		return "", err
	}
	if cmd.ExitStatus() != 0 {
		return "", fmt.Errorf("a command on the guest exited with code %d: %s", cmd.ExitStatus(), strings.TrimSpace(errs.String()))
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
