package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang/lazy"
)

// Words are changes within a value.
type Words struct {
	// Remove may have NAME=*, which stands for NAME with any value that Add does not have.
	Add, Remove []string
	// Separator is empty for the one that the format implies.
	Separator string
}

// spaceOrComma is the separator of a reader that takes both.
const spaceOrComma = "\t"

// wording is how a program splits one key's value.
type wording struct {
	separator string
	// startsEmpty means that a key which no file has is as good as one without words.
	startsEmpty bool
	// onePerLine means that a new word gets a line of its own.
	onePerLine bool
}

// WordLeaves flattens an object whose leaves have add, remove and separator. Late words are left out.
func WordLeaves(v cty.Value) ([]Setting, error) {
	root, ok := fromCty(v).(table)
	if !ok {
		return nil, errors.New(`it must be an object, such as { KEY = { add = ["word"] } }`)
	}
	var all []Setting
	for _, leaf := range leaves(nil, root) {
		if leaf.IsLate() || isEmptyTable(leaf.Value) {
			continue
		}
		key := leaf.Key.parent()
		if len(all) == 0 || !slices.Equal(all[len(all)-1].Key, key) {
			all = append(all, Setting{Key: key, Words: &Words{}})
		}
		if err := all[len(all)-1].Words.take(leaf); err != nil {
			return nil, fmt.Errorf("%s: %w", leaf.Key, err)
		}
	}
	return all, nil
}

func (w *Words) take(leaf Setting) error {
	items, isList := leaf.Value.([]any)
	if !isList {
		items = []any{leaf.Value}
	}
	var words []string
	for _, item := range items {
		switch item.(type) {
		case late, nil:
		case table, []any:
			return errors.New("a word is a string")
		default:
			words = append(words, fmt.Sprint(item))
		}
	}
	switch name := leaf.Key.name(); {
	case len(leaf.Key) == 1:
	case name == "add":
		w.Add = words
		return nil
	case name == "remove":
		w.Remove = words
		return nil
	case name == "separator" && len(words) == 1 && words[0] != "" && !strings.ContainsAny(words[0], "\t\r\x00"):
		w.Separator = words[0]
		return nil
	}
	return errors.New(`a key takes an object with add, remove or separator, such as { add = ["word"] }`)
}

func (w *Words) check(implied wording) error {
	separator := cmp.Or(w.Separator, implied.separator)
	for _, word := range slices.Concat(w.Add, w.Remove) {
		if found := splitWords(word, separator); hasControl(word) || len(found) != 1 || found[0].text != word {
			return fmt.Errorf("each word is an item of its own, so none can be empty or hold %q outside quotes", strings.ReplaceAll(separator, spaceOrComma, " ,"))
		}
	}
	if slices.ContainsFunc(w.Add, func(word string) bool { return slices.Contains(w.Remove, word) }) {
		return errors.New("a word is both added and removed")
	}
	return nil
}

// Removes reports whether a word is one that must go.
func (w *Words) Removes(word string) bool {
	word = withoutQuotes(word)
	isIt := func(other string) bool { return withoutQuotes(other) == word }
	covers := func(other string) bool {
		return isIt(other) || (strings.HasSuffix(other, "=*") && strings.HasPrefix(word, strings.TrimSuffix(other, "*")))
	}
	return slices.ContainsFunc(w.Remove, covers) && !slices.ContainsFunc(w.Add, isIt)
}

func withoutQuotes(word string) string {
	if len(word) > 1 && word[0] == word[len(word)-1] && (word[0] == '"' || word[0] == '\'') {
		return word[1 : len(word)-1]
	}
	return word
}

// word is one of a value's, and where it starts.
type word struct {
	text string
	at   int
}

var (
	spacedWord = lazy.Regexp(`(?:"(?:[^"\\]|\\.)*"|'[^']*'|\S)+`)
	listedWord = lazy.Regexp(`(?:"[^"]*"|[^\s,])+`)
)

func splitWords(value, separator string) (all []word) {
	mark := strings.Trim(separator, " \t")
	if mark == "" {
		pattern := spacedWord
		if separator == spaceOrComma {
			pattern = listedWord
		}
		for _, match := range pattern().FindAllStringIndex(value, -1) {
			all = append(all, word{text: value[match[0]:match[1]], at: match[0]})
		}
		return all
	}
	at := 0
	for piece := range strings.SplitSeq(value, mark) {
		if text := strings.TrimSpace(piece); text != "" {
			all = append(all, word{text: text, at: at + strings.Index(piece, text)})
		}
		at += len(piece) + len(mark)
	}
	return all
}

// missingFrom returns the words to add that none of the values has.
func (w *Words) missingFrom(separator string, values ...string) []string {
	has := map[string]bool{}
	for _, value := range values {
		for _, each := range splitWords(value, separator) {
			has[withoutQuotes(each.text)] = true
		}
	}
	var missing []string
	for _, each := range w.Add {
		if !has[withoutQuotes(each)] {
			missing = append(missing, each)
		}
		has[withoutQuotes(each)] = true
	}
	return missing
}

