package statedir

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Running describes the run that has the lock, or returns "" if none has. It writes nothing.
func (d Dir) Running() string {
	f, err := os.OpenFile(d.Path(Lock), os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil { // no run has been here, or the next one says what is wrong
		return ""
	}
	defer f.Close()
	if err := unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB); err == nil {
		_ = unix.Flock(int(f.Fd()), unix.LOCK_UN) // a child that is being started shares the descriptor
		return ""
	}
	var other holder
	if found, _ := Read(d.Path(Lock), &other); !found { // it may be half written
		return "it is just starting"
	}
	return other.String()
}

// TryLockWithin is TryLock for a directory within a part, which it makes.
func (d Dir) TryLockWithin(part Part, name string) (io.Closer, error) {
	if err := d.MakePrivate(); err != nil {
		return nil, err
	}
	if _, err := d.MakeSubdir(part, name); err != nil {
		return nil, err
	}
	f, err := tryLock(d.Path(part, name, string(Lock)))
	if err != nil {
		return nil, err
	}
	return f, nil
}

// IsLockedWithin reports whether a process has the lock that TryLockWithin takes. It writes nothing.
func (d Dir) IsLockedWithin(part Part, name string) bool {
	return Dir(d.Path(part, name)).Running() != ""
}
