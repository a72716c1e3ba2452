package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"trueup/internal/clients/git"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

const (
	// stallTimeout is how long a server may send nothing, and fetchTimeout how long one command may take.
	stallTimeout = time.Minute
	fetchTimeout = 15 * time.Minute
)

var (
	wholeCommit = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	shortCommit = lazy.Regexp(`^[0-9a-f]{7,}$`)
)

// repository is a source in git, reached through the user's own git and so with their credentials.
type repository struct {
	*checkout
	host *host.Reader
}

func command(dir string, args ...string) host.Command {
	cmd := host.Tool(append([]string{"git", "-c", "advice.detachedHead=false", "-c", "core.autocrlf=false"}, args...)...)
	cmd.Dir = dir
	cmd.Env["GIT_TERMINAL_PROMPT"] = "0"
	if dir != "" { // in a hook of git's, these name the user's own repository
		cmd.Env["GIT_DIR"] = dir + "/.git"
		cmd.Env["GIT_WORK_TREE"] = dir
		cmd.Env["GIT_INDEX_FILE"] = dir + "/.git/index"
	}
	return cmd
}

func bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, fetchTimeout, fmt.Errorf("it took more than %s", fetchTimeout))
}

// run runs a command that needs no server.
func (r repository) run(ctx context.Context, dir string, args ...string) (string, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	out, err := r.host.Output(ctx, command(dir, args...))
	return strings.TrimSpace(out), err
}

func (r repository) transfer(ctx context.Context, dir string, args []string) error {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if err := git.Transfer(ctx, r.host, command(dir, args...), stallTimeout); err != nil {
		return unreachable{err}
	}
	return nil
}

func (r repository) latest(ctx context.Context) (string, error) {
	if wholeCommit().MatchString(r.ref) {
		return r.ref, nil
	}
	if !r.host.Has("git") {
		return "", errors.New("git is not installed")
	}
	name := cmp.Or(r.ref, "HEAD")
	out, err := git.Ask(ctx, r.host, command("", "ls-remote", "--", r.url, name, name+"^{}"), stallTimeout)
	if err != nil {
		return "", unreachable{err}
	}
	commits := map[string]string{}
	for line := range strings.Lines(out) {
		if f := strings.Fields(line); len(f) == 2 && wholeCommit().MatchString(f[0]) {
			commits[f[1]] = f[0]
		}
	}
	commitOf := func(ref string) string { return cmp.Or(commits[ref+"^{}"], commits[ref]) }
	tag := "refs/tags/" + name
	branch := "refs/heads/" + name
	if commitOf(name) == "" && commitOf(tag) != "" && commitOf(branch) != "" && commitOf(tag) != commitOf(branch) {
		return "", fmt.Errorf("%s is both a branch and a tag, at different commits; write ref=%s or ref=%s", name, branch, tag)
	}
	for _, ref := range []string{name, tag, branch} {
		if commit := commitOf(ref); commit != "" {
			r.fullRef = ref
			return commit, nil
		}
	}
	if shortCommit().MatchString(r.ref) {
		return "", nil
	}
	return "", fmt.Errorf("it has no branch or tag %s", name)
}

func (r repository) fetch(ctx context.Context, dir, latest string) (string, error) {
	run := func(args ...string) (string, error) { return r.run(ctx, dir, args...) }
	if latest == "" { // a short id does not tell how long the others are
		head, _ := git.Ask(ctx, r.host, command("", "ls-remote", "--", r.url, "HEAD"), stallTimeout) // the fetch reports a failure
		latest, _, _ = strings.Cut(head, "\t")
	}
	if _, err := run(git.Init(latest, "--template=")...); err != nil {
		return "", err
	}
	if _, err := run("remote", "add", "--", "origin", r.url); err != nil {
		return "", err
	}
	wanted, err := r.fetchRef(ctx, dir)
	if err != nil {
		return "", err
	}
	commit, err := run("rev-parse", "--quiet", "--verify", wanted+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("it has no branch, tag or commit %s", cmp.Or(r.ref, "HEAD"))
	}
	if r.fullRef != "" && shortCommit().MatchString(r.ref) {
		if err := git.RefuseHiddenCommit(run, r.ref, r.fullRef, commit); err != nil {
			return "", err
		}
	}
	if r.signers != nil {
		p, err := r.proofOf(ctx, dir, wanted, commit)
		if err != nil {
			return "", err
		}
		if err := r.signers.verify(ctx, p, commit, r.ref); err != nil {
			return "", err
		}
		r.proof = &p
	}
	if _, err := run("checkout", "--quiet", commit); err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(dir, ".gitmodules")); err == nil {
		if err := r.transfer(ctx, dir, git.UpdateSubmodules()); err != nil {
			return "", err
		}
	}
	return commit, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != ".git" {
			return err
		}
		if err := os.RemoveAll(path); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
}

// fetchRef fetches what the ref names, and returns the name that this then has in dir.
func (r repository) fetchRef(ctx context.Context, dir string) (string, error) {
	everything := git.Fetch("--tags", "origin")
	if shortCommit().MatchString(r.ref) && !wholeCommit().MatchString(r.ref) { // only the whole history tells if it is a commit
		return cmp.Or(strings.Replace(r.fullRef, "refs/heads/", "refs/remotes/origin/", 1), r.ref), r.transfer(ctx, dir, everything)
	}
	name := cmp.Or(r.fullRef, r.ref)
	// Not every server gives out a lone commit, or cuts the history short.
	err := r.transfer(ctx, dir, git.Fetch("--depth=1", "origin", name))
	switch {
	case err == nil || errors.Is(err, git.ErrStalled):
		return "FETCH_HEAD", err
	case wholeCommit().MatchString(name):
		return name, r.transfer(ctx, dir, everything)
	}
	return "FETCH_HEAD", r.transfer(ctx, dir, git.Fetch("origin", name))
}
