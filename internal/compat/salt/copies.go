package salt

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path"
	"strconv"
	"strings"
	"syscall"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// These are the states that link, copy and move what is on the machine.

// isThere is like exists, but counts a symlink that leads nowhere.
func isThere(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// testIsThere returns a command for isThere.
func testIsThere(path string) string { return shell("test", "-e", path, "-o", "-L", path) }

// failure returns a command that ends its script with a message.
func failure(message string) string { return "{ echo " + shell(message) + " >&2; exit 1; }" }

// skipIfExists skips a block if a path exists, without a process where it can.
func (s *state) skipIfExists(b *hcl.Block, path string) {
	if s.arg("creates") == nil {
		b.Set("creates", hcl.Quote(path))
	} else {
		s.skipIf(b, shell("test", "-e", path))
	}
}

// setParents has a block make its missing directories as Salt does: with its own owner, and this mode or 0755.
func (s *state) setParents(b *hcl.Block, mode hcl.Expr) {
	if s.flag("makedirs", false) {
		b.Set("makedirs", "true").Set("parent_mode", cmp.Or(mode, `"0755"`))
	}
}

func (s *state) symlink() {
	s.ignore("disallow_copy_and_unlink")
	name := s.absolutePath()
	force := s.flag("force", false)
	backup := s.text("backupname")
	if backup != "" {
		if !path.IsAbs(backup) {
			backup = path.Join(path.Dir(name), backup)
		}
		s.refuseCutPath()
		s.moveAside(backup, shell("test", "-L", name, "-o", "!", "-e", name))
		force = true // for a plan, in which nothing has been moved
	}
	b := s.setOwner(s.addPath("symlink").Set("target", s.quoted("target")))
	if !s.flag("inherit_user_and_group", false) {
		b.Set("owner", hcl.When(s.here && b.Get("owner") == "" && os.Geteuid() == 0, `"root"`))
		b.Set("owners_group", hcl.When(b.Get("owner") != "" && b.Get("group") == "", "true"))
	}
	s.setParents(b, s.mode("mode"))
	b.Set("force", hcl.When(s.flag("atomic", false) || force, "true"))
	b.Set("replace_directory", hcl.When(backup != "", "true"))
	s.refuseOnly("")
}

// moveAside adds a block that renames what is at the state's path, unless a command succeeds.
func (s *state) moveAside(backup, unless string) {
	script := "! " + testIsThere(backup) + " || " + failure(backup+" exists, and force is not set") + "\n"
	if s.flag("force", false) {
		script = s.removalCommand(backup) + " && "
	}
	s.skipIf(s.addPart("command", "backup").Set("run", hcl.Quote(script+shell("mv", "-T", "--", s.absolutePath(), backup))), unless)
}

// removalCommand returns a command that removes a path with all in it. It fails for one that reaches too far.
func (s *state) removalCommand(name string) string {
	if s.IsCutShort(name) || resource.IsSystemDir(name) {
		jinja.Fail("force would remove %s, which is a system directory or has been cut short by an empty value", name)
	}
	return shell("rm", "-rf", "--one-file-system", "--", path.Clean(name))
}

// inDirectory puts the making of the state's directory before a script, if the state asks for that.
func (s *state) inDirectory(script string) hcl.Expr {
	if s.flag("makedirs", false) {
		script = shell("mkdir", "-p", path.Dir(s.absolutePath())) + " && " + script
	}
	return hcl.Quote(script)
}

func (s *state) rename() {
	name := s.absolutePath()
	from := s.expandHome(s.text("source"))
	script := shell("mv", "-fT", "--", from, name)
	if s.flag("force", false) {
		script = "{ " + shell("test", "!", "-d", name, "-a", "!", "-d", from) + " || " + s.removalCommand(s.name) + "; } && " + script
	}
	b := s.add("command", "").Set("run", s.inDirectory(script))
	s.skipIf(b, "! "+testIsThere(from))
	if !s.flag("force", false) {
		s.skipIf(b, testIsThere(name))
	}
	s.refuseOnly("")
}

func (s *state) hardlink() {
	name := s.absolutePath()
	target := s.text("target")
	if !path.IsAbs(target) {
		s.fault("the target %s is not an absolute path", target)
	}
	script := shell("ln", "-fT", "--", target, name)
	if !s.flag("force", false) { // only another hard link is replaced
		script = "if [ -f " + shell(name) + ` ] && [ "$(stat -c %h ` + shell(name) + `)" = 1 ]; then ` +
			failure(name+" is a file, and force is not set") + "; fi; " + script
	}
	s.ignore("user group dir_mode")
	if s.flag("makedirs", false) {
		dir := s.setOwner(s.addPart("directory", "parent").Set("path", hcl.Quote(path.Dir(name)))).Set("mode", s.mode("dir_mode"))
		s.setParents(dir.Set("shared", "true"), s.mode("dir_mode"))
		s.skipIfExists(dir, path.Dir(name))
	}
	s.skipIf(s.add("command", "").Set("run", hcl.Quote(script)), shell("test", name, "-ef", target))
	s.refuseOnly("")
}

// touch changes the times on every run, as in Salt.
func (s *state) touch() {
	name := s.absolutePath()
	script := shell("touch", "--", name)
	for _, time := range []string{"atime", "mtime"} {
		if seconds := s.number(time); seconds != "" {
			script += " && " + shell("touch", "-"+time[:1], "-d", "@"+string(seconds), "--", name)
		}
	}
	s.add("command", "").Set("run", s.inDirectory(script))
}

func (s *state) copy() {
	if s.here { // an import takes the source for the kind that it is now
		s.dependsOnMachine()
	}
	s.ignore("user group mode dir_mode makedirs preserve owner")
	from := s.expandHome(s.text("source"))
	if s.flag("subdir", false) && isDir(s.absolutePath()) {
		s.name = path.Join(s.name, path.Base(from))
	}
	name := s.absolutePath()
	force := s.flag("force", false)
	s.refuseOnly("")
	info, err := os.Stat(from)
	switch {
	case err != nil && s.here:
		jinja.Fail("the source %s does not exist", from)
	case s.here && !force && isThere(name):
		return
	case force && isDir(name) && !isLink(name) && !isDir(from):
		s.refuseCutPath()
		s.addPart("file", "old").Set("path", hcl.Quote(name)).Set("ensure", `"absent"`).Set("force", "true").Set("shared", "true")
	}
	var b *hcl.Block
	if isDir(from) {
		b = s.addPath("directory").Set("source", hcl.Quote(from)).Set("source_modes", `"all"`)
		if force {
			s.refuseCutPath()
			b.Set("force", "true").Set("purge", "true")
		}
	} else {
		b = s.addPath("file").Set("source", hcl.Quote(from)).Set("source_mode", "true")
	}
	if !force && !s.here {
		s.skipIfExists(b, name)
	}
	if err == nil && (s.here || info.IsDir()) {
		b.Set("mode", octal(host.ModeOfCopy(info)))
	}
	// Salt makes the copy anew, so one that it replaces does not keep its owner.
	if force && (!s.here || os.Geteuid() == 0) {
		b.Set("owner", `"root"`).Set("group", hcl.When(s.text("user") == "" || s.flag("preserve", false), `"0"`))
	}
	if !s.flag("preserve", false) {
		s.setOwner(b).Set("mode", s.mode("mode"))
		if account, err := user.Lookup(s.text("user")); err == nil && s.text("group") == "" {
			b.Set("group", hcl.Quote(account.Gid))
		}
	} else if err == nil && info.IsDir() {
		stat := info.Sys().(*syscall.Stat_t)
		b.Set("owner", hcl.Quote(fmt.Sprint(stat.Uid))).Set("group", hcl.Quote(fmt.Sprint(stat.Gid)))
	}
	s.setParents(b, s.parentMode(b.Get("mode")))
}

// parentMode returns dir_mode, or else a file's mode with x added for everyone who has any access.
func (s *state) parentMode(fileMode hcl.Expr) hcl.Expr {
	dirMode := s.mode("dir_mode")
	bits, err := strconv.ParseUint(strings.Trim(string(fileMode), `"`), 8, 12)
	if dirMode != "" || err != nil {
		return dirMode
	}
	search := (bits | bits>>1 | bits>>2) & 0o111
	return octal(uint32(bits&0o777 | search))
}
