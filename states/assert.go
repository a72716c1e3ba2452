package states

import (
	"context"
	"errors"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A condition that must hold.
//
// If it does not, the assert fails with its message, and whatever requires it is skipped. To stop
// a run before anything changes, use a variable's `validation`.
//
//	assert "memory" {
//	  condition = fact.memory.total_bytes >= 64 * 1024 * 1024
//	  message   = "This role needs 64 MiB of memory."
//	}
type assert struct {
	resource.HoldsNothing
	// What must be true. It may read probes and other outputs.
	Condition bool `arg:"condition,required"`
	// What to say if it is not.
	Message string `arg:"message" default:"the condition is false"`
}

var _ resource.Refuser = (*assert)(nil)

func (a *assert) Plan(context.Context, *host.Reader) ([]resource.Change, error) {
	return nil, a.Refusal()
}

func (a *assert) Refusal() error {
	if !a.Condition {
		return errors.New(a.Message)
	}
	return nil
}
