package yaml11

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/diag"
)

// Kind is a node's type.
type Kind uint8

// The kinds. Those from List on hold other nodes.
const (
	Null Kind = iota
	Bool
	Int
	Float
	String
	List
	Map
)

// Node is a value. Its methods take nil for one that is missing. Where a value is of the wrong kind,
// they add an error to the findings and return what they would for a missing one.
type Node struct {
	Kind Kind
	// Text is a scalar as it was written, so 1.10 and 0644 keep their digits.
	Text string
	// IsHuge marks a whole number that does not fit in 64 bits, and so is of the kind String.
	IsHuge bool
	// Tag is one of its Source's Tags, or "".
	Tag   string
	Items []*Node
	Pairs []Pair
	diag.Place
	// Path names it in messages, as in users[0].name.
	Path string

	findings *Findings
	read     bool
	// asked are the names that a mapping has been asked for.
	asked []string
}

// Pair is an entry of a mapping.
type Pair struct{ Key, Value *Node }

// Like returns a new node of some kind and text, with the place and the path of n.
func (n *Node) Like(kind Kind, text string) *Node {
	return &Node{Kind: kind, Text: text, Place: n.Place, Path: n.Path, findings: n.findings}
}

// Copy returns a deep copy in which nothing counts as read.
func (n *Node) Copy() *Node {
	copied := n.Like(n.Kind, n.Text)
	for _, item := range n.Items {
		copied.Items = append(copied.Items, item.Copy())
	}
	for _, pair := range n.Pairs {
		copied.Pairs = append(copied.Pairs, Pair{Key: pair.Key, Value: pair.Value.Copy()})
	}
	return copied
}

// Errorf records an error about the node.
func (n *Node) Errorf(format string, args ...any) {
	n.Take().findings.Add(diag.Error, n.Place, "Invalid "+cmp.Or(n.Path, "document"), fmt.Sprintf(format, args...))
}

// Note records a finding at the node.
func (n *Node) Note(severity diag.Severity, summary, detail string) {
	n.findings.Add(severity, n.Place, summary, detail)
}

// OrNull returns the node, or if it is missing a null in the place of another.
func (n *Node) OrNull(place *Node) *Node {
	if n == nil {
		return place.Like(Null, "")
	}
	return n
}

// Given reports whether there is a value other than null.
func (n *Node) Given() bool { return n != nil && n.Kind != Null }

// Is reports whether there is a value of the given kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Get returns a mapping's value for the first of the names that has one, and marks the values of all
// of them as read. It treats - and _ in a key as the same.
func (n *Node) Get(names ...string) (found *Node) {
	if !n.isMap() {
		return nil
	}
	n.asked = append(n.asked, names...)
	for _, name := range names {
		for _, pair := range n.Pairs {
			if !sameKey(pair.Key.Text, name) {
				continue
			}
			pair.Value.read = true
			if !found.Given() {
				found = pair.Value
			}
		}
	}
	return found
}

func sameKey(a, b string) bool {
	return len(a) == len(b) && strings.ReplaceAll(a, "-", "_") == strings.ReplaceAll(b, "-", "_")
}

// Set gives a mapping's key a value.
func (n *Node) Set(key string, value *Node) {
	if i := slices.IndexFunc(n.Pairs, func(p Pair) bool { return p.Key.Text == key }); i >= 0 {
		n.Pairs[i].Value = value
	} else {
		n.Pairs = append(n.Pairs, Pair{Key: value.Like(String, key), Value: value})
	}
}

// isMap reports whether the node is a mapping, and records an error for a value of another kind.
func (n *Node) isMap() bool {
	if n.Given() && n.Kind != Map {
		n.Errorf("It must be a mapping of keys to values.")
	}
	return n.Is(Map)
}

// Entries returns the pairs of a mapping, and marks their values as read.
func (n *Node) Entries() []Pair {
	if !n.isMap() {
		return nil
	}
	for _, pair := range n.Pairs {
		pair.Value.read = true
	}
	return n.Pairs
}

// List returns a list's items. Any other value is a list of one.
func (n *Node) List() []*Node {
	if !n.Given() {
		return nil
	}
	if n.Kind != List {
		return []*Node{n}
	}
	for _, item := range n.Items {
		item.read = true
	}
	return n.Items
}

// Str returns a scalar's text.
func (n *Node) Str() string {
	switch {
	case n.Is(Map):
		n.Errorf(`It must be text. If it is, put it in quotes: YAML takes ": " for the start of a mapping.`)
	case n.Is(List):
		n.Errorf("It must be text, not a list.")
	case n.Given():
		return n.Text
	}
	return ""
}

// Strs returns the texts of a List, without the nulls.
func (n *Node) Strs() (texts []string) {
	for _, item := range n.List() {
		if text := item.Str(); item.Given() && item.Kind < List {
			texts = append(texts, text)
		}
	}
	return texts
}

// AsFlag reads a boolean, also one that is in quotes.
func (n *Node) AsFlag() (value, isFlag bool) {
	if !n.Given() {
		return false, false
	}
	switch strings.ToLower(n.Text) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// Flag returns a boolean, or the default.
func (n *Node) Flag(otherwise bool) bool {
	value, isFlag := n.AsFlag()
	if isFlag {
		return value
	}
	if n.Given() {
		n.Errorf("It must be true or false.")
	}
	return otherwise
}

// Number returns a whole number, also one that is in quotes, or the default.
func (n *Node) Number(otherwise int) int {
	if n.Is(Int) {
		return int(n.Int())
	}
	if !n.Given() {
		return otherwise
	}
	value, err := strconv.Atoi(strings.TrimSpace(n.Text))
	if err != nil {
		n.Errorf("It must be a whole number.")
		return otherwise
	}
	return value
}

// Take marks the node and everything within it as read, and returns the node.
func (n *Node) Take() *Node {
	if n != nil {
		n.read = true
		for _, item := range n.Items {
			item.Take()
		}
		for _, pair := range n.Pairs {
			pair.Value.Take()
		}
	}
	return n
}

// Unread calls report for the outermost values within the node that have not been asked for, each with
// a sentence on what may have been meant, or "".
func (n *Node) Unread(report func(value *Node, suggestion string)) {
	if n == nil {
		return
	}
	for _, item := range n.Items {
		if item.read {
			item.Unread(report)
		} else {
			report(item, "")
		}
	}
	for _, pair := range n.Pairs {
		if pair.Value.read {
			pair.Value.Unread(report)
		} else {
			report(pair.Value, diag.Suggest(pair.Key.Text, n.asked))
		}
	}
}
