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
	for _, ref := range []string{name, "refs/tags/" + name, "refs/heads/" + name} { // the order in which git looks
		if commit := cmp.Or(commits[ref+"^{}"], commits[ref]); commit != "" {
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
	name := cmp.Or(r.ref, "HEAD")
	wanted := "FETCH_HEAD"
	// Not every server gives out a lone commit, or cuts the history short.
	err := r.transfer(ctx, dir, git.Fetch("--depth=1", "origin", name))
	if err != nil && !errors.Is(err, git.ErrStalled) {
		args := git.Fetch("origin", name)
		if shortCommit().MatchString(name) {
			args = git.Fetch("--tags", "origin")
			wanted = name
		}
		err = r.transfer(ctx, dir, args)
	}
	if err != nil {
		return "", err
	}
	commit, err := run("rev-parse", "--quiet", "--verify", wanted+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("it has no branch, tag or commit %s", name)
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
