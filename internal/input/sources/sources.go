// Package sources fetches states that are named by a URL, from git or as an archive, and remembers
// what each revision has done to this machine. In its directory:
//
//	KEY/REVISION/        the files of one revision, which never change
//	KEY/REVISION.signed  its signatures, if a run has demanded them
//	KEY/memo.json        which one was good, which have changed the machine since, and which was rolled back
package sources

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/statedir"
)

const (
	// A revision that is neither in use nor in the memo goes after a day, and a source that nothing names after a month.
	revisionAge = 24 * time.Hour
	sourceAge   = 30 * revisionAge
)

// unreachable is a failure to get an answer, as against an answer that is wrong.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// Store holds the fetched states of one command.
type Store struct {
	// Dir is where revisions are kept. Prepare, if set, is called before anything is written there.
	Dir     string
	Prepare func() error
	// ReadOnly puts what Dir lacks in a temporary directory, until Close.
	ReadOnly bool
	// FallBack lets the revision that last changed the machine stand in. RetryRolledBack forgets that one was rolled back.
	FallBack, RetryRolledBack bool

	// Note, if set, is told of each module that has been found.
	Note func(Located)

	// signers is set by LocateSigned.
	signers *signers

	mu      sync.Mutex
	scratch string
	used    []*checkout
}

// checkout is the revision of a source that this command uses.
type checkout struct {
	address
	event.Fetched
	dir, warning string
	memo         memo
	// fullRef is the full name of the branch or tag that a repository has for the ref.
	fullRef string
	// isNew means that this run has changed a machine that was at another revision.
	isNew bool
	// signers is nil unless it must be signed. proof is set once a fetch has found that it is.
	signers *signers
	proof   *proof
}

// origin is a kind of source.
type origin interface {
	// latest names the revision that the source has now. It may be "" if only a fetch can tell.
	latest(ctx context.Context) (string, error)
	// fetch fills an empty directory, and names the revision that it got.
	fetch(ctx context.Context, dir, latest string) (string, error)
}

// Locate returns the directory or file that a source names, and the top of the checkout that this is in.
func (s *Store) Locate(ctx context.Context, source, checksum string) (path, top string, err error) {
	path, top, err = s.locate(ctx, source, checksum, false)
	if err == nil && s.Note != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.Note(Located{Source: source, Checksum: checksum, Path: path, Top: top})
	}
	return path, top, err
}

// Located is a source, and what Locate has returned for it.
type Located struct{ Source, Checksum, Path, Top string }

func (s *Store) locate(ctx context.Context, source, checksum string, isRoot bool) (path, top string, err error) {
	a, err := parse(source, checksum)
	if err != nil {
		return "", "", fmt.Errorf("the source %s: %w", a, err)
	}
	c, err := s.use(ctx, a, isRoot)
	if err != nil {
		return "", "", err
	}
	top = c.dir
	// Release archives keep all in one directory, named for their version.
	base := top
	if entries, _ := os.ReadDir(top); a.isArchive && len(entries) == 1 && entries[0].IsDir() {
		if _, err := os.Stat(filepath.Join(top, a.subdir)); a.subdir == "" || err != nil {
			base = filepath.Join(top, entries[0].Name())
		}
	}
	path = filepath.Join(base, a.subdir)
	if _, err := os.Stat(path); err != nil {
		return "", "", fmt.Errorf("%s has no %s in its revision %.12s", a, a.subdir, c.Revision)
	}
	return path, top, nil
}

// use returns the command's one checkout of a source.
func (s *Store) use(ctx context.Context, a address, isRoot bool) (*checkout, error) {
	signers, err := s.signersFor(a, isRoot)
	if err != nil {
		return nil, err
	}
	for _, c := range s.inUse() {
		if c.key() == a.key() {
			return c, nil
		}
	}
	c := &checkout{address: a, Fetched: event.Fetched{URL: a.String()}, signers: signers}
	if err := s.obtain(ctx, c); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used = append(s.used, c)
	return c, nil
}

