package pyregexp

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"trueup/internal/lang/lazy"
)

// translation is a pattern in the syntax of regexp2, which is .NET's. That numbers named groups after the
// others, so the translation has no names.
type translation struct {
	out    strings.Builder
	flags  Flags
	groups int
	names  map[string]int

	// rest is what has yet to be read, and scopes has the flags of the pattern and of each open group.
	rest   []rune
	scopes []Flags
}

// highBytes is where the bytes above ASCII are put among the characters: in a range that has no case and no class.
const highBytes = 0xE000

func characters(text string, flags Flags) []rune {
	if flags&Bytes == 0 {
		return []rune(text)
	}
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = ofByte(rune(text[i]))
	}
	return runes
}

func ofByte(c rune) rune {
	if c > unicode.MaxASCII {
		return highBytes + c
	}
	return c
}

func translate(pattern string, flags Flags) (*translation, error) {
	t := &translation{flags: flags, names: map[string]int{}, rest: characters(pattern, flags), scopes: []Flags{flags}}
	for len(t.rest) > 0 {
		if err := t.item(); err != nil {
			return nil, err
		}
		if t.flags != flags { // a group such as (?i) is for the whole pattern, wherever it is
			return translate(pattern, t.flags)
		}
	}
	return t, nil
}

func (t *translation) has(flags Flags) bool { return t.scopes[len(t.scopes)-1]&flags != 0 }

func (t *translation) next() rune {
	c := t.rest[0]
	t.rest = t.rest[1:]
	return c
}

// take reads what an anchored expression matches next, and returns its groups, or nil.
func (t *translation) take(match func(string) []string) []string {
	const longest = 200
	found := match(string(t.rest[:min(len(t.rest), longest)]))
	if found != nil {
		t.rest = t.rest[len([]rune(found[0])):]
	}
	return found
}

// skipPast reads up to and with a character, and reports whether there was one.
func (t *translation) skipPast(c rune) bool {
	at := slices.Index(t.rest, c)
	if at < 0 {
		t.rest = nil
		return false
	}
	t.rest = t.rest[at+1:]
	return true
}

var repetition = lazy.Regexp(`^(?:(\d*),(\d*)|\d+)\}`)

func (t *translation) item() error {
	switch c := t.next(); {
	case c == '\\':
		return t.escape()
	case c == '[':
		return t.class()
	case c == '(':
		return t.group()
	case c == ')':
		if len(t.scopes) == 1 {
			return errors.New("unbalanced parenthesis")
		}
		t.scopes = t.scopes[:len(t.scopes)-1]
		t.out.WriteRune(c)
	case c == '{':
		if found := t.take(repetition().FindStringSubmatch); found != nil {
			t.out.WriteString("{0" + found[0])
		} else {
			t.literal(c)
		}
	case t.has(Verbose) && c == '#':
		t.skipPast('\n')
	case t.has(Verbose) && strings.ContainsRune(" \t\n\r\v\f", c):
	default:
		t.out.WriteRune(c)
	}
	return nil
}

func (t *translation) literal(c rune) {
	if c > unicode.MaxASCII || isLetter(c) {
		t.out.WriteRune(c)
	} else {
		fmt.Fprintf(&t.out, `\x%02x`, c)
	}
}

var extension = lazy.Regexp(`^\?(?:P<([\pL_][\pL\pN_]*)>|P=([^)]+)\)|\(([^)]+)\)|([aiLmsux]+)\)|([aiLmsux]*)(?:-([imsx]+))?:|<?[=!]|[>#])`)

// group translates the start of a group, whose bracket has been read.
func (t *translation) group() error {
	scope := t.scopes[len(t.scopes)-1]
	switch found := t.take(extension().FindStringSubmatch); {
	case found == nil && len(t.rest) > 0 && t.rest[0] == '?':
		return errors.New("unknown extension after (?")
	case found == nil:
		t.groups++
		t.out.WriteString("(")
	case found[1] != "":
		if t.names[found[1]] != 0 {
			return fmt.Errorf("two groups are named %s", found[1])
		}
		t.groups++
		t.names[found[1]] = t.groups
		t.out.WriteString("(")
	case found[2] != "":
		return t.reference(`\k<%d>`, found[2])
	case found[3] != "":
		if err := t.reference(`(?(%d)`, found[3]); err != nil {
			return err
		}
	case found[4] != "":
		t.flags |= flagsOf(found[4])
		return nil
	case found[0] == "?#":
		if !t.skipPast(')') {
			return errors.New("unterminated comment")
		}
		return nil
	default:
		scope = (scope | flagsOf(found[5])) &^ flagsOf(found[6])
		start := strings.NewReplacer("a", "", "L", "", "u", "", "x", "").Replace(found[0])
		t.out.WriteString("(" + strings.Replace(start, "-:", ":", 1))
	}
	t.scopes = append(t.scopes, scope)
	return nil
}

func flagsOf(letters string) (flags Flags) {
	for _, letter := range letters {
		flags |= FlagNamed(string(letter))
	}
	return flags
}

func (t *translation) reference(format, group string) error {
	number, err := t.groupNumber(group)
	fmt.Fprintf(&t.out, format, number)
	return err
}

