// Package hclgen writes the HCL that another format has been translated to, and leads what is
// said of that HCL back to the lines that it came from.
package hclgen

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/diag"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"golang.org/x/text/unicode/norm"
)

// States is a module: files of blocks, and the assets that those name.
type States struct {
	Files  []*File
	assets map[string]asset
	labels map[string]bool
}

type asset struct {
	data []byte
	mode fs.FileMode
}

// File is one .hcl file. Files run in the order of their names.
type File struct {
	Name    string
	Comment string
	Blocks  []*Block
	// Raw is HCL that needed no translation, in place of blocks. RawFrom names the file that has the same lines.
	Raw     []byte
	RawFrom string
	states  *States
}

// Empty reports whether it declares nothing.
func (f *File) Empty() bool { return len(f.Blocks) == 0 && f.Raw == nil }

// Block is a resource.
type Block struct {
	Type, Label string
	// From is what it is the translation of.
	From   diag.Place
	fields []Field
	// line is where it was last written.
	line int
}

// NewFile adds a file. One that gets no blocks is not written.
func (s *States) NewFile(name string) *File {
	f := &File{Name: name + ".hcl", states: s}
	s.Files = append(s.Files, f)
	return f
}

// Add adds a block. If its label is taken it gets a number, and then the argument that the label
// stands for, which is named unless the type has none, is written out.
func (f *File) Add(kind, label, labelled string, from diag.Place) *Block {
	b := &Block{Type: kind, Label: label, From: from}
	if f.states.labels == nil {
		f.states.labels = map[string]bool{}
	}
	for n := 2; b.Label == "" || f.states.labels[kind+" "+norm.NFC.String(b.Label)]; n++ {
		b.Label = fmt.Sprintf("%s_%d", label, n)
	}
	f.states.labels[kind+" "+norm.NFC.String(b.Label)] = true
	if b.Label != label && labelled != "" {
		b.Set(labelled, Quote(label))
	}
	f.Blocks = append(f.Blocks, b)
	return b
}

// Set gives an argument a value, if there is one.
func (b *Block) Set(name string, value Expr) *Block {
	if i := slices.IndexFunc(b.fields, func(f Field) bool { return f.Name == name }); value != "" && i >= 0 {
		b.fields[i].Value = value
	} else if value != "" {
		b.fields = append(b.fields, Field{name, value})
	}
	return b
}

// Get returns an argument's value, or none.
func (b *Block) Get(name string) Expr {
	if i := slices.IndexFunc(b.fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return b.fields[i].Value
	}
	return ""
}

// Ref is the block's reference, and its address.
func (b *Block) Ref() Expr {
	if hclsyntax.ValidIdentifier(b.Label) {
		return Expr(b.Type + "." + b.Label)
	}
	return Expr(b.Type+"[") + Quote(b.Label) + "]"
}

// Asset keeps bytes beside the states, where they stay exact, and returns their relative path.
func (s *States) Asset(name string, data []byte, mode fs.FileMode) string {
	if s.assets == nil {
		s.assets = map[string]asset{}
	}
	// It is flat, since one file's path may be another's directory.
	name = strings.Map(func(c rune) rune {
		if c > '~' || (!strings.ContainsRune("._-", c) && !hclsyntax.ValidIdentifier("_"+string(c))) {
			return '_'
		}
		return c
	}, strings.TrimLeft(name, "/."))
	name = path.Join("files", "_"[:max(1-len(name), 0)]+name[max(len(name)-200, 0):])
	for n, wanted := 2, name; s.assets[name].mode != 0 || s.assets[name+"/"].mode != 0; n++ {
		name = fmt.Sprintf("%s.%d", wanted, n)
	}
	s.assets[name] = asset{data, mode}
	return name
}

// AssetDir is Asset for a directory, which AssetIn then fills.
func (s *States) AssetDir(name string) string {
	dir := s.Asset(name, nil, fs.ModeDir)
	delete(s.assets, dir)
	s.assets[dir+"/"] = asset{mode: fs.ModeDir}
	return dir
}

// AssetIn adds a file, a directory or a symlink, whose data is its target, below such a directory.
func (s *States) AssetIn(dir, name string, data []byte, mode fs.FileMode) {
	s.assets[path.Join(dir, name)] = asset{data, mode}
}

func (f *File) text() []byte {
	if f.Raw != nil {
		return f.Raw
	}
	var out bytes.Buffer
	for line := range strings.Lines(f.Comment) {
		fmt.Fprintf(&out, "# %s\n", strings.TrimSpace(line))
	}
	lines := bytes.Count(out.Bytes(), []byte("\n"))
	for _, b := range f.Blocks {
		start := out.Len()
		if start > 0 {
			out.WriteString("\n")
		}
		b.line = lines + out.Len() - start + 1
		fmt.Fprintf(&out, "%s %s {", b.Type, Quote(b.Label))
		for _, field := range b.fields {
			fmt.Fprintf(&out, "\n%s = %s", field.Name, field.Value)
		}
		out.WriteString("\n"[:min(len(b.fields), 1)] + "}\n")
		lines += bytes.Count(out.Bytes()[start:], []byte("\n"))
	}
	return hclwrite.Format(out.Bytes())
}

// Write puts the states in a directory, which it makes for its owner alone, since they may hold secrets.
func (s *States) Write(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	for name, a := range s.assets {
		name = filepath.Join(dir, name)
		switch {
		case a.mode.IsDir():
			err = errors.Join(err, os.MkdirAll(name, 0o755))
		case a.mode&fs.ModeSymlink != 0:
			err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.RemoveAll(name), os.Symlink(string(a.data), name))
		default:
			err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, a.data, a.mode))
		}
	}
	for i, f := range s.Files {
		// A module needs one file, even if there is nothing to do.
		if !f.Empty() || (i == 0 && !slices.ContainsFunc(s.Files, func(f *File) bool { return !f.Empty() })) {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, f.Name), f.text(), 0o644))
		}
	}
	return err
}

// Holds reports whether a text is in a block, or in an asset that it names.
func (s *States) Holds(b *Block, text string) bool {
	quoted := strings.Trim(string(Quote(text)), `"`)
	for _, f := range append([]Field{{Value: Quote(b.Label)}}, b.fields...) {
		if strings.Contains(string(f.Value), text) || strings.Contains(string(f.Value), quoted) {
			return true
		}
		if _, rest, ok := strings.Cut(string(f.Value), "files/"); ok {
			named := "files/" + rest[:max(strings.IndexAny(rest, `"\`), 0)]
			for name, a := range s.assets {
				if (name == named || strings.HasPrefix(name, named+"/")) && bytes.Contains(a.data, []byte(text)) {
					return true
				}
			}
		}
	}
	return false
}
