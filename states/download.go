package states

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"trueup/internal/clients/fetch"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// A file from a URL.
//
// No request is made while the file is right. It is downloaded into the state directory, where a
// later run can resume it, and takes the old file's place only once it is complete and its checksum
// is right. A program that is running can be replaced.
//
//	download "/usr/local/bin/tool" {
//	  url      = "file:///srv/releases/tool"
//	  checksum = "file:///srv/releases/SHA256SUMS"
//	  mode     = "0755"
//	}
type download struct {
	// Where the file goes.
	Path string `arg:"path,label,path"`
	// Whether it exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	remote
	ownership
	// Its permissions. A new file without any gets "0644", or "0600" if it comes from a `file:` URL that not
	// everyone may read. A sensitive URL or header does not make the file a secret.
	Mode *resource.Mode `arg:"mode"`
	// Make missing parent directories.
	Makedirs bool `arg:"makedirs" default:"false"`
	parentModeArg
	// A command that must accept the new file before it takes the old one's place, as for `file`.
	Check *resource.Program `arg:"validate"`
	// With `"absent"`, leave a file that no download has put there, or that has been replaced since.
	OnlyOwn bool `arg:"only_own" default:"false"`

	provesPaths

	declared resource.Declared
}

var _ interface {
	resource.Considerate
	resource.Validator
	resource.Related
	resource.Preparer
	resource.Supplier
	resource.Holder
	resource.Prover
} = (*download)(nil)

func (d *download) Validate(known resource.Known) error {
	return errors.Join(needed(known, d.Ensure, given{"url", len(d.URL) > 0}), d.validate(known, d.Ensure == present))
}

func (d *download) Relations(known resource.Known) resource.Relations {
	r := pathRelations(d.Path, d.Ensure, d.ownership)
	r.ShapesParents = d.ParentMode != nil
	r.Needs = append(r.Needs, d.remote.needs()...)
	if d.Check != nil || known.IsLate("validate") {
		r.Lane = resource.Alone // the command may read any file
	}
	return r
}

func (d *download) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return holdPaths(d.Ensure, d.Path)
}

func (d *download) Supplied(_ context.Context, h *host.Reader) (resource.Origins, error) {
	have, err := h.Stat(d.Path)
	if err != nil || have.Kind != host.File {
		return resource.Origins{}, err
	}
	digest, err := digestOf(h.Content(d.Path, have), "sha256")
	return resource.Origins{URL: fetch.Show(d.URL[0]), Digest: digest.String(), Path: d.Path}, err
}

// Prepare notes a file that was right before we ever fetched it, so that later runs ask for no sums.
func (d *download) Prepare(ctx context.Context, w *host.Writer) error {
	have, err := w.Stat(d.Path)
	if err != nil || d.Ensure == absent || have.Kind != host.File {
		return err
	}
	memo, err := resource.Recall[downloadMemo](ctx, d.memoKey())
	if err != nil || memo.Changed == have.Changed {
		return err
	}
	if right, err := d.isRight(ctx, w.Reader, have); err != nil || !right {
		return err
	}
	return d.remember(ctx, w)
}

func (d *download) SetDeclared(declared resource.Declared) { d.declared = declared }

