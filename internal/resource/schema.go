package resource

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
	"trueup/internal/lang"
)

// Type is a kind of block. Its schema is plain data; Define reads one from a Go struct.
type Type struct {
	Name string
	// Args and Outputs are functions because a run meets few of the types, and pays only for those.
	Args, Outputs func() []Field
	// New returns a resource with no arguments set.
	New func() Binding
}

// Binding is a resource of some Type, as the loader fills it in and reads it.
type Binding interface {
	// Set gives an argument its value.
	Set(name string, arg Argument) error
	// Resource returns the resource, with the arguments that have been set.
	Resource() Resource
	// Output returns an output, once the resource has had its turn.
	Output(name string) cty.Value
	// Same reports whether an argument has the same value in another Binding of the same Type.
	Same(name string, other Binding) bool
}

// Field is an argument or an output.
type Field struct {
	Name string
	// Type is cty.DynamicPseudoType for a field that takes several types.
	Type cty.Type
	// Default is its value when it is left out or null. Enum, if set, lists the only strings that it takes.
	Default string
	Enum    []string

	// Label makes the block's label its default.
	Label bool
	// Early means that it shapes the graph, so it must be known at load and cannot be sensitive.
	Early bool
	// Public means that it goes into a path or among a program's arguments, so it cannot be sensitive.
	Public   bool
	Required bool
	// Path has it made absolute, from the module's directory.
	Path bool
	// Quoted refuses a number, which would lose digits.
	Quoted bool
	// Secret makes it sensitive even when its value is not marked so.
	Secret bool
	// Watches means that it takes references, and draws watch edges under its own name.
	Watches bool
	// Same marks an output that equals the argument of the same name, if that is set.
	Same bool
}

// Argument is a value that has passed its Field's checks.
type Argument struct {
	// Value is unmarked and not null. It is known, although items within it may not be.
	Value cty.Value
	// Text is the value of a string field. Unlike Value, it is not normalised, and a path is absolute.
	Text string
	Origin
}

// ErrEmptyPath is the fault of a path that is "".
var ErrEmptyPath = errors.New("a path cannot be empty")

// Read checks a value against the field.
func (f Field) Read(v cty.Value, from Origin) (Argument, error) {
	arg := Argument{Value: v, Origin: from}
	if f.Quoted && v.Type() == cty.Number {
		return arg, errors.New("put it in quotes; as a number, 1.10 would become 1.1")
	}
	if f.Type != cty.String {
		return arg, nil
	}
	converted, err := convertTo(v, cty.String)
	if err != nil {
		return arg, err
	}
	arg.Text = lang.Text(converted)
	if from.Label != "" {
		arg.Text = from.Label
	}
	if f.Enum != nil && !slices.Contains(f.Enum, arg.Text) {
		return arg, fmt.Errorf(`it must be one of "%s".%s`, strings.Join(f.Enum, `", "`), diag.Suggest(arg.Text, f.Enum))
	}
	if f.Path {
		arg.Text, err = absolutePath(arg.Text, from)
	}
	return arg, err
}

func absolutePath(text string, from Origin) (string, error) {
	switch {
	case text == "":
		return "", ErrEmptyPath
	case strings.HasPrefix(text, "~"):
		return "", errors.New(`~ is not expanded; write the whole path, or use pathexpand("~/…")`)
	case strings.ContainsRune(text, 0):
		return "", errors.New("a path cannot hold a NUL character")
	}
	return from.Abs(text), nil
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
