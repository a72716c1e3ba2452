package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"trueup/internal/resource"
	"trueup/internal/statedir"
)

// Register is the record of what is owned. It is safe for concurrent use. In a plan, what is added stays in memory.
type Register struct {
	journal *Journal
	// Damage says which line could not be read, if any. The thing on it is forgotten.
	Damage    error
	Beginning Beginning

	mu     sync.Mutex
	things map[resource.Thing]Owned
	// within has the things by the Path that they are in, in order. Each is replaced, and never changed.
	within map[string][]*Owned
	sets   map[string]Set
	log    *statedir.Log[ownedLine] // opened on the first line
	// isBegun means that the file has the Beginning, and isDirty that the file is to be written anew.
	isBegun, isDirty bool
}

// Register reads the record, once.
func (j *Journal) Register() (*Register, error) {
	j.owned.once.Do(func() { j.owned.register, j.owned.err = j.readRegister() })
	return j.owned.register, j.owned.err
}

// lazyRegister is a Register that a run without changes may never need.
type lazyRegister struct {
	once     sync.Once
	register *Register
	err      error
}

// RegisterStamp changes whenever the record's file does. It is empty if there is none.
func (j *Journal) RegisterStamp() string {
	info, err := os.Stat(j.dir.Path(statedir.Owned))
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

func newRegister(j *Journal) *Register {
	return &Register{journal: j, things: map[resource.Thing]Owned{}, within: map[string][]*Owned{}, sets: map[string]Set{}}
}

func (j *Journal) readRegister() (*Register, error) {
	r := newRegister(j)
	torn, err := statedir.ReadLines(j.dir.Path(statedir.Owned), r.apply)
	switch {
	case errors.Is(err, statedir.ErrDamaged):
		r.Damage = err
	case unlessMissing(err) != nil:
		return nil, fmt.Errorf("read the record of what is owned: %w", err)
	}
	if !r.isBegun {
		r.Beginning = j.beginning()
	}
	r.isDirty = torn || r.Damage != nil
	return r, r.Flush()
}

// beginning is that of a record which this run starts.
func (j *Journal) beginning() Beginning {
	b := Beginning{Run: cmp.Or(j.runID, newRunID())}
	entries, _ := os.ReadDir(j.dir.Path(statedir.Runs)) // what cannot be read proves nothing
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return strings.HasSuffix(e.Name(), quietSuffix) || e.Name() >= b.Run
	})
	b.IsLate = len(entries) > 0
	if b.IsLate && len(entries) < keptRuns {
		b.First = strings.TrimSuffix(entries[0].Name(), recordSuffix)
	}
	return b
}

// EarlierRuns returns the runs that changed the machine before the record began, the oldest first, and
// reports whether those are all that there were.
func (r *Register) EarlierRuns() (runs []Run, isWhole bool, err error) {
	if !r.Beginning.IsLate {
		return nil, true, nil
	}
	runs, err = r.journal.readRuns(func(id string) bool { return id < r.Beginning.Run })
	runs = slices.DeleteFunc(runs, func(run Run) bool { return run.Quiet })
	slices.Reverse(runs)
	isDamaged := slices.ContainsFunc(runs, func(run Run) bool { return run.Damage != nil })
	return runs, len(runs) > 0 && runs[0].ID == r.Beginning.First && !isDamaged, err
}

func (r *Register) apply(line ownedLine) {
	if line.Beginning != nil {
		r.Beginning = *line.Beginning
		r.isBegun = true
	}
	if line.Set != nil {
		r.sets[line.Set.Name] = *line.Set
	}
	delete(r.sets, line.Ended)
	if line.Owned != nil {
		o := line.Owned.renamed(statedir.LoadName)
		r.things[o.Thing] = o
		r.setWithin(o.Thing, &o)
	}
	if line.Forgotten != nil {
		thing := renamedThing(*line.Forgotten, statedir.LoadName)
		delete(r.things, thing)
		r.setWithin(thing)
	}
}

// setWithin replaces what within has of a thing, by one record or none.
func (r *Register) setWithin(thing resource.Thing, with ...*Owned) {
	if thing.Path == "" {
		return
	}
	from, isThere := slices.BinarySearchFunc(r.within[thing.Path], thing, func(o *Owned, t resource.Thing) int { return compareThings(o.Thing, t) })
	to := from
	if isThere {
		to++
	}
	r.within[thing.Path] = slices.Replace(r.within[thing.Path], from, to, with...)
}

// add needs the lock. The line survives our own death, and after Sync a power cut.
func (r *Register) add(line ownedLine) (err error) {
	if !r.isBegun {
		line.Beginning = new(r.Beginning)
	}
	if r.journal.lock != nil {
		if r.log == nil {
			r.log, err = statedir.OpenDurableLog[ownedLine](r.journal.dir.Path(statedir.Owned))
		}
		if err == nil {
			err = r.log.Add(line)
		}
		if err != nil {
			return fmt.Errorf("record what is owned: %w", err)
		}
		r.isDirty = true
	}
	r.apply(line)
	return nil
}

