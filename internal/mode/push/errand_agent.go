package push

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"trueup/engine"
	"trueup/internal/diag"
)

// serveErrand does an errand on the target, and sends its answer.
func (a *agent) serveErrand(ctx context.Context, e *errand) {
	over := make(chan struct{})
	defer close(over)
	go a.in.watch(over, a.Ask)
	go a.listen()

	var got answer
	if err := e.do(ctx, &got); err != nil {
		got.Error = err.Error()
	}
	a.out.say(message{Answer: &got})
	a.out.close(silence)
}

func (e *errand) do(_ context.Context, got *answer) (err error) {
	got.Facts, err = readFacts(e.Facts)
	return err
}

func readFacts(names []string) (map[string]json.RawMessage, error) {
	facts := map[string]json.RawMessage{}
	for _, name := range names {
		value, diags := engine.Facts(name)
		if err := firstError(diags); err != nil {
			return nil, err
		}
		facts[name] = value
	}
	return facts, nil
}

// firstError returns the first error among diagnostics whose places do not matter, or nil.
func firstError(diags []diag.Diagnostic) error {
	for _, d := range diags {
		if d.Severity == diag.Error {
			return errors.New(strings.TrimSuffix(d.Summary+": "+d.Detail, ": "))
		}
	}
	return nil
}
