package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"reflect"
	"strings"
	"time"

	"trueup/internal/resource"
	"trueup/internal/ui/reference"
)

// comments holds the comment of each struct, under its name, and of each field, under "struct.field".
type comments map[string]string

// describe describes types, whose Go files are in sources.
func describe(types []*resource.Type, sources fs.FS) ([]reference.Page, error) {
	words, err := readComments(sources)
	if err != nil {
		return nil, fmt.Errorf("read the reference: %w", err)
	}
	pages := make([]reference.Page, len(types))
	for i, t := range types {
		goType := reflect.TypeOf(t.New().Resource()).Elem()
		page := reference.Page{
			Name:    t.Name,
			Args:    words.rows(goType, resource.TaggedFields(goType, "arg"), ""),
			Outputs: words.rows(goType, resource.TaggedFields(goType, "out"), ""),
		}
		var example []string
		for paragraph := range strings.SplitSeq(strings.TrimRight(words[goType.Name()], "\n"), "\n\n") {
			if code, isCode := strings.CutPrefix(paragraph, "\t"); isCode {
				example = append(example, strings.ReplaceAll(code, "\n\t", "\n"))
			} else {
				page.Paragraphs = append(page.Paragraphs, oneLine(paragraph))
			}
		}
		page.Example = strings.Join(example, "\n\n") + "\n"
		pages[i] = page
	}
	return pages, nil
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func readComments(sources fs.FS) (comments, error) {
	names, err := fs.Glob(sources, "*.go")
	if err != nil {
		return nil, err
	}
	words := comments{}
	for _, name := range names {
		text, err := fs.ReadFile(sources, name)
		if err != nil {
			return nil, err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for _, decl := range file.Decls {
			if general, ok := decl.(*ast.GenDecl); ok && general.Tok == token.TYPE && len(general.Specs) == 1 {
				words.add(general.Specs[0].(*ast.TypeSpec), general.Doc)
			}
		}
	}
	return words, nil
}

func (c comments) add(spec *ast.TypeSpec, doc *ast.CommentGroup) {
	structure, ok := spec.Type.(*ast.StructType)
	if !ok {
		return
	}
	c[spec.Name.Name] = doc.Text()
	for _, field := range structure.Fields.List {
		for _, name := range field.Names {
			c[spec.Name.Name+"."+name.Name] = oneLine(field.Doc.Text())
		}
	}
}

func (c comments) rows(parent reflect.Type, fields []resource.TaggedField, prefix string) []reference.Row {
	var rows []reference.Row
	for _, f := range fields {
		owner := parent
		for _, i := range f.Go.Index[:len(f.Go.Index)-1] {
			owner = owner.Field(i).Type
		}
		t := f.Go.Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		row := reference.Row{Name: prefix + f.Name, Type: syntax(t), Text: c[owner.Name()+"."+f.Go.Name]}
		if f.Enum != nil {
			row.Type = `"` + strings.Join(f.Enum, `", "`) + `"`
		} else if f.Path {
			row.Type = "path"
		}
		switch {
		case f.Required:
			row.Default = "required"
		case f.Label:
			row.Default = "the label"
		case f.Default != "" && (t.Kind() == reflect.Bool || t.Kind() == reflect.Int):
			row.Default = f.Default
		case f.Default != "":
			row.Default = `"` + f.Default + `"`
		}
		rows = append(rows, row)
		if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
			t = t.Elem()
		}
		if t.Kind() == reflect.Struct {
			rows = append(rows, c.rows(t, resource.TaggedFields(t, "arg"), row.Name+".")...)
		}
	}
	return rows
}

func syntax(t reflect.Type) string {
	if custom, ok := reflect.TypeAssert[resource.Decoder](reflect.New(t)); ok {
		return custom.Syntax()
	}
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return "duration"
	case t == reflect.TypeFor[resource.Watches]():
		return "references"
	case t.Kind() == reflect.Slice:
		return "list of " + syntax(t.Elem()) + "s"
	case t.Kind() == reflect.Map:
		return "map of " + syntax(t.Elem()) + "s"
	case t.Kind() == reflect.Struct:
		return "object"
	case t.Kind() == reflect.Int:
		return "number"
	}
	return t.Kind().String()
}