// Sync has all that was added reach the disk.
func (r *Register) Sync() error {
	r.mu.Lock()
	log := r.log
	r.mu.Unlock()
	if log == nil {
		return nil
	}
	return log.Sync() // outside the lock, so that neighbours share one flush
}

// Flush writes the record in its shortest form, if anything has been added.
func (r *Register) Flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isDirty || r.journal.lock == nil {
		return nil
	}
	if r.log != nil {
		_ = r.log.Close() // what it holds is written anew below
		r.log = nil
	}
	return r.write(r.journal.dir)
}

func (r *Register) write(dir statedir.Dir) error {
	lines := []ownedLine{{Beginning: &r.Beginning}}
	for _, name := range slices.Sorted(maps.Keys(r.sets)) {
		lines = append(lines, ownedLine{Set: new(r.sets[name])})
	}
	for _, thing := range slices.SortedFunc(maps.Keys(r.things), compareThings) {
		lines = append(lines, lineOf(r.things[thing]))
	}
	if err := statedir.ReplaceLines(dir, dir.Path(statedir.Owned), lines); err != nil {
		return fmt.Errorf("record what is owned: %w", err)
	}
	r.isBegun = true
	r.isDirty = false
	return nil
}

func compareThings(a, b resource.Thing) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Path, b.Path), cmp.Compare(a.User, b.User), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
}

// Get returns what is kept of a thing.
func (r *Register) Get(thing resource.Thing) (Owned, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o, ok := r.things[thing]
	return o.clone(), ok
}

// All returns what is kept of every thing, by kind and name.
func (r *Register) All() []Owned {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sorted(slices.Collect(maps.Keys(r.things)))
}

// Within returns the things that are in a path, such as the lines of a file. They must only be read.
func (r *Register) Within(path string) []*Owned {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.within[path])
}

func (r *Register) sorted(things []resource.Thing) (all []Owned) {
	slices.SortFunc(things, compareThings)
	for _, thing := range things {
		all = append(all, r.things[thing].clone())
	}
	return all
}

// Put records a thing, unless the record has it just so.
func (r *Register) Put(o Owned) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if have, ok := r.things[o.Thing]; ok && reflect.DeepEqual(have, o) {
		return nil
	}
	return r.add(lineOf(o.clone()))
}

// Forget drops a thing.
func (r *Register) Forget(thing resource.Thing) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, ok := r.things[thing]; !ok {
		return nil
	}
	return r.add(ownedLine{Forgotten: new(renamedThing(thing, statedir.StoreName))})
}

// Release ends a set's hold on a thing, and drops the thing if that was the last.
func (r *Register) Release(o Owned, set string) error {
	o = o.clone()
	o.Release(set)
	if len(o.Holds) == 0 {
		return r.Forget(o.Thing)
	}
	return r.Put(o)
}

// Sets returns the sets of states, by name.
func (r *Register) Sets() map[string]Set {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.sets)
}

// PutSet records a set, unless the record has it just so.
func (r *Register) PutSet(s Set) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if have, ok := r.sets[s.Name]; ok && reflect.DeepEqual(have, s) {
		return nil
	}
	return r.add(ownedLine{Set: &s})
}

// EndSet drops a set, and gives its holds to the heir. With "" they end.
func (r *Register) EndSet(name, heir string) error {
	for _, o := range r.All() {
		var err error
		switch hold := o.HoldOf(name); {
		case hold == nil:
		case heir == "" || o.HoldOf(heir) != nil:
			err = r.Release(o, name)
		default:
			hold.Set = heir
			err = r.Put(o)
		}
		if err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.add(ownedLine{Ended: name})
}

// followOwned notes what a change of trueup's own has made of a path, be it an edit, a rollback or an undo.
func (j *Journal) followOwned(was, after Snapshot) error {
	if j.isRepair { // it leaves the path as the last run did
		return nil
	}
	r, err := j.Register()
	if err != nil {
		return err
	}
	o, ok := r.Get(resource.Path.Named(filepath.Join(cmp.Or(after.Within, filepath.Dir(after.Path)), filepath.Base(after.Path))))
	if !ok {
		return nil
	}
	if !after.Same(was) && (o.Next != nil || o.Left.Fits(was)) && !was.AttrsOnly && !after.AttrsOnly {
		o.Left = after.Outline()
	}
	o.Next = nil
	return r.Put(o)
}

// originals returns the digests of the backups that a later run may have to put back.
func (r *Register) originals() map[string]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	needed := map[string]bool{}
	for _, o := range r.things {
		if o.Before != nil && o.Way == resource.PutBack && !o.Disowned && !o.AttrsOnly {
			needed[o.Before.Digest] = true
		}
	}
	return needed
}

// RecordPruned notes in the run's record what it has taken back, for an undo to own again.
func (j *Journal) RecordPruned(o Owned) error {
	if j.lock == nil {
		return nil
	}
	if _, err := j.note(recordLine{Pruned: lineOf(o).Owned}, recordSuffix); err != nil {
		return fmt.Errorf("record the run: %w", err)
	}
	return nil
}
