package journal

import (
	"encoding/json"
	"slices"

	"trueup/internal/statedir"
)

// These types have the same fields without the JSON methods, so that those can call json without recursing.
type (
	plainSnapshot Snapshot
	plainEntry    entry
)

func (s plainSnapshot) renamed(by func(string) string) plainSnapshot {
	s.Path = by(s.Path)
	s.Target = by(s.Target)
	s.Within = by(s.Within)
	return s
}

// MarshalJSON keeps every byte of its names.
func (s Snapshot) MarshalJSON() ([]byte, error) {
	return json.Marshal(plainSnapshot(s).renamed(statedir.StoreName))
}

// UnmarshalJSON undoes MarshalJSON.
func (s *Snapshot) UnmarshalJSON(data []byte) error {
	var stored plainSnapshot
	err := json.Unmarshal(data, &stored)
	*s = Snapshot(stored.renamed(statedir.LoadName))
	return err
}

func (e plainEntry) renamed(by func(string) string) plainEntry {
	e.Temporary = by(e.Temporary)
	e.Cleared = by(e.Cleared)
	for _, names := range []*[]string{&e.Altered, &e.Secret, &e.Public} {
		*names = slices.Clone(*names)
		for i, name := range *names {
			(*names)[i] = by(name)
		}
	}
	return e
}

func (e entry) MarshalJSON() ([]byte, error) {
	return json.Marshal(plainEntry(e).renamed(statedir.StoreName))
}

func (e *entry) UnmarshalJSON(data []byte) error {
	var stored plainEntry
	err := json.Unmarshal(data, &stored)
	*e = entry(stored.renamed(statedir.LoadName))
	return err
}
