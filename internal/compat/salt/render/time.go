package render

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"trueup/internal/compat/jinja"
)

// dateFilter formats a time, which is given as None for now, as seconds since 1970, or as a date.
func dateFilter(a jinja.Args) jinja.Value {
	when := time.Now()
	text := a.Text(0, "date", "now")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		when = time.Unix(int64(seconds), 0)
	} else if text != "now" {
		layout := time.DateTime[:min(len(text), len(time.DateTime))] // the text may stop after any field
		when = must(time.ParseInLocation(layout, strings.ReplaceAll(text, "/", "-"), time.Local))
	}
	return jinja.Str(strftime(when, a.Text(1, "format", "%Y-%m-%d")))
}

// layouts has Go's layout for each directive of strftime.
var layouts = map[byte]string{
	'Y': "2006",
	'y': "06",
	'm': "01",
	'd': "02",
	'H': "15",
	'I': "03",
	'M': "04",
	'S': "05",
	'p': "PM",
	'A': "Monday",
	'a': "Mon",
	'B': "January",
	'b': "Jan",
	'F': time.DateOnly,
	'T': time.TimeOnly,
	'z': "-0700",
	'Z': "MST",
	'%': "%",
	'j': "002",
	'e': "_2",
	'D': "01/02/06",
	'x': "01/02/06",
	'X': time.TimeOnly,
	'R': "15:04",
	'c': time.ANSIC,
	'h': "Jan",
}

func strftime(t time.Time, format string) string {
	return regexp.MustCompile(`%-?.`).ReplaceAllStringFunc(format, func(directive string) string {
		if letter, unpadded := strings.CutPrefix(directive, "%-"); unpadded && letter != "" {
			text := strftime(t, "%"+letter)
			return strings.TrimLeft(text[:len(text)-1], "0 ") + text[len(text)-1:]
		}
		year, week := t.ISOWeek()
		switch directive[1] {
		case 's':
			return strconv.FormatInt(t.Unix(), 10)
		case 'f':
			return fmt.Sprintf("%06d", t.Nanosecond()/1000)
		case 'w':
			return strconv.Itoa(int(t.Weekday()))
		case 'u':
			return strconv.Itoa((int(t.Weekday())+6)%7 + 1)
		case 'V':
			return fmt.Sprintf("%02d", week)
		case 'G':
			return strconv.Itoa(year)
		}
		if layouts[directive[1]] == "" {
			jinja.Fail("%s is not supported in the format of a time", directive)
		}
		return t.Format(layouts[directive[1]])
	})
}

func statusTime(a jinja.Args) jinja.Value {
	return jinja.Str(strftime(time.Now(), a.Text(0, "format", "%A, %d. %B %Y %I:%M%p")))
}
