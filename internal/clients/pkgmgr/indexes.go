package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
)

// maxIndexAge is how old the indexes may be when something is to be installed.
const maxIndexAge = 24 * time.Hour

// errStaleIndexes marks a failure that new indexes may cure.
var errStaleIndexes = errors.New("a download failed")

// offer is what the indexes have under a name.
type offer struct {
	candidate string // the version that the manager would choose
	versions  []string
	providers []string // of a virtual package
}

// with returns the offer with one more version. The newest is the candidate.
func (o offer) with(version string, compare func(a, b string) int) offer {
	o.versions = append(o.versions, version)
	if o.candidate == "" || compare(version, o.candidate) > 0 {
		o.candidate = version
	}
	return o
}

func (m *Manager) forgetIndexes() {
	m.offered = map[string]offer{}
	m.simulated = map[string]simulation{}
}

// offer looks a name up in the indexes. Since that costs a process, every declared name is looked
// up along with it.
func (m *Manager) offer(ctx context.Context, name string, declared Declared) (offer, error) {
	files := m.watched()
	if now, _ := stamp(slices.Concat(files.indexes, files.sources)); now != m.indexStamp {
		m.indexStamp = now
		m.forgetIndexes()
	}
	if found, ok := m.offered[name]; ok {
		return found, nil
	}
	names := slices.AppendSeq([]string{name}, maps.Keys(declared.Present))
	names = slices.DeleteFunc(names, func(n string) bool { return CheckName(n) != nil })
	slices.Sort(names)
	found, err := m.offers(ctx, slices.Compact(names))
	if err != nil {
		return offer{}, fmt.Errorf("look %s up in the package indexes: %w", name, err)
	}
	for _, n := range names {
		m.offered[n] = found[n]
	}
	return found[name], nil
}

// fresh reports whether this run has refreshed the indexes since the repositories last changed.
func (m *Manager) fresh() bool {
	now, _ := stamp(m.watched().sources)
	return m.refreshedFor != nil && *m.refreshedFor == now
}

// outdated reports whether the indexes are missing, old, or older than the list of repositories.
func (m *Manager) outdated() bool {
	files := m.watched()
	_, refreshed := stamp(files.indexes)
	_, edited := stamp(files.sources)
	return !refreshed.After(edited) || time.Since(refreshed) > maxIndexAge
}

// refreshOnce refreshes the indexes unless they are fresh, and returns how that went.
func (m *Manager) refreshOnce(ctx context.Context) error {
	if m.fresh() && m.refreshErr == nil {
		return nil
	}
	event.Note(ctx, "refreshing the package indexes")
	now, _ := stamp(m.watched().sources)
	err := m.refresh(ctx)
	m.forgetIndexes()
	if errors.Is(err, host.ErrStopped) || ctx.Err() != nil {
		return err
	}
	m.refreshedFor = &now
	m.refreshErr = nil
	if err != nil {
		m.refreshErr = fmt.Errorf("refresh the package indexes: %w", err)
	}
	return m.refreshErr
}

// refreshIfPossible refreshes the indexes. If the repositories fail, that is only noted, since the
// indexes on disk may still serve.
func (m *Manager) refreshIfPossible(ctx context.Context) error {
	err := m.refreshOnce(ctx)
	if err != nil && errors.Is(err, m.refreshErr) {
		noteFailure(ctx, "going on with the indexes as they are", err)
		return nil
	}
	return err
}

// markStale wraps err in errStaleIndexes if it holds the words with which the manager reports a
// failed download.
func markStale(err error, words string) error {
	if err != nil && strings.Contains(err.Error(), words) {
		return fmt.Errorf("%w: %w", errStaleIndexes, err)
	}
	return err
}
