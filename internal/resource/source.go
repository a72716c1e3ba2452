package resource

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/host"
	"trueup/internal/lang"
)

// Source is a file or directory to copy from. Its bytes never pass through an HCL string, which
// would normalise them.
type Source struct {
	Path      string
	files     fs.FS
	isPrivate func(path string) bool
	travel    lang.Travel
}

// Syntax implements Decoder.
func (*Source) Syntax() string { return "path" }

// Decode implements Decoder. A relative source ships with the module, so it must exist now; an
// absolute one may be made by an earlier resource.
func (s *Source) Decode(v cty.Value, from Origin) error {
	if v.Type() != cty.String || v.AsString() == "" {
		return errors.New("a source is the path of a file or directory")
	}
	written := lang.Text(v)
	if strings.Contains(written, "://") {
		return errors.New("a source is a local path, not a URL")
	}
	*s = Source{Path: from.Abs(written), files: from.Files, isPrivate: from.IsPrivate, travel: from.Travel}
	s.Need()
	if filepath.IsAbs(written) {
		return nil
	}
	if s.Travels() && s.travel.IsLeft(s.Path) {
		return lang.LeftBehindError{Path: s.Path}
	}
	_, err := s.Stat()
	return err
}

// Travels reports whether the states are going to another machine, or have come from one.
func (s Source) Travels() bool { return s.travel != nil }

// Need has the source travel with the states, although it may be private. What a directory holds is needed apart.
func (s Source) Need() {
	if s.Travels() {
		s.travel.Need(s.Path)
	}
}

// LeftBehind returns the names in a source directory that List lacks, because they do not travel with the states.
func (s Source) LeftBehind() []string {
	if !s.Travels() {
		return nil
	}
	return s.travel.LeftIn(s.Path)
}

// Child returns the entry called name in a source directory.
func (s Source) Child(name string) Source {
	s.Path = filepath.Join(s.Path, name)
	return s
}

// Same implements Comparer.
func (s *Source) Same(other Decoder) bool { return s.Path == other.(*Source).Path }

// WhySecret says why a copy of the source is a secret, or returns "" if it is none.
func (s Source) WhySecret() string {
	if s.isPrivate(s.Path) {
		return CopiedFromPrivate(s.Path)
	}
	return ""
}

// Stat describes the source, through any links.
func (s Source) Stat() (fs.FileInfo, error) {
	info, err := fs.Stat(s.files, lang.FSName(s.Path))
	return info, s.named(err)
}

// List returns the entries of a source directory, sorted.
func (s Source) List() ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(s.files, lang.FSName(s.Path))
	return entries, s.named(err)
}

// Target returns where a source that is a symlink points.
func (s Source) Target() (string, error) {
	target, err := fs.ReadLink(s.files, lang.FSName(s.Path))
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
		f, err := s.files.Open(lang.FSName(s.Path))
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
	render func(path string, vars cty.Value) (cty.Value, error)
}

// Syntax implements Decoder.
func (*TemplateVars) Syntax() string { return "object" }

// Decode implements Decoder.
func (t *TemplateVars) Decode(v cty.Value, from Origin) error {
	if !v.Type().IsObjectType() && !v.Type().IsMapType() {
		return errors.New("template values are an object, such as { port = 80 }")
	}
	if from.Sensitive || from.PrivateFile != "" { // the marks tell which templates hold a secret
		v = from.Marked
	}
	*t = TemplateVars{vars: v, render: from.Render}
	return nil
}

// Render evaluates a template file, and says why the result is a secret if it is one.
func (t *TemplateVars) Render(file Source) (text, whySecret string, err error) {
	v, err := t.render(file.Path, t.vars)
	if err != nil {
		return "", "", err
	}
	v, marks := v.Unmark()
	if private := lang.PrivateFileAmong(marks); private != "" {
		whySecret = CopiedFromPrivate(private)
	} else if len(marks) > 0 {
		whySecret = HoldsSensitive
	}
	return lang.Text(v), whySecret, nil
}

// Same implements Comparer.
func (t *TemplateVars) Same(other Decoder) bool { return t.vars.RawEquals(other.(*TemplateVars).vars) }
