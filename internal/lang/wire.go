package lang

import (
	"encoding/json"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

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
	Name       string     `json:"name"`
	Value      wireValue  `json:"value"`
	Range      hcl.Range  `json:"range"`
	Literal    string     `json:"literal,omitempty"`
	AsTyped    *wireValue `json:"as_typed,omitempty"`
	IsOptional bool       `json:"optional,omitempty"`
	Fault      string     `json:"fault,omitempty"`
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

// MarshalJSON records which parts are sensitive. Their text is in the clear, so this is only for a
// private stream.
func (e Entry) MarshalJSON() ([]byte, error) {
	w := wireEntry{Name: e.Name, Value: toWire(e.Value), Range: e.Range, IsOptional: e.IsOptional, Fault: e.Fault}
	if w.Value.Number != "" { // only a number is judged by its spelling
		w.Literal = e.Literal
	}
	if e.hasTyped() {
		w.AsTyped = new(toWire(e.AsTyped))
	}
	return json.Marshal(w)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (e *Entry) UnmarshalJSON(data []byte) error {
	var w wireEntry
	if err := json.Unmarshal(data, &w); err != nil {
		return err
	}
	v, err := w.Value.value()
	if err != nil {
		return err
	}
	*e = Entry{Name: w.Name, Value: v, Range: w.Range, Literal: w.Literal, IsOptional: w.IsOptional, Fault: w.Fault}
	if w.AsTyped != nil {
		e.AsTyped, err = w.AsTyped.value()
	}
	return err
}
