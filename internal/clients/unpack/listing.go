package unpack

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

const (
	maxMembers = 1_000_000
	maxLinks   = 40
)

// Options choose what to take from an archive.
type Options struct {
	// Name is the archive's own. If it is one such as tool.gz, the archive may be just the file tool.
	Name string
	// Strip is how many leading names are dropped from each path.
	Strip int
	// Include holds globs of paths, after stripping. One that names a directory takes all in it.
	Include []string
	// Exclude holds globs of paths to leave out, as for Excludes.
	Exclude []string
	// MaxSize bounds the bytes that the whole archive expands to.
	MaxSize int64
	// AsPacked keeps every bit of the modes, lists the owners, and lets a symlink lead anywhere. Nothing is ever put through one.
	AsPacked bool
}

// Entry is something that an archive puts in its destination. Its JSON is a stored format.
type Entry struct {
	Path   string    `json:"path"`
	Kind   host.Kind `json:"kind"`
	Mode   uint32    `json:"mode,omitempty"`
	Size   int64     `json:"size,omitempty"`
	SHA256 string    `json:"sha256,omitempty"`
	Target string    `json:"target,omitempty"`
	// Member is the position in the archive of a file's bytes. Hard links share one.
	Member int `json:"member,omitempty"`
	// Time is when a file was last written. It is zero if the archive does not say.
	Time time.Time `json:"time,omitzero"`
	// Owner is set only with AsPacked, and if the archive has one for the entry.
	Owner *Owner `json:"owner,omitempty"`
}

// Owner is whose an entry was when it was packed. The names may be empty.
type Owner struct {
	User  string `json:"user,omitempty"`
	Group string `json:"group,omitempty"`
	UID   int    `json:"uid,omitempty"`
	GID   int    `json:"gid,omitempty"`
}

// plainEntry has the same fields without the JSON methods.
type plainEntry Entry

// MarshalJSON keeps every byte of its names.
func (e Entry) MarshalJSON() ([]byte, error) {
	e.Path = statedir.StoreName(e.Path)
	e.Target = statedir.StoreName(e.Target)
	return json.Marshal(plainEntry(e))
}

// UnmarshalJSON undoes MarshalJSON.
func (e *Entry) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*plainEntry)(e))
	e.Path = statedir.LoadName(e.Path)
	e.Target = statedir.LoadName(e.Target)
	return err
}

// SameFile reports whether two entries put the same thing in the same place, whatever its time.
func (e Entry) SameFile(other Entry) bool {
	e.Time = other.Time
	e.Owner = other.Owner
	return e == other
}

// List reads a whole archive, and returns its entries, each directory before what it holds.
func List(ctx context.Context, archive *host.Content, opts Options) ([]Entry, error) {
	l := lister{Options: opts, byName: map[string]Entry{}, chosen: map[string]Entry{}, used: map[string]bool{}}
	err := each(archive, loneName(opts.Name), func(m member) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return l.add(m)
	})
	if err != nil {
		return nil, err
	}
	for _, glob := range opts.Include {
		if !l.used[glob] {
			return nil, fmt.Errorf("nothing in it matches %q, once %d leading names are stripped", glob, opts.Strip)
		}
	}
	if len(l.chosen) == 0 {
		return nil, fmt.Errorf("it holds nothing, once %d leading names are stripped", opts.Strip)
	}
	// The names are collected first, since checkPlace adds to the map.
	for _, name := range slices.Collect(maps.Keys(l.chosen)) {
		if err := l.checkPlace(l.chosen[name]); err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(l.chosen), func(a, b Entry) int { return strings.Compare(a.Path, b.Path) }), nil
}

// lister gathers the entries of one archive.
type lister struct {
	Options
	byName  map[string]Entry // every member, by its name in the archive
	chosen  map[string]Entry // the entries to take, by their path in the destination
	used    map[string]bool  // the globs of Include that have matched
	members int
	size    int64
}

