package states

import (
	"context"
	"errors"
	"reflect"

	"trueup/internal/clients/langpkg"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// languageStep is one package's part in a run of its tool.
type languageStep struct {
	packages languagePackages
	want     langpkg.Want
	declared resource.Declared
}

// joins reports whether one run of the tool can take both steps. A list may have options of its own.
func (s languageStep) joins(other languageStep) bool {
	return s.want.List == "" && other.want.List == "" && s.want.Absent == other.want.Absent && s.want.Constraints == other.want.Constraints &&
		s.packages.Place == other.packages.Place && reflect.DeepEqual(s.packages.Options, other.packages.Options)
}

// Run gives each series of steps that join to the tool at once. If that fails, each is tried alone.
func (languageStep) Run(ctx context.Context, w *host.Writer, all []resource.Batch) []error {
	var errs []error
	for len(all) > 0 {
		series := []languageStep{all[0].(languageStep)}
		for len(series) < len(all) && series[0].joins(all[len(series)].(languageStep)) {
			series = append(series, all[len(series)].(languageStep))
		}
		all = all[len(series):]
		err := takeLanguageSteps(ctx, w, series)
		for _, step := range series {
			if err != nil && len(series) > 1 && ctx.Err() == nil && !host.Stopping(ctx) {
				errs = append(errs, takeLanguageSteps(ctx, w, []languageStep{step}))
			} else {
				errs = append(errs, err)
			}
		}
	}
	return errs
}

func takeLanguageSteps(ctx context.Context, w *host.Writer, series []languageStep) error {
	first := series[0]
	q, err := first.packages.asOwner(ctx, w.Reader)
	if err != nil {
		return err
	}
	for _, neighbour := range first.packages.neighbours(first.declared) {
		q.Declared = append(q.Declared, neighbour.Wants...)
	}
	q.Wants = nil
	origins := make([]string, len(series))
	for i, step := range series {
		want := step.want
		if want.From != "" && !want.Absent {
			origins[i], err = step.packages.origin(want)
		}
		if err == nil && step.packages.source != nil && !want.Absent && !want.Editable {
			var discard func()
			want.From, discard, err = stageSource(ctx, w, *step.packages.source, q.Place.User)
			defer discard()
		}
		if err != nil {
			return err
		}
		q.Wants = append(q.Wants, want)
	}
	if err := langpkg.Change(ctx, w, q); err != nil {
		return err
	}
	for i, step := range series {
		if origins[i] != "" {
			err = errors.Join(err, step.packages.rememberOrigin(ctx, w.Reader, step.declared, origins[i]))
		}
	}
	return err
}
