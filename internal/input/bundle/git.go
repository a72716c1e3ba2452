package bundle

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// gitIgnores is what git ignores in a directory.
type gitIgnores struct {
	// listed has the paths that git itself has named. It is nil outside a repository, or if git cannot
	// be run there; rules then has those of the .gitignore files.
	listed map[string]bool
	rules  ignores
}

// gitIgnoresIn returns what is ignored in the top directory of some states. If that is ignored itself,
// the repository around it has no say.
func gitIgnoresIn(dir string) gitIgnores {
	way := selfAndAncestors(dir)
	top := slices.IndexFunc(way, isRepository)
	if top < 0 {
		return gitIgnores{}
	}
	if listed, answered := askGit(dir); answered {
		if listed[dir] {
			return gitIgnores{}
		}
		return gitIgnores{listed: listed}
	}
	rules, _ := ignores{}.read(way[top], ".git/info/exclude") // git passes over what it cannot read, too
	for i := top; i > 0; i-- {
		rules, _ = rules.read(way[i], ".gitignore")
		if rules.match(way[i-1], true) {
			return gitIgnores{}
		}
	}
	return gitIgnores{rules: rules}
}

func isRepository(dir string) bool { return exists(filepath.Join(dir, ".git")) }

// askGit returns the ignored paths below dir. Only git knows the user's own rules, and what is tracked despite one.
func askGit(dir string) (listed map[string]bool, answered bool) {
	out, err := exec.Command("git", "-C", dir, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").Output()
	listed = map[string]bool{}
	for name := range strings.SplitSeq(string(out), "\x00") {
		if name != "" {
			listed[filepath.Join(dir, name)] = true
		}
	}
	return listed, err == nil
}

// enter adds the rules of a directory's .gitignore.
func (g gitIgnores) enter(dir string) gitIgnores {
	if g.listed == nil {
		g.rules, _ = g.rules.read(dir, ".gitignore") // git passes over what it cannot read, too
	}
	return g
}

func (g gitIgnores) match(path string, isDir bool) bool {
	return g.listed[path] || g.rules.match(path, isDir)
}