func (t *translation) groupNumber(group string) (int, error) {
	if number, ok := t.names[group]; ok {
		return number, nil
	}
	number, err := strconv.Atoi(group)
	if err != nil || number < 0 || number > t.groups {
		return 0, fmt.Errorf("there is no group %s", group)
	}
	return number, nil
}

// asciiClass returns the ranges of a class such as \d, or "" for another letter.
func asciiClass(letter rune) string {
	// Two capitals are left out, whose small letters are ASCII: they would bring those in if case is ignored.
	const rest = "-\u012f\u0131-\u2129\u212b-\U0010FFFF"
	switch letter {
	case 'd':
		return `0-9`
	case 'D':
		return `\x00-/:` + rest
	case 's':
		return `\t-\r `
	case 'S':
		return `\x00-\x08\x0e-\x1f!` + rest
	case 'w':
		return `0-9A-Z_a-z`
	case 'W':
		return `\x00-/:-@\x5b-\x5e\x60\x7b` + rest
	}
	return ""
}

// namedClass reads the letter of a class such as \d, and returns what stands for it between square brackets, or "".
func (t *translation) namedClass() string {
	if len(t.rest) == 0 || asciiClass(t.rest[0]) == "" {
		return ""
	}
	if t.has(ASCII | Bytes) {
		return asciiClass(t.next())
	}
	return `\` + string(t.next())
}

var (
	// notCharacter matches the escapes that are no character outside a class. Three octal digits are one.
	notCharacter = lazy.Regexp(`^(?:[AZbB]|[1-9]\d?)`)
	threeOctal   = lazy.Regexp(`^[0-7]{3}`)
	numbered     = lazy.Regexp(`^(?:([0-7]{1,3})|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8})`)
)

// escape translates what follows a backslash outside a class.
func (t *translation) escape() error {
	if class := t.namedClass(); class != "" {
		t.out.WriteString("[" + class + "]")
		return nil
	}
	var found []string
	if !threeOctal().MatchString(string(t.rest[:min(len(t.rest), 3)])) {
		found = t.take(notCharacter().FindStringSubmatch)
	}
	const word = `[0-9A-Z_a-z]`
	switch {
	case found == nil:
		c, err := t.escapedCharacter()
		t.literal(c)
		return err
	case found[0] == "Z":
		t.out.WriteString(`\z`)
	case found[0] == "b" && t.has(ASCII|Bytes):
		t.out.WriteString(`(?:(?<=` + word + `)(?!` + word + `)|(?<!` + word + `)(?=` + word + `))`)
	case found[0] == "B" && t.has(ASCII|Bytes):
		t.out.WriteString(`(?:(?<=` + word + `)(?=` + word + `)|(?<!` + word + `)(?!` + word + `))`)
	case isLetter(rune(found[0][0])):
		t.out.WriteString(`\` + found[0])
	default:
		return t.reference(`\k<%d>`, found[0])
	}
	return nil
}

// escapedCharacter reads the character that a backslash has started.
func (t *translation) escapedCharacter() (rune, error) {
	if len(t.rest) == 0 {
		return 0, errors.New("it ends in a backslash")
	}
	if found := t.take(numbered().FindStringSubmatch); found != nil {
		code, err := strconv.ParseInt(found[1], 8, 32)
		if found[1] == "" {
			code, err = strconv.ParseInt(found[0][1:], 16, 32)
		}
		if t.has(Bytes) {
			return ofByte(rune(code)), err
		}
		return rune(code), err
	}
	c := t.next()
	if control(c) != 0 {
		return control(c), nil
	}
	if isLetter(c) || c == '8' || c == '9' {
		return 0, fmt.Errorf(`bad escape \%c`, c)
	}
	return c, nil
}

// control returns the character that a backslash and a letter stand for, or 0.
func control(letter rune) rune {
	if at := strings.IndexRune("abfnrtv", letter); at >= 0 {
		return rune("\a\b\f\n\r\t\v"[at])
	}
	return 0
}

func isLetter(c rune) bool { return c <= unicode.MaxASCII && unicode.IsLetter(c) }

// class translates a class, whose bracket has been read.
func (t *translation) class() error {
	t.out.WriteString("[")
	if len(t.rest) > 0 && t.rest[0] == '^' {
		t.out.WriteRune(t.next())
	}
	for isFirst := true; len(t.rest) > 0; isFirst = false {
		if t.rest[0] == ']' && !isFirst {
			t.out.WriteRune(t.next())
			return nil
		}
		wasClass, err := t.member()
		if err == nil && len(t.rest) > 1 && t.rest[0] == '-' && t.rest[1] != ']' {
			t.out.WriteRune(t.next())
			var isClass bool
			isClass, err = t.member()
			if wasClass || isClass {
				return errors.New("bad character range")
			}
		}
		if err != nil {
			return err
		}
	}
	return errors.New("unterminated character set")
}

// member translates a character or a named class within a class.
func (t *translation) member() (isClass bool, err error) {
	c := t.next()
	if c == '\\' {
		if class := t.namedClass(); class != "" {
			t.out.WriteString(class)
			return true, nil
		}
		c, err = t.escapedCharacter()
	}
	t.literal(c)
	return false, err
}
