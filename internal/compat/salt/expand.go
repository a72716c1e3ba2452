package salt

import (
	"cmp"
	"math"
	"slices"

	"trueup/internal/compat/yaml11"
)

// firstAutomaticOrder is the order that Salt gives the first state that has no `order` argument.
const firstAutomaticOrder = 10000

// expand returns a state for each name of each declaration, sorted by their order.
func (t *translator) expand() (all []*state) {
	for i, d := range t.declared {
		order := float64(firstAutomaticOrder + i)
		names := d.args.Get("names")
		if !names.Given() {
			all = append(all, t.newState(d, order, nil, nil))
		}
		seen := map[string]bool{}
		first := len(all)
		for _, name := range names.List() {
			if name.Is(yaml11.Map) {
				for _, pair := range name.Pairs {
					all = append(all, t.newState(d, order, pair.Key, pair.Value))
				}
			} else if !seen[name.Text] {
				seen[name.Text] = true
				all = append(all, t.newState(d, order, name, nil))
			}
		}
		for n, s := range all[first:] {
			s.order += float64(n+1) / 1e6
		}
	}
	slices.SortStableFunc(all, func(a, b *state) int {
		// Salt tells the names of one state apart by a fraction, and other states of one order by their text.
		return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.module+a.name+a.function, b.module+b.name+b.function))
	})
	return all
}

// newState makes a state of a declaration. For an item of `names`, name is that item, and ownArgs are
// the arguments that only it has.
func (t *translator) newState(d *declaration, order float64, name, ownArgs *yaml11.Node) *state {
	s := &state{translator: t, declaration: *d, order: order, edges: map[string][]*state{}}
	args := d.args.Copy()
	if function := t.readArguments(args, ownArgs); function != "" {
		s.function = function
	}
	s.args = args.Copy() // in a copy, no argument counts as read yet
	s.args.Get("names").Take()
	s.name = cmp.Or(s.args.Get("name").Str(), d.id)
	if name != nil {
		s.name = name.Str()
		s.fromNames = true
	}
	s.readOrder()
	return s
}

func (s *state) readOrder() {
	const last = math.MaxInt32
	switch order := s.arg("order"); {
	case !order.Given():
	case order.Text == "first":
		s.order = 0
	case order.Text == "last":
		s.order = last
	case order.Is(yaml11.Float):
		s.order = order.Float()
	default:
		s.order = float64(order.Number(0))
		if s.order < 0 {
			s.order += last
		}
	}
}

// inheritArguments gives a state those arguments of another that it lacks, as `use` does.
func (s *state) inheritArguments(from []yaml11.Pair) {
	for _, arg := range from {
		name := arg.Key.Text
		if name == "name" || name == "names" || name == "order" || isRequisite(name) {
			continue
		}
		if !slices.ContainsFunc(s.args.Pairs, func(own yaml11.Pair) bool { return own.Key.Text == name }) {
			s.args.Set(name, arg.Value.Copy())
		}
	}
}
