package config

import (
	"errors"
	"reflect"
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

// load decodes what is known of the arguments at load.
func (r *Resource) load() {
	i := r.instance
	before := i.scope.failures
	decoded, reads, late := r.decode()
	i.reads = union(i.reads, reads)
	r.Late = late != nil
	if i.scope.failures == before {
		r.Early = decoded
	}
}

// Resolve returns the resource, evaluating late values with the outputs that are known by now.
func (r *Resource) Resolve() (resolved Resolved, err error) {
	err = r.instance.scope.later(func() {
		resolved.Resource = r.Early
		if r.Late {
			var late []*instance
			resolved.Resource, _, late = r.decode()
			if late != nil {
				resolved = Resolved{Waits: waitsFor(late), Unknowable: unknowables(late)}
			}
		}
		resolved.Sensitive = r.sensitive
	})
	return resolved, err
}

// decode fills a new resource with the arguments that are known. It returns what they read, and
// what the unknown ones read.
func (r *Resource) decode() (decoded resource.Resource, reads, late []*instance) {
	i := r.instance
	s := r.instance.scope
	decoded = r.Type.New()
	target := reflect.ValueOf(decoded).Elem()
	before := s.failures
	var written []string
	for _, field := range r.Type.Args() {
		if field.IsWatches() {
			continue
		}
		arg := i.arg(field)
		rng := i.rangeOf(field.Name)
		reads = union(reads, arg.reads)
		v, marks := arg.value.UnmarkDeep()
		if !v.IsNull() {
			written = append(written, field.Name)
		}
		sensitive := len(marks) > 0
		r.sensitive = r.sensitive || sensitive
		switch {
		case arg.failed:
		case field.Early && sensitive:
			s.errorf(rng, "Invalid "+field.Name, "%s is shown in plans and reports, so it cannot be sensitive.", field.Name)
		case field.Public && sensitive:
			s.errorf(rng, "Invalid "+field.Name, "%s would show in the history or the process list, so it cannot be sensitive. If it is no secret, wrap it in nonsensitive().", field.Name)
		case !v.IsWhollyKnown() && field.Early:
			s.tooLate(field.Name, rng, arg)
		case !v.IsWhollyKnown():
			late = union(late, arg.reads)
		case v.IsNull() && field.Required:
			if i.block.attr(field.Name) != nil {
				s.errorf(rng, "Invalid "+field.Name, "It is required, so it cannot be null.")
			} else {
				s.failures++ // reported when the module was read
			}
		case !v.IsNull():
			d := decoder{Origin: resource.Origin{Files: s.Files, Dir: s.module.dir, WorkDir: s.module.workDir(), Sensitive: sensitive, Render: r.render}}
			if field.Label && i.block.attr(field.Name) == nil {
				d.verbatim = i.block.label()
			}
			if err := d.field(target, field, v); err != nil {
				s.errorf(rng, "Invalid "+field.Name, "%s", diag.Sentence(err))
			}
		}
	}
	if expectant, ok := decoded.(resource.Expectant); ok {
		expectant.Written(written)
	}
	if concealer, ok := decoded.(resource.Concealer); ok && concealer.Conceals() {
		r.sensitive = true
	}
	if validator, ok := decoded.(resource.Validator); ok && late == nil && s.failures == before {
		r.reportInvalid(validator.Validate())
	}
	return decoded, reads, late
}

func (r *Resource) render(path string, vars cty.Value) (string, error) {
	s := r.instance.scope
	v, err := s.files.Render(s.module.dir, path, vars)
	if err != nil {
		return "", err
	}
	v, _ = v.Unmark()
	return v.AsString(), nil
}

func (r *Resource) reportInvalid(err error) {
	i := r.instance
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			r.reportInvalid(one)
		}
	} else if bad, ok := errors.AsType[*resource.ArgError](err); ok {
		i.scope.errorf(i.rangeOf(bad.Arg), "Invalid "+bad.Arg, "%s", diag.Sentence(errors.New(bad.Problem)))
	} else if inTemplate, ok := errors.AsType[*lang.TemplateError](err); ok {
		i.scope.report(inTemplate.Diags)
	} else if err != nil {
		i.scope.errorf(r.Range, "Invalid "+r.Type.Name, "%s", diag.Sentence(err))
	}
}

// Publish makes the outputs of a resource whose turn is over known to those that read them. A nil
// done means that it was passed over, and makes them null.
func (r *Resource) Publish(done resource.Resource) {
	l := r.instance.scope.loader
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epoch++
	r.outputs = map[string]cty.Value{}
	for _, field := range r.Type.Outputs() {
		v := cty.NullVal(valueType(field.Go.Type))
		if done != nil {
			v = encode(reflect.ValueOf(done).Elem().FieldByIndex(field.Go.Index))
		}
		// What a resource makes of a secret may be one, but its exit code or id is not.
		if r.sensitive && r.Type.Observes && v.Type() == cty.String {
			v = l.secrets.Mark(v)
		}
		r.outputs[field.Name] = v
	}
}

// Differences names the arguments in which two resources of one type differ.
func Differences(a, b *Resource) []string {
	var names []string
	left := reflect.ValueOf(a.Early).Elem()
	right := reflect.ValueOf(b.Early).Elem()
	for _, field := range a.Type.Args() {
		if field.IsWatches() || (field.Label && field.Name == a.Type.Args()[0].Name) { // the claim has compared that, in its own way
			continue
		}
		argA := a.instance.arg(field)
		argB := b.instance.arg(field)
		same := sameValue(left.FieldByIndex(field.Go.Index), right.FieldByIndex(field.Go.Index))
		if !argA.value.IsWhollyKnown() || !argB.value.IsWhollyKnown() {
			// Late values are surely equal only if the same text gives both, in the same place.
			files := a.instance.scope.files
			same = a.instance.scope == b.instance.scope && a.instance.block != b.instance.block &&
				a.instance.key == b.instance.key && files.Text(a.instance.rangeOf(field.Name)) == files.Text(b.instance.rangeOf(field.Name))
		}
		if !same && !a.instance.scope.guessed(argA) && !a.instance.scope.guessed(argB) {
			names = append(names, field.Name)
		}
	}
	return names
}

func sameValue(a, b reflect.Value) bool {
	if a.Kind() == reflect.Pointer {
		if a.IsNil() || b.IsNil() {
			return a.IsNil() == b.IsNil()
		}
		a = a.Elem()
		b = b.Elem()
	}
	if comparer, ok := reflect.TypeAssert[resource.Comparer](a.Addr()); ok {
		other, _ := reflect.TypeAssert[resource.Decoder](b.Addr())
		return comparer.Same(other)
	}
	if a.Kind() == reflect.Struct {
		if fields := resource.Fields(a.Type(), "arg"); fields != nil {
			return !slices.ContainsFunc(fields, func(f resource.Field) bool {
				return !sameValue(a.FieldByIndex(f.Go.Index), b.FieldByIndex(f.Go.Index))
			})
		}
	}
	return reflect.DeepEqual(a.Interface(), b.Interface())
}
