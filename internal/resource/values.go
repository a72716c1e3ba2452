package resource

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// Decoder is an argument type that reads itself from a value.
type Decoder interface {
	// Decode is given a value that is known, unmarked and not null.
	Decode(v cty.Value, from Origin) error
	// Syntax names what it takes, for the reference.
	Syntax() string
}

// Comparer is a Decoder that holds more than its value, and so must say when two are the same.
type Comparer interface {
	// Same is given another of its own type.
	Same(other Decoder) bool
}

// Origin is where an argument's value comes from.
type Origin struct {
	// Files holds the states and what they refer to, rooted at /.
	Files fs.FS
	// Dir is the directory of the declaring module, and WorkDir where its commands start.
	Dir, WorkDir string
	Sensitive    bool
	// Render evaluates the template file at an absolute path.
	Render func(path string, vars cty.Value) (string, error)
}

// Abs resolves a path as the module wrote it.
func (o Origin) Abs(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(o.Dir, path)
}

// FSName turns an absolute path into a name within Origin.Files.
func FSName(path string) string {
	if path == "/" {
		return "."
	}
	return strings.TrimPrefix(path, "/")
}

// Mode is a set of permission bits.
type Mode uint32

// Syntax implements Decoder.
func (*Mode) Syntax() string { return "octal string" }

// Decode implements Decoder.
func (m *Mode) Decode(v cty.Value, _ Origin) error {
	if v.Type() == cty.Number {
		digits := v.AsBigFloat().Text('f', -1)
		return fmt.Errorf(`a mode is an octal string, since a bare number reads as decimal; write "%04s"`, digits)
	}
	if v.Type() == cty.String {
		text := v.AsString()
		if bits, err := strconv.ParseUint(text, 8, 32); err == nil && len(text) >= 3 && bits <= 0o7777 {
			*m = Mode(bits)
			return nil
		}
	}
	return errors.New(`a mode is three or four octal digits in quotes, such as "0644"`)
}

// Size is a number of bytes.
type Size int64

// Syntax implements Decoder.
func (*Size) Syntax() string { return "size" }

// Decode implements Decoder.
func (s *Size) Decode(v cty.Value, _ Origin) error {
	if v.Type() == cty.String {
		if bytes, ok := ParseSize(v.AsString()); ok && bytes > 0 {
			*s = bytes
			return nil
		}
	}
	return errors.New(`a size is a string with a unit, such as "512M" or "2G"`)
}

var sizeSyntax = lazy.Regexp(`(?i)^(\d{1,12}(?:\.\d+)?) ?(?:([KMGT])i?)?B?$`)

// ParseSize reads a number with an optional K, M, G or T, which are powers of 1024.
func ParseSize(text string) (Size, bool) {
	match := sizeSyntax().FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	bytes, err := strconv.ParseFloat(match[1], 64)
	if match[2] != "" {
		bytes *= math.Pow(1024, float64(1+strings.Index("KMGT", strings.ToUpper(match[2]))))
	}
	return Size(bytes), err == nil && bytes < 1<<62
}

func (s Size) String() string {
	amount := float64(s)
	unit := 0
	for ; amount >= 1024 && unit < 4; unit++ {
		amount /= 1024
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + []string{" bytes", " KiB", " MiB", " GiB", " TiB"}[unit]
}

// Strings is a list of strings, of which a single one needs no brackets.
type Strings []string

// Syntax implements Decoder.
func (*Strings) Syntax() string { return "string or list" }

// Decode implements Decoder.
func (s *Strings) Decode(v cty.Value, _ Origin) error {
	if v.Type().IsPrimitiveType() {
		v = cty.TupleVal([]cty.Value{v})
	}
	list, err := convert.Convert(v, cty.List(cty.String))
	if err != nil {
		return errors.New("it must be a string, or a list of strings")
	}
	*s = Strings{}
	for _, item := range list.AsValueSlice() {
		if !item.IsNull() {
			*s = append(*s, item.AsString())
		}
	}
	return nil
}

// Program is something to run: shell text, or a list of arguments that no shell reads.
type Program struct {
	Script string
	Argv   []string
	dir    string
}

// Syntax implements Decoder.
func (*Program) Syntax() string { return "string or list" }

// Decode implements Decoder.
func (p *Program) Decode(v cty.Value, from Origin) error {
	p.dir = from.WorkDir
	if v.Type() == cty.String {
		p.Script = v.AsString()
	} else {
		list, err := convert.Convert(v, cty.List(cty.String))
		if err != nil {
			return errors.New("a command is a string for the shell, or a list of a program and its arguments")
		}
		if from.Sensitive {
			return errors.New("a sensitive value cannot go in an argument list, which every user can read; pass it in env or stdin")
		}
		for _, word := range list.AsValueSlice() {
			if word.IsNull() {
				return errors.New("the list holds a null")
			}
			p.Argv = append(p.Argv, word.AsString())
		}
	}
	switch text := p.Script + strings.Join(p.Argv, " "); {
	case strings.TrimSpace(text) == "":
		return errors.New("the command is empty")
	case len(p.Argv) == 1 && strings.ContainsAny(text, " \n") && !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "."):
		return errors.New("no shell reads a list, so this would be the name of one program; take the brackets away")
	case strings.ContainsRune(text, 0):
		return errors.New("a command cannot hold a NUL character")
	}
	return nil
}

