package config

import (
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

var errEmptyPath = errors.New("a path cannot be empty")

// decoder puts values into the fields of a tagged struct. Values are known and unmarked.
type decoder struct {
	resource.Origin
	// verbatim is the label that a value came from, before cty normalised it.
	verbatim string
}

// decodeInto decodes v into what target points to. Null leaves it as it is.
func decodeInto(target any, v cty.Value) error {
	return decoder{}.value(reflect.ValueOf(target).Elem(), v)
}

func (d decoder) field(parent reflect.Value, field resource.Field, v cty.Value) error {
	if field.Quoted && v.Type() == cty.Number {
		return errors.New("put it in quotes; as a number, 1.10 would become 1.1")
	}
	target := parent.FieldByIndex(field.Go.Index)
	if err := d.value(target, v); err != nil {
		return err
	}
	target = reflect.Indirect(target)
	if target.Kind() != reflect.String {
		return nil
	}
	if d.verbatim != "" {
		target.SetString(d.verbatim)
	}
	switch text := target.String(); {
	case field.Enum != nil && !slices.Contains(field.Enum, text):
		return fmt.Errorf(`it must be one of "%s".%s`, strings.Join(field.Enum, `", "`), diag.Suggest(text, field.Enum))
	case field.Path && text == "":
		return errEmptyPath
	case field.Path && strings.HasPrefix(text, "~"):
		return errors.New(`~ is not expanded; write the whole path, or use pathexpand("~/…")`)
	case field.Path && strings.ContainsRune(text, 0):
		return errors.New("a path cannot hold a NUL character")
	case field.Path:
		target.SetString(d.Abs(text))
	}
	return nil
}

func (d decoder) value(target reflect.Value, v cty.Value) error {
	if v.IsNull() {
		return nil
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	switch custom := target.Addr().Interface().(type) {
	case resource.Decoder:
		return custom.Decode(v, d.Origin)
	case *time.Duration:
		return decodeDuration(custom, v)
	}
	switch target.Kind() {
	case reflect.Struct:
		return d.object(target, v)
	case reflect.Slice, reflect.Map:
		return d.collection(target, v)
	}
	want := valueType(target.Type())
	converted, err := convert.Convert(v, want)
	if err != nil {
		return fmt.Errorf("it must be a %s, not %s", want.FriendlyName(), describe(v))
	}
	switch target.Kind() {
	case reflect.String:
		target.SetString(converted.AsString())
	case reflect.Bool:
		target.SetBool(converted.True())
	default:
		whole, accuracy := converted.AsBigFloat().Int64()
		if accuracy != big.Exact || whole < 0 || whole >= 1<<32-1 {
			return errors.New("it must be a whole number from 0 to 4294967294")
		}
		target.SetInt(whole)
	}
	return nil
}

func describe(v cty.Value) string {
	switch {
	case lang.IsSequence(v):
		return "a list"
	case lang.IsMapping(v):
		return "an object"
	}
	return "a " + v.Type().FriendlyName()
}

func decodeDuration(target *time.Duration, v cty.Value) error {
	if v.Type() == cty.String {
		if d, err := time.ParseDuration(v.AsString()); err == nil && d >= 0 {
			*target = d
			return nil
		}
	}
	return errors.New(`a duration is a string with a unit, such as "500ms", "30s" or "1h30m"`)
}

func (d decoder) collection(target reflect.Value, v cty.Value) error {
	isList := target.Kind() == reflect.Slice
	switch {
	case isList && !lang.IsSequence(v):
		return fmt.Errorf("it must be a list, such as [\"a\", \"b\"], not %s", describe(v))
	case isList:
		target.Set(reflect.MakeSlice(target.Type(), 0, v.LengthInt()))
	case !lang.IsMapping(v):
		return fmt.Errorf("it must be an object, such as { name = \"value\" }, not %s", describe(v))
	default:
		target.Set(reflect.MakeMap(target.Type()))
	}
	for key, item := range v.Elements() {
		if item.IsNull() {
			continue
		}
		element := reflect.New(target.Type().Elem()).Elem()
		err := d.value(element, item)
		switch {
		case err != nil && isList:
			return fmt.Errorf("item %d: %w", target.Len()+1, err)
		case err != nil:
			return fmt.Errorf("%s: %w", key.AsString(), err)
		case isList:
			target.Set(reflect.Append(target, element))
		default:
			target.SetMapIndex(reflect.ValueOf(key.AsString()), element)
		}
	}
	return nil
}

func (d decoder) object(target reflect.Value, v cty.Value) error {
	fields := resource.Fields(target.Type(), "arg")
	if !lang.IsMapping(v) {
		return fmt.Errorf("it must be an object with %s, not %s", strings.Join(resource.Names(fields), ", "), describe(v))
	}
	given := v.AsValueMap()
	for key := range v.Elements() {
		if _, ok := resource.Find(fields, key.AsString()); !ok {
			return errors.New(missing("it has no attribute", key.AsString(), slices.Values(resource.Names(fields))))
		}
	}
	for _, field := range fields {
		item, ok := given[field.Name]
		if !ok || item.IsNull() {
			if field.Default == "" {
				continue
			}
			item = cty.StringVal(field.Default)
		}
		if err := d.field(target, field, item); err != nil {
			return fmt.Errorf("%s: %w", field.Name, err)
		}
	}
	return nil
}

// valueType is the type in which a Go field's value is read.
func valueType(t reflect.Type) cty.Type {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == reflect.TypeFor[time.Duration]() || reflect.PointerTo(t).Implements(reflect.TypeFor[resource.Decoder]()) {
		return cty.DynamicPseudoType
	}
	switch t.Kind() {
	case reflect.String:
		return cty.String
	case reflect.Bool:
		return cty.Bool
	case reflect.Int:
		return cty.Number
	case reflect.Slice:
		return cty.List(valueType(t.Elem()))
	case reflect.Map:
		return cty.Map(valueType(t.Elem()))
	}
	return cty.DynamicPseudoType
}

// encode turns an output into a value. A nil pointer is null.
func encode(field reflect.Value) cty.Value {
	v, err := gocty.ToCtyValue(field.Interface(), valueType(field.Type()))
	if err != nil {
		panic(fmt.Sprintf("an output of type %s cannot be encoded: %v", field.Type(), err))
	}
	return v
}
