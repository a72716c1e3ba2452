package jinja

// Args are the arguments of a call. For a filter or a test, the first is the value that it is applied to.
type Args struct {
	List  []Value
	Named *Dict
}

// after returns the arguments with another one before them.
func (a Args) after(first Value) Args {
	return Args{List: append([]Value{first}, a.List...), Named: a.Named}
}

// from returns the arguments without the positional ones before i.
func (a Args) from(i int) Args { return Args{List: a.List[min(i, len(a.List)):], Named: a.Named} }

// Get returns the argument at a position or of a name, or the default.
func (a Args) Get(i int, name string, otherwise Value) Value {
	if i < len(a.List) {
		return a.List[i]
	}
	if value := a.Named.Get(Str(name)); value != nil {
		return value
	}
	return otherwise
}

// Need returns an argument that has no default. It fails if that is missing or undefined.
func (a Args) Need(i int, name string) Value {
	value := a.Get(i, name, nil)
	if value == nil {
		Fail("the argument %s is missing", name)
	}
	return Defined(value)
}

// Text returns an argument as text. None stands for the default.
func (a Args) Text(i int, name, otherwise string) string {
	if value := a.Get(i, name, None); value != None {
		return Text(value)
	}
	return otherwise
}

// Int returns an argument that is a whole number. None stands for the default.
func (a Args) Int(i int, name string, otherwise int) int {
	if value := a.Get(i, name, None); value != None {
		return AsInt(value)
	}
	return otherwise
}

// Flag returns an argument's truth.
func (a Args) Flag(i int, name string, otherwise bool) bool {
	return Truth(a.Get(i, name, Bool(otherwise)))
}

// AsInt fails unless v is a whole number.
func AsInt(v Value) int {
	n, ok := integer(Defined(v))
	if !ok {
		Fail("a whole number is needed, not a value of type %s", v.typeName())
	}
	return int(n)
}

// AsText fails unless v is a string.
func AsText(v Value) string {
	text, ok := Defined(v).(Str)
	if !ok {
		Fail("a string is needed, not a value of type %s", v.typeName())
	}
	return string(text)
}

// AsDict is v if that is a dict, and otherwise the dict of its pairs.
func AsDict(v Value) *Dict {
	if d, ok := Defined(v).(*Dict); ok {
		return d
	}
	if _, ok := v.(*List); !ok && v != Str("") {
		Fail("a dict is needed, not a value of type %s", v.typeName())
	}
	d := &Dict{}
	for _, item := range Items(v) {
		pair := Items(item)
		if len(pair) != 2 {
			Fail("a dict or a list of pairs is needed")
		}
		d.Set(pair[0], pair[1])
	}
	return d
}

// Texts returns the text of each of v's items.
func Texts(v Value) (texts []string) {
	for _, item := range Items(v) {
		texts = append(texts, Text(item))
	}
	return texts
}
