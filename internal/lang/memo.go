package lang

import (
	"fmt"
	"reflect"
	"strconv"
	"sync"

	"github.com/zclconf/go-cty/cty"
)

const (
	// largeCost is how many steps the walk of a value must take for the value to be remembered.
	largeCost = 32
	// bytesPerStep is how much text weighs as much as one item.
	bytesPerStep = 32
	// minGeneration is the least weight that is remembered before anything is forgotten.
	minGeneration = 50_000
	// maxCount keeps sizes from overflowing. A value that shares its parts can be far larger than the memory.
	maxCount = 1 << 40
)

// Memo remembers what has been worked out about large values. cty walks a value whole at every
// step, so without it a map that is used once for each of its keys would take quadratic time.
//
// Values never change, so a large one is recognised by its place in memory. What has not been used
// for two generations is forgotten. The zero Memo is ready for use.
type Memo struct {
	mu         sync.Mutex
	young, old generation
	serial     int
	// largest is the greatest weight of a value so far. A generation holds several of those.
	largest int
	// reading counts the times that files may have changed.
	reading int
	// holdsHosts is set for states that read the inventory.
	holdsHosts bool
}

type generation struct {
	values  map[identity]*largeValue
	results map[string]remembered
	weight  int
}

// identity is where a value's items or bytes lie.
type identity struct {
	address uintptr
	length  int
}

type largeValue struct {
	// value is held so that no other can come to have its identity.
	value  cty.Value
	serial int
	size
}

// size is what a walk of a whole value finds.
type size struct {
	items, text     int
	unknown, marked bool
}

func (s *size) add(part size) {
	s.items = min(s.items+part.items, maxCount)
	s.text = min(s.text+part.text, maxCount)
	s.unknown = s.unknown || part.unknown
	s.marked = s.marked || part.marked
}

func (s size) weight() int { return s.items + s.text/bytesPerStep }

func (s size) isLarge() bool { return s.weight() >= largeCost }

// remembered is a result. Which fields are set depends on what was asked.
type remembered struct {
	value cty.Value
	marks cty.ValueMarks
	// rounds are those that for expressions took to compute it.
	rounds int64
	// of is held because its address is in the key.
	of *reused
	// items are those of a sequence, and positions has their indexes by their hash.
	items     []cty.Value
	positions map[int][]int
	types     []cty.Type
}

// identityOf takes a string or a container. cty has no way to ask, so the place is read from the value's fields.
func identityOf(v cty.Value) identity {
	held := reflect.ValueOf(v).Field(1).Elem()
	if v.Type().IsSetType() {
		held = held.Field(0)
	}
	return identity{address: held.Pointer(), length: held.Len()}
}

// walk measures values and spells a key for them. Values with the same key are the same.
type walk struct {
	memo *Memo
	key  []byte
	// cost counts the steps that another walk of the same values would take.
	cost int
}

// describe returns a key that stands for a question about some values, and their size together.
func (m *Memo) describe(question string, values ...cty.Value) (string, size) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := walk{memo: m, key: []byte(question)}
	var total size
	for _, v := range values {
		total.add(w.value(v))
	}
	return string(w.key), total
}

func (m *Memo) measure(v cty.Value) size {
	_, s := m.describe("", v)
	return s
}

func (w *walk) value(v cty.Value) size {
	w.cost++
	w.key = append(w.key, ' ')
	v, marks := v.Unmark()
	if marks != nil {
		w.key = append(w.key, marks.GoString()...)
	}
	s := size{items: 1, unknown: !v.IsKnown()}
	switch t := v.Type(); {
	case s.unknown || v.IsNull() || t == cty.Bool:
		w.key = append(w.key, v.GoString()...)
		s.marked = s.unknown && v.ContainsMarked()
		if s.marked { // GoString leaves out the marks within an unknown value
			_, within := v.UnmarkDeep()
			w.key = append(w.key, within.GoString()...)
		}
	case t == cty.Number:
		n := v.AsBigFloat()
		w.key = strconv.AppendUint(append(n.Append(w.key, 'p', 0), '/'), uint64(n.Prec()), 10)
		exponent := n.MantExp(nil)
		s.text = max(exponent, -exponent)*3/10 + 1 // in decimal digits
	case t.IsCapsuleType():
		w.key = fmt.Appendf(w.key, "%p", v.EncapsulatedValue())
	case t == cty.String && len(v.AsString()) < largeCost*bytesPerStep:
		s.text = len(v.AsString())
		w.key = append(strconv.AppendInt(w.key, int64(s.text), 10), ':')
		w.key = append(w.key, v.AsString()...)
	default:
		s = w.perhapsLarge(v)
	}
	s.marked = s.marked || marks != nil
	return s
}

