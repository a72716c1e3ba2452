package lang

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/pelletier/go-toml/v2"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang/lazy"
)

// Entry is a top-level key of a data file.
type Entry struct {
	Name  string
	Value cty.Value
	Range hcl.Range
	// Literal is the value as it was written, where that is known.
	Literal string
	// AsTyped is a YAML value with each number and bool as the text that it was typed as. It is
	// cty.NilVal if Value loses nothing.
	AsTyped cty.Value
	// IsOptional means that it may be meant for another tool, so that no variable need take it.
	IsOptional bool
	// Fault says why the value could not be worked out. That is an error only if a variable takes it.
	Fault string
}

// ReadData reads a file of values in HCL, JSON, YAML or TOML, told by its extension. Its text is
// never quoted in a diagnostic, since it may hold secrets that are not yet known as such.
func (f *Files) ReadData(path string, data []byte) ([]Entry, hcl.Diagnostics) {
	text, diags := Normalize(path, data)
	if diags != nil {
		return nil, diags
	}
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		return readJSON(path, text)
	case ".yaml", ".yml":
		return ReadYAML(path, text)
	case ".toml":
		return readTOML(path, text)
	}
	body, diags := f.Memo.parseBody(path, text)
	if diags.HasErrors() {
		return nil, hideQuotations(diags)
	}
	entries, diags := attributes(body, text, f.Functions(filepath.Dir(path)))
	return entries, hideQuotations(diags)
}

// quotation matches a piece of a file as the parsers' errors quote it.
var quotation = lazy.Regexp(`"(?:[^"\\]|\\.)*"`)

// withoutQuotations keeps only those that have no letter or digit, which are syntax.
func withoutQuotations(message string) string {
	return quotation().ReplaceAllStringFunc(message, func(quoted string) string {
		if strings.ContainsFunc(quoted, func(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) }) {
			return `"…"`
		}
		return quoted
	})
}

// hideQuotations takes out of diagnostics what they quote of a file of values. A secret that lacks its
// quotes may have been taken for a name.
func hideQuotations(diags hcl.Diagnostics) hcl.Diagnostics {
	for _, d := range diags {
		d.Summary = withoutQuotations(d.Summary)
		d.Detail = withoutQuotations(d.Detail)
	}
	return diags
}

func attributes(body hcl.Body, text []byte, ctx *hcl.EvalContext) ([]Entry, hcl.Diagnostics) {
	attrs, diags := body.JustAttributes()
	var entries []Entry
	for name, attr := range attrs {
		v, valueDiags := Evaluate(attr.Expr, ctx)
		diags = append(diags, valueDiags...)
		literal := string(attr.Expr.Range().SliceBytes(text))
		entries = append(entries, Entry{Name: name, Value: v, Range: attr.NameRange, Literal: literal})
	}
	return entries, diags
}

func readJSON(path string, text []byte) ([]Entry, hcl.Diagnostics) {
	body, diags := parseJSON(path, text)
	if diags.HasErrors() {
		return nil, diags
	}
	return attributes(body, text, nil) // without a context, ${ } in a string stays text
}

// ParseData parses normalised HCL, or with isJSON its JSON form. The text is never quoted in a diagnostic.
func ParseData(path string, text []byte, isJSON bool) (hcl.Body, hcl.Diagnostics) {
	if isJSON {
		return parseJSON(path, text)
	}
	body, diags := new(Memo).parseBody(path, text)
	return body, hideQuotations(diags)
}

func parseJSON(path string, text []byte) (hcl.Body, hcl.Diagnostics) {
	// The standard scanner goes first because it bounds nesting, which HCL's parser does not.
	err := json.Unmarshal(text, &struct{}{})
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := lineAt(text, max(int(syntax.Offset)-1, 0))
		return nil, Errorf(LineOf(path, line), "Invalid JSON", "%s.", syntax)
	}
	file, diags := hcljson.Parse(text, path)
	if diags.HasErrors() {
		return nil, diags
	}
	return file.Body, nil
}

func readTOML(path string, text []byte) ([]Entry, hcl.Diagnostics) {
	v, err := decodeTOML(text)
	if err != nil {
		line := 1
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = at.Position()
		}
		return nil, Errorf(LineOf(path, line), "Invalid TOML", "%s.", withoutQuotations(err.Error()))
	}
	var entries []Entry
	for name, item := range v.AsValueMap() {
		line, literal := findInTOML(text, name)
		entries = append(entries, Entry{Name: name, Value: item, Range: LineOf(path, line), Literal: literal})
	}
	return entries, nil
}

// findInTOML returns the line that sets a key or opens its table, and the first word of its value. The
// decoder keeps neither. The line is 1 if it is not found.
func findInTOML(text []byte, name string) (line int, literal string) {
	assignment := regexp.MustCompile(`(?m)^[ \t]*(?:\[+)?"?` + regexp.QuoteMeta(name) + `"?[ \t]*(?:[.\]]|=[ \t]*([^\s#]*))`)
	at := assignment.FindSubmatchIndex(text)
	if at == nil {
		return 1, ""
	}
	if at[2] >= 0 {
		literal = string(text[at[2]:at[3]])
	}
	return lineAt(text, at[0]), literal
}

// lineAt returns the number of the line that holds an offset, from 1.
func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

func decodeTOML(text []byte) (cty.Value, error) {
	var document map[string]any
	if err := toml.Unmarshal(text, &document); err != nil {
		return cty.NilVal, err
	}
	return fromPlain(document)
}

// fromPlain converts what the YAML and TOML decoders give.
func fromPlain(value any) (cty.Value, error) {
	switch v := value.(type) {
	case nil:
		return cty.NullVal(cty.DynamicPseudoType), nil
	case string:
		return cty.StringVal(v), nil
	case bool:
		return cty.BoolVal(v), nil
	case int, int64, uint64:
		return cty.ParseNumberVal(fmt.Sprint(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return cty.NilVal, errors.New("a number must be finite")
		}
		return cty.ParseNumberVal(fmt.Sprint(v))
	case time.Time:
		return cty.StringVal(v.Format(time.RFC3339Nano)), nil
	case fmt.Stringer: // TOML's local dates and times
		return cty.StringVal(v.String()), nil
	case []any:
		items := make([]cty.Value, len(v))
		for i, item := range v {
			var err error
			items[i], err = fromPlain(item)
			if err != nil {
				return cty.NilVal, err
			}
		}
		return cty.TupleVal(items), nil
	case map[string]any:
		fields := make(map[string]cty.Value, len(v))
		for key, item := range v {
			var err error
			fields[key], err = fromPlain(item)
			if err != nil {
				return cty.NilVal, err
			}
		}
		return cty.ObjectVal(fields), nil
	}
	return cty.NilVal, errors.New("a key must be a plain string")
}
