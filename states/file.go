package states

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"trueup/internal/clients/fetch"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A regular file: its content, owner and mode.
//
// The new content is written beside the file, checked, synced and renamed into place, so the file
// is never half written. The old one is backed up, and its owner, mode, extended attributes, ACL and
// SELinux label carry over. A bind-mounted file is written in place, and put back if that is cut
// short. A symlink at the path is replaced, unless `follow` is set; a directory or device is an error.
// Without content, the file is made empty if it is missing, and otherwise keeps what it holds.
//
//	file "/etc/sudoers.d/deploy" {
//	  content  = "%adm ALL=(ALL) NOPASSWD: /usr/bin/systemctl\n"
//	  mode     = "0440"
//	  validate = "visudo -cf %s"
//	}
type file struct {
	// Where the file is.
	Path string `arg:"path,label,path"`
	// Whether it exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The text that it holds, exactly; no newline is added.
	Content *string `arg:"content"`
	// The bytes that it holds, in base64.
	ContentBase64 *string `arg:"content_base64"`
	// A file to copy, byte for byte and of any size.
	Source *resource.Source `arg:"source,early"`
	// What `source` must hold, such as `"sha256:…"`. A file that has this sum is right, whatever the source holds.
	Checksum string `arg:"checksum"`
	// Without `mode`, give the file the permissions that `source` has when it is read, but setuid and setgid only from a file of root's.
	SourceMode bool `arg:"source_mode" default:"false"`
	// With false, a missing file is left missing.
	Create bool `arg:"create" default:"true"`
	ownership
	// Its permissions. A new file without one gets "0644", whatever the umask, or "0600" if it holds a
	// [secret](promises.md#a-secret-stays-one). Without one, no secret goes into a file that everyone may read.
	Mode *resource.Mode `arg:"mode"`
	readableArg
	// Make missing parent directories, as "0755" and with the owner of the directory above them.
	Makedirs bool `arg:"makedirs" default:"false"`
	parentModeArg
	// A command that must accept the new content before it takes the old one's place. `%s` stands
	// for the path of the new content, which is added at the end if there is no `%s`; `%%s` is a
	// plain `%s`. It does not run in a plan.
	Check *resource.Program `arg:"validate"`
	// With false, the content is written only if nothing is there.
	Replace bool `arg:"replace" default:"true"`
	// If the path is a symlink owned by root, manage the file that it leads to.
	Follow bool `arg:"follow" default:"false"`
	// With `"absent"`, also remove a directory that is there, with all that it holds.
	Force bool `arg:"force" default:"false"`
	// Treat the content as a secret, as for a `source` that holds one. That also hides the diff and the
	// output of `validate`.
	Sensitive bool `arg:"sensitive,early" default:"false"`

	resource.Secrecy
	provesPaths
	// known says which of the arguments were, when it was checked.
	known    resource.Known
	declared resource.Declared
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Implier
	resource.SecretKeeper
	resource.SecretWriter
	resource.Holder
	resource.Prover
} = (*file)(nil)

func (f *file) Traits() resource.Traits { return resource.Traits{Sensitive: f.Sensitive} }

func (f *file) Validate(known resource.Known) error {
	f.known = known
	err := atMostOne(given{"content", f.Content != nil}, given{"content_base64", f.ContentBase64 != nil}, given{"source", f.Source != nil})
	if err != nil {
		return err
	}
	if (f.Checksum != "" || f.SourceMode) && f.Source == nil && !known.IsLate("source") {
		return errors.New("checksum and source_mode do nothing without source")
	}
	if _, err := fetch.ParseDigest(f.Checksum); err != nil && f.Checksum != "" {
		return resource.BadArg("checksum", `it must be "sha256:" and 64 hex digits, or the like for another algorithm`)
	}
	if f.Source != nil {
		if info, err := f.Source.Stat(); err == nil && info.IsDir() {
			return resource.BadArg("source", "%s is a directory; copy it with a directory block", f.Source.Path)
		}
		return nil
	}
	_, err = f.content()
	return err
}

func (f *file) Relations(known resource.Known) resource.Relations {
	r := pathRelations(f.Path, f.Ensure, f.ownership)
	r.ShapesParents = f.ParentMode != nil
	r.Needs = append(r.Needs, sourceNeed(f.Source)...)
	// Late content counts as content. With a late `replace`, an edit is only refused once that is true.
	declaresContent := f.hasContent() || known.IsLate("content", "content_base64")
	r.Claims[0].Whole = f.Ensure == absent || (f.Replace && declaresContent)
	if f.Check != nil || known.IsLate("validate") {
		r.Lane = resource.Alone // the command may read any file
	}
	if f.Content != nil && f.Replace && f.Ensure == present {
		lacks := func(line string) bool { return !strings.Contains(*f.Content, line) }
		r.Bans = []resource.Ban{{Of: resource.Path.Named(f.Path), Covers: lacks, Remedy: "Declare the content in one of them only."}}
	}
	return r
}

func (f *file) SetDeclared(declared resource.Declared) { f.declared = declared }

