package unpack

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Excludes reports whether a glob matches a relative path, or a directory above it. A glob with no /
// matches a name at any depth.
func Excludes(globs []string, name string) bool {
	for _, glob := range globs {
		pattern := path.Clean(glob) + "/**"
		if !strings.Contains(glob, "/") {
			pattern = "**/" + pattern
		}
		if glob != "" && doublestar.MatchUnvalidated(pattern, name) {
			return true
		}
	}
	return false
}