func (d *download) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := h.Stat(d.Path)
	e := entry{path: d.Path, parents: parentsIf(d.Makedirs), parentMode: d.ParentMode}
	switch {
	case err != nil:
		return nil, err
	case have.Kind == host.Directory || have.Kind == host.Special:
		return nil, fmt.Errorf("%s is a %s; path must name the file itself", d.Path, have.Kind)
	case d.Ensure == absent:
		if spared, err := d.isSpared(ctx, h, have); err != nil || spared {
			return nil, err
		}
		return one(e.removal(h, have))
	}
	e.attrs, err = d.lookUp(ctx, h, d.Mode)
	if err != nil {
		return nil, err
	}
	e.attrs.acls = aclBlocksOf(h, d.declared)
	e, err = e.underACL(h, have)
	if err != nil {
		return nil, err
	}
	right, err := d.isRight(ctx, h, have)
	if err != nil {
		return nil, err
	}
	if right {
		return one(e.adjust(h, have))
	}
	e.secret.why = d.whySecret()
	e, err = e.forContent(h, have)
	if err != nil {
		return nil, err
	}
	details := e.attrs.drift(h, have)
	if have.Exists() {
		details = append([]string{"in place of the " + string(have.Kind) + " that is there"}, details...)
	}
	summary := e.summary("download "+fetch.Show(d.URL[0]), details)
	return one(e.change(h, have, summary, resource.FileChange{Kind: host.File}, func(ctx context.Context, w *host.Writer) error {
		mayBeHTML := strings.HasPrefix(filepath.Ext(d.Path), ".htm")
		got, err := d.fetch(ctx, w, d.memoKey(), mayBeHTML)
		if err != nil {
			return err
		}
		put := host.Put{Content: got.content, Attrs: e.attrs.Attrs}
		if d.Check != nil {
			put.Check = func(staged string) error { return validateWith(d.Check, false)(ctx, w.Reader, staged) }
		}
		if err := w.WriteFile(ctx, d.Path, put); err != nil {
			return err
		}
		got.discard()
		return d.remember(ctx, w)
	}))
}

func (d *download) MayExposeSecret() bool { return d.Mode == nil && d.whySecret() != "" }

// whySecret says why the file is a secret, which it is only as the copy of a private one.
func (d *download) whySecret() string {
	for _, address := range d.URL {
		u, err := url.Parse(address)
		if err != nil || u.Scheme != "file" {
			continue
		}
		if info, err := os.Stat(u.Path); err == nil && lang.AudienceOf(info.Mode()) != lang.Everyone {
			return resource.CopiedFromPrivate(u.Path)
		}
	}
	return ""
}

// downloadMemo says what the last download left. It is a stored format.
type downloadMemo struct {
	Identity string       `json:"identity"`
	Digest   fetch.Digest `json:"digest"`
	// Changed is the file's ctime. While that is unchanged, the file need not be hashed.
	Changed int64 `json:"ctime_ns"`
}

func (d *download) memoKey() string { return "the download " + d.Path }

// isSpared reports whether only_own keeps the file.
func (d *download) isSpared(ctx context.Context, h *host.Reader, have host.Info) (bool, error) {
	if !d.OnlyOwn || !have.Exists() {
		return false, nil
	}
	memo, err := resource.Recall[downloadMemo](ctx, d.memoKey())
	if err != nil || !memo.Digest.IsSet() || have.Kind != host.File {
		return true, err
	}
	digest, err := digestOf(h.Content(d.Path, have), memo.Digest.Algorithm)
	return digest != memo.Digest, err
}

// isRight tells, from the file and the memo alone, whether the file is the one that is wanted.
func (d *download) isRight(ctx context.Context, h *host.Reader, have host.Info) (bool, error) {
	if have.Kind != host.File {
		return false, nil
	}
	identity, err := d.identity(ctx, h)
	if err != nil {
		return false, err
	}
	memo, err := resource.Recall[downloadMemo](ctx, d.memoKey())
	if err != nil {
		return false, err
	}
	want := memo.Digest
	if memo.Identity != identity {
		want, err = d.wanted(ctx, h)
		if err != nil {
			return false, err
		}
	}
	if !want.IsSet() {
		return false, nil
	}
	if memo.Identity == identity && memo.Changed == have.Changed {
		return true, nil
	}
	got, err := digestOf(h.Content(d.Path, have), want.Algorithm)
	return got == want, err
}

func (d *download) remember(ctx context.Context, w *host.Writer) error {
	have, err := w.Stat(d.Path)
	if err != nil {
		return err
	}
	memo := downloadMemo{Changed: have.Changed}
	memo.Identity, err = d.identity(ctx, w.Reader)
	if err != nil {
		return err
	}
	memo.Digest, err = digestOf(w.Content(d.Path, have), "sha256")
	if err != nil {
		return err
	}
	return resource.Remember(ctx, d.memoKey(), &memo)
}
