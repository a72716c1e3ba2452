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
	// banned has the versions that a negative priority rules out.
	banned []string
	// repositories has those that offer each version.
	repositories map[string][]string
}

// with returns the offer with one more version. The newest is the candidate, until a solver has been asked.
func (o offer) with(version, repository string, compare func(a, b string) int) offer {
	o = o.from(version, repository)
	if o.candidate == "" || compare(version, o.candidate) > 0 {
		o.candidate = version
	}
	return o
}

func (o offer) from(version, repository string) offer {
	if o.repositories == nil {
		o.repositories = map[string][]string{}
	}
	if o.repositories[version] == nil {
		o.versions = append(o.versions, version)
	}
	o.repositories[version] = append(o.repositories[version], repository)
	return o
}

type offerKey struct {
	name  string
	scope Scope
}

func (m *Manager) forgetIndexes() {
	m.offered = map[offerKey]offer{}
	m.simulated = map[string]simulation{}
	m.pending = nil
}

// checkIndexStamp forgets what was read from indexes that have changed since.
func (m *Manager) checkIndexStamp() {
	files := m.watched()
	if now, _ := stamp(slices.Concat(files.indexes, files.sources)); now != m.indexStamp {
		m.indexStamp = now
		m.forgetIndexes()
	}
}

func (m *Manager) offer(ctx context.Context, name string, declared Declared) (offer, error) {
	return m.offerIn(ctx, name, Scope{}, declared)
}

// offerIn looks a name up in the indexes. Since that costs a process, every declared name is looked
// up along with it.
func (m *Manager) offerIn(ctx context.Context, name string, scope Scope, declared Declared) (offer, error) {
	m.checkIndexStamp()
	if found, ok := m.offered[offerKey{name, scope}]; ok {
		return found, nil
	}
	names := slices.AppendSeq([]string{name}, maps.Keys(declared.Present))
	names = slices.DeleteFunc(names, func(n string) bool {
		_, isKnown := m.offered[offerKey{n, scope}]
		return isKnown || CheckName(n) != nil || IsGroup(n)
	})
	slices.Sort(names)
	found, err := m.offers(ctx, slices.Compact(names), scope)
	if isUnavailable(err) {
		return offer{}, err
	}
	if err != nil {
		return offer{}, fmt.Errorf("look %s up in the package indexes: %w", name, err)
	}
	for _, n := range names {
		m.offered[offerKey{n, scope}] = found[n]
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

// markStale wraps err in errStaleIndexes if it holds any of the words with which the manager reports a
// package that is no longer there.
func markStale(err error, words ...string) error {
	if err != nil && slices.ContainsFunc(words, func(each string) bool { return strings.Contains(err.Error(), each) }) {
		return fmt.Errorf("%w: %w", errStaleIndexes, err)
	}
	return err
}

// Refresh refreshes the indexes after a change of repositories. A repository that fails is only noted.
func (m *Manager) Refresh(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.refreshIfPossible(ctx)
}
