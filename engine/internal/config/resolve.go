package config

import (
	"errors"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// Resolved is a resource with its arguments evaluated.
type Resolved struct {
	// Resource is nil while Waits is set.
	Resource resource.Resource
	// Sensitive means that an argument is, so its diffs are hidden.
	Sensitive bool
	// Waits names the resources whose outputs are still unknown.
	Waits string
	// Unknowable names those among them that no run will give.
	Unknowable string
}

// decoding is a resource that has been given the arguments which are known.
type decoding struct {
	// shape is that of the early arguments, and has failed if anything is invalid.
	shape
	binding resource.Binding
	known   resource.Known
	// blank names the late arguments of which nothing at all is known.
	blank []string
	// lateReads is what the late arguments read.
	lateReads []*instance
}

// load decodes and checks what is known of the arguments at load.
func (r *Resource) load() status {
	d := r.decode()
	r.instance.reads = union(r.instance.reads, d.reads)
	r.Known = d.known
	if d.status == known {
		r.binding = d.binding
		r.complete = !r.IsLate()
		r.Early = d.binding.Resource()
		r.Traits = resource.TraitsOf(r.Early)
	}
	return d.status
}

// Resolve returns the resource. Late values are evaluated with the outputs that are known by now, and checked.
func (r *Resource) Resolve() (Resolved, error) {
	if !r.IsLate() {
		return Resolved{Resource: r.binding.Resource(), Sensitive: r.sensitive}, nil
	}
	var resolved Resolved
	err := r.instance.scope.later(func() {
		d := r.decode()
		if d.status != known || d.known.Late != nil {
			resolved = Resolved{Sensitive: r.sensitive, Waits: waitsFor(d.lateReads), Unknowable: unknowables(d.lateReads)}
			return
		}
		r.binding = d.binding
		r.complete = true
		resolved = Resolved{Resource: r.binding.Resource(), Sensitive: r.sensitive}
	})
	if err != nil {
		return Resolved{}, err
	}
	return resolved, nil
}

// decode fills a new resource with the arguments that are known, and has it validate those.
func (r *Resource) decode() decoding {
	d := decoding{binding: r.Type.New()}
	for _, field := range r.Type.Args() {
		if field.Watches {
			continue
		}
		arg := r.instance.arg(field)
		d.add(shape{status: r.decodeArg(d.binding, field, arg), reads: arg.reads})
		if arg.status() == unknown && !field.Early {
			d.known.Late = append(d.known.Late, field.Name)
			d.lateReads = union(d.lateReads, arg.reads)
			if !arg.value.IsKnown() {
				d.blank = append(d.blank, field.Name)
			}
		}
	}
	if r.instance.block.user != nil {
		r.addCommands(&d)
	}
	decoded := d.binding.Resource()
	r.sensitive = r.sensitive || resource.TraitsOf(decoded).Sensitive
	if validator, ok := decoded.(resource.Validator); ok && d.status == known {
		d.status = r.reportInvalid(validator.Validate(d.known), d.blank)
	}
	return d
}

// decodeArg gives one argument to the binding, as far as it is known.
func (r *Resource) decodeArg(binding resource.Binding, field resource.Field, arg result) status {
	i := r.instance
	invalid := func(problem string) status {
		i.scope.errorf(i.rangeOf(field.Name), "Invalid "+field.Name, "%s", problem)
		return failed
	}
	isWritten := i.block.attr(field.Name) != nil
	v, marks := i.scope.files.Memo.UnmarkDeep(arg.value)
	sensitive := len(marks) > 0
	r.sensitive = r.sensitive || sensitive
	switch {
	case arg.failed:
		return failed
	case field.Early && sensitive:
		return invalid(field.Name + " is shown in plans and reports, so it cannot be sensitive.")
	case field.Public && sensitive:
		return invalid(field.Name + " would show in the history or the process list, so it cannot be sensitive. " +
			"If it is no secret, wrap it in nonsensitive().")
	case field.Early && !v.IsWhollyKnown():
		return i.scope.tooLate(field.Name, i.rangeOf(field.Name), arg)
	case v.IsNull() && field.Required && isWritten:
		return invalid("It is required, so it cannot be null.")
	case v.IsNull() && field.Required:
		return failed // reported when the module was read
	case v.IsNull() || !v.IsKnown():
		return known
	}
	from := i.scope.origin(sensitive)
	from.Marked, from.PrivateFile = i.withPrivateMarks(field.Name, arg.value)
	if field.Label && !isWritten {
		from.Label = i.block.label()
	}
	checked, err := field.Read(v, from)
	if err == nil {
		err = binding.Set(field.Name, checked)
	}
	if err != nil {
		return invalid(diag.Sentence(err))
	}
	return known
}

// reportInvalid reports what a Validator has found. It passes over faults in the blank arguments,
// which the Validator has only seen as empty.
func (r *Resource) reportInvalid(err error, blank []string) status {
	if err == nil {
		return known
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		worst := known
		for _, one := range joined.Unwrap() {
			worst = max(worst, r.reportInvalid(one, blank))
		}
		return worst
	}
	i := r.instance
	if bad, ok := errors.AsType[*resource.ArgError](err); ok {
		if slices.Contains(blank, bad.Arg) {
			return known
		}
		i.scope.errorf(i.rangeOf(bad.Arg), "Invalid "+bad.Arg, "%s", diag.Sentence(errors.New(bad.Problem)))
	} else if inTemplate, ok := errors.AsType[*lang.TemplateError](err); ok {
		i.scope.report(inTemplate.Diags)
	} else {
		i.scope.errorf(r.Range, "Invalid "+r.Type.Name, "%s", diag.Sentence(err))
	}
	return failed
}

// Publish makes the outputs of a resource that has had its turn known to those that read them.
func (r *Resource) Publish() {
	r.publish(func(field resource.Field) cty.Value { return r.binding.Output(field.Name) })
}

// PublishNulls is Publish for a resource that was passed over.
func (r *Resource) PublishNulls() {
	r.publish(func(field resource.Field) cty.Value { return cty.NullVal(field.Type) })
}

func (r *Resource) publish(value func(resource.Field) cty.Value) {
	l := r.instance.scope.loader
	_ = l.later(func() { // it fails only in a run that is stopping, in which nothing more reads them
		l.epoch++
		r.outputs = map[string]cty.Value{}
		for _, field := range r.Type.Outputs() {
			v := value(field)
			// What a resource makes of a secret may be one, but its exit code or id is not.
			madeOfSecret := r.sensitive && r.Traits.Observes && v.Type() == cty.String
			if madeOfSecret || (field.Secret && !v.IsNull()) || (r.Traits.RunsPrograms && l.holdsSecret(v)) {
				v = l.secrets.Mark(v)
			}
			r.outputs[field.Name] = v
		}
	})
}
