package states

import (
	"fmt"
	"sync"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// readableArg is the argument of the types that keep a secret from being read by everyone.
type readableArg struct {
	// Treat a file that holds a secret as any other: a new one gets "0644", and one that exists keeps
	// its permissions, even if everyone may read it.
	AllowReadable bool `arg:"allow_readable" default:"false"`
}

// secret says whether an entry's content is one, and what follows for a file that has no declared mode.
type secret struct {
	// why is the reason, worded to follow "since". It is "" for content that is no secret.
	why string
	// readable lets it have the permissions of any other file.
	readable bool
	// newOnly lets it go into a file that exists, whoever may read that.
	newOnly bool
	// advice says what to do about a file that everyone may read, if that is not to declare a mode.
	advice string
}

func (r readableArg) secret(why string) secret { return secret{why: why, readable: r.AllowReadable} }

func markedIf(sensitive bool) string {
	if sensitive {
		return resource.MarkedSensitive
	}
	return ""
}

// forContent returns the entry as it must be when new content is written. A secret makes a new file
// its owner's alone, and is refused for a file that everyone may read.
func (e entry) forContent(h *host.Reader, have host.Info) (entry, error) {
	// An earlier block may have started the file that another puts a secret into.
	started := host.Shared(h, "files that this run starts without a mode", func() *sync.Map { return &sync.Map{} })
	if !have.Exists() && e.attrs.Mode == nil && !e.secret.readable {
		started.Store(e.path, true)
	}
	if e.secret.why == "" || e.secret.readable || (e.attrs.Mode != nil && !e.attrs.modeIsImplied) {
		return e, nil
	}
	if _, isNew := started.Load(e.path); isNew || have.Kind != host.File {
		mode := host.SecretFileMode
		if e.attrs.Mode != nil {
			mode |= *e.attrs.Mode & 0o100
		}
		e.attrs.Mode = &mode
		e.attrs.modeReason = e.secret.why
		return e, nil
	}
	exposed, err := h.EveryoneReads(e.path, have.Mode)
	if err != nil || !exposed || e.secret.newOnly {
		return e, err
	}
	advice := e.secret.advice
	if advice == "" {
		advice = fmt.Sprintf(`set mode = "0600" to close it, or mode = "%04o" if that is meant`, have.Mode)
	}
	return e, &resource.ExposedError{Path: e.path, Why: e.secret.why, Advice: advice}
}

// ownedFile is a file owned by root that a resource writes whole, or removes.
type ownedFile struct {
	path, ensure, text string
	// mode is nil for the usual one, which is narrower if whySecret is set.
	mode      *resource.Mode
	whySecret string
	// wording is the type's own text in the file, beyond managedNotice.
	wording string
	check   checker
}

func (f ownedFile) plan(h *host.Reader) ([]resource.Change, error) {
	have, err := h.Stat(f.path)
	if err != nil {
		return nil, err
	}
	e := entry{path: f.path, label: f.path, parents: makeParents, secret: secret{why: f.whySecret}, wording: managedNotice + f.wording}
	e.attrs = attrs{names: ownership{Owner: "root"}}.withMode(f.mode)
	e.attrs.UID = new(0)
	switch {
	case f.mode != nil:
	case f.whySecret != "":
		e.attrs.Mode = new(host.SecretFileMode)
		e.attrs.modeReason = f.whySecret
	default:
		e.attrs.Mode = new(host.DefaultFileMode)
	}
	if f.ensure == absent && have.Kind != host.Directory {
		return one(e.removal(h, have))
	}
	return one(e.file(h, have, host.Bytes([]byte(f.text)), f.check))
}
