package settings

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"trueup/internal/lang/lazy"
)

// quotedValue matches what the decoders' errors repeat of a file, which may be private.
var quotedValue = lazy.Regexp(" `.*`|: strconv\\..*| '[^']{2,}'")

// parseYAML returns the root of the first document, or nil if there is none.
func parseYAML(text string) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 {
		return nil, err
	}
	return document.Content[0], nil
}

func decodeYAML(text string) (table, error) {
	root, err := parseYAML(text)
	if err == nil && (root == nil || root.Tag == "!!null") {
		return table{}, nil
	}
	var document any
	if err == nil {
		budget := maxYAMLValues + len(text)
		document, err = fromNode(root, &budget)
	}
	if _, isTable := document.(table); err == nil && !isTable {
		err = errors.New("it has no keys at its top")
	}
	if err != nil {
		return nil, fmt.Errorf("it is not a valid YAML mapping: %s", quotedValue().ReplaceAllString(err.Error(), ""))
	}
	return document.(table), nil
}

// maxYAMLValues bounds what aliases may expand to. It also ends one that contains itself.
const maxYAMLValues = 200_000

// fromNode differs from the library's decoder in that every key is a string, and no digit is lost.
func fromNode(node *yaml.Node, budget *int) (any, error) {
	*budget--
	if *budget < 0 {
		return nil, errors.New("its aliases expand too far")
	}
	switch node.Kind {
	case yaml.AliasNode:
		return fromNode(node.Alias, budget)
	case yaml.MappingNode:
		return fromMapping(node, budget)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			items[i], err = fromNode(item, budget)
			if err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return fromScalar(node)
}

// yaml11NoString matches what is a string to YAML 1.2, but not to a reader of 1.1 such as PyYAML.
var yaml11NoString = lazy.Regexp(`^((?i:yes|no|on|off)|[-+]?[1-9][\d_]*(:[0-5]?\d)+(\.\d*)?|=|<<)$`)

// verbatim is a scalar that equals no declared value, since its meaning depends on the reader.
type verbatim struct{ Tag, Text string }

func (v verbatim) String() string { return v.Text }

// forYAML returns a value in the form that every reader gets back as it is meant.
func forYAML(value any) any {
	switch v := value.(type) {
	case table:
		copied := table{}
		for name, item := range v {
			copied[name] = forYAML(item)
		}
		return copied
	case []any:
		copied := make([]any, len(v))
		for i, item := range v {
			copied[i] = forYAML(item)
		}
		return copied
	case verbatim:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: v.Tag, Value: v.Text}
	case float64:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatFloat(v, 'f', -1, 64)}
	case string:
		if yaml11NoString().MatchString(v) || strings.HasSuffix(v, "\n\n") { // as a block, it would take in the blank lines below
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: v, Style: yaml.DoubleQuotedStyle}
		}
	}
	return value
}

func fromScalar(node *yaml.Node) (value any, err error) {
	switch node.Tag {
	case "!!str":
		if node.Style == 0 && yaml11NoString().MatchString(node.Value) {
			return verbatim{Text: node.Value}, nil
		}
		return node.Value, nil
	case "!!timestamp":
		return verbatim{Text: node.Value}, nil
	case "!!float":
		if whole, isWhole := new(big.Int).SetString(node.Value, 10); isWhole {
			return wholeNumber(whole.String()), nil
		}
	case "!!int", "!!bool", "!!null":
	default: // such as a !vault, which is not the text that it holds
		return verbatim{Tag: node.Tag, Text: node.Value}, nil
	}
	err = node.Decode(&value)
	return value, err
}

func fromMapping(node *yaml.Node, budget *int) (table, error) {
	own := table{}
	var merged []any
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		value, err := fromNode(node.Content[i+1], budget)
		_, isRepeated := own[key.Value]
		list, isList := value.([]any)
		switch {
		case err != nil:
			return nil, err
		case key.Tag == "!!merge" && isList:
			merged = append(merged, list...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case isRepeated:
			return nil, fmt.Errorf("line %d: a key is repeated", key.Line)
		default:
			own[key.Value] = value
		}
	}
	for _, source := range merged {
		inherited, _ := source.(table)
		for name, value := range inherited {
			if _, isOwn := own[name]; !isOwn {
				own[name] = value
			}
		}
	}
	return own, nil
}

var (
	firstYAMLIndent = lazy.Regexp(`(?m)^[^ #\n-].*:.*\n( +)[^ #\n-]`)
	indentedList    = lazy.Regexp(`(?m)^( *)[^ #\n-].*:(?: +#.*)?\n( *)- `)
)

// yamlStyle is how a file indents.
type yamlStyle struct {
	step int
	// flushLists means that a list's dashes stand right below its key.
	flushLists bool
}

func styleOf(text string) yamlStyle {
	style := yamlStyle{step: 2}
	if match := firstYAMLIndent().FindStringSubmatch(text); match != nil {
		style.step = min(max(len(match[1]), 2), 8)
	}
	if match := indentedList().FindStringSubmatch(text); match != nil {
		style.flushLists = match[1] == match[2]
	}
	return style
}

// block spells a value as a document, with every line but the first indented, and without the last line's end.
func (s yamlStyle) block(value any, indent int) (string, error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(s.step)
	if s.flushLists {
		encoder.CompactSeqIndent()
	}
	err := errors.Join(encoder.Encode(forYAML(value)), encoder.Close())
	all := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
	for i := 1; i < len(all); i++ {
		if all[i] != "" {
			all[i] = strings.Repeat(" ", indent) + all[i]
		}
	}
	return strings.Join(all, "\n"), err
}

// flow spells a value on one line, as it may stand within brackets.
func (s yamlStyle) flow(value any) (string, error) {
	var node yaml.Node
	if err := node.Encode(forYAML([]any{value})); err != nil {
		return "", err
	}
	node.Style = yaml.FlowStyle
	quoteLines(&node)
	text, err := s.block(&node, 0)
	return strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), err
}

func quoteLines(node *yaml.Node) {
	if strings.Contains(node.Value, "\n") {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteLines(child)
	}
}