func (f *file) Manages(_ context.Context, h *host.Reader) []resource.Managed {
	if f.Ensure == absent {
		return nil
	}
	own := resource.Presence | f.aspects(f.Mode)
	if f.known.IsLate("owner", "group", "mode") || f.whySecret() != "" {
		own |= resource.Owner | resource.Permissions
	}
	if (f.Replace && f.hasContent()) || f.known.IsLate("content", "content_base64", "replace") {
		own = resource.Everything
	}
	managed := []resource.Managed{{Path: f.Path, Own: own}}
	if target, err := h.RealPath(f.Path); f.Follow && err == nil && target != f.Path {
		managed = append(managed, resource.Managed{Path: target, Own: own})
	}
	return managed
}

func (f *file) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	path := f.Path
	if f.Follow {
		if target, err := h.RealPath(f.Path); err == nil { // Plan reports an error
			path = target
		}
	}
	held := holdPaths(f.Ensure, path)
	switch {
	case !f.hasContent() && !known.IsLate("content", "content_base64"):
		held[0].Way = resource.PutBack
		held[0].AttrsOnly = true
	case !f.Replace && !known.IsLate("replace"):
		held[0].Way = resource.Leave
		held[0].Why = "it had replace = false"
	case f.Ensure == present && isKeysFile(path):
		return f.holdKeys(h, held[0], known)
	}
	return held
}

func (f *file) SecretFiles() []string {
	if f.Ensure == absent || f.whySecret() == "" {
		return nil
	}
	return []string{f.Path}
}

func (f *file) MayExposeSecret() bool { return f.Mode == nil && f.whySecret() != "" }

func (f *file) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := h.Stat(f.Path)
	if err != nil {
		return nil, err
	}
	if f.Follow && have.Kind == host.Symlink {
		target := *f
		target.Path, err = h.RealPath(f.Path)
		if err != nil {
			return nil, err
		}
		target.Follow = false
		return target.Plan(ctx, h)
	}
	e := entry{path: f.Path, parents: parentsIf(f.Makedirs), parentMode: f.ParentMode}
	if f.Ensure == absent {
		if !f.Force && (have.Kind == host.Directory || have.Kind == host.Special) {
			return nil, fmt.Errorf("%s is a %s, which a file block does not remove", f.Path, have.Kind)
		}
		return one(e.removal(h, have))
	}
	if !f.Create && !have.Exists() {
		return nil, nil
	}
	e.attrs, err = f.lookUp(ctx, h, f.Mode)
	if err != nil {
		return nil, err
	}
	e.attrs.acls = aclBlocksOf(h, f.declared)

	keepsContent := !f.Replace || !f.hasContent()
	switch {
	case keepsContent && have.Kind == host.File:
		return one(e.adjust(h, have))
	case keepsContent && have.Kind == host.Symlink && f.ownership == ownership{} && f.Mode == nil:
		return nil, nil
	case keepsContent && have.Kind == host.Symlink:
		return nil, fmt.Errorf("%s is a symlink to %s, which is not followed; declare the real path", f.Path, have.Target)
	}
	content, err := f.content()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return missingSource(f.Source), nil
	case err != nil:
		return nil, err
	case content == nil:
		content = host.Bytes(nil)
	}
	if f.SourceMode && f.Mode == nil {
		info, err := f.Source.Stat()
		if err != nil {
			return nil, err
		}
		e.attrs.Mode = new(host.ModeOfCopy(info))
	}
	if f.Checksum != "" {
		if have.Kind == host.File && f.verify(h.Content(f.Path, have)) == nil {
			return one(e.adjust(h, have))
		}
		if err := f.verify(content); err != nil {
			return nil, err
		}
	}
	e.secret = f.secret(f.whySecret())
	var check checker
	if f.Check != nil {
		check = validateWith(f.Check, f.Sensitive)
	}
	return one(e.file(h, have, content, check))
}

func (f *file) verify(content *host.Content) error {
	want, _ := fetch.ParseDigest(f.Checksum) // Validate has checked it
	got, err := digestOf(content, want.Algorithm)
	if err == nil && got != want {
		return fmt.Errorf("the checksum of %s is %s, not %s", f.Source.Path, got, want)
	}
	return err
}

func (f *file) whySecret() string {
	why := cmp.Or(f.WhySecret("content", "content_base64"), markedIf(f.Sensitive))
	if why == "" && f.Source != nil {
		return f.Source.WhySecret()
	}
	return why
}

func (f *file) hasContent() bool {
	return f.Content != nil || f.ContentBase64 != nil || f.Source != nil
}

// content returns the declared content, or nil if there is none.
func (f *file) content() (*host.Content, error) {
	switch {
	case f.Content != nil:
		return host.Bytes([]byte(*f.Content)), nil
	case f.Source != nil:
		return f.Source.Content()
	case f.ContentBase64 != nil:
		data, err := decodeBase64(*f.ContentBase64)
		if err != nil {
			return nil, resource.BadArg("content_base64", "%v", err)
		}
		return host.Bytes(data), nil
	}
	return nil, nil
}

// decodeBase64 lets the text be wrapped and indented.
func decodeBase64(text string) ([]byte, error) {
	return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
}
