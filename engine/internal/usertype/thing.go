package usertype

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// thing is one resource of a type that a type block defines.
type thing struct {
	def *Definition
	Setting
	// values has the arguments that are not null.
	values map[string]value
	absent bool

	// present is what the read command last printed. isRead means that no command has run since.
	present cty.Value
	isRead  bool
	// isConfirmed means that an apply has just read it, which spares the next Plan that.
	isConfirmed bool

	outputs map[string]cty.Value
}

// value is an argument's. It has no marks.
type value struct {
	cty.Value
	secret bool
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Producer
	resource.Judge
	resource.Holder
} = (*thing)(nil)

func (t *thing) value(name string) value {
	if v, given := t.values[name]; given {
		return v
	}
	return value{Value: cty.NullVal(cty.String)}
}

func (t *thing) hasSecret() bool { return len(t.secretKeys(applied{})) > 0 }

func (t *thing) Traits() resource.Traits {
	return resource.Traits{RunsPrograms: true, NeedsRunningMachine: t.Commands.Live}
}

func (t *thing) Succeeded(code int) bool { return code == 0 }

func (t *thing) Validate(resource.Known) error {
	if t.absent && !t.def.Removes {
		return resource.BadArg(Ensure, "the type %s has no remove command", t.def.Name)
	}
	for _, a := range t.def.Arguments {
		if a.Label && t.value(a.Name).RawEquals(cty.StringVal("")) {
			return resource.BadArg(a.Name, "it names the thing, so it cannot be empty")
		}
	}
	return nil
}

// identity names the thing by the arguments that tell it from others. Without any, only its block does.
func (t *thing) identity() resource.Thing {
	var parts []string
	for _, a := range t.def.Arguments {
		v := t.value(a.Name)
		if a.Label {
			parts = append(parts, spell(v.Value))
		} else if a.Identity && !v.IsNull() {
			parts = append(parts, a.Name+" = "+spell(v.Value))
		}
	}
	if !slices.ContainsFunc(t.def.Arguments, func(a Argument) bool { return a.Identity }) {
		parts = []string{"of " + t.Address}
	}
	return resource.Thing{Kind: resource.UserDefined, Type: t.def.Name, Name: strings.Join(parts, ", ")}
}

func (t *thing) Relations(resource.Known) resource.Relations {
	return resource.Relations{Claims: []resource.Claim{{Thing: t.identity()}}, Needs: t.Commands.needs(), Removal: t.absent}
}

func (t *thing) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	if t.isConfirmed {
		t.isConfirmed = false
		return nil, nil
	}
	if err := t.read(ctx, h); err != nil {
		return nil, err
	}
	if t.absent {
		if t.present.IsNull() {
			return nil, nil
		}
		return []resource.Change{{Summary: "remove", Opaque: true, Apply: t.remove}}, nil
	}
	last, err := t.recall(ctx)
	if err != nil {
		return nil, err
	}
	found, err := t.differences(last)
	if err != nil {
		return nil, err
	}
	change := resource.Change{Opaque: true, Apply: t.apply}
	var names []string
	for _, d := range found {
		names = append(names, d.name)
		change.Diff += d.lines
	}
	switch {
	case t.present.IsNull():
		change.Summary = "create"
	case found != nil:
		change.Summary = "update " + strings.Join(names, ", ")
	case last.Unfinished:
		change.Summary = "apply again, since that was not seen to succeed"
	default:
		return nil, nil
	}
	return []resource.Change{change}, nil
}

// apply notes first that it has begun, since one that fails may leave a thing that only looks right.
func (t *thing) apply(ctx context.Context, w *host.Writer) error {
	done, err := t.applied()
	if err != nil {
		return err
	}
	last, err := t.recall(ctx)
	if err != nil {
		return err
	}
	if err := t.remember(ctx, &applied{Unfinished: true, Secret: append(last.Secret, done.Secret...), Printed: last.Printed}); err != nil {
		return err
	}
	if err := t.run(ctx, w, "apply", &t.Commands.Apply); err != nil {
		return err
	}
	if err := t.confirm(ctx, w.Reader, done); err != nil {
		return err
	}
	return t.remember(ctx, done)
}

