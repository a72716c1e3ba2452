package lang

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/pelletier/go-toml/v2"
	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"

	"trueup/internal/lang/lazy"
)

// Entry is a top-level key of a data file.
type Entry struct {
	Name  string
	Value cty.Value
	Range hcl.Range
	// Literal is the value as it was written, where that is known.
	Literal string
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
	body, diags := parseBody(path, text)
	if diags.HasErrors() {
		return nil, diags
	}
	return attributes(body, text, f.Functions(filepath.Dir(path)))
}

func attributes(body hcl.Body, text []byte, ctx *hcl.EvalContext) ([]Entry, hcl.Diagnostics) {
	attrs, diags := body.JustAttributes()
	var entries []Entry
	for name, attr := range attrs {
		v, valueDiags := Evaluate(attr.Expr, ctx)
		diags = append(diags, valueDiags...)
		entries = append(entries, Entry{name, v, attr.NameRange, string(attr.Expr.Range().SliceBytes(text))})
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
	return parseBody(path, text)
}

func parseJSON(path string, text []byte) (hcl.Body, hcl.Diagnostics) {
	// The standard scanner goes first because it bounds nesting, which HCL's parser does not.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &struct{}{})); ok {
		line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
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
		return nil, Errorf(LineOf(path, line), "Invalid TOML", "%s.", err)
	}
	var entries []Entry
	for name, item := range v.AsValueMap() {
		entry := Entry{Name: name, Value: item, Range: LineOf(path, 1)}
		assignment := regexp.MustCompile(`(?m)^[ \t]*(?:\[+)?"?` + regexp.QuoteMeta(name) + `"?[ \t]*(?:[.\]]|=[ \t]*([^\s#]*))`)
		if at := assignment.FindSubmatchIndex(text); at != nil {
			entry.Range = LineOf(path, 1+bytes.Count(text[:at[0]], []byte("\n")))
			if at[2] >= 0 {
				entry.Literal = string(text[at[2]:at[3]])
			}
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func decodeTOML(text []byte) (cty.Value, error) {
	var document map[string]any
	if err := toml.Unmarshal(text, &document); err != nil {
		return cty.NilVal, err
	}
	return fromPlain(document)
}

// ReadYAML is ReadData, for normalised text that is YAML whatever its name.
func ReadYAML(path string, text []byte) ([]Entry, hcl.Diagnostics) {
	invalid := func(line int, err error) hcl.Diagnostics {
		problem := strings.Join(strings.Fields(strings.NewReplacer("yaml:", "", "unmarshal errors:", "").Replace(err.Error())), " ")
		if _, err := fmt.Sscanf(problem, "line %d:", &line); err == nil {
			_, problem, _ = strings.Cut(problem, ": ")
		}
		if strings.Contains(problem, "unknown anchor") { // its name may be a password that starts with *
			problem = "a value starts with *, but no anchor has that name; if it is text, put it in quotes"
		}
		return Errorf(LineOf(path, line), "Invalid YAML", "%s.", backquoted().ReplaceAllString(problem, ""))
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err != nil {
		return nil, invalid(1, err)
	}
	if err := decoder.Decode(&second); err == nil && second.Content[0].Tag != "!!null" {
		return nil, invalid(second.Line, errors.New("a file of values holds one document"))
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, invalid(1, err)
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode && root.Tag != "!!null" {
		return nil, invalid(root.Line, errors.New("the document must map names to values"))
	}
	if line := swallowedText(root); line > 0 {
		return nil, invalid(line, errors.New("a value starts with ! or &, which YAML takes for a tag or an anchor; if it is text, put it in quotes"))
	}
	keepAsWritten(root)
	var values map[string]any
	if err := root.Decode(&values); err != nil {
		return nil, invalid(root.Line, err)
	}
	lines := map[string]int{}
	for i := 0; i < len(root.Content); i += 2 {
		lines[root.Content[i].Value] = root.Content[i].Line
	}
	var entries []Entry
	for name, value := range values {
		line := max(lines[name], 1)
		v, err := fromPlain(value)
		if err != nil {
			return nil, invalid(line, err)
		}
		entries = append(entries, Entry{Name: name, Value: v, Range: LineOf(path, line)})
	}
	return entries, nil
}

// backquoted matches a value as the YAML library's errors quote it.
var backquoted = lazy.Regexp(" `.*`")

// swallowedText returns the line of a value that YAML would drop as a tag or an anchor, or 0.
func swallowedText(node *yaml.Node) int {
	if (node.Tag != "" && !strings.HasPrefix(node.Tag, "!!")) || (node.Anchor != "" && node.Tag == "!!null" && node.Value == "") {
		return node.Line
	}
	for _, child := range node.Content {
		if line := swallowedText(child); line > 0 {
			return line
		}
	}
	return 0
}

// lossyNumber matches the numbers that would not come back as they were written: 0644 and 1.10.
var lossyNumber = lazy.Regexp(`^(0\d+|\d+\.\d*0)$`)

// keepAsWritten makes strings of keys, dates and lossy numbers. A variable of type number still
// converts such a string.
func keepAsWritten(node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge"
		if child.Kind == yaml.ScalarNode && (isKey || child.Tag == "!!timestamp" || lossyNumber().MatchString(child.Value)) {
			child.Tag = "!!str"
		}
		keepAsWritten(child)
	}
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
