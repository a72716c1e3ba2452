package lang

import (
	"encoding/json"
	"errors"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// DeepMerge lays one value over another: objects merge key by key, and anything else is replaced.
func DeepMerge(base, over cty.Value) cty.Value {
	base, baseMarks := base.Unmark()
	over, overMarks := over.Unmark()
	if !IsMapping(base) || !IsMapping(over) {
		return over.WithMarks(overMarks)
	}
	merged := map[string]cty.Value{}
	for key, v := range base.AsValueMap() {
		merged[key] = v.WithMarks(baseMarks)
	}
	for key, v := range over.AsValueMap() {
		v = v.WithMarks(overMarks)
		if old, ok := merged[key]; ok {
			v = DeepMerge(old, v)
		}
		merged[key] = v
	}
	return cty.ObjectVal(merged)
}

// MarkLeaves makes each string, number and bool in v sensitive, and leaves its keys and its shape open.
func (s *Secrets) MarkLeaves(v cty.Value) cty.Value {
	v, _ = v.UnmarkDeep()
	v, _ = cty.Transform(v, func(_ cty.Path, part cty.Value) (cty.Value, error) { // this callback never fails
		if plain, _ := part.Unmark(); plain.Type().IsPrimitiveType() && !plain.IsNull() {
			return s.Mark(part), nil
		}
		return part, nil
	})
	return v
}

// Learn remembers the text of those parts of v that were made sensitive elsewhere.
func (s *Secrets) Learn(v cty.Value) {
	for _, part := range cty.DeepValues(v) {
		if part.IsMarked() {
			s.Mark(part)
		}
	}
}

// wireValue is a value on its way to another machine. With no field set it is null.
type wireValue struct {
	Secret bool                  `json:"secret,omitempty"`
	Text   *string               `json:"text,omitempty"`
	Number string                `json:"number,omitempty"`
	Bool   *bool                 `json:"bool,omitempty"`
	List   *[]wireValue          `json:"list,omitempty"`
	Object *map[string]wireValue `json:"object,omitempty"`
}

type wireEntry struct {
	Name    string    `json:"name"`
	Value   wireValue `json:"value"`
	Range   hcl.Range `json:"range"`
	Literal string    `json:"literal,omitempty"`
}

func toWire(v cty.Value) wireValue {
	w := wireValue{Secret: v.IsMarked()}
	v, _ = v.Unmark()
	switch {
	case v.IsNull() || !v.IsKnown():
	case v.Type() == cty.String:
		w.Text = new(v.AsString())
	case v.Type() == cty.Number:
		w.Number = v.AsBigFloat().Text('g', -1)
	case v.Type() == cty.Bool:
		w.Bool = new(v.True())
	case IsMapping(v):
		w.Object = &map[string]wireValue{}
		for key, item := range v.AsValueMap() {
			(*w.Object)[key] = toWire(item)
		}
	default:
		w.List = &[]wireValue{}
		for _, item := range v.Elements() {
			*w.List = append(*w.List, toWire(item))
		}
	}
	return w
}

func (w wireValue) value() (v cty.Value, err error) {
	v = cty.NullVal(cty.DynamicPseudoType)
	switch {
	case w.Text != nil:
		v = cty.StringVal(*w.Text)
	case w.Number != "":
		v, err = cty.ParseNumberVal(w.Number)
		if err != nil {
			return v, err
		}
	case w.Bool != nil:
		v = cty.BoolVal(*w.Bool)
	case w.Object != nil:
		fields := map[string]cty.Value{}
		for key, item := range *w.Object {
			fields[key], err = item.value()
			if err != nil {
				return v, err
			}
		}
		v = cty.ObjectVal(fields)
	case w.List != nil:
		items := make([]cty.Value, len(*w.List))
		for i, item := range *w.List {
			items[i], err = item.value()
			if err != nil {
				return v, err
			}
		}
		v = cty.TupleVal(items)
	}
	if w.Secret {
		v = v.Mark(sensitiveMark{})
	}
	return v, nil
}

// MarshalJSON keeps what is sensitive so. Its text is in the clear, so this is only for a private stream.
func (e Entry) MarshalJSON() ([]byte, error) {
	w := wireEntry{Name: e.Name, Value: toWire(e.Value), Range: e.Range}
	if w.Value.Number != "" { // only a number is judged by its spelling
		w.Literal = e.Literal
	}
	return json.Marshal(w)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (e *Entry) UnmarshalJSON(data []byte) error {
	var w wireEntry
	err := json.Unmarshal(data, &w)
	v, valueErr := w.Value.value()
	*e = Entry{Name: w.Name, Value: v, Range: w.Range, Literal: w.Literal}
	return errors.Join(err, valueErr)
}
