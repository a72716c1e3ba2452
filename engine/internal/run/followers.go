package run

import (
	"context"
	"errors"
	"slices"

	"trueup/engine/internal/journal"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Followers redoes, for a rollback or an undo, what follows from the files that are put back.
type Followers struct {
	setup Setup
	// Retired are the things that its changes have taken away for good, and Revived those that they have brought back.
	Retired, Revived []resource.Thing
}

// NewFollowers needs only the Settings, Types, Host and Journal of its setup.
func NewFollowers(setup Setup) *Followers { return &Followers{setup: setup} }

// AddRestored adds a path that goes from how it is now to how it was.
func AddRestored(r *resource.Restoring, now host.Kind, was journal.Snapshot) {
	r.Paths = append(r.Paths, was.Path)
	switch {
	case was.Kind == host.Absent:
		r.Removed = append(r.Removed, was.Path)
	case now == host.Absent:
		r.Revived = append(r.Revived, was.Path)
	}
}

// Before makes the changes that must come before the files are put back, and records them under address.
func (f *Followers) Before(ctx context.Context, address string, r resource.Restoring) ([]event.ChangeReport, error) {
	changes, _, err := f.plan(ctx, r)
	if err != nil {
		return nil, err
	}
	return f.makeAll(ctx, address, changes)
}

// After makes those that come afterwards.
func (f *Followers) After(ctx context.Context, address string, r resource.Restoring) ([]event.ChangeReport, error) {
	_, changes, err := f.plan(ctx, r)
	if err != nil {
		return nil, err
	}
	return f.makeAll(ctx, address, changes)
}

func (f *Followers) plan(ctx context.Context, r resource.Restoring) (before, after []resource.Change, _ error) {
	if r.Paths == nil {
		return nil, nil, nil
	}
	f.setup.Host.Touch()
	return followersOf(ctx, f.setup, r)
}

// followersOf asks every type what follows from files that are put back.
func followersOf(ctx context.Context, setup Setup, r resource.Restoring) (before, after []resource.Change, _ error) {
	for _, kind := range setup.Types {
		follower, ok := kind.New().Resource().(resource.Follower)
		if !ok {
			continue
		}
		first, last, err := follower.Follow(ctx, setup.Host, r)
		if err != nil {
			return nil, nil, err
		}
		before = append(before, first...)
		after = append(after, last...)
	}
	return before, after, nil
}

// makeAll goes on after a failure, since the changes of one unit or store do not depend on another's.
func (f *Followers) makeAll(ctx context.Context, address string, changes []resource.Change) (made []event.ChangeReport, all error) {
	for _, change := range changes {
		if err := f.make(ctx, address, change); err != nil {
			all = errors.Join(all, err)
			continue
		}
		made = append(made, event.ChangeReport{Summary: change.Summary})
		f.Retired = append(f.Retired, change.Retires...)
		f.Revived = append(f.Revived, change.Makes...)
	}
	return made, all
}

func (f *Followers) make(ctx context.Context, address string, change resource.Change) error {
	if f.setup.Plan {
		return nil
	}
	j := f.setup.Journal
	before, err := j.Keep(address, targetsOf([]resource.Change{change}))
	if err != nil {
		return err
	}
	err = change.Apply(ctx, host.NewWriter(f.setup.Host, j))
	f.setup.Host.Touch()
	var made journal.Made
	if err == nil && isBeyondFiles(change) {
		made.Beyond = []string{change.Summary}
		made.Ended = change.Ends
		if things := slices.Concat(change.Retires, change.Makes); things != nil {
			made.Thing = &things[0]
		}
	}
	if before == nil && made.Beyond == nil {
		return err
	}
	return errors.Join(err, j.Record(address, before, made))
}
