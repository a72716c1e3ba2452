package settings

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"trueup/internal/lang/lazy"
)

// yamlEditor splices a YAML file. The library tells where each node starts; where one ends is found here.
type yamlEditor struct {
	yamlStyle
	text    string
	lines   []line
	splices []splice
}

var (
	documentMarker = lazy.Regexp(`^(---|\.\.\.)(\s|$)`)
	// yamlProperties matches the anchor and the tag that a node may start with.
	yamlProperties = lazy.Regexp(`^(?:[&!][^\s,\]}]*(?:\s+(?:#.*\s+)*)?)*`)
	yamlQuoted     = lazy.Regexp(`^(?:"(?:[^"\\]|\\(?s:.))*"|'(?:[^']|'')*')`)
	yamlClosing    = lazy.Regexp(`^(?:[\s,:]|#.*)*[\]}]`)
	yamlColon      = lazy.Regexp(`^[ \t]*:`)
	yamlComment    = lazy.Regexp(`[ \t]+#.*`)
)

// editYAML changes the first document from have to want. All other text stays as it is.
func editYAML(text string, have, want table, _ []Setting) (string, error) {
	isUnended := text != "" && !strings.HasSuffix(text, "\n")
	if isUnended {
		text += "\n"
	}
	root, err := parseYAML(text)
	if err != nil {
		return "", err
	}
	e := &yamlEditor{yamlStyle: styleOf(text), text: text, lines: splitLines(text)}
	switch {
	case root == nil:
		err = e.addPairs(len(text), 0, want, slices.Sorted(maps.Keys(want)))
	case root.Kind != yaml.MappingNode || len(root.Content) == 0:
		err = e.fillRoot(root, want)
	default:
		err = e.mapping(root, have, want)
		if len(want) == 0 && isBlock(root) { // or else it would be null
			e.splices[len(e.splices)-1].text = "{}\n"
		}
	}
	if err != nil {
		return "", err
	}
	text, err = spliced(text, e.splices)
	if isUnended && !slices.ContainsFunc(e.splices, func(s splice) bool { return s.to >= len(e.text)-1 }) {
		text = strings.TrimSuffix(text, "\n")
	}
	return text, err
}

// documentEnd returns where the document that has the given line ends.
func (e *yamlEditor) documentEnd(number int) int {
	for _, l := range e.lines[min(number, len(e.lines)):] {
		if documentMarker().MatchString(l.text) {
			return l.start
		}
	}
	return len(e.text)
}

// fillRoot gives keys to a document that is empty, null or {}.
func (e *yamlEditor) fillRoot(root *yaml.Node, want table) error {
	number := root.Line
	if root.Kind == yaml.ScalarNode && root.Value == "" {
		number = 1 + slices.IndexFunc(e.lines, func(l line) bool { return documentMarker().MatchString(l.text) })
	} else {
		gone := splice{from: e.start(root), to: e.end(root)}
		if l := e.lineAt(gone.from); l.text == e.text[gone.from:gone.to] {
			gone.to = l.end
		}
		e.splices = append(e.splices, gone)
	}
	return e.addPairs(e.documentEnd(number), 0, want, slices.Sorted(maps.Keys(want)))
}

// start returns the offset of a node. The library counts columns in characters.
func (e *yamlEditor) start(node *yaml.Node) int {
	if node.Line > len(e.lines) {
		return len(e.text)
	}
	l := e.lines[node.Line-1]
	column := 1
	for at := range l.text {
		if column == node.Column {
			return l.start + at
		}
		column++
	}
	return l.start + len(l.text)
}

func (e *yamlEditor) lineAt(offset int) line {
	i, found := slices.BinarySearchFunc(e.lines, offset, func(l line, offset int) int { return l.start - offset })
	if !found {
		i--
	}
	return e.lines[i]
}

func isEmptyNode(node *yaml.Node) bool { return node.Tag == "!!null" && node.Value == "" }

