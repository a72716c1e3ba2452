package watch

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/job"
	"trueup/internal/lang"
	"trueup/internal/statedir"
)

// memory is what a watch knows of the runs in its state directory, and what it leaves alone because
// one of them took it back or overrode it. It outlasts the process, so that a reboot does not redo what was undone.
type memory struct {
	record
	dir  statedir.Dir
	name string
	// lock is nil for a watch that only plans, and so keeps nothing.
	lock io.Closer
	seen map[string]bool
	// saveErr is that of the latest save. A full disk must not end the watch.
	saveErr error
}

// record is a stored format.
type record struct {
	statedir.Header
	// Values is a hash of the command line's values. With others, these are other states.
	Values string `json:"values"`
	// Latest is the id of the latest run that Holds takes into account.
	Latest string          `json:"latest"`
	Holds  map[string]hold `json:"holds,omitempty"`
	// Undone is when the latest undo began. What it has brought back is not pruned until the states change.
	Undone time.Time `json:"undone,omitzero"`
	// Override is the latest apply that the watch gives way to, or has yet to judge.
	Override *override `json:"override,omitempty"`
}

// hold is why a resource is left alone.
type hold struct {
	Run   string    `json:"run"`
	Since time.Time `json:"since"`
	// Undo tells an undo from a rollback.
	Undo bool `json:"undo,omitempty"`
	// Repair marks the rollback of states that had been applied well. Its cause lies outside them, and may pass.
	Repair bool `json:"repair,omitempty"`
	// Override, if set, tells of the apply that the watch gives way to.
	Override string `json:"override,omitempty"`
}

const untilOver = "until the watch's own states or values change, or are applied in full"

func (h hold) lasts() string {
	if h.Repair {
		return "until the next full run"
	}
	return untilOver
}

func (h hold) String() string {
	if h.Override != "" {
		return h.Override
	}
	if h.Undo {
		return "the undo " + h.Run + " took it back"
	}
	return "the run " + h.Run + " was rolled back"
}

const recordName = "holds.json"

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// openMemory fails if another watch has the same states.
func openMemory(dir statedir.Dir, spec job.Spec, plan bool) (_ *memory, err error) {
	if !lang.IsURL(spec.Path) {
		spec.Path, err = filepath.Abs(spec.Path)
		if err != nil {
			return nil, err
		}
	}
	m := &memory{dir: dir, name: digest([]byte(spec.Path))[:16], seen: map[string]bool{}}
	if !plan {
		m.lock, err = dir.TryLockWithin(statedir.Watch, m.name)
		if errors.Is(err, statedir.ErrLocked) {
			return nil, errors.New("another trueup watch has these states already")
		} else if err != nil {
			return nil, fmt.Errorf("open the state directory: %w", err)
		}
	}
	found, err := statedir.Read(m.path(), &m.record)
	if err != nil {
		m.close()
		return nil, fmt.Errorf("%w; to start afresh, remove it", err)
	}
	values, _ := json.Marshal(spec) // it has only strings
	if !found || m.Values != digest(values) {
		found = false
		m.record = record{Values: digest(values)}
	}
	if m.Holds == nil {
		m.Holds = map[string]hold{}
	}
	ids, err := engine.RunIDs(dir)
	for _, id := range ids {
		m.seen[id] = !found || id <= m.Latest
	}
	return m, err
}

func (m *memory) path() string { return m.dir.Path(statedir.Watch, m.name, recordName) }

func (m *memory) close() {
	if m.lock != nil {
		_ = m.lock.Close() // nothing was written to it
	}
}

func (m *memory) save() {
	if m.lock == nil {
		return
	}
	for id, seen := range m.seen {
		if seen {
			m.Latest = max(m.Latest, id)
		}
	}
	m.saveErr = statedir.Write(m.path(), &m.record)
}

// announce lets an apply warn that this watch will give way to it.
func (m *memory) announce(states *job.Resident) {
	if m.lock != nil {
		_ = states.Announce(m.dir, m.name) // the watch gives way all the same
	}
}

