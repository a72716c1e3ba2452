package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"trueup/internal/lang/lazy"
)

func decodeJSON(text string) (table, error) {
	document := table{}
	if strings.TrimSpace(text) == "" {
		return document, nil
	}
	standard, err := hujson.Standardize([]byte(text))
	if err != nil {
		problem, _, _ := strings.Cut(err.Error(), "invalid literal: ") // the file may be private
		if strings.HasSuffix(problem, ": ") {
			problem += "invalid literal"
		}
		return nil, fmt.Errorf("it is not valid JSON: %s", problem)
	}
	decoder := json.NewDecoder(bytes.NewReader(standard))
	decoder.UseNumber()
	if decoder.Decode(&document) != nil || document == nil {
		return nil, errors.New("it does not hold a JSON object")
	}
	return withNumbers(document).(table), nil
}

// withNumbers gives each number of a decoded value the one form that all its spellings share.
func withNumbers(value any) any {
	switch v := value.(type) {
	case table:
		for name, item := range v {
			v[name] = withNumbers(item)
		}
	case []any:
		for i, item := range v {
			v[i] = withNumbers(item)
		}
	case json.Number:
		if !strings.ContainsAny(string(v), ".eE") {
			return wholeNumber(v)
		}
		if fraction, err := v.Float64(); err == nil {
			return fraction
		}
	}
	return value
}

var firstIndent = lazy.Regexp(`\n([ \t]+)"`)

// changeJSON edits a syntax tree that keeps all spacing, and any comments.
func changeJSON(text string, s Setting) (string, error) {
	if strings.TrimSpace(text) == "" {
		text = "{}\n"
	}
	root, err := hujson.Parse([]byte(text))
	if err != nil {
		return "", err
	}
	step := "  "
	if match := firstIndent().FindStringSubmatch(text); match != nil {
		step = match[1]
	}
	object, _ := root.Value.(*hujson.Object)
	for depth, name := range s.Key {
		named := func(m hujson.ObjectMember) bool { return m.Name.Value.(hujson.Literal).String() == name }
		i := slices.IndexFunc(object.Members, named)
		if i >= 0 && depth < len(s.Key)-1 {
			if inner, ok := object.Members[i].Value.Value.(*hujson.Object); ok {
				object = inner
				continue
			}
		}
		if s.Value == nil {
			removeMember(object, i)
			break
		}
		value := nest(s.Key[depth+1:], s.Value)
		if err := setMember(object, i, name, value, strings.Repeat(step, depth), step); err != nil {
			return "", err
		}
		break
	}
	return string(root.Pack()), nil
}

// removeMember removes member i. A comment before it may be its neighbour's, so that is kept.
func removeMember(object *hujson.Object, i int) {
	before := object.Members[i].Name.BeforeExtra
	next := &object.AfterExtra
	if i+1 < len(object.Members) {
		next = &object.Members[i+1].Name.BeforeExtra
	}
	if comment := bytes.TrimRight(before, " \t\n"); len(comment) > 0 {
		if !bytes.Contains(*next, []byte("\n")) {
			comment = before
		}
		*next = slices.Concat(comment, *next)
	}
	object.Members = slices.Delete(object.Members, i, i+1)
}

// memberLead returns the spacing to put before a member: a line end and the indent of the object's last
// member, or a space if the object is on one line.
func memberLead(object *hujson.Object, indentIfEmpty string) string {
	if len(object.Members) == 0 {
		return "\n" + indentIfEmpty
	}
	before := string(object.Members[len(object.Members)-1].Name.BeforeExtra)
	newline := strings.LastIndexByte(before, '\n')
	if newline < 0 {
		return " "
	}
	return "\n" + indentOf(before[newline+1:])
}

// layOut spells a value for a member that has the given lead.
func layOut(value any, lead, step string) (hujson.Value, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if indent, ownLine := strings.CutPrefix(lead, "\n"); ownLine {
		encoder.SetIndent(indent, step)
	}
	if err := encoder.Encode(value); err != nil {
		return hujson.Value{}, err
	}
	return hujson.Parse(encoded.Bytes())
}

// setMember replaces the value of member i, or for -1 adds a member laid out like the others.
// outer is the object's own indent, and step what each level adds.
func setMember(object *hujson.Object, i int, name string, value any, outer, step string) error {
	lead := memberLead(object, outer+step)
	parsed, err := layOut(value, lead, step)
	if err != nil {
		return err
	}
	if i >= 0 {
		object.Members[i].Value.Value = parsed.Value
		return nil
	}
	// A comment after the last member stays with that member.
	trailing := bytes.TrimRight(object.AfterExtra, " \t\n")
	object.AfterExtra = object.AfterExtra[len(trailing):]
	if len(object.Members) == 0 {
		object.AfterExtra = hujson.Extra("\n" + outer)
	} else if len(trailing) > 0 && lead == " " {
		lead = "\n"
	}
	object.Members = append(object.Members, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: slices.Concat(trailing, hujson.Extra(lead)), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: parsed.Value},
	})
	return nil
}
