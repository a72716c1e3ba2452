package lang

import (
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Travel knows what states leave behind on their way to another machine or into an image. Without it, a
// file that was left behind would pass for one that does not exist. All paths are absolute.
type Travel interface {
	// Need says that a state names a path, which then travels if it may.
	Need(path string)
	// IsLeft reports whether a path exists where the states come from, and does not travel.
	IsLeft(path string) bool
	// LeftIn returns the names in a directory that do not travel, even if a state needs them.
	LeftIn(dir string) []string
	// LeftMatching returns a file below dir that matches a glob and does not travel, or "".
	LeftMatching(dir, pattern string) string
}

// LeftBehindError is the error for reading what does not travel.
type LeftBehindError struct{ Path string }

func (e LeftBehindError) Error() string {
	return e.Path + ": it is not sent to the hosts, since it is private, is ignored, holds values, or lies outside the states and their modules; " +
		"to send it, list it or its directory after a ! in .trueupignore"
}

// checkTravels fails for a path that is left behind.
func (f *Files) checkTravels(path string) error {
	if f.Travel != nil && f.Travel.IsLeft(path) {
		return LeftBehindError{Path: path}
	}
	return nil
}

// need is checkTravels for a path that a state names.
func (f *Files) need(path string) error {
	if f.Travel != nil {
		f.Travel.Need(path)
	}
	return f.checkTravels(path)
}

// readsLeftBehind reports whether a diagnostic is for a LeftBehindError, which try and can must not catch.
func readsLeftBehind(d *hcl.Diagnostic) bool {
	call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d)
	if !ok {
		return false
	}
	if inner, ok := errors.AsType[*TemplateError](call.FunctionCallError()); ok {
		return slices.ContainsFunc(inner.Diags, readsLeftBehind)
	}
	_, left := errors.AsType[LeftBehindError](call.FunctionCallError())
	return left
}
