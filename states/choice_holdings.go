package states

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

var _ = []reclaimsItself{(*debconf)(nil), (*alternative)(nil)}

// debconfTerms is what a block has answered. It is a stored format.
type debconfTerms struct {
	Package string `json:"package"`
	Type    string `json:"type"`
	// Answer is nil if it is a secret.
	Answer *string `json:"answer,omitempty"`
}

// debconfAsFound is a question before its first answer. It is a stored format.
type debconfAsFound struct {
	IsAnswered bool `json:"answered,omitempty"`
	IsSeen     bool `json:"seen,omitempty"`
	// Answer is nil if it may be a secret.
	Answer *string `json:"answer,omitempty"`
}

func (d *debconf) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	isSecret := d.Type == "password" || d.HasSecret()
	terms := debconfTerms{Package: d.owner(), Type: d.Type}
	if !isSecret {
		terms.Answer = new(d.answer())
	}
	note := noteOnce(func(h *host.Reader) (found debconfAsFound, _ error) {
		fields, err := d.stored(h)
		answer, isAnswered := fields["Value"]
		found = debconfAsFound{IsAnswered: isAnswered, IsSeen: strings.Contains(fields["Flags"], "seen")}
		if !isSecret {
			found.Answer = &answer
		}
		return found, err
	})
	return []resource.Holding{{
		Thing: resource.Kind("debconf question").Named(d.Name), Way: resource.PutBack, Ends: d.Ensure == absent, Terms: resource.Encode(terms), Note: note,
	}}
}

func (*debconf) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	terms, errTerms := resource.Decoded[debconfTerms](held.Terms)
	fields, err := (&debconf{Name: held.Thing.Name, Package: terms.Package, Type: terms.Type}).stored(h)
	return fields != nil, cmp.Or(errTerms, err)
}

func (*debconf) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	name := held.Thing.Name
	terms, was, errHeld := decodeHeld[debconfTerms, debconfAsFound](held)
	gone := &debconf{Name: name, Package: terms.Package, Type: terms.Type, Ensure: absent}
	fields, err := gone.stored(h)
	now, isAnswered := fields["Value"]
	// A package that has been installed since asks the question itself.
	isAsked, _ := h.Exists("/var/lib/dpkg/info/" + terms.Package + ".templates")
	commands := "RESET " + name + "\n"
	switch {
	case errHeld != nil || err != nil:
		return nil, cmp.Or(errHeld, err)
	case isAnswered == was.IsAnswered && (!isAnswered || (was.Answer != nil && now == *was.Answer)):
		return nil, nil
	case terms.Answer != nil && now != *terms.Answer:
		return nil, changedSince()
	case held.Provenance == resource.Made && !isAsked:
		changes, err := gone.Plan(ctx, h)
		return naming(name, changes, err)
	case was.IsAnswered && (was.Answer == nil || terms.Answer == nil):
		return nil, resource.StaysForGood("what it has replaced may be an older secret, which pruning never brings back")
	case was.IsAnswered:
		commands = "SET " + name + " " + *was.Answer + "\n"
	}
	cmd := host.Tool("debconf-communicate", terms.Package)
	cmd.Stdin = commands
	if !was.IsSeen {
		cmd.Stdin += "FSET " + name + " seen false\n"
	}
	return []resource.Change{{Summary: "put the answer to " + name + " back", Apply: func(ctx context.Context, w *host.Writer) error {
		_, err := w.Output(ctx, cmd)
		return err
	}}}, nil
}

// alternativeAsFound is a group before its first change. It is a stored format.
type alternativeAsFound struct {
	Mode     string `json:"mode,omitempty"`
	Chosen   string `json:"chosen,omitempty"`
	Priority string `json:"priority,omitempty"`
}

// alternativeTerms is what a block has set. It is a stored format.
type alternativeTerms struct {
	Path     string           `json:"path"`
	Priority *resource.Signed `json:"priority,omitempty"`
}

// Holdings has the program's place in the group, and the group's choice.
func (a *alternative) Holdings(_ context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	note := noteOnce(func(h *host.Reader) (alternativeAsFound, error) {
		have, err := a.inspect(h)
		return alternativeAsFound{Mode: have.mode, Chosen: have.chosen, Priority: have.priority}, err
	})
	dir, _ := h.RealDir(filepath.Dir(a.Path)) // it may be yet to come
	choice := resource.Holding{
		Thing: resource.Alternative.Named(a.Name), Way: resource.PutBack, Note: note, Terms: resource.Encode(alternativeTerms{Path: a.Path, Priority: a.Priority}),
	}
	listing := choice
	listing.Thing.Path = filepath.Join(cmp.Or(dir, filepath.Dir(a.Path)), filepath.Base(a.Path))
	if a.Ensure == absent {
		listing.Ends = true
		return []resource.Holding{listing}
	}
	return []resource.Holding{listing, choice}
}

func (*alternative) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	terms, errTerms := resource.Decoded[alternativeTerms](held.Terms)
	have, err := (&alternative{Name: held.Thing.Name, Path: terms.Path}).inspect(h)
	return have.priority != "" || (held.Thing.Path == "" && have.mode != ""), cmp.Or(errTerms, err)
}

func (*alternative) TakeBack(_ context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	terms, was, errHeld := decodeHeld[alternativeTerms, alternativeAsFound](held)
	ours := &alternative{Name: held.Thing.Name, Path: terms.Path}
	have, err := ours.inspect(h)
	choice := resource.Alternative.Named(ours.Name)
	isChosen := have.mode == "manual" && have.chosen == have.path
	switch {
	case errHeld != nil || err != nil:
		return nil, cmp.Or(errHeld, err)
	case held.Thing == choice:
		return ours.planChoiceBack(h, have, was)
	case isChosen && pruning.Keeper(choice) != "":
		return nil, resource.StaysForGood("%s needs it", pruning.Keeper(choice))
	case held.Provenance == resource.Made:
		return []resource.Change{toolChange("take "+have.path+" out of "+ours.Name, "update-alternatives", "--remove", ours.Name, have.path)}, nil
	case have.priority == was.Priority:
		return nil, nil
	case terms.Priority == nil || have.priority != string(resource.Encode(*terms.Priority)):
		return nil, changedSince()
	}
	return naming(ours.Name, []resource.Change{ours.planListing(h, have.link, was.Priority, have)}, nil)
}

func (a *alternative) planChoiceBack(h *host.Reader, have alternativeGroup, was alternativeAsFound) ([]resource.Change, error) {
	old, err := (&alternative{Name: a.Name, Path: was.Chosen}).inspect(h)
	switch {
	case err != nil || (have.mode == cmp.Or(was.Mode, "auto") && (have.mode == "auto" || have.chosen == was.Chosen)):
		return nil, err
	case have.mode != "manual" || have.chosen != have.path:
		return nil, changedSince()
	case was.Mode == "manual" && old.priority != "":
		return []resource.Change{toolChange("choose "+was.Chosen+" for "+a.Name, "update-alternatives", "--set", a.Name, was.Chosen)}, nil
	}
	return []resource.Change{toolChange("let the priorities choose "+a.Name, "update-alternatives", "--auto", a.Name)}, nil
}
