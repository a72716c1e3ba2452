package states

import (
	"context"
	"errors"
	"io/fs"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// applyFunc does the work of a change.
type applyFunc = func(context.Context, *host.Writer) error

// one turns a planner's change, or its nil for none, into what Plan returns.
func one(change *resource.Change, err error) ([]resource.Change, error) {
	if change == nil || err != nil {
		return nil, err
	}
	return []resource.Change{*change}, nil
}

// steps collects the changes of a resource that has several, and the first error in planning them.
type steps struct {
	changes []resource.Change
	err     error
}

func (s *steps) add(changes []resource.Change, err error) {
	s.changes = append(s.changes, changes...)
	if s.err == nil {
		s.err = err
	}
}

func (s *steps) then(change resource.Change) { s.changes = append(s.changes, change) }

func (s *steps) result() ([]resource.Change, error) { return s.changes, s.err }

// toolChange is a change that one of the system's programs makes.
func toolChange(summary string, argv ...string) resource.Change {
	return resource.Change{Summary: summary, Apply: func(ctx context.Context, w *host.Writer) error { return runTool(ctx, w, argv...) }}
}

// liveChange is a toolChange that leaves no trace in the machine's files.
func liveChange(summary string, argv ...string) resource.Change {
	change := toolChange(summary, argv...)
	change.NeedsRunningMachine = true
	return change
}

func runTool(ctx context.Context, w *host.Writer, argv ...string) error {
	_, err := w.Output(ctx, host.Tool(argv...))
	return err
}

func missingPath(path, problem string) resource.Requirement {
	return resource.Requirement{Thing: resource.Path.Named(path), Problem: problem}
}

// missingProgram names a program that is not installed, and the package that usually has it.
func missingProgram(h *host.Reader, program, packageName string) []resource.Requirement {
	if h.Has(program) {
		return nil
	}
	problem := program + " is not installed; declare the package " + packageName
	return []resource.Requirement{{Thing: resource.Package.Named(packageName), Problem: problem}}
}

// readText returns what one of the system's files holds, or "" if there is none.
func readText(h *host.Reader, path string) (string, error) {
	data, err := h.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return string(data), err
}

func readSource(source *resource.Source) ([]byte, error) {
	content, err := source.Content()
	if err != nil {
		return nil, err
	}
	return content.ReadAll()
}
