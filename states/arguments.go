package states

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// given is an argument's name, and whether it is known to be set. A late argument may turn out to be null.
type given struct {
	name string
	set  bool
}

// atMostOne refuses arguments that exclude each other.
func atMostOne(args ...given) error {
	first := ""
	for _, arg := range args {
		if arg.set && first != "" {
			return resource.BadArg(arg.name, "it cannot go together with %s", first)
		}
		if arg.set {
			first = arg.name
		}
	}
	return nil
}

// blame names the argument at which to report a fault that a literal argument causes: the usual one,
// unless that is late. The engine drops a fault that is reported at a late argument.
func blame(known resource.Known, usual, cause string) string {
	if known.IsLate(usual) {
		return cause
	}
	return usual
}

// plainText refuses control characters and the forbidden ones, which could end a line or a field in a system file.
func plainText(arg, text, forbidden string) error {
	for _, c := range text {
		if (unicode.IsControl(c) && c != '\t') || strings.ContainsRune(forbidden, c) {
			return resource.BadArg(arg, "it cannot hold %q", c)
		}
	}
	return nil
}

// oneWord refuses values that could not stand as one field, or could be taken for an option.
func oneWord(arg string, values ...string) error {
	for _, text := range values {
		if text == "" || text[0] == '-' {
			return resource.BadArg(arg, "it cannot be empty, or start with -")
		}
		if err := plainText(arg, text, " \t#"); err != nil {
			return err
		}
	}
	return nil
}

func oneWordIfAny(arg, value string) error {
	if value == "" {
		return nil
	}
	return oneWord(arg, value)
}

// fileStem checks a name that becomes part of a file's name. It allows letters, digits, _, - and the
// characters in more, since programs such as cron and sudo skip files with other names.
func fileStem(name, more string) error {
	if name == "" || len(name) > 200 || strings.ContainsAny(name[:1], ".-") ||
		strings.ContainsFunc(name, func(c rune) bool { return !strings.ContainsRune(stemCharacters+more, c) }) {
		return resource.BadArg("name", "it becomes the name of a file, so it can hold only letters, digits and %s", "_-"+more)
	}
	return nil
}

const stemCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

// needed refuses a missing argument, unless the thing is to be absent or the argument is late.
func needed(known resource.Known, ensure string, args ...given) error {
	if ensure == absent {
		return nil
	}
	for _, arg := range args {
		if !arg.set && !known.IsLate(arg.name) {
			return resource.BadArg(arg.name, "it is required, unless ensure is \"absent\"")
		}
	}
	return nil
}

func checkGlobs(arg string, globs []string) error {
	for _, glob := range globs {
		if !doublestar.ValidatePattern(glob) {
			return resource.BadArg(arg, "%q is not a valid glob", glob)
		}
	}
	return nil
}

func compilePattern(arg, pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, nil
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, resource.BadArg(arg, "%v", err)
	}
	return compiled, nil
}

var validAccountName = lazy.Regexp(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,31}\$?$`)

func checkAccountName(arg, name string) error {
	if _, err := strconv.Atoi(name); err == nil || !validAccountName().MatchString(name) {
		return resource.BadArg(arg, "%q is not a valid name: use up to 32 letters, digits and _ . @ -, and not digits alone", name)
	}
	return nil
}
