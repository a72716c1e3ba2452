package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Document is a nested file, decoded.
type Document struct{ root table }

// Decode reads a nested file.
func (f File) Decode(text string) (d Document, err error) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, byteOrderMark), "\r\n", "\n")
	switch f.Format {
	case "toml":
		d.root, err = decodeTOML(text)
	case "json":
		d.root, err = decodeJSON(text)
	default:
		d.root, err = decodeYAML(text)
	}
	return d, err
}

// walk follows a key for as many of its names as are there.
func (d Document) walk(key Key) (value any, depth int) {
	value = d.root
	for _, name := range key {
		t, _ := value.(table)
		next, isThere := t[name]
		if !isThere {
			break
		}
		value = next
		depth++
	}
	return value, depth
}

// Depth returns how many of a key's names are there.
func (d Document) Depth(key Key) int {
	_, depth := d.walk(key)
	return depth
}

// Value returns a key's value in the one form that all its spellings share, or "" if it has none.
func (d Document) Value(key Key) string {
	if value, depth := d.walk(key); depth == len(key) {
		return canonical(value)
	}
	return ""
}

// Words returns the items of a list, or the words of a string.
func (d Document) Words(key Key, separator string) (all []string) {
	value, depth := d.walk(key)
	items, isList := value.([]any)
	if depth < len(key) || value == nil {
		return nil
	}
	if !isList {
		return wordsIn(fmt.Sprint(value), separator)
	}
	for _, item := range items {
		all = append(all, fmt.Sprint(item))
	}
	return all
}

// Found is how a key of a nested file was found. It is a stored format.
type Found struct {
	// Depth is how many of the key's names were there, and Value is as Document.Value gives it.
	Depth int    `json:"depth"`
	Value string `json:"value,omitempty"`
	// Spelt is the text that the file had where an edit back leaves Plain.
	Plain string `json:"plain,omitempty"`
	Spelt string `json:"spelt,omitempty"`
	// EndsBlank means that a new table has needed no blank line above it.
	EndsBlank bool `json:"ends_blank,omitempty"`
}

// standIn is a value that is easy to find again.
const standIn = "~trueup-stand-in~"

// Find returns how a nested file has a key.
func (f File) Find(text string, key Key) (Found, error) {
	document, err := f.Decode(text)
	if err != nil {
		return Found{}, err
	}
	value, depth := document.walk(key)
	found := Found{Depth: depth, Value: document.Value(key)}
	if _, isTable := value.(table); isTable && depth == len(key) {
		return found, nil
	}
	holder := key
	if value == nil && depth > 0 && depth < len(key) { // a null becomes a table
		holder = key[:depth]
	}
	edited, err := f.Edit(text, []Setting{{Key: holder, Value: standIn}})
	if err != nil {
		return found, err
	}
	plain := edited.Text
	if depth < len(holder) {
		plain, _, err = f.removeFrom(plain, key, depth)
	}
	found.Plain, found.Spelt = difference(plain, text, f.Format == "json" && depth < len(holder))
	found.EndsBlank = f.Format == "toml" && strings.HasSuffix(strings.ReplaceAll(text, "\r", ""), "\n\n")
	return found, err
}

// difference returns the parts in which two texts differ. That of the first takes in any standIn, with its quotes.
// With inBrackets they also take in the characters that bound the space around them.
func difference(a, b string, inBrackets bool) (inA, inB string) {
	if a == b {
		return "", ""
	}
	start := commonStart(a, b)
	end := 0
	for end < min(len(a), len(b))-start && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	if from, to := standInSpan(a); from >= 0 {
		start = min(start, from)
		end = min(end, len(a)-to)
	}
	if inBrackets {
		start = max(len(strings.TrimRight(a[:start], " \t\r\n"))-1, 0)
		end = max(len(strings.TrimLeft(a[len(a)-end:], " \t\r\n"))-1, 0)
	}
	for start > 0 && start < len(a) && a[start]&0xc0 == 0x80 { // no character is cut in two
		start--
	}
	for end > 0 && a[len(a)-end]&0xc0 == 0x80 {
		end--
	}
	return a[start : len(a)-end], b[start : len(b)-end]
}

func standInSpan(text string) (from, to int) {
	from = strings.Index(text, standIn)
	to = from + len(standIn)
	if from > 0 && to < len(text) && strings.ContainsRune(`"'`, rune(text[to])) {
		return from - 1, to + 1
	}
	return from, to
}