func (s *Store) obtain(ctx context.Context, c *checkout) (err error) {
	c.memo, err = s.readMemo(c)
	if err != nil {
		return err
	}
	h := host.NewReader()
	defer h.Close()
	var from origin = repository{c, h}
	if c.isArchive {
		from = archive{c.address, h}
	}
	latest, err := from.latest(ctx)
	if err == nil && !s.take(ctx, c, latest) {
		err = s.download(ctx, c, from, latest)
	}
	_, down := errors.AsType[unreachable](err)
	latest = c.Revision
	standIn, why := c.memo.standIn()
	switch {
	case down && ctx.Err() == nil && s.FallBack && s.take(ctx, c, standIn):
		c.Stale = "unreachable"
		c.warning = fmt.Sprintf("%s cannot be reached, so this run has %.12s, which %s.\n%v", c.URL, c.Revision, why, err)
	case err != nil:
		return fmt.Errorf("fetch %s: %w", c.URL, err)
	case latest != c.memo.RolledBack || !s.FallBack || s.RetryRolledBack:
	case standIn == latest: // it has been tried again since, and has changed the machine
	case s.take(ctx, c, standIn):
		c.Stale = "rolled_back"
		c.warning = fmt.Sprintf("%s is at %.12s, which was rolled back here, so this run has %.12s, which %s. --retry-rolled-back tries it again.", c.URL, latest, c.Revision, why)
	default:
		return fmt.Errorf("%s is at %.12s, which was rolled back here, and no earlier revision has applied well; mend it, or try it again with --retry-rolled-back", c.URL, latest)
	}
	return nil
}

// take uses a revision that is kept already, if it is, and if it is signed as it must be.
func (s *Store) take(ctx context.Context, c *checkout, revision string) bool {
	dir := filepath.Join(s.Dir, c.key(), revision)
	if _, err := os.Stat(dir); revision == "" || err != nil || !c.isVouchedFor(ctx, dir) {
		return false
	}
	if now := time.Now(); !s.ReadOnly {
		_ = os.Chtimes(dir, now, now)
		_ = os.Chtimes(filepath.Dir(dir), now, now) // at worst it is fetched again
	}
	c.dir = dir
	c.Revision = revision
	return true
}

func (s *Store) download(ctx context.Context, c *checkout, from origin, latest string) (err error) {
	dir := s.Dir
	if s.ReadOnly {
		dir, err = s.Scratch()
	} else if s.Prepare != nil {
		err = s.Prepare()
	}
	home := filepath.Join(dir, c.key())
	if err != nil {
		return err
	}
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(home, "partial-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	c.Revision, err = from.fetch(ctx, partial, latest)
	if err != nil {
		return err
	}
	// It may be all that there is to go by after a power cut.
	if !s.ReadOnly {
		if err := syncTree(partial); err != nil {
			return err
		}
	}
	c.dir = filepath.Join(home, c.Revision)
	if err := os.Rename(partial, c.dir); err != nil && !errors.Is(err, fs.ErrExist) { // another run may have been quicker
		return err
	}
	if c.proof != nil {
		return statedir.Write(c.dir+proofSuffix, c.proof)
	}
	return nil
}

func syncTree(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return statedir.Sync(path)
	})
}

// inUse returns the revisions in use. A load that a stop request has left behind may still add to them.
func (s *Store) inUse() []*checkout {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// Describe adds the revisions in use to a report, with a warning for each that is not its source's latest.
func (s *Store) Describe(report *event.Report) {
	for _, c := range s.inUse() {
		report.Sources = append(report.Sources, c.Fetched)
		if c.warning != "" {
			report.Diagnostics = append(report.Diagnostics, diag.Diagnostic{Severity: diag.Warning, Summary: "An older copy of the states is used", Detail: c.warning})
		}
	}
}

// Scratch returns a private directory that lasts until Close.
func (s *Store) Scratch() (_ string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scratch == "" {
		s.scratch, err = os.MkdirTemp("", "trueup-sources")
	}
	return s.scratch, err
}

// Close removes what was fetched only for this command, and what has long been of no use.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scratch != "" {
		_ = os.RemoveAll(s.scratch)
	}
	if s.ReadOnly || s.used == nil {
		return
	}
	prune(s.Dir, sourceAge)
	for _, c := range s.used {
		kept := append([]string{"memo.json", c.Revision, c.memo.Good, c.memo.RolledBack}, c.memo.Unfinished...)
		for _, revision := range slices.Clone(kept[1:]) {
			kept = append(kept, revision+proofSuffix)
		}
		prune(filepath.Dir(s.memoPath(c)), revisionAge, kept...)
	}
}

// prune gives up in silence: what stays does no harm, and the next run tries again.
func prune(dir string, age time.Duration, except ...string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > age && !slices.Contains(except, entry.Name()) {
			// It must not be found half gone under its own name.
			doomed := filepath.Join(dir, "gone-"+entry.Name())
			if os.Rename(filepath.Join(dir, entry.Name()), doomed) == nil {
				_ = os.RemoveAll(doomed)
			}
		}
	}
}
