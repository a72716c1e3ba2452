package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
)

// task is a step that is being taken, and how it has ended.
type task struct {
	*Step
	err error
}

func stepsOf(tasks []*task) []Step {
	steps := make([]Step, len(tasks))
	for i, t := range tasks {
		steps[i] = *t.Step
	}
	return steps
}

// Commit takes the steps in as few transactions as it can, and returns an error or nil for each.
// Holds are released first and set last.
func (m *Manager) Commit(ctx context.Context, w *host.Writer, steps []Step, declared Declared) []error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.await(ctx); err != nil {
		return slices.Repeat([]error{err}, len(steps))
	}
	tasks := make([]*task, len(steps))
	for i := range steps {
		tasks[i] = &task{Step: &steps[i]}
	}
	m.changeHolds(ctx, w, tasks, Unhold)
	m.changePackages(ctx, w, tasks, declared)
	m.markAll(ctx, tasks)
	m.changeHolds(ctx, w, tasks, Hold)

	errs := make([]error, len(tasks))
	for i, t := range tasks {
		errs[i] = t.err
	}
	return errs
}

// changeHolds takes the tasks that have the given verb, which is Hold or Unhold.
func (m *Manager) changeHolds(ctx context.Context, w *host.Writer, tasks []*task, verb Verb) {
	for i, t := range tasks {
		if t.Verb != verb {
			continue
		}
		// What could not be installed cannot be held, but what could not be moved is held again.
		if i > 0 && tasks[i-1].failedToInstall(t.Name) {
			t.err = tasks[i-1].err
			continue
		}
		t.err = m.hold(ctx, w, t.Name, verb == Hold)
		m.db = nil
	}
}

func (t *task) failedToInstall(name string) bool {
	return t.Verb == Install && t.Name == name && t.err != nil
}

// changePackages takes the tasks that need a transaction, and keeps the declared units from starting
// meanwhile.
func (m *Manager) changePackages(ctx context.Context, w *host.Writer, all []*task, declared Declared) {
	tasks := slices.DeleteFunc(slices.Clone(all), (*task).OnlyMarks)
	if len(tasks) == 0 {
		return
	}
	release, err := systemd.For(m.host).HoldBack(ctx, w, declared.Units)
	if err != nil {
		failAll(tasks, err)
		return
	}
	for _, group := range bySettings(tasks) {
		m.takeTogether(ctx, group, declared)
	}
	if err := release(); err != nil {
		failAll(tasks, err)
	}
}

func failAll(tasks []*task, err error) {
	for _, t := range tasks {
		t.err = errors.Join(t.err, err)
	}
}

// bySettings splits tasks where they differ in a setting that holds for a whole transaction.
func bySettings(tasks []*task) [][]*task {
	type settings struct {
		recommends string
		purge      bool
		scope      Scope
	}
	var groups [][]*task
	groupOf := map[settings]int{}
	for _, t := range tasks {
		key := settings{recommends: recommends(*t.Step), purge: t.Verb == Purge, scope: t.want.Scope}
		if i, ok := groupOf[key]; ok {
			groups[i] = append(groups[i], t)
			continue
		}
		groupOf[key] = len(groups)
		groups = append(groups, []*task{t})
	}
	return groups
}

// recommends is "true" or "false" if the steps say whether to install recommended packages, and
// otherwise "".
func recommends(steps ...Step) string {
	for _, s := range steps {
		if s.want.Recommends != nil {
			return strconv.FormatBool(*s.want.Recommends)
		}
	}
	return ""
}

// scopeOf returns the scope of steps that share a transaction.
func scopeOf(steps []Step) Scope {
	if len(steps) == 0 {
		return Scope{}
	}
	return steps[0].want.Scope
}

// takeTogether takes a group of tasks as one transaction. If that fails, those that it left undone
// are taken one by one, so that a bad package fails alone.
func (m *Manager) takeTogether(ctx context.Context, group []*task, declared Declared) {
	failure := m.transactOrRefresh(ctx, group, declared)
	// The database says what was done, whatever the manager's exit code was.
	db, err := m.database(ctx)
	if err != nil {
		for _, t := range group {
			t.err = errors.Join(failure, err)
		}
		return
	}
	undone := slices.DeleteFunc(slices.Clone(group), func(t *task) bool { return m.reached(db, *t.Step) })
	if len(undone) == 0 && failure != nil {
		noteFailure(ctx, "the declared packages are in place", failure)
	}
	for _, t := range undone {
		switch {
		case len(group) > 1 && ctx.Err() == nil && !errors.Is(failure, host.ErrStopped):
			m.takeTogether(ctx, []*task{t}, declared)
		case failure == nil:
			t.err = fmt.Errorf("%s: the package manager reported success, but did not do it", t.Step)
		default:
			t.err = failure
		}
	}
}

// transactOrRefresh runs a transaction. If a download fails with indexes that this run has not
// refreshed, the mirror has probably moved on: it refreshes them, chooses the versions anew and
// tries once more.
func (m *Manager) transactOrRefresh(ctx context.Context, group []*task, declared Declared) error {
	failure := m.transact(ctx, stepsOf(group), declared)
	if !errors.Is(failure, errStaleIndexes) || m.fresh() {
		return failure
	}
	if err := m.refreshOnce(ctx); err != nil {
		return failure
	}
	for _, t := range group {
		if !t.installs() {
			continue
		}
		again, err := m.resolve(ctx, t.want, declared)
		if err == nil && again != nil && m.tie(ctx, again, declared) == nil {
			again.declaredAs = t.declaredAs
			*t.Step = *again
			event.Note(ctx, "the new indexes make it: "+again.String())
		}
	}
	return m.transact(ctx, stepsOf(group), declared)
}

// reached reports whether the database shows that a step has been taken.
func (m *Manager) reached(db *database, s Step) bool {
	have := db.packages[s.Name]
	isThere := func(version string) bool { return m.compare(version, s.To) == 0 }
	switch {
	case s.Verb == Resume:
		return !db.interrupted
	case IsGroup(s.Name):
		return groupReached(db, s)
	case s.removes() && s.From != "":
		return !slices.Contains(db.versions[s.Name], s.From)
	case s.Verb == Purge:
		return have.State == NotInstalled
	case s.Verb == Remove:
		return !have.present()
	}
	// Another package may be tied to another version of it, or the manager may have renewed its indexes.
	anyWillDo := s.Verb == Install && s.want.Pin.isZero() && !s.want.Latest && s.want.File == ""
	return have.State == Installed && (anyWillDo || isThere(have.Version) || slices.ContainsFunc(db.versions[s.Name], isThere))
}

// transact completes any interrupted transaction, and then takes the steps that are still needed.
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
	if err := m.noteArrivals(ctx, steps); err != nil {
		return err
	}
	return m.commit(ctx, steps, db)
}
