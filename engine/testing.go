package engine

import (
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"trueup/engine/internal/config"
	"trueup/engine/internal/graph"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// Test runs those tests of the module at src.Path, or of that one file, that are wanted. It asks the
// machine nothing, and runs no program. The diagnostics are for files of tests that cannot be read.
func Test(src Source, isWanted func(name string) bool) ([]event.TestResult, []diag.Diagnostic) {
	opts, err := src.options(nil)
	if err != nil {
		return nil, diag.Failure("No tests to run", err)
	}
	tests, diags := config.FindTests(opts)
	if diag.HasErrors(diags) {
		return nil, diags
	}
	var results []event.TestResult
	for _, test := range tests {
		if !isWanted(test.Name) {
			continue
		}
		started := time.Now()
		failures := failuresOf(config.LoadTest(opts, test))
		results = append(results, event.TestResult{
			Name: test.Name, File: test.File, Line: test.Line, Passed: len(failures) == 0, Failures: failures, DurationMS: time.Since(started).Milliseconds(),
		})
	}
	return results, diags
}

// failuresOf returns why a test fails, or an empty list.
func failuresOf(t *config.Trial) []diag.Diagnostic {
	export := func(diags hcl.Diagnostics) []diag.Diagnostic {
		return slices.DeleteFunc(t.Files.Export(diags), func(d diag.Diagnostic) bool { return d.Severity != diag.Error })
	}
	if t.Broken.HasErrors() {
		return export(t.Broken)
	}
	g, graphFaults := graph.Build(t.Config)
	faults := export(append(t.Faults, graphFaults...))
	if len(faults) == 0 {
		if broken := t.GiveOutputs(); broken.HasErrors() {
			return export(broken)
		}
		faults = export(lateFaults(t, g))
	}
	isExpected := func(d diag.Diagnostic) bool { return t.Expected.MatchString(d.Summary + ": " + d.Detail) }
	switch {
	case t.Expected != nil && slices.ContainsFunc(faults, isExpected):
		return []diag.Diagnostic{}
	case t.Expected != nil:
		return append(export(t.Unmet()), faults...)
	case len(faults) > 0:
		return faults
	}
	addInferredEdges(g)
	return export(t.Assert())
}

// addInferredEdges gives each resource the edges that the graph has inferred, for assertions to read.
func addInferredEdges(g *graph.Graph) {
	for _, n := range g.Nodes {
		for _, edge := range n.After {
			if edge.Kind == "" && !edge.OrderOnly {
				n.Edges = append(n.Edges, config.Edge{Kind: config.Require, Other: edge.Node.Resource})
			}
		}
		for _, edge := range n.Watchers {
			edge.Node.Edges = append(edge.Node.Edges, config.Edge{Kind: edge.Kind, Via: edge.Why, Other: n.Resource})
		}
	}
}

// lateFaults finds what a run would, as far as that needs no machine: faults in the values that the
// test's outputs have made known, and refusals that nothing can skip.
func lateFaults(t *config.Trial, g *graph.Graph) (faults hcl.Diagnostics) {
	for _, n := range g.Nodes {
		if n.Off {
			continue
		}
		resolved, err := n.Resolve()
		if err == nil && resolved.Resource != nil && n.IsLate() {
			err = g.CheckLate(n, resolved.Resource)
		}
		if refuser, ok := resolved.Resource.(resource.Refuser); ok && err == nil && n.Guards == nil && n.Gates == nil {
			err = refuser.Refusal()
		}
		if err != nil {
			faults = append(faults, lang.Errorf(n.Range, "Invalid "+n.Type.Name, "%s", diag.Sentence(err))...)
		}
	}
	if _, err := t.Outputs(); err != nil {
		faults = append(faults, lang.Errorf(hcl.Range{}, "Invalid output", "%s", diag.Sentence(err))...)
	}
	return faults
}
