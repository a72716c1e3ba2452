package salt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/fetch"
	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Salt keeps crontabs, hosts, repositories and the like in a layout of its own, which no HCL type writes. A step is a block
// that plans such a change in Go. Unlike a state that is worked out in its turn, it sees what a plan's earlier
// changes would do, and so is not deferred. It cannot be imported: an import uses the nearest HCL type.

const stepType = "salt_step"

// planner returns the changes of a step, as a resource's Plan does.
type planner func(ctx context.Context, h *host.Reader) ([]resource.Change, error)

type stepBlock struct {
	Number int `arg:"step,required"`

	run *currentTurn
}

func (b *stepBlock) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return b.run.steps[b.Number](ctx, h)
}

// addStep adds a block that plans with the given function. It is only for a translation that runs here.
func (s *state) addStep(plan planner) *hcl.Block {
	run := s.current
	if !slices.ContainsFunc(s.Types, func(kind *resource.Type) bool { return kind.Name == stepType }) {
		kind := resource.Define[stepBlock](stepType)
		plain := kind.New
		kind.New = func() resource.Binding {
			binding := plain()
			binding.Resource().(*stepBlock).run = run
			return binding
		}
		s.Types = append(s.Types, kind)
	}
	run.steps = append(run.steps, plan)
	return s.add(stepType, "").Set("step", hcl.Int(len(run.steps)-1)).Set("shared", "true")
}

// addRewrite adds a step that edits one file.
func (s *state) addRewrite(path string, rewrite func(text string) string) *hcl.Block {
	return s.addStep(func(_ context.Context, h *host.Reader) ([]resource.Change, error) {
		return textEdit{path: path, rewrite: rewrite}.plan(h)
	})
}

// textEdit changes a file, which keeps its owner and mode, or makes it. A missing file's text is "".
type textEdit struct {
	path    string
	rewrite func(text string) string
	// isPrivate lets only root read a new file.
	isPrivate, hidesDiff bool
	// removesEmpty removes the file if nothing is left of it.
	removesEmpty bool
}

func (e textEdit) plan(h *host.Reader) ([]resource.Change, error) {
	path, err := h.RealPath(e.path)
	if err != nil {
		return nil, err
	}
	have, err := h.Stat(path)
	if err != nil {
		return nil, err
	}
	text, err := readIfAny(h, path)
	edited := e.rewrite(text)
	if err != nil || edited == text {
		return nil, err
	}
	old := host.Reading{Info: have}
	put := host.Put{Content: host.Bytes([]byte(edited)), Over: &old}
	if have.Exists() {
		old.Content = host.Bytes([]byte(text))
	} else if e.isPrivate {
		put.Attrs.Mode = new(host.SecretFileMode)
	}
	file := resource.FileChange{Path: path, Kind: host.File, Attrs: put.Attrs, Old: old.Content, New: put.Content, Partial: true}
	change := resource.Change{Summary: "update " + e.path, Apply: func(ctx context.Context, w *host.Writer) error {
		if err := w.MkdirAll(filepath.Dir(path)); err != nil {
			return err
		}
		return w.WriteFile(ctx, path, put)
	}}
	if edited == "" && e.removesEmpty {
		file = resource.FileChange{Path: path, Kind: host.Absent}
		change = resource.Change{Summary: "remove " + e.path, Apply: func(_ context.Context, w *host.Writer) error { return w.Remove(path) }}
	}
	if e.hidesDiff {
		file.New = nil
	}
	change.Files = []resource.FileChange{file}
	return []resource.Change{change}, nil
}

// planEdits plans each of some edits, which must be of different files.
func planEdits(h *host.Reader, edits ...textEdit) (all []resource.Change, _ error) {
	for _, e := range edits {
		changes, err := e.plan(h)
		if err != nil {
			return nil, err
		}
		all = append(all, changes...)
	}
	return all, nil
}

// removalOf returns the edit that removes a file.
func removalOf(path string) textEdit {
	return textEdit{path: path, rewrite: func(string) string { return "" }, removesEmpty: true}
}

func readIfAny(h *host.Reader, path string) (string, error) {
	data, err := h.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

// linesOf returns the lines of a text without their ends, and textOf puts them together again.
func linesOf(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

func textOf(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

// byLines makes a rewrite of a function that edits lines. A text whose lines stay is left as it is.
func byLines(edit func(lines []string) []string) func(string) string {
	return func(text string) string {
		if edited := edit(linesOf(text)); !slices.Equal(edited, linesOf(text)) {
			return textOf(edited)
		}
		return text
	}
}

// download returns a small file from a server.
func download(ctx context.Context, h *host.Reader, url string) ([]byte, error) {
	data, err := fetch.Client{Host: h, Retries: 2, Stall: time.Minute}.Bytes(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", fetch.Show(url), err)
	}
	return data, nil
}
