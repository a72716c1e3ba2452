package config

import (
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/resource"
)

// Guard is the onlyif, unless and creates of one block. A module call's is shared by all within it.
type Guard struct {
	Address  string
	instance *instance
}

// Guards are a Guard's values.
type Guards struct {
	OnlyIf, Unless *Test
	Creates        []string
	// Waits names the resources whose outputs are still unknown. Nothing else is set then.
	Waits string
	// Unknowable names those among them that no run will give.
	Unknowable string

	reads []*instance
}

// Test is a command to run, or else a condition that has been evaluated.
type Test struct {
	Program *resource.Program
	Holds   bool
}

// Resolve evaluates the guards with the outputs that are known by now.
func (g *Guard) Resolve() (guards Guards, err error) {
	err = g.instance.scope.later(func() { guards = g.evaluate() })
	return guards, err
}

func (g *Guard) evaluate() Guards {
	var (
		guards Guards
		late   []*instance
	)
	i := g.instance
	s := g.instance.scope
	read := func(name string, decode func(v cty.Value, from resource.Origin) error) {
		attr := i.block.attr(name)
		if attr == nil {
			return
		}
		r := s.eval(attr.Expr, i, forValue)
		guards.reads = union(guards.reads, r.reads)
		v, marks := r.value.UnmarkDeep()
		switch {
		case r.failed || v.IsNull():
		case !v.IsWhollyKnown():
			late = union(late, r.reads)
		default:
			if err := decode(v, s.origin(len(marks) > 0)); err != nil {
				s.errorf(attr.Expr.Range(), "Invalid "+name, "%s", diag.Sentence(err))
			}
		}
	}
	test := func(target **Test) func(cty.Value, resource.Origin) error {
		return func(v cty.Value, from resource.Origin) error {
			if v.Type() == cty.Bool {
				*target = &Test{Holds: v.True()}
				return nil
			}
			*target = &Test{Program: &resource.Program{}}
			return (*target).Program.Decode(v, from)
		}
	}
	read("onlyif", test(&guards.OnlyIf))
	read("unless", test(&guards.Unless))
	read("creates", func(v cty.Value, from resource.Origin) error {
		if v.Type() == cty.String {
			v = cty.TupleVal([]cty.Value{v})
		}
		err := resource.DecodeInto(&guards.Creates, v)
		for n, path := range guards.Creates {
			if path == "" {
				return resource.ErrEmptyPath
			}
			guards.Creates[n] = from.Abs(path)
		}
		return err
	})
	if late != nil {
		return Guards{Waits: waitsFor(late), Unknowable: unknowables(late), reads: guards.reads}
	}
	return guards
}
