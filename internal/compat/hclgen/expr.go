package hclgen

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// Expr is an expression's source. The empty one is no value: an argument that is set to it is left out.
type Expr string

// Quote returns a string literal.
func Quote(text string) Expr { return Expr(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

// Text returns a string literal, or no value for "".
func Text(text string) Expr { return When(text != "", Quote(text)) }

// Script is like Text, but returns a heredoc for a text of several lines if that keeps it exact.
func Script(text string) Expr {
	if !fitsHeredoc(text) {
		return Text(text)
	}
	return Expr("<<EOT\n" + strings.NewReplacer("${", "$${", "%{", "%%{").Replace(text) + "EOT")
}

func fitsHeredoc(text string) bool {
	lines := strings.Count(text, "\n")
	if lines < 2 || lines > 1000 || !strings.HasSuffix(text, "\n") || strings.Contains(text, "EOT") {
		return false
	}
	return !strings.ContainsFunc(text, func(c rune) bool { return unicode.IsControl(c) && c != '\n' && c != '\t' })
}

// Bool returns true or false.
func Bool(value bool) Expr { return Expr(strconv.FormatBool(value)) }

// Int returns a number.
func Int(value int) Expr { return Expr(strconv.Itoa(value)) }

// When returns the value if the condition holds, and otherwise none.
func When(condition bool, value Expr) Expr {
	if condition {
		return value
	}
	return ""
}

// List returns a list, with an item on each line if it is long. An empty one is no value.
func List(items ...Expr) Expr {
	var texts []string
	for _, item := range items {
		texts = append(texts, string(item))
	}
	if line := strings.Join(texts, ", "); len(line) < 80 {
		return When(items != nil, Expr("["+line+"]"))
	}
	return Expr("[\n" + strings.Join(texts, ",\n") + ",\n]")
}

// Texts returns a List of strings.
func Texts(texts ...string) Expr {
	var items []Expr
	for _, text := range texts {
		items = append(items, Quote(text))
	}
	return List(items...)
}

// Field is an argument of a block, or an attribute of an object.
type Field struct {
	Name  string
	Value Expr
}

// Object returns an object of the fields that have a value. An empty one is no value.
func Object(fields ...Field) Expr {
	var texts []string
	for _, f := range fields {
		if !hclsyntax.ValidIdentifier(f.Name) || f.Name == "for" || f.Name == "null" {
			f.Name = string(Quote(f.Name))
		}
		if f.Value != "" {
			texts = append(texts, f.Name+" = "+string(f.Value))
		}
	}
	if line := strings.Join(texts, ", "); len(line) < 70 && !strings.Contains(line, "\n") {
		return When(texts != nil, Expr("{ "+line+" }"))
	}
	return Expr("{\n" + strings.Join(texts, "\n") + "\n}")
}
