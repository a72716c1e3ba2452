package resource

import (
	"io/fs"

	"trueup/internal/host"
)

// TreeCopier is a resource that copies from a directory. A saved plan is bound to what it takes from there.
type TreeCopier interface {
	// EachCopied visits the entries that are copied, in a fixed order. Late arguments may be missing.
	EachCopied(visit func(Copied)) error
}

// Copied is an entry of a source directory.
type Copied struct {
	// Name is its path within the copy.
	Name string
	// Mode has only the permissions that bear on the copy, since two checkouts may differ in the others.
	Mode fs.FileMode
	// Target is set for a symlink, and Content for a file.
	Target  string
	Content *host.Content
}
