package states

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

// A search and replace, in a file that something else owns.
//
// Every match is replaced. No match is no change. A replacement that would go on changing the file
// on every run is an error. The rest of the file is kept as for `file_line`.
//
//	file_replace "/etc/login.defs" {
//	  pattern     = "^(LOGIN_TIMEOUT\\s+)\\d+$"
//	  replacement = "$${1}30"
//	}
type fileReplace struct {
	editArgs
	// A regular expression, in Go's syntax. `^` and `$` match at every line, and `\n` matches any line end.
	Pattern string `arg:"pattern,required"`
	// What takes its place. `$1` is a group, written `$${1}` before a letter or digit, and `$$` is a dollar sign.
	Replacement string `arg:"replacement,required"`
	// Take `pattern` and `replacement` as plain text.
	Literal bool `arg:"literal" default:"false"`
	// Replace at most this many matches, from the top.
	Count int `arg:"count" default:"0"`
	// Lines to add if nothing matches and the file does not have them.
	Otherwise string `arg:"otherwise"`
	// Where those go.
	OtherwiseAt string `arg:"otherwise_at" default:"end" enum:"end,start"`
	// Replace even if the result would match again on the next run. A guard must then prevent that.
	Unsettled bool `arg:"unsettled" default:"false"`

	pattern *regexp.Regexp
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Implier
	resource.SecretWriter
} = (*fileReplace)(nil)

func (f *fileReplace) Validate(known resource.Known) (err error) {
	switch {
	case known.IsLate("pattern"):
		return nil
	case f.Pattern == "":
		return resource.BadArg("pattern", "it cannot be empty")
	case known.IsLate("literal"): // any text is a valid literal
		return nil
	case f.Literal:
		f.pattern = regexp.MustCompile(regexp.QuoteMeta(f.Pattern))
		return nil
	}
	f.pattern, err = compilePattern("pattern", "(?m)"+f.Pattern)
	if err != nil {
		return err
	}
	// Go would put nothing in the place of a group that does not exist.
	for _, match := range groupReference().FindAllStringSubmatch(f.Replacement, -1) {
		if name := match[1] + match[2]; name != "" && !hasGroup(f.pattern, name) {
			return resource.BadArg("replacement", "it names a group that the pattern does not have; "+
				"write $$ for a dollar sign, and $${1} before a letter or digit")
		}
	}
	return nil
}

func (f *fileReplace) Relations(resource.Known) resource.Relations {
	return resource.Relations{Edits: []resource.Thing{resource.Path.Named(f.Path)}}
}

func (f *fileReplace) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	e := f.edit("replace", false, f.WhySecret("replacement", "otherwise"), func(text string) (string, error) {
		once := f.replace(text)
		if !f.Unsettled && once != text && f.replace(once) != once {
			return "", errors.New("the pattern also fits its own replacement, so the file would change on every run; anchor it")
		}
		return once, nil
	})
	e.mustExist = true
	changes, err := e.plan(h)
	for i := range changes {
		changes[i].Action = f.Unsettled
	}
	return changes, err
}

var groupReference = lazy.Regexp(`\$(?:\$|\{(\w+)\}|(\w+))`)

// hasGroup reports whether a pattern has a group with the given name or number.
func hasGroup(pattern *regexp.Regexp, name string) bool {
	if number, err := strconv.Atoi(name); err == nil {
		return number <= pattern.NumSubexp()
	}
	return pattern.SubexpIndex(name) >= 0
}

// replace matches on the text without its carriage returns, and makes the changes in the text itself.
func (f *fileReplace) replace(text string) string {
	var dropped []int // the places in plain before which a carriage return was dropped
	for i := range len(text) {
		if strings.HasPrefix(text[i:], "\r\n") {
			dropped = append(dropped, i-len(dropped))
		}
	}
	plain := strings.ReplaceAll(text, "\r\n", "\n")
	end := lines.End(text)
	original := func(at int) int { return at + sort.SearchInts(dropped, at) }

	matches := f.pattern.FindAllStringSubmatchIndex(plain, cmp.Or(f.Count, -1))
	if matches == nil {
		return f.addOtherwise(text, plain)
	}
	var out strings.Builder
	done := 0
	for _, match := range matches {
		with := f.Replacement
		if !f.Literal {
			with = string(f.pattern.ExpandString(nil, f.Replacement, plain, match))
		}
		if with != plain[match[0]:match[1]] {
			out.WriteString(text[done:original(match[0])] + strings.ReplaceAll(with, "\n", end))
			done = original(match[1])
		}
	}
	return out.String() + text[done:]
}

// addOtherwise adds the lines of `otherwise`, unless the file has them. plain is text without its carriage returns.
func (f *fileReplace) addOtherwise(text, plain string) string {
	added := strings.TrimSuffix(f.Otherwise, "\n")
	if added == "" || strings.Contains("\n"+plain+"\n", "\n"+added+"\n") {
		return text
	}
	t := lines.Split(text)
	at := 0
	if f.OtherwiseAt == "end" {
		at = len(t.Lines)
	}
	t.Replace(at, at, strings.Split(added, "\n")...)
	return t.String()
}
