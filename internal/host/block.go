package host

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Block is a disk or a partition, by its directory in sysfs.
type Block string

// BlockDevice finds the disk or partition whose device node is at path.
func BlockDevice(path string) (Block, error) {
	node, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	dir, err := filepath.EvalSymlinks("/sys/class/block/" + filepath.Base(node))
	return Block(dir), err
}

// Node returns the device's path in /dev.
func (b Block) Node() string { return "/dev/" + filepath.Base(string(b)) }

func (b Block) number(name string) int64 {
	text, _ := os.ReadFile(filepath.Join("/", string(b), name)) // a missing attribute counts as 0
	n, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return n
}

// Bytes reads a sysfs attribute that counts sectors, such as "size" or a partition's "start", as bytes.
func (b Block) Bytes(name string) int64 { return 512 * b.number(name) }

// Number returns the partition's number, from 1. For a disk it is 0.
func (b Block) Number() int { return int(b.number("partition")) }

// Disk returns the disk that a partition is on.
func (b Block) Disk() Block { return Block(filepath.Dir(string(b))) }

// Partitions lists the partitions of a disk.
func (b Block) Partitions() (found []Block) {
	paths, _ := filepath.Glob(filepath.Join("/", string(b), "*/partition")) // the pattern is ours
	for _, path := range paths {
		found = append(found, Block(filepath.Dir(path)))
	}
	return found
}

// Partition returns the path that a disk's partition has, or will have.
func Partition(disk string, number int) string {
	if strings.HasPrefix(disk, "/dev/disk/") {
		disk += "-part"
	} else if strings.TrimRight(disk, "0123456789") != disk {
		disk += "p"
	}
	return disk + strconv.Itoa(number)
}
