package journal

import (
	"cmp"
	"encoding/json"
	"slices"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

// Owned is all that is kept of one real thing. It is a stored format. Most of it is as in resource.Holding and resource.Held.
type Owned struct {
	Thing resource.Thing  `json:"thing"`
	Words string          `json:"words,omitempty"`
	Way   resource.Way    `json:"way"`
	Why   string          `json:"why,omitempty"`
	By    string          `json:"by,omitempty"`
	Terms json.RawMessage `json:"terms,omitempty"`
	// Written is the path as its block has it, if the real one in Thing is another.
	Written   string `json:"written,omitempty"`
	Part      bool   `json:"part,omitempty"`
	IsEdit    bool   `json:"edit,omitempty"`
	AttrsOnly bool   `json:"attrs_only,omitempty"`
	Sensitive bool   `json:"sensitive,omitempty"`

	Provenance resource.Provenance `json:"provenance"`
	Was        json.RawMessage     `json:"was,omitempty"`
	Mark       json.RawMessage     `json:"mark,omitempty"`
	// Before is how a path was found. Left is how trueup has last left it, and Next how a change that has not
	// been seen to end was to leave it. Stamp is its ctime when it was last seen to be as declared.
	Before *Snapshot `json:"before,omitempty"`
	Left   *Outline  `json:"left,omitempty"`
	Next   *Outline  `json:"next,omitempty"`
	Stamp  int64     `json:"stamp,omitempty"`

	// Holds has one for each set of states. A directory that was only made to hold another path has none.
	Holds []Hold `json:"holds,omitempty"`
	// IsCovered means that its file has since been declared whole.
	IsCovered bool `json:"covered,omitempty"`
	// Disowned means that no set is ever to take it back, and Going that one has begun to.
	Disowned bool `json:"disowned,omitempty"`
	Going    bool `json:"going,omitempty"`
}

// Outline is enough of a path to tell whether somebody else has changed it.
type Outline struct {
	Kind   host.Kind `json:"kind"`
	Target string    `json:"target,omitempty"`
	// Digest is empty if the content is not known.
	Digest string `json:"sha256,omitempty"`
}

// Outline returns the outline of the snapshot's path.
func (s Snapshot) Outline() *Outline {
	return &Outline{Kind: s.Kind, Target: s.Target, Digest: s.Digest}
}

// Fits reports whether a path is as the outline, which may be nil, has it.
func (o *Outline) Fits(s Snapshot) bool {
	return o != nil && o.Kind == s.Kind && o.Target == s.Target && (o.Digest == "" || s.AttrsOnly || o.Digest == s.Digest)
}

// Hold is one set's hold on a thing.
type Hold struct {
	Set string `json:"set"`
	// Address is that of the block which last declared it, and File and Line its place. Order is the block's
	// position in that run, and Rank the thing's among those of the block.
	Address string `json:"address"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Order   int    `json:"order"`
	Rank    int    `json:"rank,omitempty"`
	Keep    bool   `json:"keep,omitempty"`
	// Watchers are those that a change of it was owed to.
	Watchers []Watcher `json:"watchers,omitempty"`

	// Dropped is the id of the first run that found it no longer declared.
	Dropped string `json:"dropped,omitempty"`
	// Doubt says why that may have been a mistake, if it may.
	Doubt string `json:"doubt,omitempty"`
	// Said means that the user has been told why it stays, and needs no telling again.
	Said bool `json:"said,omitempty"`
}

// HoldOf returns a set's hold, or nil.
func (o *Owned) HoldOf(set string) *Hold {
	i := slices.IndexFunc(o.Holds, func(h Hold) bool { return h.Set == set })
	if i < 0 {
		return nil
	}
	return &o.Holds[i]
}

// Release ends a set's hold.
func (o *Owned) Release(set string) {
	o.Holds = slices.DeleteFunc(o.Holds, func(h Hold) bool { return h.Set == set })
}

// Name words the thing for the user.
func (o *Owned) Name() string { return cmp.Or(o.Words, o.Thing.String()) }

// IsPath reports whether the thing is a whole path.
func (o *Owned) IsPath() bool { return o.Thing.Kind == resource.Path }

// clone returns a copy whose fields and holds can be set without harm to o.
func (o Owned) clone() Owned {
	o.Holds = slices.Clone(o.Holds)
	return o
}

func (o Owned) renamed(by func(string) string) Owned {
	o.Thing = renamedThing(o.Thing, by)
	o.Written = by(o.Written)
	return o
}

func renamedThing(t resource.Thing, by func(string) string) resource.Thing {
	t.Name = by(t.Name)
	t.Path = by(t.Path)
	return t
}

// Set is what is kept of a set of states as a whole. It is a stored format.
type Set struct {
	// Name is the one that the states give themselves, or else their place, which has a slash in it.
	Name string `json:"name"`
	// Facts are what its last run has read of the machine, by the expression, and Groups the host's in that run.
	Facts  map[string]json.RawMessage `json:"facts,omitempty"`
	Groups []string                   `json:"groups,omitempty"`
	// IsListed means that an inventory had the host by name.
	IsListed bool `json:"listed,omitempty"`
}

// Beginning says how the record stands to the history. It is a stored format.
type Beginning struct {
	// Run is the id of the run that began the record.
	Run string `json:"run"`
	// IsLate means that earlier runs have changed the machine. First is the id of the first, unless that had been trimmed.
	IsLate bool   `json:"late,omitempty"`
	First  string `json:"first,omitempty"`
}

// ownedLine is one line of the record. Each field that is set takes the place of what earlier lines have said of it.
type ownedLine struct {
	Beginning *Beginning `json:"beginning,omitempty"`
	Set       *Set       `json:"set,omitempty"`
	Owned     *Owned     `json:"owned,omitempty"`
	// Forgotten is a thing to drop, and Ended the name of such a set.
	Forgotten *resource.Thing `json:"forgotten,omitempty"`
	Ended     string          `json:"ended,omitempty"`
}

func lineOf(o Owned) ownedLine { return ownedLine{Owned: new(o.renamed(statedir.StoreName))} }