func commonStart(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// removeFrom removes a key, and the tables below the given depth that hold nothing else. isLast means that this
// leaves no key in the table at that depth, or takes away a table.
func (f File) removeFrom(text string, key Key, depth int) (_ string, isLast bool, _ error) {
	document, err := f.Decode(text)
	if err != nil {
		return "", false, err
	}
	holdsOne := func(key Key) bool {
		value, _ := document.walk(key)
		t, _ := value.(table)
		return len(t) == 1
	}
	top := key
	for len(top) > depth+1 && holdsOne(top.parent()) {
		top = top.parent()
	}
	edited, err := f.Edit(text, []Setting{{Key: top}})
	return edited.Text, len(top) == depth+1 && (len(top) < len(key) || holdsOne(top.parent())), err
}

var errNoWayBack = errors.New("the file is now laid out so that its old value cannot be put back")

// PutBack returns a nested file with a key as it was found.
func (f File) PutBack(text string, key Key, found Found) (string, error) {
	if strings.Contains(found.Plain, standIn) && found.Depth == len(key) {
		return f.putValueBack(text, key, found)
	}
	if found.Depth == len(key) {
		return text, nil
	}
	without, isLast, err := f.removeFrom(text, key, found.Depth)
	if err != nil {
		return "", err
	}
	if strings.Contains(found.Plain, standIn) {
		if document, _ := f.Decode(without); document.Value(key[:found.Depth]) != "{}" && document.Value(key[:found.Depth]) != "null" {
			return without, nil
		}
		found.Value = "null"
		if restored, err := f.putValueBack(without, key[:found.Depth], found); err == nil {
			return restored, nil
		}
		return without, nil
	}
	if f.Format == "toml" && found.Depth < len(key)-1 {
		without, _, err = f.removeFrom(withoutBlanksAbove(text, without, found.EndsBlank), key, found.Depth)
		return without, err
	}
	return f.respell(without, commonStart(text, without), found, isLast), nil
}

// withoutBlanksAbove drops the blank line above each heading that the edited text no longer has.
func withoutBlanksAbove(text, edited string, keepsFirst bool) string {
	var kept []string
	for line := range strings.Lines(text) {
		isGoing := strings.HasPrefix(line, "[") && !strings.Contains(edited, line)
		if isGoing && !keepsFirst && len(kept) > 0 && strings.TrimSpace(kept[len(kept)-1]) == "" {
			kept = kept[:len(kept)-1]
		}
		keepsFirst = keepsFirst && !isGoing
		kept = append(kept, line)
	}
	return strings.Join(kept, "")
}

// respell mends the spacing that a removal has left near an offset, as far as that changes no value.
func (f File) respell(text string, near int, found Found, isLast bool) string {
	isAtEnd := strings.TrimSpace(text[near:]) == ""
	if found.Plain == found.Spelt || (!isLast && !isAtEnd) {
		return text
	}
	want, _ := f.Decode(text) // it is the result of an edit
	slack := len(found.Plain) + 2
	for distance := 0; distance <= slack; distance++ {
		for _, at := range []int{near - distance, near + distance} {
			if at < 0 || at > len(text) || !strings.HasPrefix(text[at:], found.Plain) {
				continue
			}
			mended := text[:at] + found.Spelt + text[at+len(found.Plain):]
			if got, err := f.Decode(mended); err == nil && same(withoutEmpty(got.root), withoutEmpty(want.root)) {
				return mended
			}
		}
	}
	return text
}

func (f File) putValueBack(text string, key Key, found Found) (string, error) {
	edited, err := f.Edit(text, []Setting{{Key: key, Value: standIn}})
	if err != nil {
		return "", errNoWayBack
	}
	from, to := standInSpan(edited.Text)
	plainFrom, plainTo := standInSpan(found.Plain)
	before, fitsBefore := strings.CutSuffix(edited.Text[:max(from, 0)], found.Plain[:plainFrom])
	after, fitsAfter := strings.CutPrefix(edited.Text[min(to, len(edited.Text)):], found.Plain[plainTo:])
	restored := before + found.Spelt + after
	got, err := f.Decode(restored)
	if from < 0 || !fitsBefore || !fitsAfter || err != nil || got.Value(key) != found.Value {
		return "", errNoWayBack
	}
	want, _ := f.Decode(edited.Text) // it is the result of an edit
	for _, document := range []Document{got, want} {
		if _, err := put(document.root, &Setting{Key: slices.Clip(key)}); err != nil {
			return "", errNoWayBack
		}
	}
	if !same(got.root, want.root) {
		return "", errNoWayBack
	}
	return restored, nil
}
