package states

import (
	"context"
	"slices"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

// An SSH key that may log in as a user.
//
// A key is known by its own bytes, so new options or a new comment replace the old line. Other keys
// stay. An owner or a mode of `~/.ssh` or its file that sshd would refuse is mended. For a user's whole list, see `authorized_keys` of `user`.
//
//	authorized_key "backup" {
//	  user = "root"
//	  key  = "restrict ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIG0ZUqBCbD0XzMoRFdYOCbzM1eBeGTSZVCE5BDDP3fbs backup"
//	}
type authorizedKey struct {
	// Whose account it opens.
	User string `arg:"user,required,early"`
	// The line, as in a `.pub` file, with any options before it; or several lines.
	Key resource.Strings `arg:"key,required"`
	// Whether it may log in.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The file, if sshd is set to read another than `~/.ssh/authorized_keys`.
	Path string `arg:"path,early,path"`
	// With `path`, give a new file, and a directory that is made for it, to the user alone. Otherwise they are root's, and anyone may read them.
	Private bool `arg:"private" default:"false"`

	keys []sshKey
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Implier
} = (*authorizedKey)(nil)

func (a *authorizedKey) Validate(known resource.Known) (err error) {
	a.keys, err = parseKeys(a.Key)
	if err != nil {
		return resource.BadArg("key", "%v", err)
	}
	if a.keys == nil && !known.IsLate("key") {
		return resource.BadArg("key", "it holds no key")
	}
	return checkAccountName("user", a.User)
}

func (a *authorizedKey) Relations(known resource.Known) resource.Relations {
	r := resource.Relations{Needs: ownership{Owner: a.User}.needs(), Admits: admitted(a.User, a.keys, known.IsLate("key")), Removal: a.Ensure == absent}
	if a.Path != "" {
		r.Edits = []resource.Thing{resource.Path.Named(a.Path)}
	} else {
		r.Edits = []resource.Thing{keysOf.Named(a.User), resource.Path.Named(keysPath(usualHome(a.User)))}
	}
	for _, key := range a.keys {
		r.Claims = append(r.Claims, resource.Claim{Thing: resource.Thing{Kind: resource.AuthorizedKey, Name: key.blob, User: a.User, Path: a.Path}})
	}
	if a.Path == "" {
		r.Bans = []resource.Ban{{Of: keysOf.Named(a.User), Covers: a.replaces, Remedy: "Declare the key in one of them only."}}
	}
	return r
}

// admitted returns a user's keys as ways to log in. One without a name stands for keys that are not known yet.
func admitted(user string, keys []sshKey, isLate bool) (ways []resource.Thing) {
	if isLate {
		ways = append(ways, resource.Thing{Kind: resource.AuthorizedKey, User: user})
	}
	for _, key := range keys {
		ways = append(ways, resource.Thing{Kind: resource.AuthorizedKey, Name: key.blob, User: user})
	}
	return ways
}

// replaces reports whether a line goes, since it has one of the keys in a form that is not wanted.
func (a *authorizedKey) replaces(line string) bool {
	blob := blobOf(line)
	return slices.ContainsFunc(a.keys, func(k sshKey) bool { return k.blob == blob && (a.Ensure == absent || k.line != line) })
}

func (a *authorizedKey) Manages(ctx context.Context, h *host.Reader) []resource.Managed {
	switch {
	case a.Ensure == absent:
		return nil
	case a.Path != "":
		return []resource.Managed{{Path: a.Path, Own: resource.Everything | resource.SomeContent}}
	}
	path, _, _ := sshFile(ctx, h, a.User, "authorized_keys")
	return managedInSSH(path)
}

func (a *authorizedKey) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	path, missing, err := sshFile(ctx, h, a.User, "authorized_keys")
	if err != nil {
		return nil, err
	}
	e := userKeyFile(a.User, path, a.rewrite)
	switch {
	case a.Path != "" && a.Private:
		e = userKeyFile(a.User, a.Path, a.rewrite)
	case a.Path != "": // a file in a shared directory stays root's, and must be readable by the user
		e = keyFile(a.Path, a.rewrite)
	}
	changes, err := planKeys(ctx, h, e)
	if changes != nil {
		changes[0].Missing = append(changes[0].Missing, missing...)
	}
	if err != nil || a.Ensure == absent || a.Path != "" {
		return changes, err
	}
	access, err := planKeysAccess(ctx, h, a.User, path)
	return append(changes, access...), err
}

func (a *authorizedKey) rewrite(text string) string {
	if a.Ensure == present {
		return withKeys(text, a.keys, false)
	}
	t := lines.Split(text)
	t.Remove(func(line string) bool {
		return slices.ContainsFunc(a.keys, func(k sshKey) bool { return k.blob == blobOf(line) })
	})
	return t.String()
}
