package salt

import (
	"cmp"
	"math"
	"slices"

	"trueup/internal/compat/yaml11"
)

// expand returns a state for each name of each declaration, in the order in which Salt takes them up.
func (t *translator) expand() (all []*state) {
	for i, d := range t.declared {
		add := func(name, own *yaml11.Node) {
			s := &state{translator: t, declaration: *d, order: float64(10000 + i), edges: map[string][]*state{}}
			s.args = d.args.Copy()
			s.function = cmp.Or(t.arguments(s.args, own), s.function)
			s.args = s.args.Copy()
			s.args.Get("names").Take()
			s.name = cmp.Or(s.args.Get("name").Str(), d.id)
			if name != nil {
				s.name = name.Str()
				s.named = true
			}
			s.readOrder()
			all = append(all, s)
		}
		names := d.args.Get("names")
		if !names.Given() {
			add(nil, nil)
		}
		seen := map[string]bool{}
		for _, name := range names.List() {
			for _, pair := range name.Pairs {
				add(pair.Key, pair.Value)
			}
			if !name.Is(yaml11.Map) && !seen[name.Text] {
				seen[name.Text] = true
				add(name, nil)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *state) int { return cmp.Compare(a.order, b.order) })
	return all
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

// borrow gives a state the arguments of another that it has not itself, as `use` does.
func (s *state) borrow(from *state) {
	for _, arg := range from.args.Pairs {
		name := arg.Key.Text
		if name != "name" && name != "names" && name != "order" && !isRequisite(name) &&
			!slices.ContainsFunc(s.args.Pairs, func(own yaml11.Pair) bool { return own.Key.Text == name }) {
			s.args.Set(name, arg.Value.Copy())
		}
	}
}
