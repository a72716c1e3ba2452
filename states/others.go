package states

import (
	"context"
	"path/filepath"
	"slices"
	"sync"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// others tells a purge, a recursive change or an archive what the other resources manage in its
// directory. It asks them only when there is something to decide. Paths are relative to that directory.
type others struct {
	root   func() string
	survey func() resource.Survey
}

func newOthers(ctx context.Context, h *host.Reader, declared resource.Declared, root string) others {
	return others{
		survey: sync.OnceValue(func() resource.Survey { return declared.Survey(ctx, h) }),
		root: sync.OnceValue(func() string {
			if resolved, err := h.RealPath(root); err == nil {
				return resolved
			}
			return root
		}),
	}
}

// keepers returns who manages a path. For those who manage all in a directory above it, but below the
// root, Own is what they manage of this path.
func (o others) keepers(rel string) []resource.Keeper {
	path := filepath.Join(o.root(), rel)
	keepers := o.survey().Keepers(path)
	for dir := range resource.Ancestors(path) {
		if len(dir) <= len(o.root()) {
			break
		}
		for _, k := range o.survey().Keepers(dir) {
			k.Own = k.Below
			k.Claims = false
			keepers = append(keepers, k)
		}
	}
	return keepers
}

// managed returns what others manage of a path. Where two trees overlap, the one that starts further
// down decides on all but the path's presence. For one with the same top, winsTie says whether ours does.
func (o others) managed(rel string, winsTie func(resource.Keeper) bool) resource.Aspects {
	var all resource.Aspects
	for _, k := range o.keepers(rel) {
		isAround := k.Top != "" && lang.Within(o.root(), k.Top)
		if isAround && (k.Top != o.root() || winsTie(k)) {
			k.Own &= resource.Presence
		}
		all |= k.Own
	}
	return all
}

func always(resource.Keeper) bool { return true }

func never(resource.Keeper) bool { return false }

// claim reports whether the path is another's own, under whatever name.
func (o others) claim(rel string) bool {
	return slices.ContainsFunc(o.survey().Keepers(filepath.Join(o.root(), rel)), func(k resource.Keeper) bool { return k.Claims })
}

// editor returns the address of a resource that edits the path, or "".
func (o others) editor(rel string) string {
	for _, k := range o.keepers(rel) {
		if k.Own.Has(resource.SomeContent) {
			return k.Address
		}
	}
	return ""
}

// want reports whether another resource needs the path to stay.
func (o others) want(rel string) bool {
	return slices.ContainsFunc(o.keepers(rel), func(k resource.Keeper) bool { return !k.Removal && k.Path == filepath.Join(o.root(), rel) })
}

// fill reports whether another resource decides what is in a directory.
func (o others) fill(rel string) bool {
	return slices.ContainsFunc(o.keepers(rel), func(k resource.Keeper) bool { return k.Below.Has(resource.Presence) })
}

// hold reports whether anything in a directory is managed.
func (o others) hold(rel string) bool { return o.survey().Holds(filepath.Join(o.root(), rel)) }

// except returns the attributes without those that another resource manages.
func (a attrs) except(managed resource.Aspects) attrs {
	if managed.Has(resource.Owner) {
		a = attrs{Attrs: host.Attrs{Mode: a.Mode}, acls: a.acls}
	}
	if managed.Has(resource.Permissions) {
		a.Mode = nil
	}
	return a
}

// aspects returns what an owner and a mode, which may be unset, manage of a path.
func (o ownership) aspects(mode *resource.Mode) resource.Aspects {
	var set resource.Aspects
	if o != (ownership{}) {
		set |= resource.Owner
	}
	if mode != nil {
		set |= resource.Permissions
	}
	return set
}

// wholly lists paths of which everything is managed.
func wholly(paths ...string) []resource.Managed {
	managed := make([]resource.Managed, len(paths))
	for i, path := range paths {
		managed[i] = resource.Managed{Path: path, Own: resource.Everything}
	}
	return managed
}

// wantPath says that a resource needs a path to be there, so that its removal by another is a conflict.
func wantPath(path, ensure string) []resource.Part {
	if ensure != present {
		return nil
	}
	return []resource.Part{{Of: resource.Path.Named(path)}}
}
