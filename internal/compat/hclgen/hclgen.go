// Package hclgen writes the HCL that another format has been translated to, and maps diagnostics
// and results about that HCL back to the lines of the original.
package hclgen

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"golang.org/x/text/unicode/norm"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// States is a module: files of blocks, and the assets that those name.
type States struct {
	Files []*File
	// Types are those that only these states have, and only in this process.
	Types []*resource.Type
	// KnownSecrets, if set, has the texts in the states that no output may show.
	KnownSecrets *lang.Secrets
	// IsScratch means that nobody reads the files, so they are not aligned.
	IsScratch bool
	assets    map[string]asset
	labels    map[string]bool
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

// Empty reports whether the file declares nothing.
func (f *File) Empty() bool { return len(f.Blocks) == 0 && f.Raw == nil }

// Block is a resource.
type Block struct {
	Type, Label string
	// From is the place in the original that the block was translated from.
	From   diag.Place
	fields []Field
	// line is the block's first line in its file, as of the last Write.
	line int
}

// NewFile adds a file. One that gets no blocks is not written.
func (s *States) NewFile(name string) *File {
	f := &File{Name: name + ".hcl", states: s}
	s.Files = append(s.Files, f)
	return f
}

// Add adds a block. A label that is taken gets a number. For types whose label is the default of an
// argument, labelArgument names that argument, which is then set to the label that was asked for.
func (f *File) Add(kind, label, labelArgument string, from diag.Place) *Block {
	b := &Block{Type: kind, Label: f.states.reserveLabel(kind, label), From: from}
	if b.Label != label && labelArgument != "" {
		b.Set(labelArgument, Quote(label))
	}
	f.Blocks = append(f.Blocks, b)
	return b
}

// reserveLabel returns a label that no other block of the type has. HCL compares labels in NFC.
func (s *States) reserveLabel(kind, wanted string) string {
	if s.labels == nil {
		s.labels = map[string]bool{}
	}
	key := func(label string) string { return kind + " " + norm.NFC.String(label) }
	label := wanted
	for n := 2; label == "" || s.labels[key(label)]; n++ {
		label = fmt.Sprintf("%s_%d", wanted, n)
	}
	s.labels[key(label)] = true
	return label
}

// Set gives an argument a value and returns the block. An empty value changes nothing.
// Arguments are written in the order in which they were first set.
func (b *Block) Set(name string, value Expr) *Block {
	if value == "" {
		return b
	}
	if i := b.index(name); i >= 0 {
		b.fields[i].Value = value
	} else {
		b.fields = append(b.fields, Field{Name: name, Value: value})
	}
	return b
}

func (b *Block) index(name string) int {
	return slices.IndexFunc(b.fields, func(f Field) bool { return f.Name == name })
}

// Get returns an argument's value, or none.
func (b *Block) Get(name string) Expr {
	if i := b.index(name); i >= 0 {
		return b.fields[i].Value
	}
	return ""
}

// Ref returns the expression that refers to the block, which is also its address in a report.
func (b *Block) Ref() Expr {
	if hclsyntax.ValidIdentifier(b.Label) {
		return Expr(b.Type + "." + b.Label)
	}
	return Expr(b.Type+"[") + Quote(b.Label) + "]"
}

// text returns the file's HCL, and records the line of each block.
func (f *File) text() []byte {
	if f.Raw != nil {
		return f.Raw
	}
	var out bytes.Buffer
	line := 1
	write := func(text string) {
		out.WriteString(text)
		line += strings.Count(text, "\n")
	}
	for comment := range strings.Lines(f.Comment) {
		write("# " + strings.TrimSpace(comment) + "\n")
	}
	for _, b := range f.Blocks {
		if out.Len() > 0 {
			write("\n")
		}
		b.line = line
		write(b.text())
	}
	return out.Bytes()
}

func (b *Block) text() string {
	// Salt and cloud-init let a command take back what came before it, and call that a success.
	if b.Type == "command" && b.Get("shared") == "" {
		b.Set("shared", "true")
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s %s {", b.Type, Quote(b.Label))
	if len(b.fields) > 0 {
		out.WriteString("\n")
	}
	for _, field := range b.fields {
		fmt.Fprintf(&out, "%s = %s\n", field.Name, field.Value)
	}
	out.WriteString("}\n")
	return out.String()
}

// Write puts the states in a directory. They may hold secrets, so only its owner can read a new directory.
func (s *States) Write(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, a := range s.assets {
		if err := a.write(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	files := slices.DeleteFunc(slices.Clone(s.Files), (*File).Empty)
	if len(files) == 0 && len(s.Files) > 0 {
		files = s.Files[:1] // a module needs one file, even if there is nothing to do
	}
	for _, f := range files {
		text := f.text()
		if f.Raw == nil && !s.IsScratch {
			text = hclwrite.Format(text)
		}
		if err := os.WriteFile(filepath.Join(dir, f.Name), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}