// In returns the command that runs p with the given settings. It starts in its module's directory,
// unless it has another, or runs as a user who may not be able to go there.
func (p *Program) In(settings host.Command) host.Command {
	settings.Script = p.Script
	settings.Argv = p.Argv
	if settings.Dir == "" && settings.User == "" {
		settings.Dir = p.dir
	}
	return settings
}

// String spells p as a shell would take it.
func (p *Program) String() string {
	if p.Argv == nil {
		return p.Script
	}
	words := make([]string, len(p.Argv))
	for i, word := range p.Argv {
		words[i] = host.ShellQuote(word)
	}
	return strings.Join(words, " ")
}

// Same implements Comparer.
func (p *Program) Same(other Decoder) bool { return p.String() == other.(*Program).String() }

// Source is a file or directory to copy from. Its bytes never pass through an HCL string, which
// would normalise them.
type Source struct {
	Path  string
	files fs.FS
}

// Syntax implements Decoder.
func (*Source) Syntax() string { return "path" }

// Decode implements Decoder. A relative source ships with the module, so it must exist now; an
// absolute one may be made by an earlier resource.
func (s *Source) Decode(v cty.Value, from Origin) error {
	if v.Type() != cty.String || v.AsString() == "" {
		return errors.New("a source is the path of a file or directory")
	}
	written := v.AsString()
	if strings.Contains(written, "://") {
		return errors.New("a source is a local path, not a URL")
	}
	*s = Source{Path: from.Abs(written), files: from.Files}
	if _, err := s.Stat(); err != nil && !filepath.IsAbs(written) {
		return err
	}
	return nil
}

// Child returns the entry called name in a source directory.
func (s Source) Child(name string) Source {
	return Source{Path: filepath.Join(s.Path, name), files: s.files}
}

// Stat describes the source, through any links.
func (s Source) Stat() (fs.FileInfo, error) {
	info, err := fs.Stat(s.files, FSName(s.Path))
	return info, s.named(err)
}

// List returns the entries of a source directory, sorted.
func (s Source) List() ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(s.files, FSName(s.Path))
	return entries, s.named(err)
}

// Target returns where a source that is a symlink points.
func (s Source) Target() (string, error) {
	target, err := fs.ReadLink(s.files, FSName(s.Path))
	return target, s.named(err)
}

// Content returns the bytes of a source file.
func (s Source) Content() (*host.Content, error) {
	info, err := s.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the source %s is not a regular file", s.Path)
	}
	return &host.Content{Size: info.Size(), Open: func() (io.ReadCloser, error) {
		f, err := s.files.Open(FSName(s.Path))
		return f, s.named(err)
	}}, nil
}

// named restores the leading slash that an fs.FS leaves out of its errors.
func (s Source) named(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("read %s: %w", s.Path, pathErr.Err)
	}
	return err
}

// TemplateVars are the values that a type renders template files with.
type TemplateVars struct {
	vars   cty.Value
	render func(path string, vars cty.Value) (string, error)
}

// Syntax implements Decoder.
func (*TemplateVars) Syntax() string { return "object" }

// Decode implements Decoder.
func (t *TemplateVars) Decode(v cty.Value, from Origin) error {
	if !v.Type().IsObjectType() && !v.Type().IsMapType() {
		return errors.New("template values are an object, such as { port = 80 }")
	}
	*t = TemplateVars{vars: v, render: from.Render}
	return nil
}

// Render evaluates a template file.
func (t *TemplateVars) Render(file Source) (string, error) {
	return t.render(file.Path, t.vars)
}

// Same implements Comparer.
func (t *TemplateVars) Same(other Decoder) bool { return t.vars.RawEquals(other.(*TemplateVars).vars) }
