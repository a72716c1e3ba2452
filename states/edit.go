package states

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

const maxEditedSize = 64 << 20

// editArgs is the arguments of the types that change part of a file which something else owns.
type editArgs struct {
	// The file. A symlink owned by root is followed. No `file` may declare its content.
	Path string `arg:"path,label,path"`
	// A command that must accept the edited file before it takes the old one's place, as for `file`.
	Check *resource.Program `arg:"validate"`
	// Hide the diff, as for a file that holds secrets.
	Sensitive bool `arg:"sensitive,early" default:"false"`
}

// createArg is the argument of an edit that can start a file.
type createArg struct {
	// Make the file, and its directory, if it is missing. Otherwise that is an error.
	Create bool `arg:"create" default:"false"`
}

func (e *editArgs) Traits() resource.Traits { return resource.Traits{Sensitive: e.Sensitive} }

func (e *editArgs) edit(summary string, create bool, rewrite func(string) (string, error)) edit {
	planned := edit{path: e.Path, summary: summary, create: create, rewrite: rewrite}
	if e.Check != nil {
		planned.check = validateWith(e.Check, e.Sensitive)
	}
	return planned
}

// edit is a change to part of a file.
type edit struct {
	path, summary string
	// rewrite must be idempotent: given its own result, it changes nothing. For a missing file it is given "".
	rewrite func(text string) (string, error)
	// create allows the file to be missing, and mustExist forbids that even if there is nothing to add.
	create, mustExist bool
	check             checker
	// prepare readies the place for a new file, and returns its attributes.
	prepare func(ctx context.Context, w *host.Writer) (host.Attrs, error)
}

// byLine makes a rewrite out of a function that edits lines.
func byLine(change func(*lines.Text) error) func(string) (string, error) {
	return func(text string) (string, error) {
		t := lines.Split(text)
		err := change(t)
		return t.String(), err
	}
}

func (e edit) apply(content *host.Content) (edited string, changed bool, err error) {
	if content != nil && content.Size > maxEditedSize {
		return "", false, fmt.Errorf("%s is larger than %d MiB, the limit for an edit", e.path, maxEditedSize>>20)
	}
	data, err := content.ReadAll()
	if err != nil {
		return "", false, err
	}
	if strings.ContainsRune(string(data), 0) {
		return "", false, fmt.Errorf("%s is binary or UTF-16, and cannot be edited as text", e.path)
	}
	edited, err = e.rewrite(string(data))
	if err != nil {
		return "", false, fmt.Errorf("edit %s: %w", e.path, err)
	}
	return edited, edited != string(data), nil
}

func (e edit) plan(h *host.Reader) ([]resource.Change, error) {
	path, err := h.RealPath(e.path)
	if err != nil {
		return nil, err
	}
	have, err := h.Stat(path)
	if err != nil {
		return nil, err
	}
	if have.Exists() && have.Kind != host.File {
		return nil, fmt.Errorf("%s is a %s, not a file", path, have.Kind)
	}
	old := h.Content(path, have)
	edited, changed, err := e.apply(old)
	switch {
	case err != nil:
		return nil, err
	case old == nil && !e.create && (changed || e.mustExist):
		requirement := missingPath(path, path+" does not exist; declare what supplies it")
		if !e.mustExist {
			requirement.Problem += ", or set create = true"
		}
		return []resource.Change{{Summary: e.summary, Missing: []resource.Requirement{requirement}}}, nil
	case !changed:
		return nil, nil
	}
	target := entry{path: path, parents: makeParents}
	if e.prepare != nil {
		target.parents = parentsComeFirst
	}
	file := resource.FileChange{Kind: host.File, Old: old, New: host.Bytes([]byte(edited)), Partial: true}
	return one(target.change(h, have, e.summary, file, func(ctx context.Context, w *host.Writer) error { return e.write(ctx, w, path) }))
}

// write edits the file as it is by now, under a lock, so that no other resource's edit is lost.
func (e edit) write(ctx context.Context, w *host.Writer, path string) error {
	lock := host.Shared(w.Reader, path, func() *sync.Mutex { return &sync.Mutex{} })
	lock.Lock()
	defer lock.Unlock()
	have, err := w.Stat(path)
	if err != nil {
		return err
	}
	edited, changed, err := e.apply(w.Content(path, have))
	if err != nil || !changed {
		return err
	}
	put := host.Put{Content: host.Bytes([]byte(edited))}
	if e.prepare != nil && !have.Exists() {
		put.Attrs, err = e.prepare(ctx, w)
		if err != nil {
			return err
		}
	}
	if e.check != nil {
		put.Check = func(staged string) error { return e.check(ctx, w.Reader, staged) }
	}
	return w.WriteFile(ctx, path, put)
}

// setOrRemove is the summary of an edit.
func setOrRemove(ensure, what string) string {
	if ensure == absent {
		return "remove " + what
	}
	return "set " + what
}

// placement says where new lines go.
type placement struct{ after, before *regexp.Regexp }

func (p *placement) compile(after, before string) error {
	var afterErr, beforeErr error
	p.after, afterErr = compilePattern("after", after)
	p.before, beforeErr = compilePattern("before", before)
	return errors.Join(afterErr, beforeErr, atMostOne(given{"after", after != ""}, given{"before", before != ""}))
}

func (p placement) insert(t *lines.Text, added ...string) {
	at := len(t.Lines)
	for i, line := range t.Lines {
		if p.after != nil && p.after.MatchString(line) {
			at = i + 1
		} else if p.before != nil && p.before.MatchString(line) {
			at = i
			break
		}
	}
	t.Replace(at, at, added...)
}
