package states

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"trueup/internal/clients/fetch"
	"trueup/internal/clients/unpack"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// The contents of a tar or zip archive, in a directory.
//
// A tar may be plain, or in gzip, bzip2, xz or zstd; of xz's filters, those for ARM64 and RISC-V are not read. A compressed file
// that is no tar, such as `tool.gz`, gives the file `tool`, which is executable if it is a program or a script. Files get the times that
// the archive has for them. They are compared by content, so a new
// archive with the same names is extracted and a changed or deleted file comes back. While they are
// right, no request is made. Files that only an earlier archive of the same `name` and `path` had
// are removed; anything else in the directory stays. An archive with an entry or a link that
// leads outside the directory is refused as a whole. Nothing is made setuid, or writable by others.
//
// A path that another resource declares is left to that one. A file that another only edits, or gives
// an owner or a mode, is extracted once for each new archive, and when it is missing. `owner` and `group`
// go to the archive's files and to the directories that it has made, but never to a system directory.
//
//	archive "/opt/tool" {
//	  url              = "file:///srv/releases/tool.tar.gz"
//	  checksum         = "file:///srv/releases/SHA256SUMS"
//	  strip_components = 1
//	}
type archive struct {
	// The directory to extract into. It is made if it is missing.
	Path string `arg:"path,label,path"`
	// What tells this archive from others in the same directory.
	Name string `arg:"name,label"`
	// With `"absent"`, what was extracted is removed, and the directories that it made, if that leaves them empty.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// A local archive, in place of `url`.
	Source *resource.Source `arg:"source,early"`
	remote
	// How many leading names to drop from each path, as tar does.
	StripComponents int `arg:"strip_components" default:"0"`
	// Globs of the paths to take, after stripping. One that names a directory takes all in it.
	Include []string `arg:"include"`
	// Globs of paths that are neither extracted nor removed, after stripping. One with no `/` matches a
	// name at any depth, and one that names a directory leaves out all in it.
	Exclude []string `arg:"exclude"`
	// The most that it may expand to.
	MaxSize resource.Size `arg:"max_size" default:"10G"`
	ownership
	byName

	fetched  *fetched
	declared resource.Declared
	// planned is the listing that Plan has last gone by, which in a plan is not stored.
	planned atomic.Pointer[archiveMemo]
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Implier
	resource.Preparer
	resource.Supplier
} = (*archive)(nil)

func (a *archive) Validate(known resource.Known) error {
	if err := errors.Join(checkGlobs("include", a.Include), checkGlobs("exclude", a.Exclude)); err != nil {
		return err
	}
	if a.Source != nil && a.hasSumsURL() {
		return resource.BadArg("checksum", "with source, it cannot be a URL")
	}
	mustFetch := a.Ensure == present && a.Source == nil
	return errors.Join(
		a.remote.validate(known, mustFetch),
		a.byName.validate(known),
		atMostOne(given{"url", len(a.URL) > 0}, given{"source", a.Source != nil}),
		needed(known, a.Ensure, given{"url", len(a.URL) > 0 || a.Source != nil}),
	)
}

func (a *archive) Relations(resource.Known) resource.Relations {
	r := resource.Relations{
		Wants:  wantPath(a.Path, a.Ensure),
		Claims: []resource.Claim{{Thing: resource.Archive.Named(a.Name).In(a.Path)}},
		Offers: []resource.Thing{resource.Path.Named(a.Path)}, Removal: a.Ensure == absent,
		Needs: slices.Concat(a.ownership.needs(), a.remote.needs(), sourceNeed(a.Source),
			[]resource.Need{{Thing: resource.Path.Named(a.Path), Why: "destination"}, mountNeed(a.Path)}),
	}
	if a.Ensure == absent || a.Clean == "top" || a.Clean == "directory" {
		r.Sweep.Arg = "path"
	}
	return r
}

func (a *archive) SetDeclared(declared resource.Declared) { a.declared = declared }

func (a *archive) Manages(ctx context.Context, _ *host.Reader) []resource.Managed {
	memo := a.planned.Load()
	if memo == nil {
		stored, _ := resource.Recall[archiveMemo](ctx, a.memoKey())
		memo = &stored
	}
	if a.Ensure == absent {
		return nil
	}
	own := resource.Presence | a.aspects(nil)
	found := map[string]bool{}
	for _, dir := range memo.Found {
		found[dir] = true
	}
	managed := []resource.Managed{{Path: a.Path, Own: own, Below: resource.Presence}}
	if found["."] {
		managed[0].Own = resource.Presence
	}
	for _, e := range slices.Concat(memo.Entries, memo.Leftovers) {
		m := resource.Managed{Path: filepath.Join(a.Path, e.Path), Own: own, Top: a.Path}
		if e.Kind != host.Directory && !a.goesByName() {
			m.Own |= resource.Content | resource.Permissions
		} else if found[e.Path] {
			m.Own = resource.Presence
		}
		managed = append(managed, m)
	}
	return managed
}

