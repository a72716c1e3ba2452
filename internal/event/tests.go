package event

import "trueup/internal/diag"

// TestResult is how one test block has ended.
type TestResult struct {
	Name       string            `json:"name"`
	File       string            `json:"file"`
	Line       int               `json:"line"`
	Passed     bool              `json:"passed"`
	Failures   []diag.Diagnostic `json:"failures"`
	DurationMS int64             `json:"duration_ms"`
}

// TestReport is the outcome of `trueup test`.
type TestReport struct {
	FormatVersion int    `json:"format_version"`
	Command       string `json:"command"`
	Success       bool   `json:"success"`
	Summary       struct {
		Passed int `json:"passed"`
		Failed int `json:"failed"`
	} `json:"summary"`
	Tests []TestResult `json:"tests"`
	// Diagnostics are the faults that have kept tests from running.
	Diagnostics []diag.Diagnostic `json:"diagnostics"`
}

// NewTestReport sums up results.
func NewTestReport(results []TestResult, diags []diag.Diagnostic) *TestReport {
	r := &TestReport{
		FormatVersion: FormatVersion, Command: "test",
		Tests: append([]TestResult{}, results...), Diagnostics: append([]diag.Diagnostic{}, diags...),
	}
	for _, result := range results {
		if result.Passed {
			r.Summary.Passed++
		} else {
			r.Summary.Failed++
		}
	}
	r.Success = r.Summary.Failed == 0 && !diag.HasErrors(diags)
	return r
}
