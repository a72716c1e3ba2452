package cloudconfig

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"trueup/internal/diag"
	"trueup/internal/lang"
)

// noteUnusableKeys warns if an owner or a mode keeps sshd from using a user's file of keys. It changes neither,
// since a mode that is mended would make sshd trust whatever keys others have put there.
func (t *translator) noteUnusableKeys(a *account, file string) {
	entry := t.fieldsOf("/etc/passwd", a.name, 4)
	if entry == nil {
		return
	}
	strictModes := t.searchSSHD(&sshdSearch{keyword: "strictmodes", account: a}).global
	user := keysReader{uid: entry[2], gid: entry[3], isStrict: strictModes == nil || !strings.EqualFold(strictModes[0], "no")}
	for line := range strings.Lines(t.readFile("/etc/group")) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) == 4 && slices.Contains(strings.Split(fields[3], ","), a.name) {
			user.groups = append(user.groups, fields[2])
		}
	}
	for name := file; name != "/"; name = path.Dir(name) {
		if problem := user.problemWith(t.Root, name); problem != "" {
			t.Add(diag.Warning, a.from, "sshd will refuse the SSH keys of "+a.name, name+" "+problem+".")
			return
		}
		if name == a.home() {
			return
		}
	}
}

// keysReader is the user as whom sshd reads a file of keys. isStrict is sshd's StrictModes.
type keysReader struct {
	uid, gid string
	groups   []string
	isStrict bool
}

// problemWith says what sshd has against a file of keys or a directory above it, or returns "".
func (r keysReader) problemWith(root fs.FS, name string) string {
	info, err := fs.Stat(root, lang.FSName(name))
	if err != nil {
		return "" // it will be made as sshd wants it
	}
	stat, hasOwner := info.Sys().(*syscall.Stat_t)
	if !hasOwner {
		return ""
	}
	owner := fmt.Sprint(stat.Uid)
	group := fmt.Sprint(stat.Gid)
	mode := info.Mode().Perm()
	granted := mode
	if owner == r.uid {
		granted = mode >> 6
	} else if group == r.gid || slices.Contains(r.groups, group) {
		granted = mode >> 3
	}
	needed := fs.FileMode(0o4)
	if info.IsDir() {
		needed = 0o1
	}
	switch {
	case r.isStrict && owner != r.uid && owner != "0":
		return "belongs to another user"
	case r.isStrict && (mode&0o002 != 0 || (mode&0o020 != 0 && group != r.gid)): // Debian's sshd allows the user's own group
		return fmt.Sprintf("has the mode %04o, so others can write to it", mode)
	case r.uid != "0" && granted&needed == 0:
		return fmt.Sprintf("has the owner %s and the mode %04o, so that user cannot read it", owner, mode)
	}
	return ""
}
