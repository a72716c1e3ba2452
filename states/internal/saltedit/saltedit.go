// Package saltedit rewrites a text by the rules of Salt's file and ini states. Each edit is a struct
// whose fields are the arguments of an object in a file_edit block.
package saltedit

import (
	"cmp"
	"strings"

	"trueup/internal/lang/pyregexp"
)

// splitLines keeps the ends, which are \n, \r\n and \r.
func splitLines(text string) (lines []string) {
	for text != "" {
		end := strings.IndexAny(text, "\r\n") + 1
		if end == 0 {
			end = len(text)
		} else if strings.HasPrefix(text[end-1:], "\r\n") {
			end++
		}
		lines = append(lines, text[:end])
		text = text[end:]
	}
	return lines
}

func withoutEnd(line string) string { return strings.TrimRight(line, "\r\n") }

func endOf(line string) string { return line[len(withoutEnd(line)):] }

// ended gives a text's last line an end, if it has none.
func ended(text, end string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + end
}

// finder matches patterns, and keeps the first error, so that a series of searches needs one check.
type finder struct{ err error }

func (f *finder) compile(pattern string, flags pyregexp.Flags) func(text string) bool {
	re, err := pyregexp.Compile(pattern, flags)
	f.err = cmp.Or(f.err, err)
	return func(text string) bool {
		if f.err != nil {
			return false
		}
		var found *pyregexp.Match
		found, f.err = re.Search(text)
		return found != nil
	}
}

// inFile searches a whole file, as Salt's file.search does.
func (f *finder) inFile(pattern, text string) bool {
	return f.compile(pattern, pyregexp.Multiline|pyregexp.Bytes)(text)
}