func (a *archive) Supplied(ctx context.Context, _ *host.Reader) (resource.Origins, error) {
	memo, err := resource.Recall[archiveMemo](ctx, a.memoKey())
	origins := resource.Origins{Digest: memo.Digest, Path: a.Path}
	if len(a.URL) > 0 {
		origins.URL = fetch.Show(a.URL[0])
	}
	for _, e := range memo.Entries {
		origins.Files = append(origins.Files, filepath.Join(a.Path, e.Path))
	}
	return origins, err
}

// Prepare fetches and lists a new archive. Only then can Plan say which files change, and have them backed up.
func (a *archive) Prepare(ctx context.Context, w *host.Writer) error {
	if err := a.forgetIfRefetched(ctx, w); err != nil {
		return err
	}
	listed := false
	memo, _, err := a.listing(ctx, w.Reader, func() (*host.Content, error) {
		listed = true
		return a.open(ctx, w)
	})
	if a.Source != nil && errors.Is(err, fs.ErrNotExist) {
		return nil // Plan reports it
	}
	if err != nil || !listed {
		return err
	}
	if err := resource.Remember(ctx, a.memoKey(), &memo); err != nil {
		return err
	}
	if a.goesByName() {
		if changes, err := a.planByName(ctx, w.Reader, memo); err != nil || len(changes) > 0 {
			return nil //nolint:nilerr // Plan reports it
		}
		return a.noteExtracted(ctx, memo)
	}
	x, err := a.compare(ctx, w.Reader, memo)
	if err != nil || len(x.files) > 0 {
		return err
	}
	return a.finish(ctx, w, x)
}

func (a *archive) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	memo, known, err := a.listing(ctx, h, func() (*host.Content, error) { return a.open(ctx, nil) })
	switch {
	case a.Source != nil && errors.Is(err, fs.ErrNotExist):
		changes := missingSource(a.Source)
		changes[0].Opaque = true
		return changes, nil
	case err != nil:
		return nil, err
	case !known: // only in a plan, which does not download
		owner, err := a.lookUp(ctx, h, nil)
		return []resource.Change{{
			Summary: a.outline(), Opaque: true, Makes: a.Relations(resource.Known{}).Offers, Missing: owner.missing,
		}}, err
	}
	a.planned.Store(&memo)
	if a.goesByName() && a.Ensure == present {
		return a.planByName(ctx, h, memo)
	}
	x, err := a.compare(ctx, h, memo)
	if err != nil || len(x.files) == 0 {
		return nil, err
	}
	return []resource.Change{{
		Summary: x.summary(), Outline: a.outline(), Text: x.text(), Files: x.files, Missing: x.owner.missing, Makes: missingAbove(h, x.root),
		Apply: func(ctx context.Context, w *host.Writer) error {
			if err := x.apply(ctx, w, func() (*host.Content, error) { return a.open(ctx, w) }); err != nil {
				return err
			}
			return a.finish(ctx, w, x)
		},
	}}, nil
}

// outline is empty for a removal, which needs no origin.
func (a *archive) outline() string {
	if a.Ensure == absent {
		return ""
	}
	return "download and extract " + a.origin()
}

func (a *archive) memoKey() string { return "the archive " + a.Name + " in " + a.Path }

