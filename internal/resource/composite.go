package resource

import (
	"context"

	"trueup/internal/event"
	"trueup/internal/host"
)

// Composite is a resource that works out only in its turn what it consists of, as a Salt state does
// whose template reads the machine. TakeTurn is called in place of Plan, once its gates and guards have let it through.
type Composite interface {
	TakeTurn(ctx context.Context, turn Turn) error
}

// Turn is how a Composite acts. What it changes is reported as its own, and is owed to its watchers.
type Turn interface {
	Host() *host.Reader
	// IsDry means that nothing is to change: this is a plan, or a prereq is looking ahead.
	IsDry() bool
	// IsRefreshed reports whether something that it watches has changed.
	IsRefreshed() bool
	// Pending names, in a plan, the latest earlier resource with changes, or returns "".
	Pending() string
	// Defer says why a plan cannot be sure of this turn.
	Defer(reason string)
	// Run takes other resources through their turns, and returns their results. Its error is for states that do not load.
	Run(ctx context.Context, parts Parts) ([]event.Result, error)
	// Do calls work, which may do anything and says what it has changed, or in a dry turn would. What is Run meanwhile is not reported.
	Do(ctx context.Context, work func() ([]event.ChangeReport, error)) error
}

// Parts are the resources of a Composite.
type Parts struct {
	// Dir holds them, as a root module.
	Dir string
	// Types are further ones that they use, which win over others of the same names.
	Types []*Type
	// Dry only asks what they would change. Refresh passes the changes that have led to this turn on to them, as if they watched those.
	Dry, Refresh bool
}
