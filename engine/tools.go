package engine

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"trueup/engine/internal/config"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
)

// Facts returns, as JSON, the fact or group of facts with a dotted name, or all of them for "".
func Facts(name string) (json.RawMessage, []diag.Diagnostic) {
	h := host.NewReader()
	defer h.Close()
	v, diags := config.Facts(h, name)
	if diag.HasErrors(diags) {
		return nil, diags
	}
	encoded, err := lang.EncodeJSON(lang.NewSecrets().Redact(v))
	if err != nil {
		return nil, diag.Failure("Cannot show the facts", err)
	}
	return encoded, diags
}

// Functions lists the names of the language's functions, sorted.
func Functions() []string { return newFiles().FunctionNames() }

// IsStateFile reports whether a file of this name belongs to the module in its directory.
func IsStateFile(name string) bool { return config.IsStateFile(name) }

// Format returns an HCL file as it is, and in canonical form.
func Format(path string) (before, after []byte, diags []diag.Diagnostic) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, nil, diag.Failure("Cannot read a file", err)
	}
	files := newFiles()
	before, after, faults := files.Format(path)
	return before, after, files.Export(faults)
}

func newFiles() *lang.Files { return lang.NewFiles(os.DirFS("/"), lang.NewSecrets()) }

// BuiltinSources lists the built-in modules, as their sources are written.
func BuiltinSources(builtin fs.FS) ([]string, error) { return config.BuiltinSources(builtin) }

// Builtin returns the files of the built-in module with the given source.
func Builtin(builtin fs.FS, source string) (fs.FS, error) {
	name, err := config.BuiltinPath(builtin, source)
	if err != nil {
		return nil, err
	}
	return fs.Sub(builtin, name)
}

// Description is what a module takes and gives.
type Description = config.Description

// Port is a variable, an argument or an output.
type Port = config.Port

// Describe reads the declarations of a module. src.Path may be the source of a built-in one.
func Describe(src Source) (Description, []diag.Diagnostic) {
	opts, err := src.options(nil)
	if name, isBuiltin := strings.CutPrefix(src.Path, config.BuiltinPrefix); isBuiltin {
		name, err = config.BuiltinPath(src.Builtin, config.BuiltinPrefix+name)
		opts.Path = lang.BuiltinDir + name
	}
	if err != nil {
		return Description{}, diag.Failure("No module to describe", err)
	}
	return config.Describe(opts)
}
