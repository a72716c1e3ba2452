package states

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"trueup/internal/clients/langpkg"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var (
	_ reclaims = (*pipPackage)(nil)
	_ reclaims = (*npmPackage)(nil)
	_ reclaims = (*gemPackage)(nil)
)

// languageTerms says where a package is installed. It is a stored format.
type languageTerms struct {
	Tool        langpkg.Tool `json:"tool"`
	Program     string       `json:"program"`
	Dir         string       `json:"directory,omitempty"`
	Prefix      string       `json:"prefix,omitempty"`
	User        string       `json:"user,omitempty"`
	BreakSystem bool         `json:"break_system,omitempty"`
}

// listedPackages is the name of all that requirements files or a package.json bring to one place. No package can have it.
const listedPackages = "(listed)"

func (p *pipPackage) Holdings(_ context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	return p.packages().holdings(h)
}

func (n *npmPackage) Holdings(_ context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	return n.packages().holdings(h)
}

func (g *gemPackage) Holdings(_ context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	return g.packages().holdings(h)
}

// holdings knows a package by its name alone, so that another version or marker is the same thing.
func (l languagePackages) holdings(h *host.Reader) (held []resource.Holding) {
	terms := resource.Encode(languageTerms{
		Tool: l.Place.Tool, Program: l.Place.Program, Dir: l.Place.Dir, Prefix: l.Place.Prefix, User: l.Place.User, BreakSystem: l.Options.BreakSystem,
	})
	place := l.thing(langpkg.Want{})
	if l.Place.Dir != "" || l.Place.Prefix != "" {
		place.Path = realOrGiven(h, place.Path)
	} else if filepath.IsAbs(place.Path) && h.Which(filepath.Base(place.Path)) == place.Path {
		place.Path = filepath.Base(place.Path)
	}
	for _, want := range l.Wants {
		holding := resource.Holding{Thing: place, Way: resource.Remove, Terms: terms, Ends: want.Absent}
		holding.Thing.Name = want.Name
		if want.List != "" {
			holding.Thing.Name = listedPackages
			holding.Words = "listed " + string(l.kind()) + "s in " + place.Path
			holding.CameAlong = func(context.Context) (bool, error) { return true, nil }
		}
		if !want.Absent || (want.Version == "" && want.List == "") { // or else only some of it goes
			held = append(held, holding)
		}
	}
	return held
}

func heldPackages(held resource.Held) (l languagePackages, _ error) {
	terms, err := resource.Decoded[languageTerms](held.Terms)
	l.Place = langpkg.Place{Tool: terms.Tool, Program: terms.Program, Dir: terms.Dir, Prefix: terms.Prefix, User: terms.User}
	l.Options.BreakSystem = terms.BreakSystem
	l.Wants = []langpkg.Want{{Name: held.Thing.Name}}
	l.needs = []string{string(terms.Tool)}
	return l, err
}

func (p *pipPackage) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	return languagePackageExists(ctx, h, held, p.declared)
}

func (n *npmPackage) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	return languagePackageExists(ctx, h, held, n.declared)
}

func (g *gemPackage) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	return languagePackageExists(ctx, h, held, g.declared)
}

func languagePackageExists(ctx context.Context, h *host.Reader, held resource.Held, declared resource.Declared) (bool, error) {
	l, err := heldPackages(held)
	if err != nil {
		return false, err
	}
	missing, err := l.prerequisites(ctx, h)
	if err != nil || missing != nil || held.Thing.Name == listedPackages {
		return missing == nil, err
	}
	q, err := l.asOwner(ctx, h)
	if err != nil {
		return false, err
	}
	others := func() []langpkg.Query { // one process answers for all that are about to be asked
		all := langpkg.Query{Place: q.Place, Options: q.Options}
		for _, neighbour := range l.neighbours(declared) {
			for _, want := range neighbour.Wants {
				if want.List == "" && !want.Absent {
					all.Wants = append(all.Wants, langpkg.Want{Name: want.Name})
				}
			}
		}
		return []langpkg.Query{all}
	}
	statuses, err := langpkg.Inspect(ctx, h, q, others)
	if errors.Is(err, langpkg.ErrNoTool) {
		return false, nil
	}
	if err != nil {
		return false, resource.Stays("%s cannot be asked: %v", l.Place.Tool, err)
	}
	return statuses[0].Installed != "", nil
}

// TakeBack leaves a package to its virtual environment if that goes.
func (p *pipPackage) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	if pruning.IsGoing(heldVenv(held.Thing.Path)) && checkVenvUnused(ctx, h, held, p.declared, pruning) == nil {
		name := strings.Replace(held.Thing.Name, listedPackages, "the listed packages", 1)
		nothing := func(context.Context, *host.Writer) error { return nil }
		return []resource.Change{{Summary: "remove " + name + " along with " + held.Thing.Path, Action: true, Apply: nothing}}, nil
	}
	return takeBackLanguagePackage(ctx, h, held, p.declared, pruning)
}

func (n *npmPackage) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	return takeBackLanguagePackage(ctx, h, held, n.declared, pruning)
}

func (g *gemPackage) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	return takeBackLanguagePackage(ctx, h, held, g.declared, pruning)
}

func takeBackLanguagePackage(ctx context.Context, h *host.Reader, held resource.Held, declared resource.Declared, pruning resource.Pruning) ([]resource.Change, error) {
	name := held.Thing.Name
	if name == listedPackages {
		return nil, resource.StaysForGood("it is not known which of them trueup installed")
	}
	l, err := heldPackages(held)
	if err != nil {
		return nil, err
	}
	for _, neighbour := range l.neighbours(declared) {
		lists, err := languagePackages{Query: neighbour}.asOwner(ctx, h)
		if err != nil || (!neighbour.Wants[0].Absent && lists.Lists(name)) {
			return nil, cmp.Or[error](err, &resource.StaysError{Why: "a declared requirements file lists it", Quietly: true})
		}
	}
	want := langpkg.Want{Name: name, Absent: true}
	l.Wants = []langpkg.Want{want}
	for _, other := range held.Neighbours() {
		isAlike := other.Thing.Kind == held.Thing.Kind && other.Thing.User == held.Thing.User && other.Thing.Name != listedPackages
		if isAlike && pruning.IsGoing(other.Thing) {
			l.Wants = append(l.Wants, langpkg.Want{Name: other.Thing.Name, Absent: true})
		}
	}
	q, err := l.asOwner(ctx, h)
	if err != nil {
		return nil, err
	}
	status, err := langpkg.StatusAmong(ctx, h, q, name)
	if err != nil || (len(status.Unwanted) == 0 && status.Refusal == "") {
		return nil, err
	}
	if err := refuseSystemPackage(ctx, h, q.Place, want, status); err != nil {
		why, _, _ := strings.Cut(err.Error(), ";")
		return nil, &resource.StaysError{Why: why, Quietly: true}
	}
	q.Wants = []langpkg.Want{want}
	q.Options.Force = true // what still needs it goes too
	return []resource.Change{{
		Summary: "remove the " + string(l.kind()) + " " + strings.Join(status.Unwanted, ", ") + " from " + held.Thing.Path, Opaque: true,
		Apply: func(ctx context.Context, w *host.Writer) error { return langpkg.Change(ctx, w, q) },
	}}, nil
}
