package states

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A symbolic link.
//
// A link that points elsewhere is repointed in one step. Its target need not exist.
//
//	symlink "/usr/local/bin/editor" {
//	  target = "/usr/bin/vi"
//	}
type symlink struct {
	// Where the link is.
	Path string `arg:"path,label,path"`
	// Whether it exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// What it points to, stored as written: a relative target starts at the link's own directory.
	Target string `arg:"target,public"`
	ownership
	// Make missing parent directories.
	Makedirs bool `arg:"makedirs" default:"false"`
	parentModeArg
	// Replace a regular file that is in the way, after backing it up.
	Force bool `arg:"force" default:"false"`
	// Also replace a directory, with all that it holds, unless it is a system directory.
	ReplaceDirectory bool `arg:"replace_directory" default:"false"`
	// Without `group`, give it the primary group of `owner`.
	OwnersGroup bool `arg:"owners_group" default:"false"`

	provesPaths
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Implier
	resource.Holder
	resource.Prover
} = (*symlink)(nil)

func (s *symlink) Validate(known resource.Known) error {
	if s.Ensure == present && s.Target == "" && !known.IsLate("target") {
		return resource.BadArg("target", "a symlink needs a target")
	}
	return nil
}

func (s *symlink) Relations(resource.Known) resource.Relations {
	r := pathRelations(s.Path, s.Ensure, s.ownership)
	r.ShapesParents = s.ParentMode != nil
	r.Claims[0].Whole = s.Ensure == absent // an edit follows the link
	if s.ReplaceDirectory && s.Ensure == present {
		r.Sweep.Arg = "path"
	}
	if s.Target != "" && s.Ensure == present {
		r.LinksTo = resource.Origin{Dir: filepath.Dir(s.Path)}.Abs(s.Target)
		r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(r.LinksTo), Why: "target"})
	}
	return r
}

func (s *symlink) Manages(context.Context, *host.Reader) []resource.Managed {
	target := s.Relations(resource.Known{}).LinksTo
	if target == "" {
		return nil
	}
	return []resource.Managed{{Path: target, Own: resource.Relied}}
}

func (s *symlink) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return holdPaths(s.Ensure, s.Path)
}

func (s *symlink) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := h.Stat(s.Path)
	if err != nil {
		return nil, err
	}
	e := entry{path: s.Path, parents: parentsIf(s.Makedirs), parentMode: s.ParentMode}
	switch {
	case s.Ensure == absent && have.Exists() && have.Kind != host.Symlink:
		return nil, fmt.Errorf("%s is a %s, which a symlink block does not remove", s.Path, have.Kind)
	case s.Ensure == absent:
		return one(e.removal(h, have))
	case have.Kind == host.File && !s.Force:
		return nil, fmt.Errorf("%s is a file; set force = true to replace it", s.Path)
	}
	e.attrs, err = s.lookUp(ctx, h, nil)
	if err != nil {
		return nil, err
	}
	if s.OwnersGroup && s.Group == "" && s.Owner != "" {
		owner, err := h.LookupUser(ctx, s.Owner)
		if err != nil {
			return nil, err
		}
		if owner != nil {
			e.attrs.GID = &owner.GID
			e.attrs.names.Group = strconv.Itoa(owner.GID)
		}
	}
	if have.Kind == host.Directory && s.ReplaceDirectory {
		return e.inPlaceOf(h, have, func(gone host.Info) (*resource.Change, error) { return e.symlink(h, gone, s.Target) })
	}
	return one(e.symlink(h, have, s.Target))
}
