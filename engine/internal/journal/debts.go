package journal

import (
	"maps"
	"slices"

	"trueup/internal/host"
)

// Intent is a change that is about to be made.
type Intent struct {
	Debts []Debt
	Paths []string
	// Secret means that the paths will hold a sensitive value.
	Secret bool
}

// Begin records what a change will owe, before it is made. It returns the number to end it with.
func (j *Journal) Begin(in Intent) (int64, error) {
	j.mu.Lock()
	j.state.lastChange++
	change := j.state.lastChange
	e := entry{Owe: slices.Clone(in.Debts)}
	for _, path := range in.Paths {
		if len(j.state.healthy[path]) > 0 {
			e.Altered = append(e.Altered, path)
		}
		if in.Secret && !j.state.secret[path] {
			e.Secret = append(e.Secret, path)
		}
	}
	j.mu.Unlock()
	if len(e.Owe)+len(e.Altered)+len(e.Secret) == 0 {
		return change, nil
	}
	for i := range e.Owe {
		e.Owe[i].Change = change
		if e.Owe[i].Before != nil {
			e.Owe[i].Run = j.runID
		}
	}
	return change, j.write(e, true)
}

// End records when a change was over. A service that starts after that has it already.
func (j *Journal) End(change int64) error { return j.end(change, new(host.Now())) }

// Withdraw cancels the debts of a change that failed without altering anything.
func (j *Journal) Withdraw(change int64) error { return j.end(change, nil) }

func (j *Journal) end(change int64, at *host.Instant) error {
	j.mu.Lock()
	owes := j.state.running[change] != nil
	j.mu.Unlock()
	if !owes {
		return nil
	}
	return j.write(entry{Ended: &ended{change, at}}, false)
}

// Debts returns what is owed under a key, oldest first.
func (j *Journal) Debts(key string) []Debt {
	j.mu.Lock()
	defer j.mu.Unlock()
	return values(j.state.debts[key])
}

// Keys lists the keys that are owed anything.
func (j *Journal) Keys() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Sorted(maps.Keys(j.state.debts))
}

// Pay clears debts. Any that were added since they were read remain.
func (j *Journal) Pay(debts []Debt) error {
	if len(debts) == 0 {
		return nil
	}
	return j.write(entry{Paid: paymentsFor(debts)}, false)
}

func paymentsFor(debts []Debt) (all []paid) {
	for _, d := range debts {
		i := slices.IndexFunc(all, func(p paid) bool { return p.Key == d.Key && p.OnChanges == d.OnChanges })
		if i < 0 {
			i = len(all)
			all = append(all, paid{Key: d.Key, OnChanges: d.OnChanges})
		}
		all[i].Changes = append(all[i].Changes, d.Change)
	}
	return all
}

// Vouch records that the watcher with the given key is healthy on the files of its debts as they
// are now. They are what a later rollback goes back to, even if someone edits them in between.
func (j *Journal) Vouch(key string, debts []Debt) error {
	var targets []Target
	for _, before := range Oldest(debts) {
		targets = append(targets, Target{Path: before.Path, AttrsOnly: before.AttrsOnly})
	}
	if targets == nil {
		return nil
	}
	// Without room for these, the backups of the next change serve: they differ only after an edit by hand.
	if j.CheckRoom(targets) != nil {
		return j.write(entry{Altered: PathsOf(targets)}, false)
	}
	files, err := j.backUp(targets...)
	if err != nil {
		return err
	}
	return j.write(entry{Healthy: &healthy{key, files}}, false)
}

// PathsOf returns the path of each target.
func PathsOf(targets []Target) (paths []string) {
	for _, target := range targets {
		paths = append(paths, target.Path)
	}
	return paths
}

// Ease records that a watcher has done what it can for debts that stay owed, as a reload while a restart waits.
func (j *Journal) Ease(debts []Debt) error { return j.write(entry{Eased: paymentsFor(debts)}, false) }

// LastHealthy returns the files of a watcher's debts as they were when it was last healthy. For a
// file that it never vouched for, that is how it was before the first unpaid change.
func (j *Journal) LastHealthy(key string, debts []Debt) []Snapshot {
	j.mu.Lock()
	defer j.mu.Unlock()
	files := Oldest(debts)
	for i, file := range files {
		if vouched, ok := j.state.healthy[file.Path][key]; ok && (file.AttrsOnly || !vouched.AttrsOnly) {
			files[i] = vouched
		}
	}
	return files
}

// Oldest returns the first snapshot of each path. If that holds only attributes, the content comes
// from the first that holds any.
func Oldest(debts []Debt) []Snapshot {
	var files []Snapshot
	index := map[string]int{}
	for _, d := range debts {
		for _, file := range d.Before {
			if i, seen := index[file.Path]; !seen {
				index[file.Path] = len(files)
				files = append(files, file)
			} else if files[i].AttrsOnly && file.Digest != "" {
				files[i].AttrsOnly = false
				files[i].Digest = file.Digest
			}
		}
	}
	return files
}

// HoldsSecret reports whether we last wrote a sensitive value to path.
func (j *Journal) HoldsSecret(path string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.secret[path]
}

// SecretFiles lists the paths for which HoldsSecret is true.
func (j *Journal) SecretFiles() (paths []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for path, isSecret := range j.state.secret {
		if isSecret {
			paths = append(paths, path)
		}
	}
	return paths
}

// KeepSecret records that the files which held a secret are about to hold it again.
func (j *Journal) KeepSecret(restored []Snapshot) error {
	var paths []string
	for _, file := range restored {
		if file.Secret {
			paths = append(paths, file.Path)
		}
	}
	return j.Classify(paths)
}

// Declassify records that paths no longer hold a sensitive value.
func (j *Journal) Declassify(paths []string) error {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !j.HoldsSecret(path) })
	if len(paths) == 0 {
		return nil
	}
	return j.write(entry{Public: paths}, false)
}

// ForgetHealthy forgets which files each watcher was last healthy on. An image's clones have not run on any.
func (j *Journal) ForgetHealthy() error {
	j.mu.Lock()
	paths := slices.Collect(maps.Keys(j.state.healthy))
	j.mu.Unlock()
	if paths == nil {
		return nil
	}
	return j.write(entry{Altered: paths}, true)
}
