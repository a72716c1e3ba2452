package states

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/host"
	"trueup/internal/resource"
)

var _ reclaims = (*packageStream)(nil)

const dnfModule resource.Kind = "dnf module"

// moduleState is a pkgmgr.Module as a stored format.
type moduleState struct {
	State  string `json:"state"`
	Stream string `json:"stream"`
}

func readModule(h *host.Reader, name string) (moduleState, error) {
	m, err := pkgmgr.For(h, "")
	if err != nil {
		return moduleState{}, err
	}
	have, err := m.Module(name)
	return moduleState(have), err
}

func (p *packageStream) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	mark := func(_ context.Context, h *host.Reader) (json.RawMessage, error) {
		have, err := readModule(h, p.Name)
		return resource.Encode(have), err
	}
	note := func(ctx context.Context, h *host.Reader, sight resource.Sight) (json.RawMessage, error) {
		if !sight.IsNew || sight.Provenance == resource.Unproven {
			return sight.Was, nil
		}
		return mark(ctx, h)
	}
	return []resource.Holding{{Thing: dnfModule.Named(p.Name), Way: resource.PutBack, Ends: p.Ensure == absent, Note: note, Mark: mark}}
}

func (*packageStream) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	have, err := readModule(h, held.Thing.Name)
	return have.State != "", err
}

// TakeBack returns the module to how it was found, once no package of its stream is left. Such a package would get no more updates.
func (*packageStream) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	was, errWas := resource.Decoded[moduleState](held.Was)
	have, err := readModule(h, held.Thing.Name)
	if err := errors.Join(errWas, err); err != nil || have == was {
		return nil, err
	}
	if held.Mark != nil && string(held.Mark) != string(resource.Encode(have)) {
		return nil, resource.StaysForGood("it has changed since trueup set it")
	}
	labels, err := h.Output(ctx, host.Tool("rpm", "--query", "--all", "--queryformat", `%{NAME} %{MODULARITYLABEL}\n`))
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(labels) {
		name, label, _ := strings.Cut(line, " ")
		if strings.HasPrefix(label, held.Thing.Name+":"+have.Stream+":") && !pruning.IsGoing(resource.Package.Named(name)) {
			return nil, &resource.StaysError{Why: "the package " + name + " comes from it", Quietly: true}
		}
	}
	back := &packageStream{Name: held.Thing.Name, Ensure: cmp.Or(was.State, absent), Stream: was.Stream}
	return back.Plan(ctx, h)
}