func isBlockScalar(node *yaml.Node) bool { return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

func isBlock(node *yaml.Node) bool {
	return isBlockScalar(node) || (node.Content != nil && node.Style&yaml.FlowStyle == 0)
}

// end returns where the text of a node ends, without any comment after it.
func (e *yamlEditor) end(node *yaml.Node) int {
	at := e.start(node)
	if isEmptyNode(node) && node.Anchor == "" {
		return at
	}
	if node.Kind == yaml.AliasNode {
		return min(at+len("*"+node.Value), len(e.text))
	}
	if isEmptyNode(node) {
		return min(at+len("&"+node.Anchor), len(e.text))
	}
	if len(node.Content) > 0 {
		last := e.end(node.Content[len(node.Content)-1])
		if isBlock(node) {
			return last
		}
		return last + len(yamlClosing().FindString(e.text[last:]))
	}
	at += len(yamlProperties().FindString(e.text[at:]))
	switch {
	case at == len(e.text):
	case node.Kind != yaml.ScalarNode:
		return at + 1 + len(yamlClosing().FindString(e.text[at+1:]))
	case isBlockScalar(node):
		at += strings.IndexByte(e.text[at:], '\n')
		fallthrough
	case e.text[at] != '"' && e.text[at] != '\'':
		// Only white space differs between such a value and its text.
		for each := range strings.FieldsSeq(node.Value) {
			at += max(strings.Index(e.text[at:], each), 0) + len(each)
			at = min(at, len(e.text))
		}
	default:
		at += len(yamlQuoted().FindString(e.text[at:]))
	}
	return at
}

// lastLine returns the line on which a node ends.
func (e *yamlEditor) lastLine(value *yaml.Node) line { return e.lineAt(max(e.end(value)-1, 0)) }

// mapping edits the pairs of a mapping that has some.
func (e *yamlEditor) mapping(node *yaml.Node, have, want table) error {
	inFlow := !isBlock(node)
	own := map[string]bool{}
	var gone []int
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		own[key.Value] = true
		wanted, stays := want[key.Value]
		switch {
		case key.Tag == "!!merge":
		case !stays:
			gone = append(gone, i)
		case !same(have[key.Value], wanted):
			if err := e.pair(key, node.Content[i+1], have[key.Value], wanted, inFlow); err != nil {
				return err
			}
		}
	}
	var added []string
	for _, name := range slices.Sorted(maps.Keys(want)) {
		inherited, isInherited := have[name]
		if own[name] || (isInherited && same(inherited, want[name])) {
			continue
		}
		if _, wasTable := inherited.(table); wasTable {
			return errAlias
		}
		added = append(added, name)
	}
	if inFlow {
		return e.flowPairs(node, gone, want, added)
	}
	for _, i := range gone {
		e.removePair(node, i)
	}
	return e.addPairs(e.lastLine(node).end, node.Content[0].Column-1, want, added)
}

var errAlias = errors.New("its keys come from an alias, which other keys share; set them where the anchor is, or declare the file with a file block")

// removePair removes a pair's lines. Comments above it may be about the keys that follow, so they stay.
func (e *yamlEditor) removePair(node *yaml.Node, i int) {
	e.splices = append(e.splices, splice{from: e.lineAt(e.start(node.Content[i])).start, to: e.lastLine(node.Content[i+1]).end})
}

func (e *yamlEditor) addPairs(at, indent int, want table, names []string) error {
	for _, name := range names {
		text, err := e.block(table{name: want[name]}, indent)
		if err != nil {
			return err
		}
		e.splices = append(e.splices, splice{from: at, to: at, text: strings.Repeat(" ", indent) + text + "\n"})
	}
	return nil
}

// flowPairs removes and adds pairs between braces.
func (e *yamlEditor) flowPairs(node *yaml.Node, gone []int, want table, added []string) error {
	kept := len(node.Content) // up to here; all after it go
	for kept > 0 && slices.Contains(gone, kept-2) {
		kept -= 2
	}
	for _, i := range gone {
		if i < kept {
			e.splices = append(e.splices, splice{from: e.start(node.Content[i]), to: e.start(node.Content[i+2])})
		}
	}
	tail := splice{from: e.start(node.Content[0]), to: e.end(node.Content[len(node.Content)-1])}
	var pairs []string
	if kept > 0 {
		tail.from = e.end(node.Content[kept-1])
		pairs = []string{""}
	}
	for _, name := range added {
		text, err := e.flow(table{name: want[name]})
		if err != nil {
			return err
		}
		pairs = append(pairs, text[1:len(text)-1])
	}
	tail.text = strings.Join(pairs, ", ")
	e.splices = append(e.splices, tail)
	return nil
}

