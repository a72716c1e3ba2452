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

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

const (
	askTimeout   = time.Minute
	fetchTimeout = 15 * time.Minute
)

var (
	wholeCommit = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	shortCommit = lazy.Regexp(`^[0-9a-f]{7,}$`)
)

// repository is a source in git, reached through the user's own git and so with their credentials.
type repository struct {
	address
	host *host.Reader
}

func (r repository) git(ctx context.Context, timeout time.Duration, dir string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took more than %s", timeout))
	defer cancel()
	cmd := host.Tool(append([]string{"git", "-c", "advice.detachedHead=false", "-c", "core.autocrlf=false"}, args...)...)
	cmd.Dir = dir
	cmd.Env["GIT_TERMINAL_PROMPT"] = "0"
	if dir != "" { // in a hook of git's, these name the user's own repository
		cmd.Env["GIT_DIR"] = dir + "/.git"
		cmd.Env["GIT_WORK_TREE"] = dir
		cmd.Env["GIT_INDEX_FILE"] = dir + "/.git/index"
	}
	out, err := r.host.Output(ctx, cmd)
	return strings.TrimSpace(out), err
}

func (r repository) latest(ctx context.Context) (string, error) {
	if wholeCommit().MatchString(r.ref) {
		return r.ref, nil
	}
	if !r.host.Has("git") {
		return "", errors.New("git is not installed")
	}
	name := cmp.Or(r.ref, "HEAD")
	out, err := r.git(ctx, askTimeout, "", "ls-remote", "--", r.url, name, name+"^{}")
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

func (r repository) fetch(ctx context.Context, dir, _ string) (string, error) {
	run := func(args ...string) (string, error) { return r.git(ctx, fetchTimeout, dir, args...) }
	if _, err := run("init", "--quiet", "--template="); err != nil {
		return "", err
	}
	if _, err := run("remote", "add", "--", "origin", r.url); err != nil {
		return "", err
	}
	name := cmp.Or(r.ref, "HEAD")
	wanted := "FETCH_HEAD"
	// Not every server gives out a lone commit, or cuts the history short.
	if _, err := run("fetch", "--quiet", "--depth=1", "origin", name); err != nil {
		args := []string{"fetch", "--quiet", "origin", name}
		if shortCommit().MatchString(name) {
			args = []string{"fetch", "--quiet", "--tags", "origin"}
			wanted = name
		}
		if _, err := run(args...); err != nil {
			return "", unreachable{err}
		}
	}
	commit, err := run("rev-parse", "--quiet", "--verify", wanted+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("it has no branch, tag or commit %s", name)
	}
	if _, err := run("checkout", "--quiet", commit); err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(dir, ".gitmodules")); err == nil {
		if _, err := run("submodule", "update", "--quiet", "--init", "--recursive"); err != nil {
			return "", unreachable{err}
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
