package states

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/unpack"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// archiveMemo lists an archive, so that it need not be fetched to be compared. It is a stored format.
type archiveMemo struct {
	Identity string         `json:"identity"`
	Entries  []unpack.Entry `json:"entries"`
	// Digest is the checksum of the archive itself.
	Digest string `json:"digest,omitempty"`
	// Extracted is the Digest of the archive that was last extracted whole, by one that goes by names.
	Extracted string `json:"extracted,omitempty"`
	// Leftovers are the entries of earlier archives that are yet to be removed.
	Leftovers []unpack.Entry `json:"leftovers,omitempty"`
	// Checked holds the ctime of each file that was found right. While that is unchanged, the file is not hashed.
	// It has 0 for a file that was extracted, and that another resource has changed since.
	Checked map[string]int64 `json:"checked,omitempty"`
	// Replaced has the SHA-256 of each file that another resource had changed when this archive replaced it.
	Replaced map[string]string `json:"replaced,omitempty"`
	// Found has the directories that were there before an archive needed them. It is nil if that was not noted.
	Found []string `json:"found"`
	// Exact means that the names were listed with their bytes, and with Windows' backslashes as separators.
	Exact bool `json:"exact,omitempty"`
}

// hasMangledNames reports whether the archive must be listed again for the sake of its names.
func (m archiveMemo) hasMangledNames() bool {
	return !m.Exact && slices.ContainsFunc(m.Entries, func(e unpack.Entry) bool { return strings.ContainsAny(e.Path, "\\\ufffd") })
}

// followedBy returns the memo of another listing. What only the old one has is left over.
func (m archiveMemo) followedBy(entries []unpack.Entry, digest string) archiveMemo {
	listed := map[string]unpack.Entry{}
	for _, e := range entries {
		listed[e.Path] = e
	}
	next := archiveMemo{Exact: true, Entries: entries, Digest: digest, Replaced: map[string]string{}}
	next.Leftovers = slices.DeleteFunc(slices.Concat(m.Leftovers, m.Entries), func(e unpack.Entry) bool { return listed[e.Path].Kind == e.Kind })
	if digest != m.Digest {
		return next
	}
	// The same archive, from another place or with other globs, is no new one.
	maps.Copy(next.Replaced, m.Replaced)
	next.Checked = map[string]int64{}
	for _, e := range m.Entries {
		if ctime, extracted := m.Checked[e.Path]; extracted && listed[e.Path].SameFile(e) {
			next.Checked[e.Path] = ctime
		}
	}
	return next
}

// withRoot puts the directory that is extracted into before the entries.
func withRoot(entries []unpack.Entry) []unpack.Entry {
	return slices.Concat([]unpack.Entry{{Path: ".", Kind: host.Directory, Mode: host.DefaultDirMode}}, entries)
}

// foundAmong returns the directories of a new listing that are there although no archive has made them,
// and those that are known as such already.
func (m archiveMemo) foundAmong(h *host.Reader, root string, entries []unpack.Entry) []string {
	found := []string{}
	made := m.maker(h, root)
	seen := map[string]bool{}
	for _, e := range slices.Concat(withRoot(entries), m.Entries, m.Leftovers) {
		if e.Kind != host.Directory || seen[e.Path] {
			continue
		}
		seen[e.Path] = true
		if have, err := h.Stat(filepath.Join(root, e.Path)); (err != nil || isDirOrLink(have)) && !made(e.Path) {
			found = append(found, e.Path)
		}
	}
	return found
}

func isDirOrLink(have host.Info) bool {
	return have.Kind == host.Directory || have.Kind == host.Symlink
}

// maker returns a function that reports whether an archive of this memo has made a directory. Where
// that was not noted, it has if the directory holds nothing else.
func (m archiveMemo) maker(h *host.Reader, root string) func(dir string) bool {
	listed := map[string]bool{}
	for _, e := range slices.Concat(m.Entries, m.Leftovers) {
		listed[e.Path] = true
		listed["."] = true
	}
	found := map[string]bool{}
	for _, dir := range m.Found {
		found[dir] = true
	}
	return func(dir string) bool {
		switch {
		case !listed[dir] || found[dir] || resource.IsSystemDir(filepath.Join(root, dir)):
			return false
		case m.Found != nil:
			return true
		}
		names, err := h.List(filepath.Join(root, dir))
		return err == nil && !slices.ContainsFunc(names, func(name string) bool { return !listed[path.Join(dir, name)] })
	}
}
