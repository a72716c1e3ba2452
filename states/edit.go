package states

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
	"trueup/states/internal/settings"
)

const maxEditedSize = 64 << 20

// editArgs is the arguments of the types that change part of a file which something else owns.
type editArgs struct {
	// The file. A symlink owned by root is followed. No `file` may declare its content.
	Path string `arg:"path,label,path"`
	// A command that must accept the edited file before it takes the old one's place, as for `file`.
	Check *resource.Program `arg:"validate"`
	// The file's permissions. Without this, it keeps its own; a new file gets "0644", or "0600" if it holds a
	// [secret](promises.md#a-secret-stays-one); and no sensitive value goes into a file that everyone may read.
	Mode *resource.Mode `arg:"mode"`
	readableArg
	// Hide the diff, as for a file that holds secrets. A new file then gets "0600".
	Sensitive bool `arg:"sensitive,early" default:"false"`

	resource.Secrecy
}

// createArg is the argument of an edit that can start a file.
type createArg struct {
	// Make the file, and its directory, if it is missing. Otherwise that is an error.
	Create bool `arg:"create" default:"false"`
}

func (e *editArgs) Traits() resource.Traits { return resource.Traits{Sensitive: e.Sensitive} }

func (e *editArgs) MayExposeSecret() bool { return e.Mode == nil && e.HasSecret() }

// Manages keeps a recursive change from opening a file that has been given a mode or a secret.
func (e *editArgs) Manages(context.Context, *host.Reader) []resource.Managed {
	if e.Mode == nil && !e.Sensitive && !e.HasSecret() {
		return nil
	}
	return []resource.Managed{{Path: e.Path, Own: resource.Presence | resource.SomeContent | resource.Permissions}}
}

// wantLines says that an edit needs its file, and these lines in it.
func (e *editArgs) wantLines(ensure string, all ...string) []resource.Part {
	parts := wantPath(e.Path, ensure)
	for _, line := range all {
		if ensure == present {
			parts = append(parts, resource.Part{Of: resource.Path.Named(e.Path), Name: line})
		}
	}
	return parts
}

// edit returns the edit that rewrite makes. whySecret says why what it adds is a secret, if it is.
func (e *editArgs) edit(summary string, create bool, whySecret string, rewrite func(string) (string, error)) edit {
	planned := edit{path: e.Path, summary: summary, create: create, rewrite: rewrite, mode: e.Mode}
	planned.secret = e.secret(cmp.Or(whySecret, markedIf(e.Sensitive)))
	planned.secret.newOnly = whySecret == "" // the mark is about what the file holds already
	if e.Check != nil {
		planned.check = validateWith(e.Check, e.Sensitive)
	}
	return planned
}

// whyAdded says why the given argument is a secret, unless it only names what is to be removed.
func (e *editArgs) whyAdded(ensure, arg string) string {
	if ensure == absent {
		return ""
	}
	return e.WhySecret(arg)
}

