package systemd

import (
	"context"
	"fmt"
	"strings"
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
}

// Command looks up how a service is started.
func (c *Client) Command(ctx context.Context, name string) (Command, error) {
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
