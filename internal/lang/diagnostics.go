package lang

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/resource"
)

const maxQuotedLine = 240

// BuiltinDir is where the built-in modules seem to be. No machine has such a directory.
const BuiltinDir = "/<builtin>/"

// Errorf returns one error at rng. The zero range means that it has no place.
func Errorf(rng hcl.Range, summary, format string, args ...any) hcl.Diagnostics {
	d := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...)}
	if rng.Filename != "" {
		d.Subject = &rng
	}
	return hcl.Diagnostics{d}
}

type related []hcl.Range

// AlsoAt adds other places that a diagnostic is about.
func AlsoAt(diags hcl.Diagnostics, ranges ...hcl.Range) hcl.Diagnostics {
	diags[0].Extra = related(ranges)
	return diags
}

// LineOf is a place known only by its line.
func LineOf(name string, line int) hcl.Range {
	return hcl.Range{Filename: name, Start: hcl.Pos{Line: line}, End: hcl.Pos{Line: line}}
}

// Nearest returns the option that given is most likely a misspelling of, or "".
func Nearest(given string, options []string) string {
	// Two edits cover swapped letters. Any more, and "started" would pass for "stopped".
	best := ""
	bestDistance := min(len(given), 3+len(given)/12)
	for _, option := range options {
		distance := levenshtein.Distance(strings.ToLower(given), strings.ToLower(option), nil)
		if option != given && (distance < bestDistance || (distance == bestDistance && best != "" && option < best)) {
			best = option
			bestDistance = distance
		}
	}
	return best
}

// Suggest returns a "Did you mean" sentence with a space before it, or "" if nothing is close.
func Suggest(given string, options []string) string {
	switch best := Nearest(given, options); {
	case best == "":
		return ""
	case strings.Contains(best, `"`):
		return " Did you mean " + best + "?"
	default:
		return fmt.Sprintf(" Did you mean %q?", best)
	}
}

// Sentence turns a Go error into the detail of a diagnostic.
func Sentence(err error) string {
	text := err.Error()
	if strings.HasSuffix(text, "?") || strings.HasSuffix(text, ".") {
		return text
	}
	return text + "."
}

// Evaluate is expr.Value, with better errors: a fault in a template points into the template, and
// no message repeats a sensitive value.
func Evaluate(expr hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, raw := expr.Value(ctx)
	var diags hcl.Diagnostics
	for _, d := range raw {
		if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok {
			if inner, ok := errors.AsType[*TemplateError](call.FunctionCallError()); ok {
				diags = append(diags, inner.Diags...)
				continue
			}
		}
		if d.Summary == "Duplicate object key" && d.Expression != nil {
			if key, _ := d.Expression.Value(d.EvalContext); IsSensitive(key) || IsSensitive(v) {
				d.Detail = "Two items of this for expression have the same key, which is sensitive."
			}
		}
		diags = append(diags, d)
	}
	return v, diags
}

// Export readies diagnostics for the user: sorted by place, each said once, with its line quoted
// and no secret in it.
func (f *Files) Export(diags hcl.Diagnostics) []resource.Diagnostic {
	type identity struct {
		place           resource.Place
		summary, detail string
	}
	seen := map[identity]bool{}
	out := []resource.Diagnostic{}
	for _, d := range diags {
		e := resource.Diagnostic{Severity: resource.Error, Summary: f.secrets.Scrub(d.Summary), Detail: f.secrets.Scrub(d.Detail)}
		if d.Severity == hcl.DiagWarning {
			e.Severity = resource.Warning
		}
		if d.Subject != nil {
			e.Place = f.place(*d.Subject)
		}
		if others, ok := d.Extra.(related); ok {
			for _, rng := range others {
				e.Related = append(e.Related, f.place(rng))
			}
		}
		if id := (identity{e.Place, e.Summary, e.Detail}); !seen[id] {
			seen[id] = true
			out = append(out, e)
		}
	}
	slices.SortStableFunc(out, func(a, b resource.Diagnostic) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	return out
}

func (f *Files) place(rng hcl.Range) resource.Place {
	p := resource.Place{File: f.DisplayPath(rng.Filename), Line: rng.Start.Line, Column: rng.Start.Column}
	f.mu.Lock()
	text := f.texts[rng.Filename]
	f.mu.Unlock()
	if text == nil || rng.Start.Column == 0 || rng.Start.Byte > len(text) {
		return p
	}
	line, _, _ := bytes.Cut(text[bytes.LastIndexByte(text[:rng.Start.Byte], '\n')+1:], []byte("\n"))
	original := strings.TrimSuffix(string(line), "\r")
	p.Source = f.secrets.Scrub(original)
	p.EndColumn = utf8.RuneCountInString(p.Source) + 1
	if rng.End.Line == rng.Start.Line && p.Source == original {
		p.EndColumn = rng.End.Column
	}
	if runes := []rune(p.Source); len(runes) > maxQuotedLine {
		p.Source = string(runes[:maxQuotedLine]) + "…"
	}
	return p
}

// DisplayPath shortens a path that lies below the working directory.
func (f *Files) DisplayPath(path string) string {
	if inner, ok := strings.CutPrefix(path, BuiltinDir); ok {
		return "builtin/" + inner
	}
	return strings.TrimPrefix(path, f.cwd+"/")
}
