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
	// system is what uname -sm prints, and stage the directory that we upload to.
	system, stage string
	sudo          bool
}

// meet looks at the guest, and makes a directory there. With a nil sudo, it is used for any user but root.
func meet(ctx context.Context, comm packer.Communicator, sudo *bool) (*guest, error) {
	g := &guest{comm: comm}
	out, err := g.output(ctx, shell(`echo; id -u; uname -sm; mktemp -d /tmp/trueup-packer.XXXXXX`))
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(out, "\r", "")), "\n")
	if len(lines) < 3 {
		return nil, fmt.Errorf("the guest needs a POSIX shell, and answered %q", out)
	}
	lines = lines[len(lines)-3:] // a profile may have spoken first
	g.sudo, g.system, g.stage = lines[0] != "0", lines[1], lines[2]
	if sudo != nil {
		g.sudo = *sudo
	}
	return g, nil
}

func (g *guest) leave(ctx context.Context) error {
	_, err := g.output(ctx, shell(`rm -rf -- "$1"`, g.stage))
	return err
}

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
	// This, unlike Wait, returns only once all the output has come.
	if err := cmd.RunWithUi(ctx, g.comm, &packer.BasicUi{Writer: &out, ErrorWriter: &errs}); err != nil {
		return "", err
	} else if cmd.ExitStatus() != 0 {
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