func (l *lister) add(m member) error {
	l.members++
	if l.members > maxMembers {
		return fmt.Errorf("it has more than %d entries", maxMembers)
	}
	if path.IsAbs(m.name) || slices.Contains(strings.Split(m.name, "/"), "..") {
		return fmt.Errorf("its entry %q would land outside the destination", m.name)
	}
	e, err := l.describe(m)
	if err != nil {
		return err
	}
	l.size += e.Size
	if l.size > l.MaxSize {
		return fmt.Errorf("it expands to more than %s; if that is right, raise max_size", resource.Size(l.MaxSize))
	}
	l.byName[path.Clean(m.name)] = e

	// As in tar, a leading "." counts as a name.
	names := strings.FieldsFunc(m.name, func(c rune) bool { return c == '/' })
	e.Path = path.Join(names[min(l.Strip, len(names)):]...)
	if e.Path == "" || e.Path == "." || !l.includes(e.Path) || Excludes(l.Exclude, e.Path) {
		return nil
	}
	if e.Kind == host.Special {
		return fmt.Errorf("its entry %q is a %s; leave it out with exclude", m.name, e.Kind)
	}
	l.chosen[e.Path] = e
	return nil
}

// describe returns the entry for a member, without its path. It reads a file to its end, or until the
// archive is over MaxSize.
func (l *lister) describe(m member) (Entry, error) {
	// Nobody but the owner may write to what we install, whatever umask it was packed under.
	e := Entry{Kind: m.kind, Mode: m.mode & 0o755}
	if l.AsPacked {
		e.Mode = m.mode
		e.Owner = m.owner
	}
	switch {
	case m.kind == host.Symlink:
		e.Mode = 0
		e.Target = m.link
	case m.kind == host.File && m.link != "":
		e = l.byName[path.Clean(m.link)]
		if e.Kind != host.File {
			return Entry{}, fmt.Errorf("its entry %q is a hard link to %q, which is not a file in it", m.name, m.link)
		}
	case m.kind == host.File:
		hash := sha256.New()
		size, err := io.Copy(hash, io.LimitReader(m.body, l.MaxSize-l.size+1))
		if err != nil {
			return Entry{}, fmt.Errorf("%s: %w", m.name, err)
		}
		e.Size = size
		e.SHA256 = hex.EncodeToString(hash.Sum(nil))
		e.Member = l.members
		if m.time.Unix() >= 0 && m.time.Year() < 2262 { // beyond that, no file system can say
			e.Time = m.time.UTC()
		}
	}
	return e, nil
}

func (l *lister) includes(name string) bool {
	included := l.Include == nil
	for _, glob := range l.Include {
		if doublestar.MatchUnvalidated(path.Clean(glob)+"/**", name) {
			included = true
			l.used[glob] = true
		}
	}
	return included
}

// checkPlace adds the directories above an entry, and checks that neither it nor its target gets out.
func (l *lister) checkPlace(e Entry) error {
	for dir := path.Dir(e.Path); dir != "."; dir = path.Dir(dir) {
		if above, listed := l.chosen[dir]; !listed {
			l.chosen[dir] = Entry{Path: dir, Kind: host.Directory, Mode: host.DefaultDirMode}
		} else if above.Kind != host.Directory {
			return fmt.Errorf("its entry %q lies within %q, which is a %s", e.Path, dir, above.Kind)
		}
	}
	if e.Kind == host.Symlink && !l.AsPacked && l.escapes(e) {
		return fmt.Errorf("its symlink %q leads outside the destination, to %q", e.Path, e.Target)
	}
	return nil
}

// escapes follows a link through the archive's other links, since a/.. need not be where it seems.
func (l *lister) escapes(link Entry) bool {
	at := "."
	names := strings.Split(link.Path, "/")
	for links := 0; len(names) > 0; {
		name := names[0]
		names = names[1:]
		if name == ".." && at == "." {
			return true
		}
		next := l.chosen[path.Join(at, name)]
		if next.Kind != host.Symlink || name == ".." || name == "." || name == "" {
			at = path.Join(at, name)
			continue
		}
		links++
		if links > maxLinks || path.IsAbs(next.Target) {
			return true
		}
		names = append(strings.Split(next.Target, "/"), names...)
	}
	return false
}

// Extract calls write with the bytes of each of the given files, in the order of the archive.
// Entries that are hard links to each other come in one call.
func Extract(archive *host.Content, files []Entry, write func(same []Entry, body io.Reader) error) error {
	wanted := map[int][]Entry{}
	for _, e := range files {
		wanted[e.Member] = append(wanted[e.Member], e)
	}
	position := 0
	return each(archive, "whatever List has called it", func(m member) error {
		position++
		if wanted[position] == nil {
			return nil
		}
		return write(wanted[position], m.body)
	})
}
