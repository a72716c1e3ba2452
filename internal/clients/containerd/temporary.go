package containerd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"trueup/internal/clients/cri"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
)

const startPatience = 2 * time.Minute

// Answers reports whether the daemon serves CRI at a socket.
func Answers(ctx context.Context, socket string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	client, err := cri.Dial(ctx, socket)
	if err != nil {
		return false
	}
	defer client.Close()
	return client.Ready(ctx) == nil
}

// RunFor runs a daemon on the machine's config and data for as long as work takes, as an image needs. It has a socket of its own.
func (d *Daemon) RunFor(ctx context.Context, work func(socket string) error) error {
	dir, err := os.MkdirTemp("", host.TemporaryPrefix)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	release, err := d.Release(ctx)
	if err != nil {
		return err
	}
	s := d.temporarySettings(dir, release)
	config, free, err := host.InMemory(strings.NewReader(s.For(release).Text()))
	if err != nil {
		return err
	}
	defer free()
	command := host.Command{Argv: []string{d.Program, "--config", config, "--log-level", "warn"}}
	command.Env, err = systemd.CommandInFiles(d.host, Unit).Variables(d.host) // its proxy
	if err != nil {
		return err
	}

	life, end := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, err := d.host.Output(life, command)
		end(errors.Join(errors.New("it has ended"), err))
	}()
	defer func() {
		end(nil)
		<-ended
	}()
	for began := time.Now(); !Answers(life, s.Socket()); {
		if host.Sleep(life, 50*time.Millisecond) != nil {
			return fmt.Errorf("start containerd: %w", context.Cause(life))
		}
		if time.Since(began) > startPatience {
			return fmt.Errorf("containerd does not serve CRI after %s", startPatience)
		}
	}
	return work(s.Socket())
}

// temporarySettings are the daemon's own, with all that it listens on in dir.
func (d *Daemon) temporarySettings(dir string, r Release) Settings {
	s := d.Current()
	enableCRI(s)
	for _, table := range []Key{"grpc", "ttrpc", "debug", "metrics", nri, oldCRI} {
		s.Drop(table)
	}
	s[Imports] = ValueOf(d.Judge().imported(s))
	s[State] = ValueOf(filepath.Join(dir, "state"))
	s[Address] = ValueOf(filepath.Join(dir, "sock"))
	s[KeyOf("ttrpc", "address")] = ValueOf(filepath.Join(dir, "ttrpc"))
	s[requiredPlugins] = ValueOf([]string{oldCRI.Name()})
	if r.AtLeast("1.7") {
		s[NRIDisabled] = ValueOf(true)
	}
	return s
}
