package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// dialect is how one program reads a file of names and values. Such files have no standard.
type dialect struct {
	// reader names the program in messages.
	reader string
	parse  func(text string) []statement
	// locate returns the section and the name that a declared key stands for. all is nil at load.
	locate func(s Setting, all []statement) (section, name string, err error)
	// foldSection and foldName return one text for all the spellings that the reader takes as the same.
	foldSection, foldName func(string) string
	// mean returns what a key governs, which other keys and scopes may govern too, and its value in
	// the one form that all its spellings share.
	mean func(scope, key, value string) (subject, meaning string)
	// has reports whether a statement has a value in a spelling that mean does not cover.
	has func(st statement, value string) bool
	// spell returns a value as the file must have it. old is the zero statement for a new line.
	spell func(value string, old statement) (string, error)
	// unquote returns what a value stands for, if it is wholly in the dialect's quotes.
	unquote func(spelt string) (value string, isQuoted bool)
	// title returns a section's heading. It is nil if there are no sections.
	title func(section string) string
	// separator stands between a new name and its value. If it is empty, the file's own is used.
	separator string
	// yes and no are the two bools.
	yes, no string

	// firstWins means that the first of a key's values counts, and everyLine that all are to be changed.
	firstWins, everyLine bool
	// repeats reports whether the values of a key's lines add up.
	repeats func(key string) bool
	// spoils reports whether a line in another file takes from the declared values of such a key.
	spoils func(t target, other statement, isLater bool) bool
	// removesSynonyms has a removal take the key's other names too.
	removesSynonyms bool
	// takesLists means that any key may be given a line for each item of a list.
	takesLists bool
	// usesSuggestions has a new line go below the comment that suggests its key.
	usesSuggestions bool
	// leaksSection means that a section which an included file opens goes on after it.
	leaksSection bool
	// wordsOf says how the reader splits the value of a key.
	wordsOf func(key string) wording
	// vet refuses a setting that this file cannot safely take, or returns it as it must be written.
	vet func(d *draft, t target) (target, error)
}

// plainDialect has the habits that most dialects share.
func plainDialect(reader string, parse func(string) []statement) dialect {
	return dialect{
		reader: reader, parse: parse, locate: locateInSection, yes: "true", no: "false",
		foldSection: func(section string) string { return section },
		foldName:    func(name string) string { return name },
		mean:        func(scope, key, value string) (string, string) { return scope + "\n" + key, value },
		has:         func(statement, string) bool { return false },
		spell:       spellPlainly,
		unquote:     func(spelt string) (string, bool) { return spelt, false },
		title:       func(section string) string { return "[" + section + "]" },
		repeats:     func(string) bool { return false },
		spoils:      func(target, statement, bool) bool { return false },
		wordsOf:     func(string) wording { return wording{separator: " ", startsEmpty: true} },
		vet:         func(_ *draft, t target) (target, error) { return t, nil },
	}
}

func dialectOf(f File) (dialect, bool) {
	switch f.Format {
	case "ini":
		return iniDialect(), true
	case "env":
		return envDialect(), true
	case "environment":
		return environmentDialect(), true
	case "mysql":
		return mysqlDialect(), true
	case "php":
		return phpDialect(strings.HasSuffix(f.Path, ".conf")), true
	case "postgresql":
		return postgresqlDialect(), true
	case "samba":
		return sambaDialect(), true
	case "sshd":
		return sshdDialect(), true
	case "systemd":
		return systemdDialect(f.Path), true
	}
	return dialect{}, false
}

// read parses a file, and folds its names.
func (d dialect) read(text string) []statement {
	all := d.parse(text)
	for i := range all {
		st := &all[i]
		if st.scope == "" {
			st.scope = st.section
		}
		st.scope = d.foldSection(st.scope)
		if st.role != heading {
			st.key = d.foldName(st.name)
			st.adds = st.adds || (!st.resets && d.repeats(st.key))
		}
	}
	return all
}

// target is a setting as one dialect takes it.
type target struct {
	Setting
	section, name, scope, key string
	// values has one for each line, and is empty for a removal or for words.
	values []string
	isList bool
}

func (t target) removes() bool { return t.Value == nil && t.Words == nil }

// aim works out what a setting means for a file with the given statements, which are nil at load.
func (d dialect) aim(s Setting, all []statement, ownQuotes bool) (t target, err error) {
	t.Setting = s
	if hasControl(s.Key.String()) {
		return t, errControl
	}
	t.section, t.name, err = d.locate(s, all)
	if err != nil {
		return t, err
	}
	t.scope = d.foldSection(t.section)
	t.key = d.foldName(t.name)
	if s.Words != nil {
		return t, s.Words.check(d.wordsOf(t.key))
	}
	items, isList := s.Value.([]any)
	switch {
	case s.Value == nil:
	case !isList:
		items = []any{s.Value}
	case d.takesLists || d.repeats(t.key):
		t.isList = true
	case len(items) == 0:
		t.values = []string{noValue}
	default:
		return t, errors.New("it takes one value, and this format has only strings, numbers and bools; join a list first")
	}
	for _, item := range items {
		value, err := d.text(item)
		if err != nil {
			return t, err
		}
		if _, isQuoted := d.unquote(value); isQuoted && ownQuotes {
			value = asSpelt + value
		}
		t.values = append(t.values, value)
	}
	return t, nil
}

