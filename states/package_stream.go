package states

import (
	"cmp"
	"context"
	"errors"

	"trueup/internal/clients/pkgmgr"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// The stream of one of dnf's modules, which decides the versions that its packages come in.
//
// Every package comes after it. A change of stream moves no package that is installed; declare those
// `"latest"`, or with a `version`.
//
//	package_stream "nodejs" {
//	  stream = "20"
//	}
type packageStream struct {
	// The module.
	Name string `arg:"name,label"`
	// With `"absent"`, the module goes back to its default. With `"disabled"`, it hides no package of another repository.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent,disabled"`
	// The stream to enable.
	Stream string `arg:"stream,quoted,public"`
}

var _ interface {
	resource.Validator
	resource.Related
} = (*packageStream)(nil)

// anyStream is what every package_stream offers, and every package comes after.
var anyStream = resource.Kind("module stream").Named("")

func (p *packageStream) Validate(known resource.Known) error {
	if p.Stream != "" && fileStem(p.Stream, ".+") != nil {
		return resource.BadArg("stream", "it can hold only letters, digits and _-.+")
	}
	if p.Ensure == "disabled" {
		return errors.Join(fileStem(p.Name, ".+"), atMostOne(given{`ensure = "disabled"`, true}, given{"stream", p.Stream != ""}))
	}
	return errors.Join(fileStem(p.Name, ".+"), needed(known, p.Ensure, given{"stream", p.Stream != ""}))
}

func (p *packageStream) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: dnfModule.Named(p.Name)}}, Offers: []resource.Thing{anyStream},
		Needs: []resource.Need{{Thing: anyRepository, Why: "repository"}},
	}
}

func (p *packageStream) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	m, err := pkgmgr.For(h, "")
	if err != nil {
		return nil, err
	}
	have, err := m.Module(p.Name)
	if err != nil {
		return nil, err
	}
	verb := "enable"
	spec := p.Name + ":" + p.Stream
	done := have.State == "enabled" && have.Stream == p.Stream
	switch p.Ensure {
	case absent:
		verb = "reset"
		spec = p.Name
		done = have.State == ""
	case "disabled":
		verb = "disable"
		spec = p.Name
		done = have.State == "disabled"
	}
	if done {
		return nil, nil
	}
	return []resource.Change{{
		Summary: verb + " " + spec + " (was " + cmp.Or(have.Stream, have.State, "at its default") + ")", Opaque: true,
		Apply: func(ctx context.Context, _ *host.Writer) error { return m.ChangeModule(ctx, verb, spec) },
	}}, nil
}
