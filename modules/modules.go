// Package modules holds the built-in modules: HCL that is loaded like a user's, from source = "builtin/NAME".
package modules

import (
	"embed"
	"io/fs"
)

//go:embed */*.hcl
var files embed.FS

// Files returns the modules, a directory each.
func Files() fs.FS { return files }
