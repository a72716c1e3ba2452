// Package states holds the resource types, a file each. A type's struct is its schema, and the
// comments on it are its reference: the first paragraph of the struct's is its summary, and an
// indented block is its example.
package states

import (
	"embed"
	"io/fs"

	"trueup/internal/resource"
)

// Types lists every resource type.
func Types() []*resource.Type {
	return []*resource.Type{
		resource.Define[assert]("assert"),
		resource.Define[command]("command"),
		resource.Define[directory]("directory"),
		resource.Define[file]("file"),
		resource.Define[group]("group"),
		resource.Define[pkg]("package"),
		resource.Define[probe]("probe"),
		resource.Define[service]("service"),
		resource.Define[symlink]("symlink"),
		resource.Define[user]("user"),
	}
}

//go:embed *.go
var sources embed.FS

// Sources returns this package's own files, from whose comments the reference is made.
func Sources() fs.FS { return sources }

// The values of `ensure` that most types share.
const (
	present = "present"
	absent  = "absent"
)

// one turns a planner's change, or its nil for none, into what Plan returns.
func one(change *resource.Change, err error) ([]resource.Change, error) {
	if change == nil || err != nil {
		return nil, err
	}
	return []resource.Change{*change}, nil
}

// given is an argument's name, and whether it is set.
type given struct {
	name string
	set  bool
}

// atMostOne refuses arguments that exclude each other.
func atMostOne(args ...given) error {
	first := ""
	for _, arg := range args {
		if arg.set && first != "" {
			return resource.BadArg(arg.name, "it cannot go together with %s", first)
		} else if arg.set {
			first = arg.name
		}
	}
	return nil
}