// unseen lists the runs that have not been read yet, and forgets those that the history has dropped.
func (m *memory) unseen() (ids []string, _ error) {
	all, err := engine.RunIDs(m.dir)
	if err != nil {
		return nil, err
	}
	seen := make(map[string]bool, len(all))
	for _, id := range all {
		seen[id] = m.seen[id]
		if !seen[id] {
			ids = append(ids, id)
		}
	}
	m.seen = seen
	return ids, nil
}

// isUpToDate reports whether every run has been read.
func (m *memory) isUpToDate() bool {
	ids, _ := m.unseen() // the run meets that error too
	return ids == nil
}

// catchUp reads the runs that are new, holds what they have taken back, and returns them.
func (m *memory) catchUp(states *job.Resident) ([]engine.Recent, error) {
	ids, err := m.unseen()
	if ids == nil {
		return nil, err
	}
	runs, err := engine.ReadRecent(m.dir, ids)
	if len(runs) > 0 && runs[len(runs)-1].Report == nil { // it is under way, has only just ended, or was killed
		if m.dir.Running() != "" {
			runs = runs[:len(runs)-1]
		} else {
			runs, err = engine.ReadRecent(m.dir, ids)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		m.seen[run.ID] = true
	}
	m.hold(states, runs)
	return runs, nil
}

// hold has those resources of the states left alone whose work the runs have taken back, and notes the latest apply.
func (m *memory) hold(states *job.Resident, runs []engine.Recent) {
	holdsMore := false
	for _, run := range runs {
		if run.Undid != "" {
			m.Undone = run.Started
			holdsMore = true
		}
		if states.IsOverriddenBy(run) && (m.Override == nil || m.Override.Run != run.ID) {
			m.Override = newOverride(run)
			holdsMore = true
		}
		if run.TakenBack.Addresses == nil {
			continue
		}
		isRepair := run.Scope != nil && run.Scope.IsRoutine
		for _, address := range states.Concerned(run.TakenBack) {
			if _, isHeld := m.Holds[address]; isHeld && isRepair {
				continue
			}
			m.Holds[address] = hold{Run: run.ID, Since: run.Started, Undo: run.Undid != "", Repair: isRepair}
			holdsMore = true
		}
	}
	if holdsMore {
		m.save()
	}
}

// release ends the holds for which isOver is true, and returns their resources.
func (m *memory) release(isOver func(address string, h hold) bool) (released []string) {
	for address, h := range m.Holds {
		if isOver(address, h) {
			delete(m.Holds, address)
			released = append(released, address)
		}
	}
	if released != nil {
		m.save()
	}
	return released
}

// releaseEdited ends the holds from before the states' latest change, and those of resources that are gone.
func (m *memory) releaseEdited(states *job.Resident) []string {
	if len(m.Holds) == 0 {
		return nil
	}
	edited := states.LastEdit()
	declared := states.CanDrift()
	return m.release(func(address string, h hold) bool {
		return h.Override == "" && (h.Since.Before(edited) || !slices.Contains(declared, address))
	})
}

// releaseSound ends the holds of the resources that a check has found as declared, as after somebody's apply.
func (m *memory) releaseSound(results []event.Result) {
	sound := map[string]bool{}
	for _, result := range results {
		// One that is skipped or deferred may only lack the outputs of another that the watch has not applied.
		sound[result.Address] = result.Status == event.OK || (!isDrift(result) && m.Holds[result.Address].Override == "")
	}
	m.release(func(address string, _ hold) bool { return sound[address] })
}

// releaseRepairs has the repairs that were rolled back tried again.
func (m *memory) releaseRepairs() []string {
	return m.release(func(_ string, h hold) bool { return h.Repair })
}

func (m *memory) held() []string { return slices.Sorted(maps.Keys(m.Holds)) }

func (m *memory) reasons() map[string]string {
	reasons := map[string]string{}
	for address, h := range m.Holds {
		reasons[address] = h.String()
	}
	return reasons
}
