package statedir

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A file's name is any bytes, but JSON has only Unicode. One that is not UTF-8 is stored as a Go
// string literal behind a NUL, which no name holds.
const quotedName = "\x00"

// StoreName returns a file's name in the form that JSON can hold.
func StoreName(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return quotedName + strconv.Quote(name)
}

// LoadName undoes StoreName.
func LoadName(stored string) string {
	if literal, quoted := strings.CutPrefix(stored, quotedName); quoted {
		if name, err := strconv.Unquote(literal); err == nil {
			return name
		}
	}
	return stored
}
