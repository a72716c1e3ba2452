package yaml11

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestResolve(t *testing.T) {
	for kind, texts := range map[Kind][]string{
		Null:   {"", "~", "NULL"},
		Bool:   {"yes", "Off"},
		Int:    {"0644", "0x1f", "1_000", "-1:30"},
		Float:  {"1.10", ".5", "-.inf"},
		String: {"y", "0o7", "089", "1e3", "99999999999999999999"},
	} {
		for _, text := range texts {
			if got := Resolve(text); got != kind {
				t.Errorf("%q: got the kind %d, want %d", text, got, kind)
			}
		}
	}
}

func TestInt(t *testing.T) {
	for text, want := range map[string]int64{"0644": 420, "1_000": 1000, "1:30": 90, "-1:30": -90} {
		n := Node{Kind: Int, Text: text}
		if got := n.Int(); got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\n---\nb: 2": "2: There is a second document",
		"a:\n\tb: 1":      "2: YAML is indented with spaces",
		"a: *secret":      "1: A value starts with *",
		"\na: !secret":    "2: A value starts with !",
		"a: !!binary '*'": "1: A !!binary value is not base64",
		"a: {{ b }}":      "1: A key is a list or a mapping",
		"&a [*a]":         "1: It is nested more than 200 deep",
	} {
		var findings Findings
		if n := findings.Parse(Source{Text: []byte(text)}); n != nil {
			t.Errorf("%q is accepted", text)
			continue
		}
		d := findings.Diagnostics[0]
		if got := fmt.Sprintf("%d: %s", d.Line, d.Detail); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestUnreadNamesWhatNobodyAskedFor(t *testing.T) {
	var findings Findings
	root := findings.Parse(Source{Text: []byte("{a-b: 1, a-b: 2, <<: {a-b: 3, c: 4}, d: {e: 5}, f: {g: 6}}")})
	if got := root.Get("a_b").Str(); got != "2" {
		t.Errorf("a_b is %s, and not its last value", got)
	}
	root.Get("d")
	root.Get("f").Take()
	var got []string
	root.Unread(func(n *Node, _ string) { got = append(got, n.Path) })
	if want := []string{"c", "d.e"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
