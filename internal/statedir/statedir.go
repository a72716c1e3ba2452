// Package statedir owns the directory in which trueup keeps what it knows between runs: where it is,
// which parts it has, its lock, and how a versioned file is read and written.
package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
)

// Variable is the environment variable that names a state directory.
const Variable = "TRUEUP_STATE_DIR"

// Dir is the absolute path of a state directory.
type Dir string

// Part is a file or a directory at the top of a state directory.
type Part string

// The parts. Each is also listed in parts.
const (
	// Lock says who is running.
	Lock Part = "lock"
	// Journal holds what is owed, and what a killed run left unfinished.
	Journal Part = "journal.jsonl"
	// Owned holds what each set of states manages, and how that was found.
	Owned Part = "owned.jsonl"
	// Runs holds what each run replaced, and how it ended.
	Runs Part = "runs"
	// Backups holds the content of replaced files.
	Backups Part = "backups"
	// Memos holds what a resource needs to know of its earlier runs.
	Memos Part = "memos"
	// Cache holds downloads that are unfinished, or not yet in place.
	Cache Part = "cache"
	// Scratch holds the unfinished files of the run that has the lock.
	Scratch Part = "tmp"
	// Sources holds states that were fetched.
	Sources Part = "sources"
	// Resume holds a run that is to go on after a reboot.
	Resume Part = "resume"
	// Boot holds the cloud instance, and what has been done for it.
	Boot Part = "boot"
	// FirstBoot holds the states that a bake has left for the clones.
	FirstBoot Part = "first-boot"
	// Pause says why runs are held, if they are.
	Pause Part = "pause.jsonl"
	// PlanKey holds the key with which saved plans stand for what they hide.
	PlanKey Part = "plan-key.json"
	// Watch holds which states each watch has, and what it leaves alone.
	Watch Part = "watch"
)

type partInfo struct {
	name Part
	// inImage means that the clones of an image need it, so a seal keeps it.
	inImage bool
}

var parts = []partInfo{
	{name: Lock, inImage: true},
	{name: Journal, inImage: true},
	{name: Owned, inImage: true},
	{name: Runs},
	{name: Backups},
	{name: Memos, inImage: true}, // or each clone would fetch every archive again
	{name: Cache},
	{name: Scratch},
	{name: Sources},
	{name: Resume},
	{name: Boot},
	{name: FirstBoot, inImage: true},
	{name: Pause},
	{name: PlanKey},
	{name: Watch},
}

// Choice is what the user has said of where the state directory is. The zero Choice says nothing.
type Choice struct {
	// Flag is --state-dir, and Declared is the root module's state_dir.
	Flag, Declared string
}

func (c Choice) named() []string {
	return slices.DeleteFunc([]string{c.Flag, os.Getenv(Variable), c.Declared}, func(path string) bool { return path == "" })
}

// IsMade reports whether anything, the environment included, names a directory.
func (c Choice) IsMade() bool { return len(c.named()) > 0 }

// Resolve returns the first of the flag, the environment's, the declared one and the default.
func (c Choice) Resolve() (Dir, error) {
	named := c.named()
	if len(named) == 0 {
		return Default()
	}
	path, err := filepath.Abs(named[0])
	return Dir(path), err
}

// All returns the directory that Resolve does, and then those that it passes over. Other commands
// may have used any of them.
func (c Choice) All() []Dir {
	var all []Dir
	add := func(dir Dir, err error) {
		if err == nil && !slices.Contains(all, dir) { // one that cannot be found holds nothing
			all = append(all, dir)
		}
	}
	for _, path := range c.named() {
		add(Choice{Flag: path}.Resolve())
	}
	add(Default())
	return all
}

// Default is /var/lib/trueup for root, and the XDG state directory for other users.
func Default() (Dir, error) {
	if os.Geteuid() == 0 {
		return "/var/lib/trueup", nil
	}
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return Dir(filepath.Join(base, "trueup")), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find a state directory: %w; name one with --state-dir", err)
	}
	return Dir(filepath.Join(home, ".local", "state", "trueup")), nil
}

// Path returns the path of a part, or of something within it.
func (d Dir) Path(part Part, within ...string) string {
	return filepath.Join(string(d), string(part), filepath.Join(within...))
}

// NotForImage returns the paths of the parts that no clone of this machine may have, whether or not they exist.
func (d Dir) NotForImage() []string {
	var paths []string
	for _, part := range parts {
		if !part.inImage {
			paths = append(paths, d.Path(part.name))
		}
	}
	return paths
}

// HasRun reports whether a run has taken the directory's lock at some time.
func (d Dir) HasRun() bool {
	var last holder
	found, _ := Read(d.Path(Lock), &last) // another program's file of that name is no such sign
	return found && last.FormatVersion > 0 && last.PID > 0
}

// IsInUse reports whether trueup has used the directory, so that what has the name of a part is one.
func (d Dir) IsInUse() bool {
	own, _ := d.holdsOnlyOwn() // one that cannot be read is not ours
	return own || d.HasRun()
}

// holdsOnlyOwn reports whether the directory has nothing in it but what trueup puts there.
func (d Dir) holdsOnlyOwn() (bool, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !IsOwn(e.Name()) }), nil
}

// IsOwn reports whether trueup puts something of this name at the top of a state directory.
func IsOwn(name string) bool {
	return strings.HasPrefix(name, host.TemporaryPrefix) ||
		slices.ContainsFunc(parts, func(p partInfo) bool { return string(p.name) == name })
}

// MakePrivate makes sure that the directory exists, and that nobody else can read the backups, or
// plant a journal for us to act on.
func (d Dir) MakePrivate() error {
	h := host.NewReader()
	resolved, err := h.RealDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		if err := d.create(); err != nil {
			return err
		}
		resolved, err = h.RealDir(string(d))
	}
	if err != nil {
		return err
	}
	info, err := h.Stat(resolved)
	switch {
	case err != nil:
		return err
	case info.UID != os.Geteuid():
		return fmt.Errorf("%s belongs to user %d; name one of your own with --state-dir", d, info.UID)
	case info.Mode&0o077 == 0:
		return nil
	}
	// Closing up a directory that is in use for something else, such as /tmp, would do harm.
	own, err := Dir(resolved).holdsOnlyOwn()
	if err != nil {
		return err
	}
	if !own {
		return fmt.Errorf("%s is open to other users and holds other files; name a directory of its own with --state-dir", d)
	}
	return os.Chmod(resolved, 0o700)
}

func (d Dir) create() error {
	parent := filepath.Dir(string(d))
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(string(d), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(parent)
}

// MakeSubdir makes a part that is a directory, or a directory within one, durably. It returns the path.
func (d Dir) MakeSubdir(part Part, within ...string) (string, error) {
	path := d.Path(part, within...)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", err
	}
	return path, errors.Join(Sync(filepath.Dir(path)), Sync(string(d)))
}

// Sync makes a file's content, or a directory's entries, durable.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