// listing returns the memo, brought up to date with the declared archive. open gives the archive,
// or nil if that would take a download; the memo then stays as it is, and known is false.
func (a *archive) listing(ctx context.Context, h *host.Reader, open func() (*host.Content, error)) (memo archiveMemo, known bool, err error) {
	memo, err = resource.Recall[archiveMemo](ctx, a.memoKey())
	if err != nil {
		return memo, false, err
	}
	if a.Ensure == absent {
		return archiveMemo{Leftovers: slices.Concat(memo.Leftovers, memo.Entries), Found: memo.Found}, true, nil
	}
	identity, err := a.version(ctx, h)
	if err != nil {
		return memo, false, err
	}
	identity = fmt.Sprintf("%s %d %q", identity, a.StripComponents, a.Include)
	if len(a.Exclude) > 0 {
		identity += fmt.Sprintf(" except %q", a.Exclude)
	}
	if a.goesByName() {
		identity += " as packed"
	}
	if memo.Identity == identity && !memo.hasMangledNames() {
		return memo, true, nil
	}
	content, err := open()
	if err != nil || content == nil {
		return memo, false, err
	}
	options := unpack.Options{Name: a.fileName(), Strip: a.StripComponents, Include: a.Include, Exclude: a.Exclude, MaxSize: int64(a.MaxSize)}
	options.AsPacked = a.goesByName()
	entries, err := unpack.List(ctx, content, options)
	if err != nil {
		return memo, false, fmt.Errorf("the archive %s is refused: %w", a.origin(), err)
	}
	digest, err := digestOf(content, "sha256")
	next := memo.followedBy(entries, digest.String())
	next.Identity = identity
	next.Extracted = memo.Extracted
	if a.goesByName() {
		next.Leftovers = nil
	}
	next.Found = memo.foundAmong(h, a.Path, entries)
	return next, true, err
}

func (a *archive) fileName() string {
	if a.Source != nil {
		return filepath.Base(a.Source.Path)
	}
	address, _ := url.Parse(a.URL[0]) // Validate has checked it
	return filepath.Base(address.Path)
}

func (a *archive) origin() string {
	if a.Source != nil {
		return a.Source.Path
	}
	return fetch.Show(a.URL[0])
}

func (a *archive) version(ctx context.Context, h *host.Reader) (string, error) {
	if a.Source == nil {
		return a.identity(ctx, h)
	}
	content, err := a.Source.Content()
	if err != nil {
		return "", err
	}
	want := fetch.Digest{Algorithm: "sha256"}
	if a.Checksum != "" {
		want, _ = fetch.ParseDigest(a.Checksum) // Validate has checked it
	}
	got, err := digestOf(content, want.Algorithm)
	if err != nil {
		return "", err
	}
	if want.IsSet() && got != want {
		return "", fmt.Errorf("the checksum of %s is %s, not %s", a.Source.Path, got, want)
	}
	return got.String(), nil
}

// open returns the archive, downloading it if need be. Without a Writer it returns nil rather than do that.
func (a *archive) open(ctx context.Context, w *host.Writer) (_ *host.Content, err error) {
	switch {
	case a.Source != nil:
		return a.Source.Content()
	case w == nil:
		return nil, nil
	case a.fetched == nil:
		a.fetched, err = a.fetch(ctx, w, a.memoKey(), false)
		if err != nil {
			return nil, err
		}
	}
	return a.fetched.content, nil
}

// forgetIfRefetched has the archive listed anew if it is known only by its URL and must be fetched
// again, since the server may have another by now.
func (a *archive) forgetIfRefetched(ctx context.Context, w *host.Writer) error {
	memo, err := resource.Recall[archiveMemo](ctx, a.memoKey())
	if err != nil || a.Ensure == absent || !strings.HasPrefix(memo.Identity, knownByURL) {
		return err
	}
	if a.goesByName() {
		changes, _ := a.planByName(ctx, w.Reader, memo) // Plan reports what still holds
		if !slices.ContainsFunc(changes, func(c resource.Change) bool { return c.Check != nil }) {
			return nil
		}
	} else if x, err := a.compare(ctx, w.Reader, memo); err != nil || len(x.write) == 0 {
		return nil //nolint:nilerr // the listing may be of an earlier archive; Plan reports what still holds
	}
	memo.Identity = ""
	return resource.Remember(ctx, a.memoKey(), &memo)
}

// finish notes that the directory is as the memo lists it.
func (a *archive) finish(ctx context.Context, w *host.Writer, x *extraction) error {
	a.fetched.discard()
	a.fetched = nil
	if a.Ensure == absent {
		return resource.Remember[archiveMemo](ctx, a.memoKey(), nil)
	}
	x.setTimes(w)
	x.memo.Leftovers = x.wanted
	x.memo.Checked = map[string]int64{}
	for _, e := range x.memo.Entries {
		have, err := w.Stat(x.path(e))
		switch managed, isLeft := x.left[e.Path]; {
		case err != nil || e.Kind != host.File || managed.Has(resource.Content):
		case isLeft:
			x.memo.Checked[e.Path] = 0
		default:
			x.memo.Checked[e.Path] = have.Changed
		}
	}
	return resource.Remember(ctx, a.memoKey(), &x.memo)
}