// confirm reads the thing after an apply, and adds to done which arguments can be read.
func (t *thing) confirm(ctx context.Context, h *host.Reader, done *applied) error {
	if err := t.read(ctx, h); err != nil {
		return err
	}
	if t.present.IsNull() {
		return fmt.Errorf("it is still absent after %s has succeeded", t.commandName("apply"))
	}
	left, err := t.differences(*done)
	if err != nil {
		return err
	}
	if left != nil {
		var lines string
		for _, d := range left {
			lines += d.lines
		}
		return fmt.Errorf("it is still not as declared after %s has succeeded:\n%s", t.commandName("apply"), strings.TrimSpace(lines))
	}
	for _, a := range t.def.Arguments {
		if _, isPrinted := t.printed(a.Name); isPrinted {
			done.Printed = append(done.Printed, a.Name)
		}
	}
	t.isConfirmed = true
	return nil
}

func (t *thing) remove(ctx context.Context, w *host.Writer) error {
	if t.Commands.Remove == nil {
		return fmt.Errorf("%s is null", t.commandName("remove"))
	}
	if err := t.remember(ctx, &applied{Unfinished: true}); err != nil {
		return err
	}
	if err := t.run(ctx, w, "remove", t.Commands.Remove); err != nil {
		return err
	}
	return t.remember(ctx, nil)
}

// Produce takes the outputs from the read command's answer. They are null for a thing that is absent.
func (t *thing) Produce(ctx context.Context, h *host.Reader) error {
	if !t.isRead {
		if err := t.read(ctx, h); err != nil {
			return err
		}
	}
	t.outputs = map[string]cty.Value{}
	for _, o := range t.def.Outputs {
		t.outputs[o.Name] = cty.NullVal(o.Type)
		if t.present.IsNull() || !t.OutputsRead[o.Name] {
			continue
		}
		printed, ok := t.printed(o.Key)
		if !ok {
			return fmt.Errorf("%s prints no key %q, which its output %s takes; where there is no value, print null", t.commandName("read"), o.Key, o.Name)
		}
		converted, err := convert.Convert(printed, o.Type)
		if err != nil {
			return t.wrongType(o.Key, o.Type)
		}
		t.outputs[o.Name] = converted
	}
	return nil
}

// printed returns what the read command has printed under a key.
func (t *thing) printed(key string) (cty.Value, bool) {
	if t.present.IsNull() || !t.present.Type().HasAttribute(key) {
		return cty.NilVal, false
	}
	return t.present.GetAttr(key), true
}

func (t *thing) wrongType(key string, want cty.Type) error {
	return fmt.Errorf("what %s prints for %q is no %s", t.commandName("read"), key, want.FriendlyName())
}

// spell writes a value as JSON.
func spell(v cty.Value) string {
	text, _ := lang.EncodeJSON(v) // only an infinite number has none, and no command is started with one
	return string(text)
}

// refreshable is a thing whose type has a refresh command.
type refreshable struct{ *thing }

// PlanRefresh implements resource.Refresher. What is only now created has seen the change already.
func (t refreshable) PlanRefresh(ctx context.Context, h *host.Reader, _ []resource.Cause) ([]resource.Change, error) {
	changes, err := t.Plan(ctx, h)
	if err != nil || t.absent || t.present.IsNull() || t.Commands.Refresh == nil {
		return changes, err
	}
	refresh := func(ctx context.Context, w *host.Writer) error { return t.run(ctx, w, "refresh", t.Commands.Refresh) }
	return append(changes, resource.Change{Summary: "refresh", Action: true, Refresh: true, Opaque: true, Apply: refresh}), nil
}
