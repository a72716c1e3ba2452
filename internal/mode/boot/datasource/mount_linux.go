package datasource

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func mount(device string, read func(dir string) error) error {
	dir, err := os.MkdirTemp("/run", "trueup-volume-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(dir) }()
	for _, kind := range []string{"udf", "iso9660", "vfat", "ext4"} {
		err = unix.Mount(device, dir, kind, unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC|unix.MS_SILENT, "")
		if err == nil {
			return errors.Join(read(dir), unix.Unmount(dir, unix.MNT_DETACH))
		}
	}
	return fmt.Errorf("mount %s: %w", device, err)
}
