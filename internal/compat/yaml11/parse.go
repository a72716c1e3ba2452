// Package yaml11 reads YAML as PyYAML does, and so as cloud-init and Salt do: yes is true, 0644 is
// octal, and of two equal keys the last counts. A node keeps its place and its spelling, and knows
// whether anyone has read it, so that no key is passed over in silence.
package yaml11

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"trueup/internal/diag"
	"trueup/internal/lang/lazy"
)

const (
	maxDepth = 200
	// maxNodes counts what aliases repeat too.
	maxNodes = 1_000_000
)

// Findings collects what is wrong with some documents.
type Findings struct{ Diagnostics []diag.Diagnostic }

// Add records a finding, once.
func (f *Findings) Add(severity diag.Severity, at diag.Place, summary, detail string) {
	for _, d := range f.Diagnostics {
		if d.Place == at && d.Summary == summary && d.Detail == detail {
			return
		}
	}
	f.Diagnostics = append(f.Diagnostics, diag.Diagnostic{Severity: severity, Summary: summary, Detail: detail, Place: at})
}

// Source is a document's text.
type Source struct {
	Name string
	Text []byte
	// Locate, if set, tells where a line of Text has come from.
	Locate func(line int) diag.Place
	// OnRepeat, if set, is told of a key that a mapping has twice.
	OnRepeat func(first, second *Node)
}

type parser struct {
	Source
	findings *Findings
	nodes    int
	err      error
	errLine  int
}

func (s Source) place(line int) diag.Place {
	if s.Locate != nil {
		return s.Locate(line)
	}
	return diag.Place{File: s.Name, Line: line}
}

var syntaxError = lazy.Regexp(`^yaml: (?:line (\d+): )?`)

// Parse reads one document. An empty one is null. After an error, which is among the findings, it returns nil.
func (f *Findings) Parse(src Source) *Node {
	p := &parser{Source: src, findings: f, errLine: 1}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(src.Text))
	root := &Node{Place: src.place(1), findings: f, read: true}
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
	case err != nil:
		p.err = err
	default:
		root = p.node(document.Content[0], "", 0)
		root.read = true
		if p.err == nil {
			if err := decoder.Decode(&second); err == nil && second.Content[0].Tag != "!!null" {
				p.fail(&second, "there is a second document")
			} else if !errors.Is(err, io.EOF) {
				p.err = err
			}
		}
	}
	if p.err == nil {
		return root
	}
	_, _ = fmt.Sscanf(p.err.Error(), "yaml: line %d:", &p.errLine) // some errors have none
	problem := syntaxError().ReplaceAllString(p.err.Error(), "")
	if strings.Contains(problem, "unknown anchor") { // its name may be a password that starts with *
		problem = "a value starts with *, but no anchor has that name; if it is text, put it in quotes"
	} else if lines := bytes.Split(src.Text, []byte("\n")); p.errLine <= len(lines) && strings.Contains(problem, "cannot start any token") && bytes.Contains(lines[p.errLine-1], []byte("\t")) {
		problem = "YAML is indented with spaces, and this line has a tab"
	}
	f.Add(diag.Error, src.place(p.errLine), "Invalid YAML", strings.ToUpper(problem[:1])+problem[1:]+".")
	return nil
}

func (p *parser) fail(at *yaml.Node, problem string) {
	if p.err == nil {
		p.err = errors.New(problem)
		p.errLine = at.Line
	}
}

func (p *parser) node(from *yaml.Node, path string, depth int) *Node {
	n := &Node{Place: p.place(from.Line), Path: path, findings: p.findings}
	p.nodes++
	if depth > maxDepth {
		p.fail(from, fmt.Sprintf("it is nested more than %d deep, or an alias holds itself", maxDepth))
	} else if p.nodes > maxNodes {
		p.fail(from, fmt.Sprintf("it has more than %d values, with those that its aliases repeat", maxNodes))
	} else if from.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(from.Tag, "!!") {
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
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(from.Value), ""))
		n.Kind = String
		n.Text = string(data)
		if err != nil {
			p.fail(from, "a !!binary value is not base64")
		}
	case from.Style == 0 || (from.Style&yaml.TaggedStyle != 0 && from.Tag != "!!str" && !strings.HasPrefix(from.Tag, "!!python/")):
		n.Kind = Resolve(from.Value)
		n.Text = from.Value
	default:
		n.Kind = String
		n.Text = from.Value
	}
	return n
}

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
		put(Pair{key, value}, false)
	}
}
