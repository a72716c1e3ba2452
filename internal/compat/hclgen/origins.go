package hclgen

import (
	"path/filepath"
	"slices"
	"sort"

	"trueup/internal/diag"
	"trueup/internal/event"
)

// BlockAt returns the block that was written at a line, and its file. Both are nil if there is none.
func (s *States) BlockAt(file string, line int) (*Block, *File) {
	for _, f := range s.Files {
		if f.Name == filepath.Base(file) {
			if i := sort.Search(len(f.Blocks), func(i int) bool { return f.Blocks[i].line > line }); i > 0 {
				return f.Blocks[i-1], f
			}
		}
	}
	return nil, nil
}

func (s *States) origin(at diag.Place) diag.Place {
	if b, _ := s.BlockAt(at.File, at.Line); b != nil {
		return b.From
	}
	for _, f := range s.Files {
		if f.Raw != nil && f.Name == filepath.Base(at.File) {
			return diag.Place{File: f.RawFrom, Line: at.Line}
		}
	}
	return at
}

// Trace replaces each place in the generated HCL with the place that it was translated from.
func (s *States) Trace(diags []diag.Diagnostic) {
	for i, d := range diags {
		diags[i].Place = s.origin(d.Place)
		for j, related := range d.Related {
			d.Related[j] = s.origin(related)
		}
	}
}

func (s *States) traceResult(r *event.Result) {
	at := s.origin(diag.Place{File: r.File, Line: r.Line})
	r.File = at.File
	r.Line = at.Line
}

// TraceEvent does what Trace does for the results and diagnostics of an event.
func (s *States) TraceEvent(e event.Event) {
	if e.Result != nil {
		s.traceResult(e.Result)
	} else if e.Report != nil {
		s.Trace(e.Report.Diagnostics)
		for i := range e.Report.Resources {
			s.traceResult(&e.Report.Resources[i])
		}
	}
}

// Share marks the blocks that a load has found in conflict as shared, since the other formats let
// several states manage one thing. It reports whether it changed any block.
func (s *States) Share(diags []diag.Diagnostic) (changed bool) {
	for _, d := range diags {
		if b, _ := s.BlockAt(d.File, d.Line); b != nil && d.Kind == diag.Conflict && b.Get("shared") == "" {
			b.Set("shared", "true")
			changed = true
		}
	}
	return changed
}

// Drop takes out the blocks that have errors, so that the others can run. It reports whether there were any.
func (s *States) Drop(diags []diag.Diagnostic) bool {
	faulty := map[*Block]bool{}
	for _, d := range diags {
		if b, _ := s.BlockAt(d.File, d.Line); b != nil && d.Severity == diag.Error {
			faulty[b] = true
		}
	}
	s.Trace(diags)
	for _, f := range s.Files {
		f.Blocks = slices.DeleteFunc(f.Blocks, func(b *Block) bool { return faulty[b] })
	}
	return len(faulty) > 0
}
