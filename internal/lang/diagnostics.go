package lang

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/diag"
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

// extra is what a diagnostic of ours has beyond HCL's fields.
type extra struct {
	related []hcl.Range
	kind    diag.Kind
}

// AlsoAt adds other places that a diagnostic is about.
func AlsoAt(diags hcl.Diagnostics, ranges ...hcl.Range) hcl.Diagnostics {
	diags[0].Extra = extra{related: ranges}
	return diags
}

// Conflict returns the error for two resources that would undo each other, with the place of each.
func Conflict(at, other hcl.Range, detail string) hcl.Diagnostics {
	diags := Errorf(at, "Conflicting resources", "%s", detail)
	diags[0].Extra = extra{related: []hcl.Range{other}, kind: diag.Conflict}
	return diags
}

// LineOf is a place known only by its line.
func LineOf(name string, line int) hcl.Range {
	return hcl.Range{Filename: name, Start: hcl.Pos{Line: line}, End: hcl.Pos{Line: line}}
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
func (f *Files) Export(diags hcl.Diagnostics) []diag.Diagnostic {
	type identity struct {
		place           diag.Place
		summary, detail string
	}
	seen := map[identity]bool{}
	out := []diag.Diagnostic{}
	for _, d := range diags {
		e := f.export(d)
		id := identity{place: e.Place, summary: e.Summary, detail: e.Detail}
		if !seen[id] {
			seen[id] = true
			out = append(out, e)
		}
	}
	slices.SortStableFunc(out, func(a, b diag.Diagnostic) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	return out
}

func (f *Files) export(d *hcl.Diagnostic) diag.Diagnostic {
	e := diag.Diagnostic{Severity: diag.Error, Summary: f.secrets.Scrub(d.Summary), Detail: f.secrets.Scrub(d.Detail)}
	if d.Severity == hcl.DiagWarning {
		e.Severity = diag.Warning
	}
	if d.Subject != nil {
		e.Place = f.place(*d.Subject)
	}
	if more, ok := d.Extra.(extra); ok {
		e.Kind = more.kind
		for _, rng := range more.related {
			e.Related = append(e.Related, f.place(rng))
		}
	}
	return e
}

// place returns a range with its line quoted. If a secret was scrubbed from that, the columns no longer
// fit, so the place runs to the end of the line.
func (f *Files) place(rng hcl.Range) diag.Place {
	p := diag.Place{File: f.DisplayPath(rng.Filename), Line: rng.Start.Line, Column: rng.Start.Column}
	f.mu.Lock()
	text := f.texts[rng.Filename]
	f.mu.Unlock()
	if text == nil || rng.Start.Column == 0 || rng.Start.Byte > len(text) {
		return p
	}
	line, _, _ := bytes.Cut(text[lineStart(text[:rng.Start.Byte]):], []byte("\n"))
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
