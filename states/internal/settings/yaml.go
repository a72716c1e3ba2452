package settings

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"trueup/internal/lang/lazy"
)

// quotedValue matches what the decoders' errors repeat of a file, which may be private.
var quotedValue = lazy.Regexp(" `.*`|: strconv\\..*| '[^']{2,}'")

func decodeYAML(text string) (table, error) {
	var document table
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, fmt.Errorf("it is not a valid YAML mapping: %s", quotedValue().ReplaceAllString(err.Error(), ""))
	}
	if document == nil {
		document = table{}
	}
	return document, nil
}

var (
	firstYAMLIndent = lazy.Regexp(`(?m)^( +)[^ #\n-]`)
	unindentedList  = lazy.Regexp(`(?m)^[^ #\n-].*:\n- `)
)

func parseDocuments(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		document := &yaml.Node{}
		err := decoder.Decode(document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// encoderLike returns an encoder that indents as text does.
func encoderLike(text string, w io.Writer) *yaml.Encoder {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if match := firstYAMLIndent().FindStringSubmatch(text); match != nil {
		encoder.SetIndent(len(match[1]))
	}
	if unindentedList().MatchString(text) {
		encoder.CompactSeqIndent()
	}
	return encoder
}

// changeYAML edits the first document's syntax tree, which keeps comments, and writes all of them again.
func changeYAML(text string, s Setting) (string, error) {
	documents, err := parseDocuments(text)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	if documents == nil { // nothing but comments, which the library would drop
		out.WriteString(text)
		if text != "" && !strings.HasSuffix(text, "\n") {
			out.WriteString("\n")
		}
		documents = []*yaml.Node{{Kind: yaml.DocumentNode, Content: []*yaml.Node{{}}}}
	} else if strings.HasPrefix(text, "---\n") {
		out.WriteString("---\n")
	}
	if err := changeNode(documents[0].Content[0], s.Key, s.Value); err != nil {
		return "", err
	}

	encoder := encoderLike(text, &out)
	for _, document := range documents {
		untagMerges(document)
		if err := encoder.Encode(document); err != nil {
			return "", err
		}
	}
	err = encoder.Close()
	return out.String(), err
}

// untagMerges keeps the library from writing << as "!!merge <<".
func untagMerges(node *yaml.Node) {
	if node.Tag == "!!merge" {
		node.Tag = ""
	}
	for _, child := range node.Content {
		untagMerges(child)
	}
}

// changeNode sets the key below a node, or removes it if value is nil.
func changeNode(node *yaml.Node, key Key, value any) error {
	if len(key) == 0 || node.Kind != yaml.MappingNode {
		var fresh yaml.Node
		if err := fresh.Encode(nest(key, value)); err != nil {
			return err
		}
		fresh.HeadComment = node.HeadComment
		fresh.LineComment = node.LineComment
		fresh.FootComment = node.FootComment
		fresh.Anchor = node.Anchor
		*node = fresh
		return nil
	}
	for i := 0; i < len(node.Content); i += 2 {
		if node.Content[i].Value != key[0] {
			continue
		}
		if value != nil || len(key) > 1 {
			return changeNode(node.Content[i+1], key[1:], value)
		}
		removePair(node, i)
		return nil
	}
	if value == nil {
		return nil
	}
	if len(node.Content) == 0 {
		node.Style = 0 // {} grows into a block
	}
	name := &yaml.Node{}
	added := &yaml.Node{}
	node.Content = append(node.Content, name, added)
	if err := name.Encode(key[0]); err != nil {
		return err
	}
	return added.Encode(nest(key[1:], value))
}

// removePair removes the key at index i of a mapping, and its value.
func removePair(node *yaml.Node, i int) {
	// What stands below a key is more likely a setting that is commented out than a note on that key,
	// so it is kept.
	below := strings.TrimSpace(node.Content[i].FootComment + "\n" + node.Content[i+1].FootComment)
	node.Content = slices.Delete(node.Content, i, i+2)
	switch {
	case below == "":
	case i > 0:
		node.Content[i-2].FootComment = strings.TrimSpace(node.Content[i-2].FootComment + "\n" + below)
	case len(node.Content) > 0:
		node.Content[0].HeadComment = strings.TrimSpace(below + "\n" + node.Content[0].HeadComment)
	default:
		node.FootComment = below
	}
}
