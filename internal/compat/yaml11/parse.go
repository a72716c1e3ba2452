// Package yaml11 reads YAML as PyYAML does, and so as cloud-init and Salt do: yes is true, 0644 is
// octal, and of two equal keys the last counts. A node keeps its place and its spelling, and knows
// whether anyone has read it, so that no key is passed over in silence.
package yaml11

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

const (
	maxDepth = 200
	// maxNodes also counts the values that aliases repeat.
	maxNodes = 1_000_000
)

// Findings collects what is wrong with some documents.
type Findings struct {
	Diagnostics []diag.Diagnostic
	// Faults counts the errors, and each again whenever it is met again.
	Faults int
}

// Add records a finding, once.
func (f *Findings) Add(severity diag.Severity, at diag.Place, summary, detail string) {
	if severity == diag.Error {
		f.Faults++
	}
	for _, d := range f.Diagnostics {
		if d.Place == at && d.Summary == summary && d.Detail == detail {
			return
		}
	}
	f.Diagnostics = append(f.Diagnostics, diag.Diagnostic{
		Severity: severity,
		Summary:  summary,
		Detail:   detail,
		Place:    at,
	})
}

// Source is a document's text.
type Source struct {
	Name string
	Text []byte
	// Locate, if set, tells where a line of Text has come from.
	Locate func(line int) diag.Place
	// OnRepeat, if set, is called for a key that a mapping has twice.
	OnRepeat func(first, second *Node)
	// Tags are those besides YAML's own that a node may have.
	Tags []string
}

type parser struct {
	Source
	findings *Findings
	nodes    int
	err      error
	errLine  int
	// isMasked means that the text has been through mask.
	isMasked bool
}

func (s Source) place(line int) diag.Place {
	if s.Locate != nil {
		return s.Locate(line)
	}
	return diag.Place{File: s.Name, Line: line}
}

var errorPrefix = lazy.Regexp(`^yaml: (?:line (\d+): )?`)

// Parse reads one document. An empty one is null. After an error, which is among the findings, it returns nil.
func (f *Findings) Parse(src Source) *Node {
	p := &parser{Source: src, findings: f, errLine: 1}
	root, err := p.document()
	if err != nil && p.err == nil && !bytes.ContainsAny(src.Text, slashMask+questionMask) {
		second := &parser{Source: src, findings: f, isMasked: true}
		second.Text = mask(src.Text)
		if masked, _ := second.document(); masked != nil && second.err == nil { // the first error is the one to report
			root = masked
			err = nil
		}
	}
	if err != nil {
		p.report(err)
		return nil
	}
	root.read = true
	return root
}

func (p *parser) document() (*Node, error) {
	var first, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(p.Text))
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		return &Node{Place: p.place(1), findings: p.findings}, nil
	}
	if err != nil {
		return nil, err
	}
	root := p.node(first.Content[0], "", 0)
	if p.err != nil {
		return nil, p.err
	}
	err = decoder.Decode(&second)
	if errors.Is(err, io.EOF) {
		return root, nil
	}
	if err != nil {
		return nil, err
	}
	if second.Content[0].Tag != "!!null" {
		p.fail(&second, "there is a second document")
	}
	return root, p.err
}

// report adds an error to the findings, in plainer words than the library's for the common mistakes.
func (p *parser) report(err error) {
	line := p.errLine
	_, _ = fmt.Sscanf(err.Error(), "yaml: line %d:", &line) // some errors name no line
	problem := errorPrefix().ReplaceAllString(err.Error(), "")
	switch {
	case strings.Contains(problem, "unknown anchor"): // its name may be a password that starts with *
		problem = "a value starts with *, but no anchor has that name; if it is text, put it in quotes"
	case strings.Contains(problem, "cannot start any token") && p.hasTab(line):
		problem = "YAML is indented with spaces, and this line has a tab"
	}
	p.findings.Add(diag.Error, p.place(line), "Invalid YAML", strings.ToUpper(problem[:1])+problem[1:]+".")
}

func (p *parser) hasTab(line int) bool {
	lines := bytes.Split(p.Text, []byte("\n"))
	return line <= len(lines) && bytes.Contains(lines[line-1], []byte("\t"))
}

