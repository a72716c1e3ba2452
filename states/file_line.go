package states

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
	"trueup/states/internal/settings"
)

// One line of a file that something else owns.
//
// Any number of edits can share a file. All that they do not change is kept byte for byte, and a
// new line ends as the file's others do. Patterns are regular expressions, in Go's syntax.
//
// In sshd's configuration, a line without `after` or `before` is for every connection: it goes above the first `Match`,
// and the lines in `Match` blocks are left alone. A `Match` line itself goes at the end. sshd must accept a new line,
// and it goes above any `Include` or line that would override it.
//
//	file_line "umask" {
//	  path  = "/etc/login.defs"
//	  match = "^UMASK\\s"
//	  line  = "UMASK 027"
//	}
type fileLine struct {
	editArgs
	createArg
	// With `"absent"`, every line that is `line` or matches `match` is removed.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The whole line, without its end.
	Line *string `arg:"line"`
	// A pattern for lines that `line` takes the place of. The first is replaced and any others are removed.
	Match string `arg:"match,early"`
	// Add a new line after the last that matches this pattern. Without one that does, it goes at the end.
	After string `arg:"after"`
	// Add a new line before the first that matches this pattern.
	Before string `arg:"before"`

	match *regexp.Regexp
	place placement
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Implier
	resource.SecretWriter
} = (*fileLine)(nil)

func (f *fileLine) Validate(known resource.Known) (err error) {
	if f.Line == nil && f.Match == "" && !known.IsLate("line") {
		return resource.BadArg("line", "it is required, unless ensure is \"absent\" and there is a match")
	}
	if f.Line != nil && plainText("line", *f.Line, "") != nil {
		return resource.BadArg("line", "it cannot hold a newline or another control character; for several lines use file_block")
	}
	f.match, err = compilePattern("match", f.Match)
	return errors.Join(err, needed(known, f.Ensure, given{"line", f.Line != nil}), f.place.compile(f.Path, f.After, f.Before))
}

func (f *fileLine) Relations(known resource.Known) resource.Relations {
	r := editRelations(f.Path, f.Ensure, resource.Kind("line matching").Named(f.Match).In(f.Path))
	if f.Match == "" { // the line may be late or secret, so it names nothing
		r.Claims = nil
	}
	r.Wants = f.wantLines(f.Ensure)
	if f.Line != nil {
		r.Wants = f.wantLines(f.Ensure, *f.Line)
	}
	if f.Ensure == absent || (f.match != nil && !known.IsLate("line")) {
		r.Bans = []resource.Ban{{Of: resource.Path.Named(f.Path), Covers: f.removes, Remedy: "Make the two agree, or narrow the match."}}
	}
	if f.match != nil && f.match.MatchString("\x00\x01\x02") {
		r.Sweep = resource.Sweep{Arg: "match", IsPattern: true}
	}
	return r
}

func (f *fileLine) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	rewrite := byLine(f.rewrite)
	if f.isForAllConnections() {
		rewrite = func(text string) (string, error) { return f.rewriteAboveMatch(h, text) }
	}
	e := f.edit(setOrRemove(f.Ensure, "the line"), f.Create, f.whyAdded(f.Ensure, "line"), rewrite)
	if f.place.inSSHD {
		e = e.judgedBy(sshdLines)
	}
	return e.plan(h)
}

func (f *fileLine) rewrite(t *lines.Text) error {
	switch {
	case f.Ensure == absent:
		if err := settings.CheckMatchRemoval(t.Lines, f.isOurs); err != nil && f.place.inSSHD {
			return err
		}
		t.Remove(f.isOurs)
	case !slices.ContainsFunc(t.Lines, f.isOurs):
		f.place.insert(t, *f.Line)
	case f.match != nil:
		t.Only(f.isOurs, *f.Line)
	}
	return nil
}

func (f *fileLine) isForAllConnections() bool {
	return f.place.inSSHD && f.Ensure == present && f.After == "" && f.Before == "" && !settings.IsMatchLine(*f.Line)
}

// rewriteAboveMatch edits only the part of sshd's configuration that comes before its Match blocks.
func (f *fileLine) rewriteAboveMatch(h *host.Reader, text string) (string, error) {
	t := lines.Split(text)
	blocks := t.CutOff(settings.AboveMatch(t.Lines))
	// An indented line that a block has already is that block's.
	if strings.TrimLeft(*f.Line, " \t") != *f.Line && slices.Contains(lines.Split(blocks).Lines, *f.Line) {
		return text, nil
	}
	if err := f.rewrite(t); err != nil {
		return "", err
	}
	return settings.File{Path: f.Path, Format: "sshd", Machine: h}.MakeLineWin(t.String()+blocks, *f.Line)
}

func (f *fileLine) isOurs(line string) bool {
	return (f.Line != nil && line == *f.Line) || (f.match != nil && f.match.MatchString(line))
}

// removes reports whether the edit takes such a line out of the file.
func (f *fileLine) removes(line string) bool {
	return f.isOurs(line) && (f.Ensure == absent || line != *f.Line)
}