// check refuses a setting that no file of this dialect could take.
func (d dialect) check(s Setting, ownQuotes bool) error {
	t, err := d.aim(s, nil, ownQuotes)
	for _, value := range t.values {
		if err == nil {
			_, err = d.spelling(value, statement{name: t.name, key: t.key})
		}
	}
	return err
}

// asSpelt starts a value that has its own quotes, and is written as it is.
const asSpelt = "\x01"

// text returns a declared scalar as a flat file has it.
func (d dialect) text(v any) (string, error) {
	switch v := v.(type) {
	case table, []any, nil:
		return "", errors.New("this format has only strings, numbers and bools; join a list first")
	case late:
		return "late", nil
	case bool:
		if v {
			return d.yes, nil
		}
		return d.no, nil
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case string:
		if hasControl(strings.ReplaceAll(v, "\n", "")) {
			return "", errControl
		}
	}
	return fmt.Sprint(v), nil
}

// spelling is spell, for any value that aim has returned.
func (d dialect) spelling(value string, old statement) (string, error) {
	if spelt, isSpelt := strings.CutPrefix(value, asSpelt); isSpelt {
		return spellPlainly(spelt, old)
	}
	return d.spell(value, old)
}

// agrees reports whether a statement gives the reader one of a target's values.
func (d dialect) agrees(st statement, t target, value string) bool {
	if spelt, isSpelt := strings.CutPrefix(value, asSpelt); isSpelt {
		value, _ = d.unquote(spelt)
	}
	_, have := d.mean(st.scope, st.key, st.value)
	_, want := d.mean(t.scope, t.key, value)
	return have == want || d.has(st, value)
}

func (d dialect) subject(scope, key string) string {
	subject, _ := d.mean(scope, key, "")
	return subject
}

var (
	errControl    = errors.New("it cannot hold a newline or another control character")
	errNeedsValue = errors.New("it needs a value in this format")
)

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(c rune) bool { return unicode.IsControl(c) && c != '\t' })
}

// checkOneLine refuses what only some dialects can hold: no value at all, and one of several lines.
func checkOneLine(value string) error {
	if value == noValue {
		return errNeedsValue
	}
	if strings.Contains(value, "\n") {
		return errControl
	}
	return nil
}

// spellPlainly is for a reader that knows no quotes.
func spellPlainly(value string, _ statement) (string, error) {
	if value != strings.TrimSpace(value) || strings.HasSuffix(value, `\`) {
		return "", errors.New(`a value cannot start or end with a space, or end with \`)
	}
	return value, checkOneLine(value)
}

// locateInSection takes a key as a name, or as a section and a name.
func locateInSection(s Setting, _ []statement) (section, name string, err error) {
	name = s.Key.name()
	if len(s.Key) == 2 {
		section = s.Key[0]
	}
	switch {
	case len(s.Key) > 2:
		err = errors.New("this format has only sections and keys; to remove a name that has a dot, give a list of the section and the name")
	case name != strings.TrimSpace(name) || name == "" || strings.ContainsAny(name[:1], "[;#!") || strings.Contains(name, "="):
		err = errors.New("a key cannot hold =, or start with a space, [, ;, ! or #")
	case strings.Contains(section, "]") || section != strings.TrimSpace(section):
		err = errors.New("a section's name cannot hold ], or start or end with a space")
	}
	return section, name, err
}

// locateInSomeSection is for a reader that takes no key outside a section. A key without one gets the
// only section that mentions it, or else the only one that there is.
func (d dialect) locateInSomeSection(s Setting, all []statement) (section, name string, err error) {
	section, name, err = locateInSection(s, all)
	if err != nil || section != "" || all == nil {
		return section, name, err
	}
	found := sectionsWith(all, func(st statement) bool { return st.role != heading && st.key == d.foldName(name) })
	removes := s.Value == nil && s.Words == nil
	if found == nil && !removes {
		found = sectionsWith(all, func(st statement) bool { return st.role == heading })
	}
	switch {
	case len(found) == 1:
		return found[0], name, nil
	case found == nil && removes:
		return "", name, nil
	}
	return "", name, fmt.Errorf("%s reads it only in a section; write { SECTION = { %s = … } }", d.reader, name)
}

// sectionsWith returns the sections in which a statement matches, each once.
func sectionsWith(all []statement, matches func(statement) bool) (sections []string) {
	for _, st := range all {
		if st.section != "" && matches(st) && !slices.Contains(sections, st.section) {
			sections = append(sections, st.section)
		}
	}
	return sections
}

// meanBool returns "on" or "off" for the usual words for them, and any other value as it is.
func meanBool(value string) string {
	switch strings.ToLower(value) {
	case "on", "yes", "true", "1":
		return "on"
	case "off", "no", "false", "0":
		return "off"
	}
	return value
}

// negate returns the opposite of what meanBool has returned.
func negate(meaning string) string {
	switch meaning {
	case "on":
		return "off"
	case "off":
		return "on"
	}
	return meaning
}

// isAmong returns a test for the words of a list.
func isAmong(list string) func(string) bool {
	return func(word string) bool { return word != "" && strings.Contains(" "+list+" ", " "+word+" ") }
}
