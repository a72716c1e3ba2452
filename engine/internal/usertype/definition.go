// Package usertype carries out the resource types that `type` blocks define. It runs a type's
// commands, compares what they print with the arguments, and remembers what they cannot print.
package usertype

import (
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// Ensure is the argument that every such type has besides its own, and Absent its value for a removal.
const (
	Ensure = "ensure"
	Absent = "absent"
)

// Definition is the schema that a type block declares.
type Definition struct {
	Name string
	// Arguments start with the one that the label stands for, if there is one.
	Arguments []Argument
	Outputs   []Output
	// Removes and Refreshes say which of the optional commands it has.
	Removes, Refreshes bool
	// Prunable lets its remove command take back a thing that is no longer declared.
	Prunable bool
}

// Argument is an argument block.
type Argument struct {
	Name string
	Type cty.Type
	// Identity means that it tells one thing from another, as the Label does too.
	Label, Identity bool
	Sensitive       bool
}

// Variable names the environment variable that has the argument's value.
func (a Argument) Variable() string {
	return "TRUEUP_ARG_" + strings.ToUpper(strings.ReplaceAll(a.Name, "-", "_"))
}

// Output is an output block.
type Output struct {
	Name string
	// Key is where the read command prints it.
	Key       string
	Type      cty.Type
	Sensitive bool
}

// Type returns the definition as the loader knows types. Each of its Bindings is a *Binding.
func (d *Definition) Type() *resource.Type {
	return &resource.Type{
		Name:    d.Name,
		Args:    sync.OnceValue(d.argumentFields),
		Outputs: sync.OnceValue(d.outputFields),
		New: func() resource.Binding {
			return &Binding{thing: &thing{def: d, values: map[string]value{}}}
		},
	}
}

func (d *Definition) argumentFields() (fields []resource.Field) {
	for _, a := range d.Arguments {
		fields = append(fields, resource.Field{Name: a.Name, Type: a.Type, Label: a.Label, Early: a.Identity})
	}
	return append(fields, resource.Field{Name: Ensure, Type: cty.String, Early: true, Default: "present", Enum: []string{"present", Absent}})
}

func (d *Definition) outputFields() (fields []resource.Field) {
	for _, o := range d.Outputs {
		fields = append(fields, resource.Field{Name: o.Name, Type: o.Type, Secret: o.Sensitive, Same: o.Name == o.Key})
	}
	return fields
}

// Binding is a resource of a Definition's type.
type Binding struct{ thing *thing }

// Setting is what a resource has besides its block's arguments.
type Setting struct {
	Commands *Commands
	Address  string
	// RootDir is the directory of the root module.
	RootDir string
	// OutputsRead names the outputs that expressions read. It may still grow.
	OutputsRead map[string]bool
	Secrets     *lang.Secrets
}

// Complete gives the resource its Setting.
func (b *Binding) Complete(s Setting) { b.thing.Setting = s }

// Set implements resource.Binding.
func (b *Binding) Set(name string, arg resource.Argument) error {
	if name == Ensure {
		b.thing.absent = arg.Text == Absent
		return nil
	}
	b.thing.values[name] = value{Value: arg.Value, secret: arg.Sensitive || arg.PrivateFile != ""}
	return nil
}

// Resource implements resource.Binding.
func (b *Binding) Resource() resource.Resource {
	if b.thing.def.Refreshes {
		return refreshable{b.thing}
	}
	return b.thing
}

// Output implements resource.Binding.
func (b *Binding) Output(name string) cty.Value { return b.thing.outputs[name] }

// Same implements resource.Binding.
func (b *Binding) Same(name string, other resource.Binding) bool {
	that := other.(*Binding).thing
	if name == Ensure {
		return b.thing.absent == that.absent
	}
	return b.thing.value(name).RawEquals(that.value(name).Value)
}

// SameCommands reports whether another Binding of the same type runs the same commands, in the same way.
func (b *Binding) SameCommands(other *Binding) bool {
	return b.thing.Commands.fingerprint() == other.thing.Commands.fingerprint()
}