// edit is a change to part of a file.
type edit struct {
	path, summary string
	// rewrite must be idempotent: given its own result, it changes nothing. For a missing file it is given "".
	rewrite func(text string) (string, error)
	// create allows the file to be missing, and mustExist forbids that even if there is nothing to add.
	// With both, a missing file is made even if it stays empty.
	create, mustExist bool
	check             checker
	mode              *resource.Mode
	// owner is whose the file is to be. needsDirectory keeps that from being made for a new one.
	owner          attrs
	needsDirectory bool
	secret         secret
	// wording is as for host.Content.
	wording string
	// rereads has it edit the file as it is by then, for a change that cannot be planned again once it has begun.
	rereads bool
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

// revised is a file as it was read, and what an edit makes of it.
type revised struct {
	old host.Reading
	// new is nil if the edit changes nothing.
	new *host.Content
}

func (e edit) revise(h *host.Reader, path string) (revised, error) {
	have, err := h.Stat(path)
	r := revised{old: host.Reading{Info: have}}
	switch {
	case err != nil:
		return r, err
	case have.Exists() && have.Kind != host.File:
		return r, fmt.Errorf("%s is a %s, not a file", path, have.Kind)
	case have.Size > maxEditedSize:
		return r, fmt.Errorf("%s is larger than %d MiB, the limit for an edit", e.path, maxEditedSize>>20)
	}
	data, err := h.Content(path, have).ReadAll()
	if err != nil {
		return r, err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return r, fmt.Errorf("%s is binary or UTF-16, and cannot be edited as text", e.path)
	}
	if have.Exists() {
		r.old.Content = host.Bytes(data)
	}
	text := string(data)
	edited, err := e.rewrite(text)
	if err != nil {
		return r, fmt.Errorf("edit %s: %w", e.path, err)
	}
	if edited != text || (e.create && e.mustExist && !have.Exists()) {
		r.new = host.Bytes([]byte(edited))
	}
	return r, nil
}

func (e edit) plan(h *host.Reader) ([]resource.Change, error) {
	path, err := h.RealPath(e.path)
	if err != nil {
		return nil, err
	}
	r, err := e.revise(h, path)
	have := r.old.Info
	target := entry{path: path, parents: parentsIf(!e.needsDirectory), attrs: e.owner.withMode(e.mode), secret: e.secret, wording: e.wording}
	switch {
	case err != nil:
		return nil, err
	case !have.Exists() && !e.create && (r.new != nil || e.mustExist):
		requirement := missingPath(path, path+" does not exist; declare what supplies it")
		if !e.mustExist {
			requirement.Problem += ", or set create = true"
		}
		return []resource.Change{{Summary: e.summary, Missing: []resource.Requirement{requirement}}}, nil
	case r.new == nil && have.Exists():
		return one(target.adjust(h, have))
	case r.new == nil:
		return nil, nil
	}
	target, err = target.forContent(h, have)
	if err != nil {
		return nil, err
	}
	if e.prepare != nil {
		target.parents = parentsComeFirst
	}
	file := resource.FileChange{Kind: host.File, Old: r.old.Content, New: r.new, Partial: true}
	summary := target.summary(e.summary, target.attrs.drift(h, have))
	return one(target.change(h, have, summary, file, func(ctx context.Context, w *host.Writer) error {
		if !e.rereads {
			return e.write(ctx, w, target, r)
		}
		return host.UntilFresh(func() error {
			now, err := e.revise(w.Reader, path)
			if err != nil || now.new == nil {
				return err
			}
			return e.write(ctx, w, target, now)
		})
	}))
}

// write fails with host.ErrStale unless the file is still as it was read. The engine then plans again,
// so that the diff and the backup are of what is really replaced.
func (e edit) write(ctx context.Context, w *host.Writer, target entry, r revised) (err error) {
	put := host.Put{Content: r.new, Attrs: target.attrs.Attrs, Over: &r.old}
	if e.prepare != nil && !r.old.Info.Exists() {
		put.Attrs, err = e.prepare(ctx, w)
		if err != nil {
			return err
		}
	}
	if e.check != nil {
		put.Check = func(staged string) error { return e.check(ctx, w.Reader, staged) }
	}
	return w.WriteFile(ctx, target.path, put)
}

// setOrRemove is the summary of an edit.
func setOrRemove(ensure, what string) string {
	if ensure == absent {
		return "remove " + what
	}
	return "set " + what
}

// placement says where new lines go.
type placement struct {
	after, before *regexp.Regexp
	// inSSHD keeps them out of a Match block that they have not asked for.
	inSSHD bool
}

func (p *placement) compile(path, after, before string) error {
	p.inSSHD = settings.FormatOf(path, "") == "sshd"
	var afterErr, beforeErr error
	p.after, afterErr = compilePattern("after", after)
	p.before, beforeErr = compilePattern("before", before)
	return errors.Join(afterErr, beforeErr, atMostOne(given{"after", after != ""}, given{"before", before != ""}))
}

func (p placement) insert(t *lines.Text, added ...string) {
	at := len(t.Lines)
	if p.inSSHD && !slices.ContainsFunc(added, settings.IsMatchLine) {
		at = settings.AboveMatch(t.Lines)
	}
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
