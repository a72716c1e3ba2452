package journal

import (
	"cmp"
	"maps"
	"slices"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// Debt is a refresh that one change owes to one watcher.
type Debt struct {
	// Thing is the watcher's real thing, if it has one. The debt is filed under Key, which words that,
	// as in "unit nginx.service", or else is the watcher's address.
	Thing   *resource.Thing `json:"thing,omitempty"`
	Key     string          `json:"key"`
	Watcher string          `json:"watcher"`
	// Fingerprint recognises a watcher without a real thing after it is renamed.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Cause is the address of the resource that changed.
	Cause string `json:"cause"`
	// Via is the argument that drew the edge, and Gate the module call that it was written on.
	Via  string `json:"via"`
	Gate string `json:"gate,omitempty"`
	// OnChanges tells a debt that opens a gate from one that calls for a refresh.
	OnChanges bool     `json:"onchanges,omitempty"`
	Paths     []string `json:"paths,omitempty"`
	// Before is how the paths were, for a watcher that may roll back.
	Before []Snapshot `json:"before,omitempty"`
	// Run is the id of the run that made the change. It is kept along with Before.
	Run string `json:"run,omitempty"`
	// Eased means that the watcher has done what it can without the user's consent.
	Eased bool `json:"eased,omitempty"`

	// Change numbers the change, and Done is when it ended.
	Change int64         `json:"change"`
	Done   *host.Instant `json:"done,omitempty"`

	// Deferred marks a debt in a plan whose cause is deferred.
	Deferred bool `json:"-"`
}

// entry is one line of the journal. Each field that is set is applied to the state.
type entry struct {
	Owe []Debt `json:"owe,omitempty"`
	// Ended says that a change is over: at an instant, or without having altered anything.
	Ended *ended `json:"ended,omitempty"`
	Paid  []paid `json:"paid,omitempty"`
	Eased []paid `json:"eased,omitempty"`
	// Healthy records files that a watcher was last healthy on.
	Healthy *healthy `json:"healthy,omitempty"`
	// Altered lists paths about to change. A watcher that is not owed for it can no longer vouch for them.
	Altered []string `json:"altered,omitempty"`

	Temporary string    `json:"temporary,omitempty"`
	InPlace   *Snapshot `json:"in_place,omitempty"`
	// Cleared ends a Temporary or an InPlace.
	Cleared string `json:"cleared,omitempty"`

	// Attempt takes the place of any other by the same resource, and Settled is the address of one to forget.
	Attempt *Attempt `json:"attempt,omitempty"`
	Settled string   `json:"settled,omitempty"`

	// Secret lists paths that hold a sensitive value, and Public those that no longer do.
	Secret []string `json:"secret,omitempty"`
	Public []string `json:"public,omitempty"`
}

type ended struct {
	Change int64         `json:"change"`
	At     *host.Instant `json:"at,omitempty"`
}

type paid struct {
	Key     string  `json:"key"`
	Changes []int64 `json:"changes"`
	// OnChanges limits the payment to the debts that open a gate.
	OnChanges bool `json:"onchanges,omitempty"`
}

type healthy struct {
	Key   string     `json:"key"`
	Files []Snapshot `json:"files"`
}

// state is what the entries add up to.
type state struct {
	debts      map[string][]*Debt // by key, oldest first
	running    map[int64][]*Debt  // of changes that have not ended
	lastChange int64
	healthy    map[string]map[string]Snapshot // by path, then key
	temporary  map[string]bool
	inPlace    map[string]Snapshot
	secret     map[string]bool
	attempts   map[string]Attempt // by address
}

func newState() *state {
	return &state{
		debts: map[string][]*Debt{}, running: map[int64][]*Debt{}, healthy: map[string]map[string]Snapshot{},
		temporary: map[string]bool{}, inPlace: map[string]Snapshot{}, secret: map[string]bool{},
		attempts: map[string]Attempt{},
	}
}

func (s *state) apply(e entry) {
	for _, path := range e.Altered {
		maps.DeleteFunc(s.healthy[path], func(key string, _ Snapshot) bool {
			return !slices.ContainsFunc(e.Owe, func(d Debt) bool { return d.Key == key && d.Before != nil })
		})
	}
	for _, debt := range e.Owe {
		debt.migrate()
		s.debts[debt.Key] = append(s.debts[debt.Key], &debt)
		s.lastChange = max(s.lastChange, debt.Change)
		if debt.Done == nil {
			s.running[debt.Change] = append(s.running[debt.Change], &debt)
		}
	}
	if e.Ended != nil {
		s.end(*e.Ended)
	}
	for _, p := range e.Paid {
		s.pay(p)
	}
	for _, p := range e.Eased {
		s.ease(p)
	}
	delete(s.attempts, e.Settled)
	if e.Attempt != nil {
		s.attempts[e.Attempt.Address] = *e.Attempt
	}
	if e.Healthy != nil {
		for _, file := range e.Healthy.Files {
			if s.healthy[file.Path] == nil {
				s.healthy[file.Path] = map[string]Snapshot{}
			}
			s.healthy[file.Path][e.Healthy.Key] = file
		}
	}
	if e.Temporary != "" {
		s.temporary[e.Temporary] = true
	}
	if e.InPlace != nil {
		s.inPlace[e.InPlace.Path] = *e.InPlace
	}
	delete(s.temporary, e.Cleared)
	delete(s.inPlace, e.Cleared)
	for _, path := range e.Secret {
		s.secret[path] = true
	}
	for _, path := range e.Public {
		delete(s.secret, path)
	}
}

func (s *state) end(e ended) {
	for _, debt := range s.running[e.Change] {
		debt.Done = e.At
		if e.At == nil {
			s.pay(paid{Key: debt.Key, Changes: []int64{e.Change}})
		}
	}
	delete(s.running, e.Change)
}

func (s *state) pay(p paid) {
	s.debts[p.Key] = slices.DeleteFunc(s.debts[p.Key], p.covers())
	if len(s.debts[p.Key]) == 0 {
		delete(s.debts, p.Key)
	}
}

func (s *state) ease(p paid) {
	covers := p.covers()
	for _, debt := range s.debts[p.Key] {
		debt.Eased = debt.Eased || covers(debt)
	}
}

// covers returns a test of whether the payment is for a debt.
func (p paid) covers() func(*Debt) bool {
	changes := make(map[int64]bool, len(p.Changes))
	for _, change := range p.Changes {
		changes[change] = true
	}
	return func(d *Debt) bool { return changes[d.Change] && (d.OnChanges || !p.OnChanges) }
}

// closeInterrupted dates the changes that a killed run had begun: they ended no later than now.
func (s *state) closeInterrupted() {
	for change := range s.running {
		s.end(ended{Change: change, At: new(host.Now())})
	}
}

// entries returns the fewest entries that give this state. Debts for one cause fold into one, so
// that a refresh which stays owed does not grow with every run.
func (s *state) entries() []entry {
	var all []entry
	for _, key := range slices.Sorted(maps.Keys(s.debts)) {
		all = append(all, entry{Owe: fold(s.debts[key])})
	}
	for _, path := range slices.Sorted(maps.Keys(s.healthy)) {
		for key, file := range s.healthy[path] {
			all = append(all, entry{Healthy: &healthy{key, []Snapshot{file}}})
		}
	}
	for path := range s.temporary {
		all = append(all, entry{Temporary: path})
	}
	for _, file := range s.inPlace {
		all = append(all, entry{InPlace: &file})
	}
	for _, attempt := range s.attempts {
		all = append(all, entry{Attempt: &attempt})
	}
	if len(s.secret) > 0 {
		all = append(all, entry{Secret: slices.Sorted(maps.Keys(s.secret))})
	}
	return all
}

func fold(debts []*Debt) []Debt {
	type identity struct{ watcher, cause, via, gate string }
	var folded []Debt
	index := map[identity]int{}
	files := map[string]Snapshot{}
	for _, file := range Oldest(values(debts)) {
		files[file.Path] = file
	}
	for _, d := range debts {
		id := identity{d.Watcher, d.Cause, d.Via, d.Gate}
		i, seen := index[id]
		if !seen {
			i = len(folded)
			index[id] = len(folded)
			folded = append(folded, *d)
			folded[i].Before = nil
			folded[i].Paths = nil
		}
		into := &folded[i]
		into.Change = d.Change
		into.Done = d.Done
		into.Eased = d.Eased
		into.Fingerprint = cmp.Or(d.Fingerprint, into.Fingerprint)
		into.Paths = append(into.Paths, d.Paths...)
		for _, file := range d.Before {
			if first, ok := files[file.Path]; ok {
				into.Before = append(into.Before, first)
				delete(files, file.Path)
			}
		}
	}
	for i := range folded {
		slices.Sort(folded[i].Paths)
		folded[i].Paths = slices.Compact(folded[i].Paths)
	}
	return folded
}

func values(debts []*Debt) []Debt {
	var copies []Debt
	for _, d := range debts {
		copies = append(copies, *d)
	}
	return copies
}
