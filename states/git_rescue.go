package states

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// rescueRefs has a commit for each time that local work was discarded.
const rescueRefs = "refs/trueup-discarded/"

// discards reports whether local work may go, in a run in which the checkout moves or does not.
func (g *git) discards(moves bool) bool { return g.Force || (g.ForceMove && moves) }

// planReplacement removes what is in the way of a clone. The directory itself stays.
func (g *git) planReplacement(h *host.Reader) ([]resource.Change, error) {
	dir, err := h.RealDir(g.Path)
	if err != nil {
		return nil, err
	}
	if resource.IsSystemDir(dir) {
		return nil, resource.BadArg("replace", "%s is a system directory, and is not emptied", dir)
	}
	names, err := h.List(dir)
	all := steps{err: err}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" }) {
		file := filepath.Join(dir, name)
		have, err := h.Stat(file)
		all.add(nil, err)
		all.add(one(entry{path: file, label: file}.removal(h, have)))
	}
	return all.result()
}

// rescue keeps what a forced checkout would lose, as a commit whose parents are the local ones. The target must have been fetched.
func (g *git) rescue(ctx context.Context, w *host.Writer, have checkout) error {
	if have.commit == "" {
		return nil
	}
	paths, err := g.pathsAtRisk(ctx, w.Reader)
	if err != nil {
		return err
	}
	work, err := g.workAtRisk(ctx, w.Reader, have)
	if err != nil || (work == "" && len(paths) == 0) {
		return err
	}
	index := filepath.Join(g.Path, ".git", "trueup-rescue-index")
	defer func() { _ = w.Remove(index) }() // it is only scratch
	run := func(input string, args ...string) (out string) {
		cmd := g.command(g.Path, slices.Concat([]string{"-c", "user.name=trueup", "-c", "user.email=trueup@localhost"}, args)...)
		cmd.Env["GIT_INDEX_FILE"] = index
		cmd.Stdin = input
		if err == nil {
			out, err = w.Output(ctx, cmd)
		}
		return strings.TrimSpace(out)
	}
	run("", "read-tree", "HEAD")
	run(strings.Join(paths, "\x00"), "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
	commit := []string{"commit-tree", "--no-gpg-sign", "-m", "Discarded by trueup", "-p", "HEAD"}
	for tip := range strings.FieldsSeq(run("", "rev-list", "--no-walk", "--glob=refs/heads/"+literalGlob(g.target.branch), "HEAD")) {
		if tip != have.commit {
			commit = append(commit, "-p", tip)
		}
	}
	kept := run("", append(commit, run("", "write-tree"))...)
	ref := rescueRefs + time.Now().UTC().Format("20060102-150405.000")
	run("", "update-ref", ref, kept)
	if err == nil {
		event.Note(ctx, "the local work is kept in "+ref)
	}
	return err
}

// pathsAtRisk returns the changed files, and the untracked ones that are where the target has something.
func (g *git) pathsAtRisk(ctx context.Context, h *host.Reader) ([]string, error) {
	var err error
	list := func(args ...string) []string {
		var out string
		if err == nil {
			out, err = g.run(ctx, h, g.Path, args...)
		}
		return strings.FieldsFunc(out, func(c rune) bool { return c == 0 })
	}
	atRisk := map[string]bool{}
	for _, name := range list("diff", "--name-only", "-z", "--no-renames", "--ignore-submodules=all", "HEAD", "--") {
		atRisk[name] = true
	}
	files := map[string]bool{}
	dirs := map[string]bool{}
	for _, name := range list("ls-tree", "-r", "-z", "--name-only", g.target.commit) {
		files[name] = true
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	for _, name := range list("ls-files", "-z", "--others") {
		isInTheWay := dirs[name]
		for above := name; above != "."; above = path.Dir(above) {
			isInTheWay = isInTheWay || files[above]
		}
		if isInTheWay && !strings.HasSuffix(name, "/") { // that is another repository, which git does not overwrite
			atRisk[name] = true
		}
	}
	return slices.Sorted(maps.Keys(atRisk)), err
}
