package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The modes of new files and directories that declare none, whatever the umask.
const (
	DefaultFileMode uint32 = 0o644
	DefaultDirMode  uint32 = 0o755
	// SecretFileMode is for a file that holds a secret.
	SecretFileMode uint32 = 0o600
)

// Put describes a file to write.
type Put struct {
	Content *Content
	Attrs   Attrs
	// Xattrs, unless nil, take the place of the old file's.
	Xattrs Xattrs
	// Check, if set, is given the finished copy under a temporary name, and can refuse it.
	Check func(staged string) error
	// StageIn, if set, is the directory for that copy, on the same file system. Otherwise it is beside the file.
	StageIn string
	// Over, if set, is the file that Content was made from. If that has changed since, the write fails with ErrStale.
	Over *Reading
	// ModTime, unless zero, is the time that the file says it was last written.
	ModTime time.Time
	// InPlaceOnDisk turns copy-on-write off for the file, as btrfs needs for swap.
	InPlaceOnDisk bool
}

// TemporaryPrefix starts the name of an unfinished file. It is hidden, so that a daemon's "include *"
// does not pick it up.
const TemporaryPrefix = ".trueup-"

func temporaryName() string { return TemporaryPrefix + rand.Text()[:10] }

// WriteFile replaces path whole or not at all. A symlink there is replaced, not followed. The old
// file's owner, mode and extended attributes carry over where put does not name new ones.
func (w *Writer) WriteFile(ctx context.Context, path string, put Put) error {
	d, name, err := openParent(path)
	if err != nil {
		return err
	}
	defer d.close()
	attrs, keep, err := d.inherit(name, put.Attrs)
	if err != nil {
		return err
	}

	if put.Xattrs != nil {
		keep = put.Xattrs
	}

	// A mount cannot be renamed over, and the directory around it is often read-only.
	mounted := d.isMountPoint(name)
	if mounted && unix.Faccessat(d.fd, ".", unix.W_OK, 0) != nil {
		put.StageIn = os.TempDir()
	}
	stageIn := d
	if put.StageIn != "" {
		stageIn, err = openDir(put.StageIn)
		if err != nil {
			return err
		}
		defer stageIn.close()
	}
	temp := temporaryName()
	if put.Check != nil {
		temp += filepath.Ext(name) // some checkers go by the extension
	}
	gone, err := w.journal.Temporary(stageIn.join(temp))
	if err != nil {
		return err
	}
	defer gone()
	staged, err := stageIn.open(temp, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer func() {
		_ = staged.Close()
		_ = unix.Unlinkat(stageIn.fd, temp, 0)
	}()

	if isUnlabelled(string(keep[labelXattr])) {
		keep = keep.unlabelled()
		if err := w.label(stageIn, temp, d.join(name), File); err != nil {
			return err
		}
	}
	if err := stage(ctx, staged, put, attrs, keep); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	if put.Check != nil {
		// The kernel will not run a file that is open for writing, and a checker may want to.
		readOnly, err := stageIn.openRegular(temp, unix.O_RDONLY)
		if err != nil {
			return err
		}
		_ = staged.Close()
		staged = readOnly
		if err := put.Check(staged.Name()); err != nil {
			return err
		}
	}
	release := func() {}
	if put.Over != nil {
		release, err = d.holdUnchanged(name, put.Over, w.Content(path, put.Over.Info))
		if err != nil {
			return err
		}
	}
	release = sync.OnceFunc(release)
	defer release()
	if !mounted {
		old := d.holdOld(name, put.Over)
		defer old.close()
		err := unix.Renameat(stageIn.fd, temp, d.fd, name)
		if err == nil {
			release()
			return errors.Join(d.sync(), old.carryOver())
		}
		if !errors.Is(err, unix.EBUSY) { // how an old kernel says "mount point"
			return d.wrap("replace", name, err)
		}
	}
	return w.journal.InPlace(path, func() error {
		if _, err := staged.Seek(0, io.SeekStart); err != nil {
			return err
		}
		return d.overwrite(name, staged, attrs, keep)
	})
}

// inherit returns the attributes for a file that takes the place of name. The xattrs are nil if
// there is no old file to take them from.
func (d dir) inherit(name string, attrs Attrs) (Attrs, Xattrs, error) {
	old, err := d.stat(name)
	if err != nil {
		return attrs, nil, err
	}
	switch old.Kind {
	case Directory, Special:
		return attrs, nil, fmt.Errorf("%s is a %s, which a file never replaces", d.join(name), old.Kind)
	case Absent, Symlink:
		if attrs.Mode == nil {
			attrs.Mode = new(DefaultFileMode)
		}
		return attrs, nil, nil
	}
	f, err := d.openRegular(name, unix.O_RDONLY)
	if err != nil {
		return attrs, nil, err
	}
	defer f.Close()
	keep, err := readXattrs(f)
	return attrs.over(old), keep, err
}

func stage(ctx context.Context, f *os.File, put Put, attrs Attrs, keep Xattrs) error {
	if put.InPlaceOnDisk {
		turnOffCopyOnWrite(f)
	}
	content := put.Content
	src, err := content.Open()
	if err != nil {
		return err
	}
	defer src.Close()
	for err == nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		_, err = io.CopyN(f, src, max(min(content.Size+1, 64<<20), 4096))
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if _, had := keep[aclXattr]; keep != nil && !had {
		// The directory's default ACL must not open up a file that had none. Mostly there is none.
		_ = unix.Fremovexattr(int(f.Fd()), aclXattr)
	}
	if err := errors.Join(setModTime(f, put.ModTime), setAttrs(f, attrs, keep)); err != nil {
		return err
	}
	return f.Sync()
}

func setModTime(f *os.File, at time.Time) error {
	if at.IsZero() {
		return nil
	}
	times := []unix.Timeval{unix.NsecToTimeval(time.Now().UnixNano()), unix.NsecToTimeval(at.UnixNano())}
	return os.NewSyscallError("set the time of "+f.Name(), unix.Futimes(int(f.Fd()), times))
}

// SetModTime changes when a file says that it was last written.
func (w *Writer) SetModTime(path string, at time.Time) error {
	f, err := w.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return setModTime(f, at)
}

func (d dir) overwrite(name string, src io.Reader, attrs Attrs, keep Xattrs) error {
	f, err := d.openRegular(name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	if attrs.Mode != nil && *attrs.Mode&0o004 == 0 { // the new content may be a secret
		if err := setAttrs(f, attrs, nil); err != nil {
			return err
		}
	}
	// Truncating last means that a reader never finds the file empty.
	size, err := io.Copy(f, src)
	if err != nil {
		return err
	}
	if err := f.Truncate(size); err != nil {
		return err
	}
	if err := setAttrs(f, attrs, keep); err != nil {
		return err
	}
	return f.Sync()
}

// Overwrite writes over the file at path with no safety net. It is for the Journal, to put back
// what InPlace left half written.
func Overwrite(path string, src io.Reader, attrs Attrs) error {
	d, name, err := openParent(path)
	if err != nil {
		return err
	}
	defer d.close()
	return d.overwrite(name, src, attrs, nil)
}

// WriteWhole is WriteFile outside a run, for a file of trueup's own or one that the user has named.
// The path may be relative, and every link on the way to its directory is followed.
func WriteWhole(path string, put Put) error {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return err
	}
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	return NewWriter(NewReader(), Unjournalled{}).WriteFile(context.Background(), filepath.Join(dir, filepath.Base(path)), put)
}
