package systemd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"

	"trueup/internal/host"
)

// Command is how a service is started.
type Command struct {
	// Program and Args are those of ExecStart, with $VARIABLES not yet expanded. Program is empty without a unit.
	Program string
	Args    []string
	// Environment is what the unit itself sets. Its EnvironmentFiles override that, and a later
	// file overrides an earlier one.
	Environment      map[string]string
	EnvironmentFiles []string
	// PID is the main process's id, or 0 if none runs.
	PID int
	// Before has the program and the arguments of each ExecStartPre.
	Before [][]string
	// OwnView means that it runs as another user or sees other files, so what we can read says nothing of it.
	OwnView bool
}

// Command looks up how a service is started.
func (c *Client) Command(ctx context.Context, name string) (Command, error) {
	if running, err := Running(c.host); err != nil || !running {
		return CommandInFiles(c.host, name), err
	}
	p, err := c.properties(ctx, name, "Service")
	if err != nil {
		return Command{}, fmt.Errorf("ask systemd how %s is started: %w", name, err)
	}
	command := Command{Environment: map[string]string{}, PID: int(property[uint32](p, "MainPID"))}
	// D-Bus gives a struct as a list of its fields: here the program, its argv, and more.
	for _, start := range property[[][]any](p, "ExecStart") {
		if argv, _ := start[1].([]string); len(argv) > 0 {
			command.Program, _ = start[0].(string)
			command.Args = argv[1:]
		}
	}
	for _, start := range property[[][]any](p, "ExecStartPre") {
		program, _ := start[0].(string)
		if argv, _ := start[1].([]string); len(argv) > 0 {
			command.Before = append(command.Before, append([]string{program}, argv[1:]...))
		}
	}
	for _, name := range []string{"User", "RootDirectory", "RootImage"} {
		command.OwnView = command.OwnView || property[string](p, name) != ""
	}
	for _, name := range []string{"BindPaths", "BindReadOnlyPaths", "LoadCredential", "LoadCredentialEncrypted"} {
		command.OwnView = command.OwnView || len(property[[][]any](p, name)) > 0
	}
	for _, entry := range property[[]string](p, "Environment") {
		name, value, _ := strings.Cut(entry, "=")
		command.Environment[name] = value
	}
	for _, file := range property[[][]any](p, "EnvironmentFiles") {
		path, _ := file[0].(string)
		command.EnvironmentFiles = append(command.EnvironmentFiles, path)
	}
	return command, nil
}

// Variables returns the environment that the next start will have.
func (c Command) Variables(h *host.Reader) (map[string]string, error) {
	env := map[string]string{}
	maps.Copy(env, c.Environment)
	for _, path := range c.EnvironmentFiles {
		data, err := h.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		values, _ := Environment{Text: string(data)}.Parse()
		maps.Copy(env, values)
	}
	return env, nil
}

// Arguments returns Args as the next start will expand them.
func (c Command) Arguments(h *host.Reader) ([]string, error) {
	env, err := c.Variables(h)
	if err != nil {
		return nil, err
	}
	var args []string
	for _, arg := range c.Args {
		name, splits := strings.CutPrefix(arg, "$")
		if !splits || strings.HasPrefix(name, "{") {
			args = append(args, os.Expand(arg, func(name string) string { return env[name] }))
			continue
		}
		for _, word := range Words(env[name]) {
			args = append(args, Unquote(word))
		}
	}
	return args, nil
}
