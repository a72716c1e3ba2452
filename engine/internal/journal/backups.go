package journal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"trueup/internal/host"
	"trueup/internal/statedir"
)

// layout is the directory, within the backups and the cache, that has their present format.
const layout = "v1"

// A backup is named by the hash of its content, so equal contents are stored once. A file that is about
// to be removed gets a hard link there, which the removal turns into a move. Any other is copied.

// added is what this run has added to the backups, so that it can give back the room of those that
// turn out not to be needed.
type added struct {
	mu sync.Mutex
	// uses counts, by digest, the snapshots that lead to each.
	uses map[string]int
	// written has the digest that this run has left in each file whose first content it has kept.
	written map[string]string
}

// pending is a file on its way into the backups.
type pending struct {
	*Snapshot
	info    host.Info
	removed bool
	// staged is its link or its copy in the scratch directory. It needs none if it has a Digest.
	staged string
}

func (j *Journal) backupPath(digest string) string {
	return j.dir.Path(statedir.Backups, layout, digest)
}

func (j *Journal) isIntact(digest string) bool {
	found, err := digestOf(os.Open, j.backupPath(digest))
	return err == nil && found == digest
}

// outlineAll returns the snapshots of targets, and those among them whose content needs a backup.
func (j *Journal) outlineAll(targets []Target) (all []Snapshot, files []*pending, _ error) {
	all = make([]Snapshot, len(targets))
	for i, target := range targets {
		s, info, err := j.outline(target)
		if err != nil {
			return nil, nil, fmt.Errorf("back up %s: %w", target.Path, err)
		}
		if s.hasContent() && target.ForUndo {
			s.Digest, s.interim = j.asWritten(target.Path)
		}
		all[i] = s
		if s.hasContent() && !s.interim {
			files = append(files, &pending{Snapshot: &all[i], info: info, removed: target.Removed})
		}
	}
	return all, files, nil
}

// asWritten returns the digest of a file, if it still holds what this run has written.
func (j *Journal) asWritten(path string) (digest string, ok bool) {
	j.added.mu.Lock()
	written := j.added.written[path]
	j.added.mu.Unlock()
	if written == "" {
		return "", false
	}
	if now, err := digestOf(j.reader.Open, path); err != nil || now != written {
		return "", false
	}
	return written, true
}

// noteWritten remembers what a change has made of a file.
func (j *Journal) noteWritten(was, after Snapshot) {
	if was.AttrsOnly || was.Digest == after.Digest {
		return
	}
	j.added.mu.Lock()
	defer j.added.mu.Unlock()
	j.added.written[was.Path] = after.Digest
}

// backUp describes paths, and makes sure that their contents are among the backups. If it cannot keep
// them all, it keeps none.
func (j *Journal) backUp(targets ...Target) ([]Snapshot, error) {
	all, files, err := j.outlineAll(targets)
	if err != nil || files == nil {
		return all, err
	}
	defer func() {
		for _, file := range files {
			if file.staged != "" {
				_ = os.Remove(file.staged) // it is gone if it was put in place, and else the next run removes it
			}
		}
	}()
	if err := j.stage(files); err != nil {
		return nil, err
	}
	return all, j.putInPlace(files)
}

// stage gives each file its digest, and its link or copy in the scratch directory.
func (j *Journal) stage(files []*pending) error {
	scratch, err := j.dir.MakeSubdir(statedir.Scratch)
	if err == nil {
		scratch, err = filepath.EvalSymlinks(scratch)
	}
	if err != nil {
		return fmt.Errorf("back up %s: %w", files[0].Path, err)
	}
	newName := func() string { return filepath.Join(scratch, "backup"+rand.Text()) }
	var copies []*pending
	for _, file := range files {
		if link := newName(); file.removed && j.reader.LinkAside(file.Path, link) == nil {
			file.staged = link
		} else {
			copies = append(copies, file)
		}
	}
	if err := j.checkRoom(copies); err != nil {
		return err
	}
	for _, file := range files {
		switch {
		case file.staged != "":
			file.Digest, err = digestOf(os.Open, file.staged)
		case file.Digest == "":
			file.staged = newName()
			file.Digest, err = j.copyAside(file.Path, file.staged)
		}
		if err != nil {
			return fmt.Errorf("back up %s: %w", file.Path, err)
		}
	}
	return nil
}

func (j *Journal) copyAside(path, aside string) (digest string, err error) {
	src, err := j.reader.Open(path)
	if err != nil {
		return "", err
	}
	defer src.Close()
	copied, err := os.OpenFile(aside, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	defer copied.Close()
	digest, err = copyAndHash(copied, src)
	if err != nil || j.hasBackup(digest) {
		return digest, err
	}
	return digest, copied.Sync()
}

// hasBackup reports whether a content is kept, whole and safe from change. One that a killed run has
// linked but not removed is still a live file.
func (j *Journal) hasBackup(digest string) bool {
	return isSoleName(j.backupPath(digest)) && j.isIntact(digest)
}

// putInPlace gives the staged files their names, unless the backups have their contents already.
func (j *Journal) putInPlace(files []*pending) error {
	dir, err := j.dir.MakeSubdir(statedir.Backups, layout)
	if err != nil {
		return fmt.Errorf("back up %s: %w", files[0].Path, err)
	}
	j.added.mu.Lock()
	renamed := false
	for _, file := range files {
		if j.added.uses[file.Digest] > 0 {
			j.added.uses[file.Digest]++
			continue
		}
		if j.hasBackup(file.Digest) {
			continue
		}
		_, missing := os.Lstat(j.backupPath(file.Digest))
		err = os.Rename(file.staged, j.backupPath(file.Digest))
		if err != nil {
			break
		}
		renamed = true
		if missing != nil { // one that takes the place of a damaged backup serves older runs too
			j.added.uses[file.Digest] = 1
		}
	}
	j.added.mu.Unlock()
	if err == nil && renamed {
		err = statedir.Sync(dir)
	}
	if err != nil {
		return fmt.Errorf("back up %s: %w", files[0].Path, err)
	}
	return nil
}

// release says that the snapshots' backups are not needed after all. Those go that this run has added,
// and that nothing else leads to.
func (j *Journal) release(unneeded []Snapshot) {
	if len(unneeded) == 0 {
		return
	}
	needed := j.neededByJournal()
	j.added.mu.Lock()
	defer j.added.mu.Unlock()
	for _, s := range unneeded {
		switch uses := j.added.uses[s.Digest]; {
		case s.interim:
		case uses > 1:
			j.added.uses[s.Digest]--
		case uses == 1 && !needed[s.Digest]:
			delete(j.added.uses, s.Digest)
			_ = os.Remove(j.backupPath(s.Digest)) // or else a later sweep does
		}
	}
}

// finishMove makes a backup our own, once the file that it was linked to has been removed. Until then
// it has that file's owner and mode. If the removal has failed, the backup becomes a copy.
func (j *Journal) finishMove(digest string) error {
	path := j.backupPath(digest)
	if isSoleName(path) {
		return errors.Join(os.Chown(path, os.Geteuid(), os.Getegid()), os.Chmod(path, 0o600))
	}
	content, err := j.Content(Snapshot{Path: path, Kind: host.File, Digest: digest})
	if err != nil {
		return unlessMissing(err) // it has been released
	}
	own := host.Attrs{UID: new(os.Geteuid()), GID: new(os.Getegid()), Mode: new(uint32(0o600))}
	return host.WriteWhole(path, host.Put{Content: content, Attrs: own, Xattrs: host.Xattrs{}})
}
