package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
)

// Commit takes the steps in as few transactions as it can, and returns an error or nil for each.
func (m *Manager) Commit(ctx context.Context, w *host.Writer, steps []Step, declared Declared) []error {
	m.mu.Lock()
	defer m.mu.Unlock()
	errs := make([]error, len(steps))
	where := func(match func(Step) bool) (indexes []int) {
		for i, s := range steps {
			if match(s) {
				indexes = append(indexes, i)
			}
		}
		return indexes
	}
	mark := func(verb Verb) {
		for _, i := range where(func(s Step) bool { return s.Verb == verb }) {
			// What could not be installed cannot be held, but what could not be moved is held again.
			if i > 0 && steps[i-1].Verb == Install && steps[i-1].Name == steps[i].Name && errs[i-1] != nil {
				errs[i] = errs[i-1]
				continue
			}
			errs[i] = m.hold(ctx, w, steps[i].Name, verb == Hold)
			m.db = nil
		}
	}

	if err := m.await(ctx); err != nil {
		return slices.Repeat([]error{err}, len(steps))
	}
	mark(Unhold)
	if moves := where(func(s Step) bool { return s.Verb != Hold && s.Verb != Unhold }); moves != nil {
		release, err := systemd.For(m.host).HoldBack(ctx, w, declared.Units)
		if err == nil {
			for _, group := range bySettings(steps, moves) {
				m.settle(ctx, steps, group, errs, declared)
			}
			err = release()
		}
		for _, i := range moves {
			if err != nil {
				errs[i] = errors.Join(errs[i], err)
			}
		}
	}
	mark(Hold)
	return errs
}

// bySettings splits steps where they differ in a setting that holds for a whole transaction.
func bySettings(steps []Step, indexes []int) [][]int {
	settings := func(i int) string { return fmt.Sprint(recommends(steps[i:i+1]), steps[i].Verb == Purge) }
	var groups [][]int
	for _, i := range indexes {
		at := slices.IndexFunc(groups, func(g []int) bool { return settings(g[0]) == settings(i) })
		if at < 0 {
			at = len(groups)
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], i)
	}
	return groups
}

// recommends is "true" or "false" if the steps say whether to install recommended packages.
func recommends(steps []Step) string {
	for _, s := range steps {
		if s.want.Recommends != nil {
			return fmt.Sprint(*s.want.Recommends)
		}
	}
	return ""
}

// settle takes a group of steps as one transaction. If that fails, those that it left undone are
// taken one by one, so that a bad package fails alone.
func (m *Manager) settle(ctx context.Context, steps []Step, group []int, errs []error, declared Declared) {
	var batch []Step
	for _, i := range group {
		batch = append(batch, steps[i])
	}
	failure := m.transact(ctx, batch, declared)
	if errors.Is(failure, errStaleIndexes) && !m.fresh() && m.refreshOnce(ctx) == nil {
		// The mirror has moved on, so the versions must be chosen again.
		for n, i := range group {
			if s := steps[i]; s.installs() {
				if again, err := m.resolve(ctx, s.want, declared); err == nil && again != nil {
					steps[i].To = again.To
					batch[n].To = again.To
					event.Note(ctx, "the new indexes make it: "+again.String())
				}
			}
		}
		failure = m.transact(ctx, batch, declared)
	}
	db, err := m.database(ctx)
	var left []int
	for _, i := range group {
		if err != nil || !m.reached(db, steps[i]) {
			left = append(left, i)
		}
	}
	if left == nil && failure != nil {
		noteFailure(ctx, "the declared packages are in place", failure)
	}
	for _, i := range left {
		switch {
		case len(group) > 1 && err == nil && ctx.Err() == nil && !errors.Is(failure, host.ErrStopped):
			m.settle(ctx, steps, []int{i}, errs, declared)
		case failure == nil && err == nil:
			errs[i] = fmt.Errorf("%s: the package manager reported success, but did not do it", steps[i])
		default:
			errs[i] = errors.Join(failure, err)
		}
	}
}

func (m *Manager) reached(db *database, s Step) bool {
	have := db.packages[s.Name]
	switch s.Verb {
	case Resume:
		return !db.interrupted
	case Purge:
		return have.State == NotInstalled
	case Remove:
		return have.State <= ConfigOnly
	}
	return have.State == Installed && m.compare(have.Version, s.To) == 0
}

func (m *Manager) transact(ctx context.Context, steps []Step, declared Declared) error {
	if err := m.await(ctx); err != nil {
		return err
	}
	db, err := m.database(ctx)
	if err != nil {
		return err
	}
	defer func() { m.db = nil }() // a change within one tick of the clock would not show in the stamp
	var doing []string
	for _, s := range steps {
		doing = append(doing, s.String())
	}
	event.Note(ctx, strings.Join(slices.Compact(doing), ", "))

	if db.broken() {
		resumeErr := m.resume(ctx)
		m.db = nil
		db, err = m.database(ctx)
		if err != nil || db.interrupted {
			return errors.Join(resumeErr, err)
		}
	}
	steps = slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return m.reached(db, s) })
	if len(steps) == 0 {
		return nil
	}
	steps, _, err = m.vet(ctx, steps, declared)
	if err != nil {
		return err
	}
	return m.commit(ctx, steps, db)
}
