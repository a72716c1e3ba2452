package lang

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// fileFunctions are those whose relative paths start at a module's directory.
func (f *Files) fileFunctions(in scopeKey) functions {
	abs := func(path string) string { return Abs(in.dir, path) }
	table := functions{
		"abspath":    ofString("path", func(path string) (string, error) { return abs(path), nil }),
		"pathexpand": ofString("path", expandHome),
		"file": ofStrings(cty.String, []string{"path"}, func(args []string) (cty.Value, error) {
			text, err := f.readText(abs(args[0]))
			return f.madeOf(in, abs(args[0]), ExactString(text)), err
		}),
		"filebase64": ofStrings(cty.String, []string{"path"}, func(args []string) (cty.Value, error) {
			data, err := f.Read(abs(args[0]))
			return f.madeOf(in, abs(args[0]), cty.StringVal(base64.StdEncoding.EncodeToString(data))), err
		}),
		"fileexists": ofStrings(cty.Bool, []string{"path"}, func(args []string) (cty.Value, error) {
			path := abs(args[0])
			if path == args[0] && !Within(path, in.dir) && !Within(path, f.RootDir) {
				return f.existsOnMachine(path)
			}
			return f.fileExists(path)
		}),
		"fileset": ofStrings(cty.Set(cty.String), []string{"path", "pattern"}, func(args []string) (cty.Value, error) {
			return f.fileSet(abs(args[0]), args[1])
		}),
		"templatefile": f.templateFunc(in, func(path string) (*template, error) { return f.template(abs(Exact(path))) }),
		"templatestring": f.templateFunc(in, func(text string) (*template, error) {
			t, diags := f.Memo.parseTemplate("the template", []byte(text))
			if diags != nil {
				return nil, diags
			}
			return t, nil
		}),
	}
	for name, d := range digests() {
		table["file"+name] = ofString("path", func(path string) (string, error) { return f.hashFile(abs(path), d) })
	}
	if f.Elsewhere != nil {
		for name, reads := range table {
			if name != "abspath" && name != "templatestring" {
				table[name] = f.unlessElsewhere(reads)
			}
		}
	}
	return table
}

func (f *Files) readText(path string) (string, error) {
	data, err := f.Read(path)
	if err != nil {
		return "", err
	}
	if !utf8.Valid(data) {
		return "", fmt.Errorf("%s is not UTF-8; copy it with source, or read it with filebase64", path)
	}
	return string(data), nil
}

// hashFile streams the file, so MaxFileSize does not apply.
func (f *Files) hashFile(path string, d digest) (string, error) {
	file, err := f.open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return d.of(file)
}

// isElsewhere reports whether a path, as it was written, is on another machine. One that is relative,
// or climbs out of path.module, is meant to be among the states, and is an error if it is not.
func (f *Files) isElsewhere(path string) bool {
	if strings.HasPrefix(path, "~") {
		return true
	}
	return filepath.IsAbs(path) && !strings.Contains(path, "/../") && f.Elsewhere(path)
}

// unlessElsewhere wraps a function whose first argument is a path, so that its result is unknown for a
// path on another machine.
func (f *Files) unlessElsewhere(inner function.Function) function.Function {
	return function.New(&function.Spec{
		Params: inner.Params(), VarParam: inner.VarParam(), Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			path, _ := args[0].Unmark()
			if path.IsKnown() && path.Type() == cty.String && f.isElsewhere(path.AsString()) {
				return cty.DynamicVal, nil
			}
			return inner.Call(args)
		},
	})
}

func expandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, path[1:]), err
}

func (f *Files) fileExists(path string) (cty.Value, error) {
	if err := f.checkTravels(path); err != nil {
		return cty.NilVal, err
	}
	info, err := fs.Stat(f.fsys, FSName(path))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return cty.False, nil
	case err != nil:
		return cty.NilVal, readError(path, err)
	case !info.Mode().IsRegular():
		return cty.NilVal, fmt.Errorf("%s is not a regular file", path)
	}
	return cty.True, nil
}

// existsOnMachine is fileExists for a path outside the states, whose answer is a fact about the machine.
func (f *Files) existsOnMachine(path string) (cty.Value, error) {
	call := "fileexists(" + strconv.Quote(path) + ")"
	if earlier, ok := f.Assumed[call]; ok {
		return cty.BoolVal(string(earlier) == "true"), nil
	}
	exists, err := f.fileExists(path)
	if err == nil {
		f.answers.LoadOrStore(call, exists.True())
	}
	return exists, err
}

// Answers returns what fileexists has first said of each path outside the states, by the text of the call.
func (f *Files) Answers() map[string]json.RawMessage {
	all := map[string]json.RawMessage{}
	for call, exists := range f.answers.Range {
		all[call.(string)] = strconv.AppendBool(nil, exists.(bool))
	}
	return all
}

func (f *Files) fileSet(dir, pattern string) (cty.Value, error) {
	if f.Travel != nil {
		if left := f.Travel.LeftMatching(dir, filepath.Clean(pattern)); left != "" {
			return cty.NilVal, LeftBehindError{Path: left}
		}
	}
	within, err := fs.Sub(f.fsys, FSName(dir))
	if err != nil {
		return cty.NilVal, err
	}
	names, err := doublestar.Glob(within, filepath.Clean(pattern), doublestar.WithFilesOnly(), doublestar.WithFailOnIOErrors())
	if err != nil || len(names) == 0 {
		return cty.SetValEmpty(cty.String), err
	}
	values := make([]cty.Value, len(names))
	for i, name := range names {
		values[i] = ExactString(name)
	}
	return cty.SetVal(values), nil
}
