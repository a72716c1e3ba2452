package states

import (
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/resource"
)

// unitDropIn is a unit's drop-in file. Unlike the unit's own file, it does not make the unit exist.
const unitDropIn resource.Kind = "drop-in for"

// pathRelations returns the relations of a resource that owns one path.
func pathRelations(path, ensure string, o ownership) resource.Relations {
	r := resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Path.Named(path), Whole: true}},
		Needs:  append(o.needs(), mountNeed(path)), Removal: ensure == absent, Lane: resource.Paths,
		Sweep: removalIf(path, ensure),
	}
	if unit, dropIn, ok := systemd.UnitOf(path); ok && dropIn {
		r.Offers = []resource.Thing{unitDropIn.Named(unit)}
	} else if ok {
		r.Offers = []resource.Thing{resource.UnitFile.Named(systemd.Template(unit))}
	} else if script, isScript := strings.CutPrefix(path, "/etc/init.d/"); isScript {
		r.Offers = []resource.Thing{resource.UnitFile.Named(script + ".service")}
	}
	return r
}

// removalIf returns the Sweep of a resource whose `path` may be declared absent.
func removalIf(path, ensure string) resource.Sweep {
	if ensure != absent {
		return resource.Sweep{}
	}
	return resource.Sweep{Arg: "path", Path: path, Removes: true}
}

// ownedRelations returns the relations of a resource that writes whole files.
func ownedRelations(ensure string, paths ...string) resource.Relations {
	r := resource.Relations{Removal: ensure == absent}
	for _, path := range paths {
		r.Claims = append(r.Claims, resource.Claim{Thing: resource.Path.Named(path), Whole: true})
	}
	return r
}

// mountNeed puts a resource after a mount on its own path. One above it counts as a parent.
func mountNeed(path string) resource.Need {
	return resource.Need{Thing: resource.Mount.Named(path), Why: "mount"}
}

func sourceNeed(source *resource.Source) []resource.Need {
	if source == nil {
		return nil
	}
	return []resource.Need{{Thing: resource.Path.Named(source.Path), Why: "source", Reads: true}}
}

// editRelations returns the relations of a resource that owns one part of a file.
func editRelations(path, ensure string, part resource.Thing) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: part}}, Edits: []resource.Thing{resource.Path.Named(path)}, Removal: ensure == absent,
	}
}

func packageNeed(names ...string) []resource.Need {
	var needs []resource.Need
	for _, name := range names {
		needs = append(needs, resource.Need{Thing: resource.Package.Named(name), Why: "package that it uses"})
	}
	return needs
}

// anything is a resource.Ban that covers every part.
func anything(string) bool { return true }

// among is a resource.Ban that covers the named parts, and allBut one that covers the others.
func among(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

func allBut(names ...string) func(string) bool {
	return func(name string) bool { return !slices.Contains(names, name) }
}
