package lang

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"go.yaml.in/yaml/v3"

	"trueup/internal/lang/lazy"
)

// ReadYAML is ReadData, for normalised text that is YAML whatever its name.
func ReadYAML(path string, text []byte) ([]Entry, hcl.Diagnostics) {
	root, diags := onlyDocument(path, text)
	if root == nil {
		return nil, diags
	}
	if root.Kind != yaml.MappingNode && root.Tag != "!!null" {
		return nil, invalidYAML(path, root.Line, errors.New("the document must map names to values"))
	}
	if line := swallowedText(root); line > 0 {
		err := errors.New("a value starts with ! or &, which YAML takes for a tag or an anchor; if it is text, put it in quotes")
		return nil, invalidYAML(path, line, err)
	}
	keepAsWritten(root)
	var values map[string]any
	if err := root.Decode(&values); err != nil {
		return nil, invalidYAML(path, root.Line, err)
	}
	var texts map[string]any
	if retagAsText(root) {
		_ = root.Decode(&texts) // the same shape has just been decoded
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
			return nil, invalidYAML(path, line, err)
		}
		entry := Entry{Name: name, Value: v, Range: LineOf(path, line)}
		if texts != nil {
			entry.AsTyped, _ = fromPlain(texts[name])
			entry.Value = eachScalar(v, entry.AsTyped, cty.DynamicPseudoType, withAllDigits)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// onlyDocument returns the root of the text's one document. It is nil if there is none, or a fault.
func onlyDocument(path string, text []byte) (*yaml.Node, hcl.Diagnostics) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err != nil {
		return nil, invalidYAML(path, 1, err)
	}
	err = decoder.Decode(&second)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, invalidYAML(path, 1, err)
	}
	if err == nil && second.Content[0].Tag != "!!null" {
		return nil, invalidYAML(path, second.Line, errors.New("a file of values holds one document"))
	}
	return document.Content[0], nil
}

// invalidYAML reports an error without the values that it quotes, which may be secrets. A line number
// in the error takes the place of the given one.
func invalidYAML(path string, line int, err error) hcl.Diagnostics {
	problem := strings.NewReplacer("yaml:", "", "unmarshal errors:", "").Replace(err.Error())
	problem = strings.Join(strings.Fields(problem), " ")
	if _, err := fmt.Sscanf(problem, "line %d:", &line); err == nil {
		_, problem, _ = strings.Cut(problem, ": ")
	}
	if strings.Contains(problem, "unknown anchor") { // its name may be a password that starts with *
		problem = "a value starts with *, but no anchor has that name; if it is text, put it in quotes"
	}
	return Errorf(LineOf(path, line), "Invalid YAML", "%s.", backquoted().ReplaceAllString(problem, ""))
}

// backquoted matches a value as the YAML library's errors quote it.
var backquoted = lazy.Regexp(" `.*`")

// swallowedText returns the line of a value that YAML would drop as a tag or an anchor, or 0.
func swallowedText(node *yaml.Node) int {
	customTag := node.Tag != "" && !strings.HasPrefix(node.Tag, "!!")
	anchorOfNothing := node.Anchor != "" && node.Tag == "!!null" && node.Value == ""
	if customTag || anchorOfNothing {
		return node.Line
	}
	for _, child := range node.Content {
		if line := swallowedText(child); line > 0 {
			return line
		}
	}
	return 0
}

// lossyNumber matches the numbers that would not come back as they were written: 0644, 1.10 and .inf.
var lossyNumber = lazy.Regexp(`^(0\d+|\d+\.\d*0|[-+]?\.(?i:inf|nan))$`)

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
