package resource

import "slices"

// Known says which of a resource's arguments have their values. The zero Known says that all have.
//
// A late argument reads an output that is not there yet, or a fact of a machine that cannot be seen.
// Its field is empty, without its default, and it may still turn out to be null. Of a list, a map or
// an object that is only partly late, the field has the known items; a map also has the keys of
// the others, with empty values.
type Known struct {
	// Late names the arguments that are not wholly known.
	Late []string
}

// IsLate reports whether any of the named arguments is late, wholly or in part.
func (k Known) IsLate(args ...string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(k.Late, arg) })
}