// fail records a problem, unless there is one already.
func (p *parser) fail(at *yaml.Node, problem string) {
	if p.err == nil {
		p.err = errors.New(problem)
		p.errLine = at.Line
	}
}

func (p *parser) node(from *yaml.Node, path string, depth int) *Node {
	n := &Node{Place: p.place(from.Line), Path: path, findings: p.findings}
	p.nodes++
	if p.isMasked {
		unmask(from)
	}
	switch {
	case depth > maxDepth:
		p.fail(from, fmt.Sprintf("it is nested more than %d deep, or an alias holds itself", maxDepth))
	case p.nodes > maxNodes:
		p.fail(from, fmt.Sprintf("it has more than %d values, with those that its aliases repeat", maxNodes))
	case slices.Contains(p.Tags, from.Tag):
		n.Tag = from.Tag
	case from.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(from.Tag, "!!"):
		p.fail(from, "a value starts with !, which YAML takes for a tag; if it is text, put it in quotes")
	}
	switch {
	case p.err != nil:
	case from.Kind == yaml.AliasNode:
		return p.node(from.Alias, path, depth+1)
	case from.Kind == yaml.SequenceNode:
		n.Kind = List
		for i, item := range from.Content {
			n.Items = append(n.Items, p.node(item, fmt.Sprintf("%s[%d]", path, i), depth+1))
		}
	case from.Kind == yaml.MappingNode:
		p.mapping(n, from, depth)
	case from.Tag == "!!binary":
		data, _, err := DecodeBase64(from.Value)
		n.Kind = String
		n.Text = string(data)
		if err != nil {
			p.fail(from, "a !!binary value is not base64")
		}
	case (n.Tag == "" || from.Style == yaml.TaggedStyle) && isTypedByText(from):
		n.Kind = Resolve(from.Value)
		n.IsHuge = n.Kind == String && len(from.Value) > 18 && hugeForm().MatchString(from.Value)
		n.Text = from.Value
	default:
		n.Kind = String
		n.Text = from.Value
	}
	return n
}

// isTypedByText reports whether a scalar's spelling decides its kind. Quotes and some tags make it a string.
func isTypedByText(scalar *yaml.Node) bool {
	if scalar.Style&yaml.TaggedStyle != 0 {
		return scalar.Tag != "!!str" && !strings.HasPrefix(scalar.Tag, "!!python/")
	}
	return scalar.Style == 0
}

// mapping fills n with the pairs of a mapping. A key that is written out wins over one that << merges in.
func (p *parser) mapping(n *Node, from *yaml.Node, depth int) {
	n.Kind = Map
	index := map[string]int{}
	merged := map[string]bool{}
	put := func(pair Pair, byMerge bool) {
		i, again := index[pair.Key.Text]
		switch {
		case !again:
			index[pair.Key.Text] = len(n.Pairs)
			merged[pair.Key.Text] = byMerge
			n.Pairs = append(n.Pairs, pair)
		case !byMerge:
			if p.OnRepeat != nil && !merged[pair.Key.Text] {
				p.OnRepeat(n.Pairs[i].Key, pair.Key)
			}
			n.Pairs[i] = pair
			merged[pair.Key.Text] = false
		}
	}
	for i := 0; i < len(from.Content) && p.err == nil; i += 2 {
		key := p.node(from.Content[i], n.Path, depth+1)
		if from.Content[i].Tag == "!!merge" {
			for _, other := range p.node(from.Content[i+1], n.Path, depth+1).List() {
				for _, pair := range other.Pairs {
					put(pair, true)
				}
			}
			continue
		}
		if key.Kind >= List {
			p.fail(from.Content[i], "a key is a list or a mapping; text that starts with { or [ needs quotes")
		}
		key.Path = strings.TrimPrefix(n.Path+"."+key.Text, ".")
		value := p.node(from.Content[i+1], key.Path, depth+1)
		if value.Kind >= List || value.Kind == Null {
			value.Place = key.Place
		}
		put(Pair{Key: key, Value: value}, false)
	}
}
