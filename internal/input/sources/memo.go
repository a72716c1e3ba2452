package sources

import (
	"errors"
	"path/filepath"
	"slices"

	"trueup/internal/statedir"
)

// maxUnfinished bounds the revisions that are kept of a source that goes on failing.
const maxUnfinished = 10

// memo has what the revisions of a source have done to this machine. It is a stored format.
type memo struct {
	statedir.Header
	// Good last applied well, and RolledBack was last rolled back.
	Good       string `json:"good,omitempty"`
	RolledBack string `json:"rolled_back,omitempty"`
	// Unfinished are those since Good that may have changed the machine and were not rolled back, the latest last.
	Unfinished []string `json:"unfinished,omitempty"`
}

// standIn returns the revision to use in place of the source's, and why it is that one. An older
// one would take back what this one has done, such as the removal of a key.
func (m memo) standIn() (revision, why string) {
	if len(m.Unfinished) > 0 {
		return m.Unfinished[len(m.Unfinished)-1], "last changed this machine"
	}
	return m.Good, "last applied well"
}

func (m *memo) forget(revision string) {
	m.Unfinished = slices.DeleteFunc(m.Unfinished, func(other string) bool { return other == revision })
}

func (m *memo) addUnfinished(revision string) {
	m.forget(revision)
	m.Unfinished = append(m.Unfinished, revision)
	m.Unfinished = m.Unfinished[max(len(m.Unfinished)-maxUnfinished, 0):]
}

func (s *Store) memoPath(c *checkout) string { return filepath.Join(s.Dir, c.key(), "memo.json") }

// readMemo takes a damaged memo for none. No revision then stands in, until one has been applied.
func (s *Store) readMemo(c *checkout) (memo, error) {
	var m memo
	_, err := statedir.Read(s.memoPath(c), &m)
	if errors.Is(err, statedir.ErrDamaged) {
		return memo{}, nil
	}
	return m, err
}

// update changes a source's memo as it is now, since another run may have written it meanwhile.
func (s *Store) update(c *checkout, change func(*memo)) error {
	m, err := s.readMemo(c)
	if err != nil {
		return err
	}
	change(&m)
	s.mu.Lock()
	c.memo = m
	s.mu.Unlock()
	return statedir.Write(s.memoPath(c), &m)
}

// Begin remembers that the revisions in use are about to change the machine. It comes first, so that
// this holds for a run that is killed.
func (s *Store) Begin() (err error) {
	for _, c := range s.inUse() {
		err = errors.Join(err, s.update(c, func(m *memo) {
			current, _ := m.standIn()
			c.isNew = current != c.Revision
			if c.isNew {
				m.addUnfinished(c.Revision)
			}
		}))
	}
	return err
}

// Applied remembers that the revisions in use have applied well.
func (s *Store) Applied() (err error) {
	for _, c := range s.inUse() {
		err = errors.Join(err, s.update(c, func(m *memo) {
			m.Good = c.Revision
			m.Unfinished = nil
			if m.RolledBack == c.Revision {
				m.RolledBack = ""
			}
		}))
	}
	return err
}

// RolledBack remembers that a run has ended in a rollback, and that the new revisions in it are to be avoided.
func (s *Store) RolledBack() (err error) {
	used := s.inUse()
	anyIsNew := slices.ContainsFunc(used, func(c *checkout) bool { return c.isNew })
	for i, c := range used {
		if c.Stale != "" || (anyIsNew && !c.isNew) {
			continue
		}
		err = errors.Join(err, s.update(c, func(m *memo) {
			if c.Revision == m.Good && !c.isNew {
				return
			}
			m.forget(c.Revision)
			// A module with no other revision is new because the root names it, and that is the one to blame.
			if other, _ := m.standIn(); c.Revision != m.Good && (i == 0 || other != "") {
				m.RolledBack = c.Revision
			}
		}))
	}
	return err
}
