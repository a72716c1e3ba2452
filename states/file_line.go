package states

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

// One line of a file that something else owns.
//
// Any number of edits can share a file. All that they do not change is kept byte for byte, and a
// new line ends as the file's others do. Patterns are regular expressions, in Go's syntax.
//
//	file_line "umask" {
//	  path  = "/etc/login.defs"
//	  match = "^UMASK\\s"
//	  line  = "UMASK 027"
//	}
type fileLine struct {
	editing
	creating
	// With `"absent"`, every line that is `line` or fits `match` is removed.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The whole line, without its end.
	Line *string `arg:"line"`
	// A pattern for lines that `line` takes the place of. The first is replaced and any others are removed.
	Match string `arg:"match,early"`
	// Add a new line after the last that fits this pattern. Without one that does, it goes at the end.
	After string `arg:"after"`
	// Add a new line before the first that fits this pattern.
	Before string `arg:"before"`

	match *regexp.Regexp
	place placement
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
} = (*fileLine)(nil)

// placement says where new lines go.
type placement struct{ after, before *regexp.Regexp }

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

func (p *placement) compile(after, before string) error {
	var afterErr, beforeErr error
	p.after, afterErr = compilePattern("after", after)
	p.before, beforeErr = compilePattern("before", before)
	return errors.Join(afterErr, beforeErr, atMostOne(given{"after", after != ""}, given{"before", before != ""}))
}

func (p placement) insert(t *lines.Text, added ...string) {
	at := len(t.Lines)
	for i, line := range t.Lines {
		if p.after != nil && p.after.MatchString(line) {
			at = i + 1
		} else if p.before != nil && p.before.MatchString(line) {
			at = i
			break
		}
	}
	t.Replace(at, at, added...)
}

func (f *fileLine) Validate(known resource.Known) (err error) {
	if f.Line == nil && f.Match == "" && !known.IsLate("line") {
		return resource.BadArg("line", "it is required, unless ensure is \"absent\" and there is a match")
	}
	if f.Line != nil && plainText("line", *f.Line, "") != nil {
		return resource.BadArg("line", "it cannot hold a newline or another control character; for several lines use file_block")
	}
	f.match, err = compilePattern("match", f.Match)
	return errors.Join(err, needed(known, f.Ensure, given{"line", f.Line != nil}), f.place.compile(f.After, f.Before))
}

func (f *fileLine) Relations(resource.Known) resource.Relations {
	r := editRelations(f.Path, f.Ensure, resource.Kind("line matching").Named(f.Match).In(f.Path))
	if f.Match == "" { // the line may be late or secret, so it names nothing
		r.Claims = nil
	}
	return r
}

func (f *fileLine) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	isOurs := func(line string) bool {
		return (f.Line != nil && line == *f.Line) || (f.match != nil && f.match.MatchString(line))
	}
	summary := setOrRemove(f.Ensure, "the line")
	return f.edit(summary, f.Create, byLine(func(t *lines.Text) error {
		switch {
		case f.Ensure == absent:
			t.Remove(isOurs)
		case !slices.ContainsFunc(t.Lines, isOurs):
			f.place.insert(t, *f.Line)
		case f.match != nil:
			t.Only(isOurs, *f.Line)
		}
		return nil
	})).plan(h)
}
