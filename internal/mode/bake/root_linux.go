package bake

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"trueup/engine"
)

const resolvConf = "/etc/resolv.conf"

func isNoExec(st *unix.Statfs_t) bool { return st.Flags&unix.ST_NOEXEC != 0 }

// isolated returns new namespaces of every kind but the network, which downloads need.
// The terminal's signals come by way of the parent.
func isolated() (*syscall.SysProcAttr, error) {
	return &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC, Setsid: true, Pdeathsig: syscall.SIGKILL,
	}, nil
}

// specialMounts are what programs expect of a root. They also cover whatever of the builder's someone has bound there.
var specialMounts = []struct {
	kind, path, options string
	flags               uintptr
}{
	{kind: "proc", path: "/proc", flags: unix.MS_NOSUID | unix.MS_NODEV},
	{kind: "tmpfs", path: "/run", options: "mode=0755", flags: unix.MS_NOSUID},
	{kind: "tmpfs", path: "/dev", options: "mode=0755", flags: unix.MS_NOSUID},
	{kind: "tmpfs", path: "/sys", options: "mode=0755", flags: unix.MS_RDONLY},
}

// enter makes root the only file system that can be reached, and then gives it what programs expect.
// It returns what is left to do once the states are known.
func enter(root string, readOnly bool) (func(*engine.States) error, error) {
	resolver, _ := os.ReadFile(resolvConf) // then there is none to lend
	for _, move := range []func() error{
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error { return unix.Mount(root, root, "", unix.MS_BIND|unix.MS_REC, "") },
		func() error { return os.Chdir(root) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return os.Chdir("/") },
	} {
		if err := move(); err != nil {
			return nil, fmt.Errorf("make it the root: %w", err)
		}
	}
	for _, m := range specialMounts {
		if _, err := os.Lstat(m.path); errors.Is(err, fs.ErrNotExist) && readOnly {
			continue
		}
		if err := errors.Join(os.MkdirAll(m.path, 0o755), unix.Mount(m.kind, m.path, m.kind, m.flags, m.options)); err != nil {
			return nil, fmt.Errorf("mount %s: %w", m.path, err)
		}
	}
	if err := errors.Join(protect("/proc/sys"), protect("/proc/sysrq-trigger"), fillDev()); err != nil {
		return nil, err
	}
	return func(states *engine.States) error {
		if states.Touches(resolvConf) || resolver == nil {
			return nil
		}
		return lendResolver(resolver)
	}, nil
}

// protect keeps a script from changing the builder's kernel through path.
func protect(path string) error {
	err := unix.Mount(path, path, "", unix.MS_BIND, "")
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return errors.Join(err, unix.Mount("", path, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
}

// fillDev fills /dev, with no disks.
func fillDev() (err error) {
	if _, missing := os.Stat("/dev"); missing != nil {
		return nil //nolint:nilerr // a plan does not make it
	}
	for name, number := range map[string][2]uint32{"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}} {
		err = errors.Join(err, unix.Mknod("/dev/"+name, unix.S_IFCHR, int(unix.Mkdev(number[0], number[1]))), os.Chmod("/dev/"+name, 0o666))
	}
	for name, target := range map[string]string{"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx"} {
		err = errors.Join(err, os.Symlink(target, "/dev/"+name))
	}
	for _, dir := range []string{"/dev/shm", "/run/lock"} {
		if os.Mkdir(dir, 0) == nil {
			err = errors.Join(err, os.Chmod(dir, fs.ModeSticky|0o777))
		}
	}
	err = errors.Join(err, os.Mkdir("/dev/pts", 0o755), unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID, "newinstance,ptmxmode=0666"))
	if err != nil {
		return fmt.Errorf("fill /dev: %w", err)
	}
	return nil
}

// lendResolver lets the image find servers by name, without a byte of it changing. An image that has
// no such file, or link into /run, cannot be lent one in that way.
func lendResolver(text []byte) error {
	path := resolvConf
	for range 8 {
		if target, err := os.Readlink(path); err == nil && filepath.IsAbs(target) {
			path = target
		} else if err == nil {
			path = filepath.Join(filepath.Dir(path), target)
		}
	}
	if strings.HasPrefix(path, "/run/") {
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, text, 0o644))
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // see above
	}
	const lent = "/run/trueup-resolv.conf"
	return errors.Join(os.WriteFile(lent, text, 0o644), unix.Mount(lent, path, "", unix.MS_BIND, ""))
}
