package states

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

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

// plainText refuses a value that could end its line, or its field, in a file of the system's.
func plainText(arg, text, forbidden string) error {
	if i := strings.IndexFunc(text, func(c rune) bool { return (unicode.IsControl(c) && c != '\t') || strings.ContainsRune(forbidden, c) }); i >= 0 {
		bad, _ := utf8.DecodeRuneInString(text[i:])
		return resource.BadArg(arg, "it cannot hold %q", bad)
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

// fileStem refuses a name that cannot be part of a file's, where programs skip names with other characters.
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
