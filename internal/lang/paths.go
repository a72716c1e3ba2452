package lang

import (
	"path/filepath"
	"strings"
)

// Abs resolves a path as a module in dir wrote it.
func Abs(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// FSName turns an absolute path into a name within an fs.FS that is rooted at /.
func FSName(path string) string {
	if path == "/" {
		return "."
	}
	return strings.TrimPrefix(path, "/")
}

// Within reports whether an absolute path is dir, or lies below it.
func Within(path, dir string) bool {
	rest, found := strings.CutPrefix(filepath.Clean(path), strings.TrimSuffix(filepath.Clean(dir), "/"))
	return found && (rest == "" || rest[0] == '/')
}
