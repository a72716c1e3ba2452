package resource

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"
)

// Watches is the Go type of an argument that draws watch edges under its own name.
type Watches struct{}

// Define makes a Type of the struct T, whose schema is in these tags:
//
//	arg:"NAME,FLAG…"   an argument
//	default:"VALUE"    Field.Default
//	enum:"A,B"         Field.Enum
//	out:"NAME[,same]"  an output
//
// The flags are Field's, in lower case. label implies early, and path implies public.
func Define[T any, P interface {
	*T
	Resource
}](name string) *Type {
	t := reflect.TypeFor[T]()
	args := sync.OnceValue(func() []TaggedField { return TaggedFields(t, "arg") })
	outputs := sync.OnceValue(func() []TaggedField { return TaggedFields(t, "out") })
	return &Type{
		Name:    name,
		Args:    sync.OnceValue(func() []Field { return schemaOf(args()) }),
		Outputs: sync.OnceValue(func() []Field { return schemaOf(outputs()) }),
		New:     func() Binding { return &structBinding{resource: P(new(T)), args: args(), outputs: outputs()} },
	}
}

// TaggedField is a Field, and the field of a struct that holds it.
type TaggedField struct {
	Field
	Go reflect.StructField
}

// TaggedFields lists the fields of a struct, and of those that it embeds, which carry the given tag.
func TaggedFields(t reflect.Type, tag string) []TaggedField {
	var fields []TaggedField
	for _, sf := range reflect.VisibleFields(t) {
		if spec, ok := sf.Tag.Lookup(tag); ok {
			fields = append(fields, TaggedField{Field: parseTags(sf, spec), Go: sf})
		}
	}
	return fields
}

func parseTags(sf reflect.StructField, spec string) Field {
	words := strings.Split(spec, ",")
	has := func(flag string) bool { return slices.Contains(words[1:], flag) }
	f := Field{
		Name:     words[0],
		Type:     valueType(sf.Type),
		Default:  sf.Tag.Get("default"),
		Label:    has("label"),
		Early:    has("early") || has("label"),
		Public:   has("public") || has("path"),
		Required: has("required"),
		Path:     has("path"),
		Quoted:   has("quoted"),
		Secret:   has("secret"),
		Watches:  sf.Type == reflect.TypeFor[Watches](),
		Same:     has("same"),
	}
	if enum := sf.Tag.Get("enum"); enum != "" {
		f.Enum = strings.Split(enum, ",")
	}
	return f
}

func schemaOf(tagged []TaggedField) []Field {
	var fields []Field
	for _, f := range tagged {
		fields = append(fields, f.Field)
	}
	return fields
}

// structBinding keeps arguments and outputs in the fields of a struct.
type structBinding struct {
	resource      Resource
	args, outputs []TaggedField
}

func (b *structBinding) Resource() Resource { return b.resource }

func (b *structBinding) field(among []TaggedField, name string) reflect.Value {
	for i := range among {
		if among[i].Name == name {
			return reflect.ValueOf(b.resource).Elem().FieldByIndex(among[i].Go.Index)
		}
	}
	panic(fmt.Sprintf("%T has no field %s", b.resource, name))
}

func (b *structBinding) Set(name string, arg Argument) error {
	if holder, ok := b.resource.(secrecyHolder); ok {
		holder.noteSecrecy(name, arg.Origin)
	}
	return decodeArgument(b.field(b.args, name), arg)
}

// Output returns null for a nil pointer.
func (b *structBinding) Output(name string) cty.Value {
	field := b.field(b.outputs, name)
	v, err := gocty.ToCtyValue(field.Interface(), valueType(field.Type()))
	if err != nil {
		panic(fmt.Sprintf("an output of type %s cannot be encoded: %v", field.Type(), err))
	}
	return v
}

func (b *structBinding) Same(name string, other Binding) bool {
	return sameValue(b.field(b.args, name), other.(*structBinding).field(b.args, name))
}

func sameValue(a, b reflect.Value) bool {
	if a.Kind() == reflect.Pointer {
		if a.IsNil() || b.IsNil() {
			return a.IsNil() == b.IsNil()
		}
		return sameValue(a.Elem(), b.Elem())
	}
	if comparer, ok := reflect.TypeAssert[Comparer](a.Addr()); ok {
		other, _ := reflect.TypeAssert[Decoder](b.Addr())
		return comparer.Same(other)
	}
	if a.Kind() == reflect.Struct {
		if fields := TaggedFields(a.Type(), "arg"); fields != nil {
			return !slices.ContainsFunc(fields, func(f TaggedField) bool {
				return !sameValue(a.FieldByIndex(f.Go.Index), b.FieldByIndex(f.Go.Index))
			})
		}
	}
	return reflect.DeepEqual(a.Interface(), b.Interface())
}
