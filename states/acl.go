package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/posixacl"
	"trueup/internal/host"
	"trueup/internal/resource"
)

const aclEntry resource.Kind = "ACL entry"

// Entries in the POSIX ACL of a file, a directory or a tree, also default ones.
//
// Other entries are kept, so several blocks can add to one path. Unless it is declared, the mask becomes what the
// entries need. An entry that the old mask has limited keeps its effective rights: it loses the bits that the new
// mask would give it, and the plan says so. On such a path, the group digit of a `file`, `directory` or `download`
// block's `mode` is the owning group's permissions, and leaves the mask alone. `setfacl` is not needed.
//
//	directory "/srv/shared" {
//	  mode = "0750"
//	}
//
//	acl "/srv/shared" {
//	  entries   = ["user:www-data:rwX", "default:user:www-data:rwX"]
//	  recursive = true
//	}
type acl struct {
	// The file, directory, device or socket. If that is a symlink owned by root, what it leads to.
	Path string `arg:"path,label,path"`
	// With `"absent"`, the entries for the named users and groups are removed, and need no permissions. Without
	// `entries`, all of those go, and so does the default ACL.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Entries as `setfacl` takes them: `"user:ann:rw"`, `"default:group:staff:rX"`, `"other::-"`, `"mask::r"`. `X` is execute,
	// but only for a directory, and for a file that its owner, its group or others may execute.
	Entries resource.Strings `arg:"entries,public"`
	// Remove the entries of all other users and groups, and the default ACL if `entries` has no default one.
	Exclusive bool `arg:"exclusive,early" default:"false"`
	// Also change everything inside, which includes a file's other hard links. That never follows a symlink or enters another file system, and gives way to an `acl`
	// block further down. It runs after the blocks that declare paths inside.
	Recursive bool `arg:"recursive,early" default:"false"`
	// Globs of paths that `recursive` leaves alone, as for `directory`.
	Exclude []string `arg:"exclude"`
	// Let `recursive` work on a directory that the whole machine shares, such as `/var/log`.
	AllowSystemDir bool `arg:"allow_system_dir,early" default:"false"`

	resource.Secrecy
	entries  []posixacl.Entry
	declared resource.Declared
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Implier
} = (*acl)(nil)

func (a *acl) Validate(known resource.Known) error {
	a.entries = nil
	for _, text := range a.Entries {
		entry, err := posixacl.ParseEntry(text)
		switch {
		case err != nil:
			return resource.BadArg("entries", "%v", err)
		case !entry.HasPerms && a.Ensure == present:
			return resource.BadArg("entries", "%q has no permissions; for none, write -", text)
		case a.declares(entry.Subject()):
			return resource.BadArg("entries", "it has %s twice", entry.Subject())
		}
		a.entries = append(a.entries, entry)
	}
	if a.Exclude != nil && !a.Recursive {
		return resource.BadArg("exclude", "it needs recursive = true")
	}
	return errors.Join(needed(known, a.Ensure, given{"entries", a.Entries != nil}), checkGlobs("exclude", a.Exclude))
}

func (a *acl) declares(subject string) bool {
	return slices.ContainsFunc(a.entries, func(e posixacl.Entry) bool { return e.Subject() == subject })
}

// clears reports whether the block takes away every entry that it does not set.
func (a *acl) clears() bool {
	if a.Ensure == absent {
		return a.Entries == nil
	}
	return a.Exclusive
}

func (a *acl) Relations(known resource.Known) resource.Relations {
	path := resource.Path.Named(a.Path)
	list := resource.Kind("ACL of").Named(a.Path)
	r := resource.Relations{
		Removal: a.Ensure == absent, Wants: wantPath(a.Path, a.Ensure),
		Needs: []resource.Need{{Thing: path, Why: "its path"}, mountNeed(a.Path)},
	}
	var subjects []string
	for _, entry := range a.entries {
		claim := resource.Claim{Thing: aclEntry.Named(entry.Subject()).In(a.Path), Terms: absent}
		if a.Ensure == present {
			claim.Terms = fmt.Sprintf("as %s with recursive = %t", entry, a.Recursive)
			subjects = append(subjects, entry.Subject())
			r.Wants = append(r.Wants, resource.Part{Of: list, Name: entry.Subject()})
		}
		r.Claims = append(r.Claims, claim)
		switch entry.Tag {
		case posixacl.User:
			r.Needs = append(r.Needs, resource.Need{Thing: resource.User.Named(entry.Name), Why: "user"})
		case posixacl.Group:
			r.Needs = append(r.Needs, resource.Need{Thing: resource.Group.Named(entry.Name), Why: "group"})
		}
	}
	if r.Claims == nil { // other blocks find this one by a claim
		r.Claims = []resource.Claim{{Thing: aclEntry.Named("list").In(a.Path), TermsLate: true}}
	}
	if a.clears() && !known.IsLate("entries") {
		r.Bans = []resource.Ban{{Of: list, Covers: allBut(subjects...), Remedy: "Declare all its entries in one block."}}
	}
	if a.Recursive {
		r.Needs = append(r.Needs, resource.Need{Thing: path, Why: "path inside it", Below: true, Weak: true})
		r.Sweep = resource.Sweep{Arg: "path", Path: a.Path, MayBeSystemDir: a.AllowSystemDir, Spares: a.excludes}
	}
	return r
}

func (a *acl) SetDeclared(declared resource.Declared) { a.declared = declared }

func (a *acl) Manages(context.Context, *host.Reader) []resource.Managed {
	if a.Ensure == absent {
		return nil
	}
	return []resource.Managed{{Path: a.Path, Own: resource.Presence}}
}

// excludes reports whether a path, or a directory that it is in, is excluded.
func (a *acl) excludes(rel string) bool {
	globs := directory{Exclude: a.Exclude}
	for end := len(rel); end > 0; end = strings.LastIndex(rel[:end], "/") {
		if globs.excludes(rel[:end]) {
			return true
		}
	}
	return false
}

func (a *acl) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	top, err := h.RealPath(a.Path)
	if err != nil {
		return nil, err
	}
	have, err := h.Stat(top)
	if err != nil {
		return nil, err
	}
	tree := aclTree{acl: a, host: h, top: top, blocks: aclBlocksOf(h, a.declared), ids: map[string]uint32{}}
	missing, err := tree.lookUpNames(ctx)
	if err != nil || (!have.Exists() && a.Ensure == absent) {
		return nil, err
	}
	if !have.Exists() {
		missing = append(missing, missingPath(a.Path, a.Path+" does not exist; declare it with a file or a directory block"))
		return []resource.Change{{Summary: "set " + strings.Join(a.Entries, ", "), Missing: missing}}, nil
	}
	isDefault := func(e posixacl.Entry) bool { return e.IsDefault }
	if have.Kind != host.Directory && a.Ensure == present && slices.ContainsFunc(a.entries, isDefault) {
		return nil, fmt.Errorf("%s is a %s, and only a directory has a default ACL", a.Path, have.Kind)
	}
	if err := tree.walk(ctx, top, have); err != nil || tree.files == nil {
		return nil, err
	}
	return []resource.Change{{Summary: tree.summary(), Files: tree.files, Missing: missing, Apply: tree.apply}}, nil
}
