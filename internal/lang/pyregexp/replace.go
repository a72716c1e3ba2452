package pyregexp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"trueup/internal/lang/lazy"
)

// piece is a part of a replacement: a text, and then a group unless that is -1.
type piece struct {
	text  string
	group int
}

// Sub is re.subn: it replaces at most count matches, or all of them if that is 0, and says how many it has.
func (re *Regexp) Sub(replacement, text string, count int) (string, int, error) {
	pieces, err := re.parseReplacement(replacement)
	if err != nil {
		return "", 0, fmt.Errorf("invalid replacement: %w", err)
	}
	matches, err := re.FindAll(text, count)
	if err != nil {
		return "", 0, err
	}
	var out strings.Builder
	done := 0
	for _, m := range matches {
		start, end := m.Span(0)
		out.WriteString(text[done:start])
		for _, p := range pieces {
			out.WriteString(p.text)
			if p.group >= 0 {
				group, _ := m.Group(p.group)
				out.WriteString(group)
			}
		}
		done = end
	}
	return out.String() + text[done:], len(matches), nil
}

var replacementEscape = lazy.Regexp(`(?s)\\(?:g<([^>]*)>|(0[0-7]{0,2}|[0-3][0-7]{2})|(\d\d?)|(.?))`)

func (re *Regexp) parseReplacement(replacement string) (pieces []piece, err error) {
	done := 0
	for _, at := range replacementEscape().FindAllStringSubmatchIndex(replacement, -1) {
		p := piece{text: replacement[done:at[0]], group: -1}
		escape := replacement[at[0]+1 : at[1]]
		done = at[1]
		switch {
		case at[2] >= 0:
			p.group, err = re.groupNumber(replacement[at[2]:at[3]])
		case at[4] >= 0:
			code, _ := strconv.ParseUint(escape, 8, 8) // the pattern allows no other
			if re.flags&Bytes != 0 {
				p.text += string([]byte{byte(code)})
			} else {
				p.text += string(rune(code))
			}
		case at[6] >= 0:
			p.group, err = re.groupNumber(escape)
		case escape == "":
			err = errors.New("it ends in a backslash")
		case escape == `\`:
			p.text += escape
		case control(rune(escape[0])) != 0:
			p.text += string(control(rune(escape[0])))
		case isLetter(rune(escape[0])):
			err = fmt.Errorf(`bad escape \%s`, escape)
		default:
			p.text += `\` + escape
		}
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, p)
	}
	return append(pieces, piece{text: replacement[done:], group: -1}), nil
}
