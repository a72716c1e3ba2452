package job

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
)

// Test runs the tests of modules, or of single files of tests, whose names match a pattern.
func Test(ctx context.Context, paths []string, names *regexp.Regexp) *event.TestReport {
	store := NewStore("", true)
	defer store.Close()
	var (
		results []event.TestResult
		diags   []diag.Diagnostic
	)
	for _, path := range paths {
		t, err := locate(ctx, Spec{Path: path}, store)
		if err != nil {
			diags = append(diags, diag.Failure("No tests to run", err)...)
			continue
		}
		t.NotStates = t.ownInventoryFiles()
		t.ReadInventory = readMembers
		more, faults := engine.Test(t.Source, names.MatchString)
		results = append(results, more...)
		diags = append(diags, faults...)
	}
	if results == nil && !diag.HasErrors(diags) {
		diags = append(diags, diag.Failure("No tests to run", errors.New("no test's name matches "+names.String()))...)
	}
	return event.NewTestReport(results, diags)
}

// Describe reads what a module takes and gives. source is a path, a URL or builtin/NAME.
func Describe(ctx context.Context, source string) (engine.Description, []diag.Diagnostic) {
	if strings.HasPrefix(source, "builtin/") {
		return engine.Describe(NewSource(source))
	}
	store := NewStore("", true)
	defer store.Close()
	t, err := locate(ctx, Spec{Path: source}, store)
	if err != nil {
		return engine.Description{}, diag.Failure("No module to describe", err)
	}
	t.NotStates = t.ownInventoryFiles()
	return engine.Describe(t.Source)
}