// perhapsLarge walks a long string or a container. A large one is walked once, and spelt as a number.
func (w *walk) perhapsLarge(v cty.Value) size {
	id := identityOf(v)
	large := w.memo.findValue(id)
	if large == nil {
		keyBefore := len(w.key)
		costBefore := w.cost
		s := w.contents(v)
		cost := w.cost - costBefore
		if cost < largeCost {
			return s
		}
		w.key = w.key[:keyBefore]
		w.cost = costBefore
		w.memo.serial++
		large = &largeValue{value: v, serial: w.memo.serial, size: s}
		w.memo.largest = max(w.memo.largest, min(s.weight(), maxRounds))
		w.memo.keepValue(id, large, cost)
	}
	w.key = strconv.AppendInt(append(w.key, '#'), int64(large.serial), 10)
	return large.size
}

func (w *walk) contents(v cty.Value) size {
	s := size{items: 1}
	switch t := v.Type(); {
	case t == cty.String:
		s.text = len(v.AsString())
		w.cost += s.text / bytesPerStep
		return s
	case t.IsCollectionType():
		w.key = append(w.key, t.GoString()...)
	case t.IsObjectType():
		w.key = append(w.key, "object"...)
	}
	w.key = append(w.key, '(')
	hasNames := IsMapping(v)
	for name, item := range v.Elements() {
		if hasNames {
			s.text += w.value(name).text
		}
		s.add(w.value(item))
	}
	w.key = append(w.key, ')')
	return s
}

func (m *Memo) findValue(id identity) *largeValue {
	large := m.young.values[id]
	if large == nil && m.old.values[id] != nil {
		large = m.old.values[id]
		m.keepValue(id, large, 1)
	}
	return large
}

func (m *Memo) keepValue(id identity, large *largeValue, weight int) {
	m.makeRoom(weight)
	m.young.values[id] = large
}

// makeRoom begins a new generation if the young one is full.
func (m *Memo) makeRoom(weight int) {
	if m.young.values == nil || m.young.weight > minGeneration+4*m.largest {
		m.old = m.young
		m.young = generation{values: map[identity]*largeValue{}, results: map[string]remembered{}}
	}
	m.young.weight += weight
}

func (m *Memo) recall(key string) (remembered, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r, found := m.young.results[key]; found {
		return r, true
	}
	r, found := m.old.results[key]
	if found {
		m.makeRoom(1)
		m.young.results[key] = r
	}
	return r, found
}

func (m *Memo) remember(key string, r remembered) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.makeRoom(largeCost + len(key)/bytesPerStep)
	m.young.results[key] = r
}

// about returns the answer to a question about v, which is computed only once if v is large.
func (m *Memo) about(question string, v cty.Value, compute func() remembered) remembered {
	key, s := m.describe(question, v)
	if !s.isLarge() {
		return compute()
	}
	r, found := m.recall(key)
	if !found {
		r = compute()
		m.remember(key, r)
	}
	return r
}

// Derive returns what compute makes of v, and does not call it again for the same question about
// the same large value. A result of cty.NilVal stands for a failure, and is not remembered.
func (m *Memo) Derive(question string, v cty.Value, compute func() cty.Value) cty.Value {
	key, s := m.describe(question, v)
	if r, found := m.recall(key); found {
		return r.value
	}
	derived := compute()
	if s.isLarge() && derived.Type() != cty.NilType {
		m.measure(derived) // so that its weight counts
		m.remember(key, remembered{value: derived})
	}
	return derived
}

// Key returns a short text that only the same value has. It is "" for a value that is not large.
func (m *Memo) Key(v cty.Value) string {
	if key, s := m.describe("", v); s.isLarge() {
		return key
	}
	return ""
}

// Items counts a value and all the values within it.
func (m *Memo) Items(v cty.Value) int { return m.measure(v).items }

// IsWhollyKnown is v.IsWhollyKnown.
func (m *Memo) IsWhollyKnown(v cty.Value) bool {
	if v.Type().IsPrimitiveType() {
		return v.IsKnown()
	}
	return !m.measure(v).unknown
}

// UnmarkDeep is v.UnmarkDeep. The parts of v that have no mark keep their identity.
func (m *Memo) UnmarkDeep(v cty.Value) (cty.Value, cty.ValueMarks) {
	v, outer := v.Unmark()
	if v.Type().IsPrimitiveType() || !m.measure(v).marked {
		return v, outer
	}
	r := m.about("unmark", v, func() remembered {
		if !v.IsKnown() || v.Type().IsCollectionType() {
			plain, marks := v.UnmarkDeep()
			return remembered{value: plain, marks: marks}
		}
		marks := cty.ValueMarks{}
		plain, _ := mapItems(v, func(item cty.Value) (cty.Value, bool) {
			item, found := m.UnmarkDeep(item)
			marks.Insert(found.All())
			return item, true
		})
		return remembered{value: plain, marks: marks}
	})
	return r.value, cty.NewValueMarks(outer, r.marks)
}

// FilesMayHaveChanged keeps what has been computed from files so far from being used again.
func (m *Memo) FilesMayHaveChanged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reading++
}

func (m *Memo) readingNumber() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reading
}
