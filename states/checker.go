package states

import (
	"context"
	"fmt"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// checker checks a new file under its temporary name, before it takes the old one's place.
type checker func(ctx context.Context, h *host.Reader, staged string) error

// placeholder matches %s with any quotes of its own, and its escaped form.
var placeholder = lazy.Regexp(`%%s|'%s'|"%s"|%s`)

// validateWith returns a checker that runs a user's command on the staged file. With quiet, its error
// leaves the command's output out.
func validateWith(program *resource.Program, quiet bool) checker {
	return func(ctx context.Context, h *host.Reader, staged string) error {
		cmd := withStagedPath(program.In(host.Command{}), staged)
		cmd.Quiet = quiet
		out, err := h.Run(ctx, cmd)
		if err == nil {
			err = out.Err("validate")
		}
		if err != nil {
			return fmt.Errorf("the new content was refused, and the file is as it was: %w", err)
		}
		return nil
	}
}

// withStagedPath puts a path in the place of each %s of a command, or at its end if it has none.
func withStagedPath(cmd host.Command, staged string) host.Command {
	placed := false
	fill := func(text, with string) string {
		return placeholder().ReplaceAllStringFunc(text, func(match string) string {
			if match == "%%s" {
				return "%s"
			}
			placed = true
			return with
		})
	}
	if cmd.Argv == nil {
		cmd.Script = fill(cmd.Script, host.ShellQuote(staged))
		if !placed {
			cmd.Script = strings.TrimSpace(cmd.Script) + " " + host.ShellQuote(staged)
		}
		return cmd
	}
	var argv []string
	for _, word := range cmd.Argv {
		argv = append(argv, fill(word, staged))
	}
	if !placed {
		argv = append(argv, staged)
	}
	cmd.Argv = argv
	return cmd
}
