package resource

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Type is a kind of block. Its struct is its only schema, read from these tags:
//
//	arg:"NAME,FLAG…"   an argument
//	default:"VALUE"    its value when left out or null
//	enum:"A,B"         the only strings that it takes
//	out:"NAME[,same]"  an output; "same" means that it equals the argument NAME if that is set
//
// The flags are:
//
//	label     defaults to the block's label; implies early
//	early     shapes the graph, so must be known at load and cannot be sensitive
//	public    goes into a path or among a program's arguments, so cannot be sensitive; path implies it
//	required  cannot be left out
//	path      is made absolute, from the module's directory
//	quoted    refuses a number, which would lose digits
//	secret    is sensitive even when its value is not marked so
type Type struct {
	Name string
	// Args and Outputs read the tags on first use, since a run meets few of the types.
	Args, Outputs func() []Field
	// Observes marks a type that only reads, and whose answer a pending change may alter.
	Observes bool

	Struct reflect.Type
}

// Field is an argument or an output.
type Field struct {
	Name    string
	Default string
	Enum    []string

	Label, Early, Required, Path, Quoted, Secret, Same, Public bool

	Go reflect.StructField
}

// Watches is the type of an argument that draws watch edges under its own name.
type Watches struct{}

// IsWatches reports whether the argument takes references rather than a value.
func (f Field) IsWatches() bool { return f.Go.Type == reflect.TypeFor[Watches]() }

// Observer marks a struct that embeds it as a type that only reads.
type Observer struct{}

func (Observer) observes() {}

// Define reads the schema of the struct T.
func Define[T any, P interface {
	*T
	Resource
}](name string) *Type {
	t := reflect.TypeFor[T]()
	tagged := func(tag string) func() []Field { return sync.OnceValue(func() []Field { return Fields(t, tag) }) }
	return &Type{
		Name: name, Struct: t, Args: tagged("arg"), Outputs: tagged("out"),
		Observes: t.Implements(reflect.TypeFor[interface{ observes() }]()),
	}
}

// Fields lists the fields of a struct, and of those that it embeds, which carry the given tag.
func Fields(t reflect.Type, tag string) []Field {
	var fields []Field
	for _, sf := range reflect.VisibleFields(t) {
		spec, ok := sf.Tag.Lookup(tag)
		if !ok {
			continue
		}
		words := strings.Split(spec, ",")
		has := func(flag string) bool { return slices.Contains(words[1:], flag) }
		f := Field{
			Name: words[0], Default: sf.Tag.Get("default"), Go: sf,
			Label: has("label"), Early: has("label") || has("early"), Required: has("required"),
			Path: has("path"), Quoted: has("quoted"), Secret: has("secret"), Same: has("same"), Public: has("public") || has("path"),
		}
		if enum := sf.Tag.Get("enum"); enum != "" {
			f.Enum = strings.Split(enum, ",")
		}
		fields = append(fields, f)
	}
	return fields
}

// New returns a resource with no arguments set.
func (t *Type) New() Resource {
	return reflect.New(t.Struct).Interface().(Resource)
}

// Find returns the field with the given name.
func Find(fields []Field, name string) (Field, bool) {
	for i := range fields {
		if fields[i].Name == name {
			return fields[i], true
		}
	}
	return Field{}, false
}

// Names lists the names of fields.
func Names(fields []Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

// ArgError is a fault in one argument.
type ArgError struct {
	Arg     string
	Problem string
}

func (e *ArgError) Error() string { return e.Arg + ": " + e.Problem }

// BadArg returns an *ArgError.
func BadArg(arg, format string, args ...any) error {
	return &ArgError{Arg: arg, Problem: fmt.Sprintf(format, args...)}
}
