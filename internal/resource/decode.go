package resource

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

	"trueup/internal/diag"
	"trueup/internal/lang"
)

// decoder puts values into Go variables. Values are unmarked. An item that is not known is left out.
type decoder struct{ Origin }

// DecodeInto decodes v into what target points to. Null leaves it as it is.
func DecodeInto[T any](target *T, v cty.Value) error {
	return decoder{}.value(reflect.ValueOf(target).Elem(), v)
}

func decodeArgument(target reflect.Value, arg Argument) error {
	arg.Label = ""
	if err := (decoder{arg.Origin}).value(target, arg.Value); err != nil {
		return err
	}
	if valueType(target.Type()) == cty.String {
		reflect.Indirect(target).SetString(arg.Text)
	}
	return nil
}

func (d decoder) value(target reflect.Value, v cty.Value) error {
	if v.IsNull() || !canDecode(target.Type(), v) {
		return nil
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	switch custom := target.Addr().Interface().(type) {
	case Decoder:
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
	return decodePrimitive(target, v)
}

// canDecode reports whether enough of v is known to decode it into a t.
func canDecode(t reflect.Type, v cty.Value) bool {
	if !v.IsKnown() {
		return false
	}
	if v.IsWhollyKnown() {
		return true
	}
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return !t.Implements(reflect.TypeFor[Decoder]()) || t.Implements(reflect.TypeFor[PartialDecoder]())
}

func convertTo(v cty.Value, want cty.Type) (cty.Value, error) {
	converted, err := convert.Convert(v, want)
	if err != nil {
		return cty.NilVal, fmt.Errorf("it must be a %s, not %s", want.FriendlyName(), describe(v))
	}
	return converted, nil
}

func decodePrimitive(target reflect.Value, v cty.Value) error {
	converted, err := convertTo(v, valueType(target.Type()))
	if err != nil {
		return err
	}
	switch target.Kind() {
	case reflect.String:
		target.SetString(lang.Text(converted))
	case reflect.Bool:
		target.SetBool(converted.True())
	default:
		whole, accuracy := converted.AsBigFloat().Int64()
		if target.Type() == reflect.TypeFor[Signed]() {
			if accuracy != big.Exact || whole != int64(int32(whole)) {
				return errors.New("it must be a whole number of at most 32 bits")
			}
		} else if accuracy != big.Exact || whole < 0 || whole >= 1<<32-1 {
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
	number := 0
	for key, item := range v.Elements() {
		if item.IsNull() {
			continue
		}
		number++
		// A map keeps the key of a late item, with an empty value, so that the key is checked.
		if isList && !canDecode(target.Type().Elem(), item) {
			continue
		}
		element := reflect.New(target.Type().Elem()).Elem()
		err := d.value(element, item)
		switch {
		case err != nil && isList:
			return fmt.Errorf("item %d: %w", number, err)
		case err != nil:
			return fmt.Errorf("%s: %w", key.AsString(), err)
		case isList:
			target.Set(reflect.Append(target, element))
		default:
			target.SetMapIndex(reflect.ValueOf(lang.Text(key)), element)
		}
	}
	return nil
}

func (d decoder) object(target reflect.Value, v cty.Value) error {
	fields := TaggedFields(target.Type(), "arg")
	names := Names(schemaOf(fields))
	if !lang.IsMapping(v) {
		return fmt.Errorf("it must be an object with %s, not %s", strings.Join(names, ", "), describe(v))
	}
	for key := range v.Elements() {
		if !slices.Contains(names, key.AsString()) {
			return errors.New(diag.NotAmong("it has no attribute", key.AsString(), slices.Values(names)))
		}
	}
	given := v.AsValueMap()
	for _, field := range fields {
		item, ok := given[field.Name]
		if !ok || item.IsNull() {
			if field.Default == "" {
				continue
			}
			item = cty.StringVal(field.Default)
		}
		if !item.IsKnown() {
			continue
		}
		arg, err := field.Read(item, d.Origin)
		if err == nil {
			err = decodeArgument(target.FieldByIndex(field.Go.Index), arg)
		}
		if err != nil {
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
	if t == reflect.TypeFor[time.Duration]() || reflect.PointerTo(t).Implements(reflect.TypeFor[Decoder]()) {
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
