package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// start is the flags with which systemd starts a service, and where they come from.
type start struct {
	systemd.Command
	// flags are what the next start would give it, and live what its process has, if there is one.
	flags, live flags
	// variables are those that ExecStart takes flags from, in order, and fileOf the file that each is set in.
	variables []string
	fileOf    map[string]string
	// sourced means that a wrapper reads those files, and not systemd.
	sourced bool
}

// splitVariable is an argument that systemd replaces with the words of a variable.
var splitVariable = lazy.Regexp(`^\$(\w+)$`)

func readStart(ctx context.Context, h *host.Reader, unit string) (start, error) {
	command, err := systemd.For(h).Command(ctx, unit)
	if err != nil {
		return start{}, err
	}
	return expand(h, command, false)
}

// expand works out the flags of a command, from its line and its environment.
func expand(h *host.Reader, command systemd.Command, sourced bool) (start, error) {
	s := start{Command: command, fileOf: map[string]string{}, sourced: sourced}
	env := map[string]string{}
	maps.Copy(env, command.Environment)
	for _, path := range command.EnvironmentFiles {
		text, _, err := readOptional(h, path)
		if err != nil {
			return s, err
		}
		values, _ := systemd.Environment{Text: text, Sourced: sourced}.Parse()
		for name, value := range values {
			env[name] = value
			s.fileOf[name] = path
		}
	}
	var literal []string
	for _, argument := range command.Args {
		match := splitVariable().FindStringSubmatch(argument)
		if match == nil {
			literal = append(literal, os.Expand(argument, func(name string) string { return env[name] }))
			continue
		}
		variable := match[1]
		s.flags = append(s.flags, parseArgv(literal)...)
		s.flags = append(s.flags, parseFlags(systemd.Words(env[variable]), variable)...)
		s.variables = append(s.variables, variable)
		literal = nil
	}
	s.flags = append(s.flags, parseArgv(literal)...)
	s.live = liveFlags(h, command.PID)
	return s, nil
}

// liveFlags returns the flags of a process. They are nil only if it has gone, or is still systemd's
// child, which has its name in brackets until it becomes the program.
func liveFlags(h *host.Reader, pid int) flags {
	line, _ := h.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if len(line) == 0 || line[0] == '(' {
		return nil
	}
	argv := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	return append(flags{}, parseArgv(argv[1:])...)
}

// variablesIn returns the variables that a file sets, or for "" those that no file sets.
func (s start) variablesIn(path string) []string {
	var found []string
	for _, name := range s.variables {
		if s.fileOf[name] == path {
			found = append(found, name)
		}
	}
	return found
}

// inEffect returns the flags of the process, or else those of the next start.
func (s start) inEffect() flags {
	if s.live != nil {
		return s.live
	}
	return s.flags
}

func readOptional(h *host.Reader, path string) (text string, found bool, err error) {
	data, err := h.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	return string(data), err == nil, err
}