func hasMerge(mapping *yaml.Node) bool {
	return slices.ContainsFunc(mapping.Content, func(node *yaml.Node) bool { return node.Tag == "!!merge" })
}

// pair gives a key another value.
func (e *yamlEditor) pair(key, value *yaml.Node, have, want any, inFlow bool) error {
	haveTable, wasTable := have.(table)
	wantTable, isTable := want.(table)
	haveList, _ := have.([]any)
	wantList, _ := want.([]any)
	switch {
	case wasTable && isTable && value.Kind == yaml.AliasNode:
		return errAlias
	case isTable && value.Kind == yaml.MappingNode && len(value.Content) > 0 && (len(wantTable) > 0 || hasMerge(value)):
		return e.mapping(value, haveTable, wantTable)
	case value.Kind == yaml.SequenceNode && isBlock(value) && len(wantList) > 0:
		return e.items(value, haveList, wantList)
	}
	colon := e.end(key)
	colon += len(yamlColon().FindString(e.text[colon:]))
	text, err := e.spellValue(key, value, want, inFlow)
	if value.Anchor != "" {
		text = " &" + value.Anchor + text
	}
	change := splice{from: colon, to: max(colon, e.end(value))}
	if isEmptyNode(value) && value.Anchor == "" {
		change.to = colon
	}
	keyLine := e.lineAt(colon - 1)
	first, more, isLong := strings.Cut(text, "\n")
	switch {
	case change.to < keyLine.end && !isLong:
		if value.Anchor == "" && change.to > colon { // it keeps its place in a column
			text = indentOf(e.text[colon:]) + strings.TrimPrefix(text, " ")
		}
	case inFlow:
	default: // a comment stays on the key's line
		comment := yamlComment().FindString(e.text[min(change.to, keyLine.start+len(keyLine.text)):keyLine.end])
		if isBlock(value) {
			comment = yamlComment().FindString(e.text[colon:keyLine.end])
		}
		last := e.lineAt(change.to - 1)
		change.to = last.start + len(last.text)
		text = first + comment
		if isLong {
			text += "\n" + more
		}
	}
	change.text = text
	e.splices = append(e.splices, change)
	return err
}

// spellValue returns what follows a key's colon. Quotes and brackets are as the old value had them.
func (e *yamlEditor) spellValue(key, old *yaml.Node, want any, inFlow bool) (string, error) {
	quotes := old.Style & (yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle)
	if text, isText := want.(string); isText && quotes != 0 && !strings.Contains(text, "\n") {
		want = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Style: quotes}
	}
	if inFlow || (old.Style&yaml.FlowStyle != 0 && len(old.Content) > 0) {
		text, err := e.flow(want)
		return " " + text, err
	}
	text, err := e.block(table{"k": want}, key.Column-1)
	return strings.TrimPrefix(text, "k:"), err
}

// items rewrites a list of dashes. An item that stays keeps its text, and the comments above it.
func (e *yamlEditor) items(node *yaml.Node, have, want []any) error {
	first := e.lineAt(e.start(node.Content[0]))
	for first.start > 0 && !first.isComment("-") { // a dash may be alone on its line
		first = e.lineAt(first.start - 1)
	}
	indent := len(indentOf(first.text))
	texts := map[string][]string{}
	at := first.start
	for i, item := range node.Content {
		end := max(at, e.lastLine(item).end)
		texts[canonical(have[i])] = append(texts[canonical(have[i])], e.text[at:end])
		at = end
	}
	var out strings.Builder
	for _, item := range want {
		if old := texts[canonical(item)]; len(old) > 0 {
			out.WriteString(old[0])
			texts[canonical(item)] = old[1:]
			continue
		}
		text, err := yamlStyle{step: e.step}.block([]any{item}, indent)
		if err != nil {
			return err
		}
		out.WriteString(strings.Repeat(" ", indent) + text + "\n")
	}
	e.splices = append(e.splices, splice{from: first.start, to: at, text: out.String()})
	return nil
}
