package host

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// firstLent is the first descriptor that neither a script nor a receipt takes.
const firstLent = 5

// lendFiles passes by descriptor the files of Command.Lends that the arguments name and that the command's
// user has no way to, as in states below /root or in a push's private directory. Their own modes still count.
func (c *child) lendFiles() error {
	user := c.cmd.SysProcAttr.Credential
	if user == nil || c.Lends == "" {
		return nil
	}
	c.cmd.Args = slices.Clone(c.cmd.Args)
	for i, word := range c.cmd.Args {
		info, err := os.Stat(word)
		if err != nil || !info.Mode().IsRegular() || !strings.HasPrefix(word, c.Lends+"/") || mayEnter(user, filepath.Dir(word)) {
			continue
		}
		file, err := os.Open(word)
		if err != nil {
			return err
		}
		c.files = append(c.files, file)
		const standardStreams = 3
		for len(c.cmd.ExtraFiles) < firstLent-standardStreams {
			c.cmd.ExtraFiles = append(c.cmd.ExtraFiles, nil)
		}
		c.cmd.Args[i] = "/proc/self/fd/" + strconv.Itoa(standardStreams+len(c.cmd.ExtraFiles))
		c.cmd.ExtraFiles = append(c.cmd.ExtraFiles, file)
		if i == 0 {
			c.cmd.Path = c.cmd.Args[0]
		}
	}
	return nil
}

// mayEnter reports whether the modes of a directory, and of those above it, let a user in.
func mayEnter(user *syscall.Credential, dir string) bool {
	var stat syscall.Stat_t
	if syscall.Stat(dir, &stat) != nil {
		return false
	}
	allowed := stat.Mode&0o001 != 0
	if stat.Uid == user.Uid {
		allowed = stat.Mode&0o100 != 0
	} else if stat.Gid == user.Gid || slices.Contains(user.Groups, stat.Gid) {
		allowed = stat.Mode&0o010 != 0
	}
	return allowed && (dir == "/" || mayEnter(user, filepath.Dir(dir)))
}
