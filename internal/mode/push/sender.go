package push

import (
	"cmp"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/lang"
)

// person returns user@workstation, for whoever runs this command.
func person() string {
	name := os.Getenv("USER")
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	if os.Geteuid() == 0 {
		name = cmp.Or(os.Getenv("SUDO_USER"), name)
	}
	workstation, _ := os.Hostname() // the name alone says something
	return name + "@" + workstation
}

// senderOf says who pushes the states at a path or a URL, and which commit they are.
func senderOf(path string, fetched []event.Fetched) engine.Sender {
	s := engine.Sender{PushedBy: person()}
	if lang.IsURL(path) {
		if len(fetched) > 0 {
			s.Commit = fetched[0].Revision
		}
		return s
	}
	dir := path
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		dir = filepath.Dir(path)
	}
	git := func(args ...string) string {
		out, _ := exec.Command("git", append([]string{"--no-optional-locks", "-C", dir}, args...)...).Output() // it fails outside a repository
		return strings.TrimSpace(string(out))
	}
	// A repository that merely lies around the states, such as a home directory's, says nothing of them.
	if git("rev-list", "--max-count=1", "HEAD", "--", ".") != "" {
		s.Commit = git("rev-parse", "HEAD")
		s.Modified = git("status", "--porcelain", "--untracked-files=no", "--", ":/")+git("status", "--porcelain", "--", ".") != ""
	}
	return s
}