// rewrite takes the words to remove out of a value, and adds others. What stays keeps its spacing.
func (w *Words) rewrite(value, separator string, added []string) string {
	all := splitWords(value, separator)
	if added == nil && !slices.ContainsFunc(all, func(each word) bool { return w.Removes(each.text) }) {
		return value
	}
	var out strings.Builder
	between := strings.ReplaceAll(separator, spaceOrComma, " ")
	for i, each := range all {
		if i > 0 {
			between = value[all[i-1].at+len(all[i-1].text) : each.at]
		}
		if w.Removes(each.text) {
			continue
		}
		if out.Len() > 0 {
			out.WriteString(between)
		}
		out.WriteString(each.text)
	}
	if separator == " " {
		between = separator
	}
	for _, each := range added {
		if out.Len() > 0 {
			out.WriteString(between)
		}
		out.WriteString(each)
	}
	return out.String()
}

// inValue returns a nested file's string or list with the words changed. A missing key becomes a list,
// unless there is a separator.
func (w *Words) inValue(old any) (any, error) {
	if old == nil && w.Separator != "" {
		old = ""
	}
	separator := cmp.Or(w.Separator, " ")
	if scalar, isPlain := old.(verbatim); isPlain && scalar.Tag == "" {
		old = scalar.Text
	}
	if text, isText := old.(string); isText {
		return w.rewrite(text, separator, w.missingFrom(separator, text)), nil
	}
	items, isList := old.([]any)
	if !isList && old != nil {
		return nil, errors.New("it is neither a string nor a list, so it has no words")
	}
	items = slices.DeleteFunc(append([]any{}, items...), func(item any) bool { return w.Removes(fmt.Sprint(item)) })
	for _, each := range w.Add {
		if !slices.ContainsFunc(items, func(item any) bool { return fmt.Sprint(item) == each }) {
			items = append(items, each)
		}
	}
	return items, nil
}

// separatorOf takes an INI value of several lines as a list of those.
func (d *draft) separatorOf(t target) string {
	hasLines := d.file.Format == "ini" && strings.Contains(strings.Join(valuesOf(d.live(t)), ""), "\n")
	if t.Words.Separator == "" && hasLines {
		return "\n"
	}
	return cmp.Or(t.Words.Separator, d.wordsOf(t.key).separator)
}

func valuesOf(live []heard) (values []string) {
	for _, h := range live {
		if h.value != noValue {
			values = append(values, h.value)
		}
	}
	return values
}

// spoilsWords returns the index of a statement through which a word is there or is missing, or -1.
func (d *draft) spoilsWords(t target, live []heard) int {
	separator := d.separatorOf(t)
	if t.Words.missingFrom(separator, valuesOf(live)...) != nil {
		return 0
	}
	return slices.IndexFunc(live, func(h heard) bool { return t.Words.rewrite(h.value, separator, nil) != h.value })
}

// changeWords goes by the value that the program has, which other files may have a part in.
func (d *draft) changeWords(t target) error {
	live := d.live(t)
	style := d.wordsOf(t.key)
	separator := d.separatorOf(t)
	if len(live) == 0 && !style.startsEmpty {
		return fmt.Errorf("no line sets it, so %s goes by a default that words cannot see; give the whole value with set", d.reader)
	}
	if len(live) > 0 && d.spoilsWords(t, live) < 0 {
		return nil
	}
	missing := t.Words.missingFrom(separator, valuesOf(live)...)
	whole := t.Words.rewrite(strings.Join(valuesOf(live), separator), separator, missing)
	if whole == "" && !style.startsEmpty {
		return fmt.Errorf("no word would be left, which means something else to %s; use set or remove", d.reader)
	}
	own := slices.DeleteFunc(slices.Clone(live), func(h heard) bool { return h.file != "" || h.key != t.key || h.resets })
	switch {
	case len(own) > 0:
		return d.changeOwnWords(t, own, missing)
	case style.onePerLine:
		return d.insert(t, missing...)
	case d.repeats(t.key) && missing == nil:
		return nil
	case d.repeats(t.key) && !style.startsEmpty && !d.firstWins:
		return errors.New("this file has no line for it; give the whole value with set")
	case d.repeats(t.key):
		return d.insert(t, t.Words.rewrite("", separator, missing))
	}
	return d.takeOverWords(t, live, whole, missing)
}

func (d *draft) changeOwnWords(t target, own []heard, missing []string) error {
	for i, h := range own {
		var added []string
		if i == len(own)-1 && !d.wordsOf(t.key).onePerLine {
			added = missing
			missing = nil
		}
		old := strings.Join(valuesOf(own[i:i+1]), "")
		var err error
		switch value := t.Words.rewrite(old, d.separatorOf(t), added); {
		case value == old:
		case value == "" && d.repeats(t.key):
			err = d.remove(h.statement)
		case strings.HasPrefix(old, "\n") && value != "":
			err = d.setValue(h.statement, "\n"+value)
		default:
			err = d.setValue(h.statement, value)
		}
		if err != nil {
			return err
		}
	}
	return d.insert(t, missing...)
}

// takeOverWords sets a key whose value comes from other files so far, or from none.
func (d *draft) takeOverWords(t target, live []heard, whole string, missing []string) error {
	old := strings.Join(valuesOf(live), " ")
	if d.file.Format == "env" && len(live) > 0 {
		if t.Words.rewrite(old, " ", nil) != old {
			return nil // only the file that has the word can drop it
		}
		whole = expands + "$" + t.name + " " + strings.Join(missing, " ")
	}
	if own := d.own(t); own != nil {
		if len(live) > 0 && live[0].via == nil { // a later file wins whatever this one says
			return nil
		}
		return d.setOne(t, own, whole)
	}
	if whole == "" && len(live) == 0 {
		return nil
	}
	return d.insert(t, whole)
}
