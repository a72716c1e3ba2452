package valuefile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

// setInHCL changes only the bytes of one value, or adds one key. Its caller checks the result.
func setInHCL(text string, key Key, value cty.Value) string {
	if rest, isMarked := strings.CutPrefix(text, "\ufeff"); isMarked {
		return "\ufeff" + setInHCL(rest, key, value)
	}
	if strings.Contains(text, "\r\n") {
		return strings.ReplaceAll(setInHCL(strings.ReplaceAll(text, "\r\n", "\n"), key, value), "\n", "\r\n")
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	file, _ := hclsyntax.ParseConfig([]byte(text), "", hcl.InitialPos) // it has been read
	attrs, _ := file.Body.JustAttributes()
	attr := attrs[key[0]]
	if attr == nil {
		return text + spellItem(key, value) + "\n"
	}
	expr := attr.Expr
	for key = key[1:]; len(key) > 0; key = key[1:] {
		object, isObject := expr.(*hclsyntax.ObjectConsExpr)
		if !isObject {
			break
		}
		inner := itemOf(object, key[0])
		if inner == nil {
			return addItem(text, object, spellItem(key, value))
		}
		expr = inner
	}
	return text[:expr.Range().Start.Byte] + spell(nested(key, value)) + text[expr.Range().End.Byte:]
}

func itemOf(object *hclsyntax.ObjectConsExpr, name string) hcl.Expression {
	for _, item := range slices.Backward(object.Items) {
		if key, _ := item.KeyExpr.Value(nil); key.RawEquals(cty.StringVal(name)) {
			return item.ValueExpr
		}
	}
	return nil
}

// addItem puts an item on a line of its own if the closing brace has one, and else after the last item.
func addItem(text string, object *hclsyntax.ObjectConsExpr, item string) string {
	brace := object.Range().End.Byte - 1
	lineStart := strings.LastIndexByte(text[:brace], '\n') + 1
	if indent := text[lineStart:brace]; strings.TrimSpace(indent) == "" {
		return text[:lineStart] + indent + "  " + item + "\n" + text[lineStart:]
	}
	if len(object.Items) == 0 {
		return strings.TrimRight(text[:brace], " ") + " " + item + " " + text[brace:]
	}
	end := object.Items[len(object.Items)-1].ValueExpr.Range().End.Byte
	return text[:end] + ", " + item + text[end:]
}

func nested(key Key, value cty.Value) cty.Value {
	for _, name := range slices.Backward(key) {
		value = cty.ObjectVal(map[string]cty.Value{name: value})
	}
	return value
}

func spellItem(key Key, value cty.Value) string {
	name := key[0]
	if !hclsyntax.ValidIdentifier(name) || name == "for" {
		name = quote(name)
	}
	return name + " = " + spell(nested(key[1:], value))
}

func spell(v cty.Value) string {
	var items []string
	switch {
	case lang.IsMapping(v) && v.LengthInt() > 0:
		for name, item := range v.Elements() {
			items = append(items, spellItem(Key{lang.Text(name)}, item))
		}
		return "{ " + strings.Join(items, ", ") + " }"
	case lang.IsSequence(v):
		for _, item := range v.Elements() {
			items = append(items, spell(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case v.Type() == cty.String:
		return quote(lang.Text(v))
	}
	return JSON(v)
}

// quote also spells a $ before ${ so that it is read back.
func quote(text string) string {
	var out strings.Builder
	for i, c := range text {
		opensTemplate := (c == '$' || c == '%') && strings.HasPrefix(text[i+1:], "{")
		switch {
		case c == '"' || c == '\\':
			out.WriteString(`\` + string(c))
		case c == '\n':
			out.WriteString(`\n`)
		case opensTemplate && !strings.HasSuffix(text[:i], string(c)):
			out.WriteString(string(c) + string(c))
		case opensTemplate || unicode.IsControl(c):
			fmt.Fprintf(&out, `\u%04x`, c)
		default:
			out.WriteRune(c)
		}
	}
	return `"` + out.String() + `"`
}
