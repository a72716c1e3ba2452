package states

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	gitclient "trueup/internal/clients/git"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// checkout is what is at a git block's path. With no commit, nothing is checked out yet.
type checkout struct {
	info                host.Info
	commit, branch, url string
	changes             string // to tracked files, a line each
	submodulesOff       bool
}

func (g *git) inspect(ctx context.Context, h *host.Reader) (c checkout, err error) {
	c.info, err = h.Stat(g.Path)
	if err != nil || !c.info.Exists() {
		return c, err
	}
	names, err := h.List(g.Path)
	if err != nil || len(names) == 0 {
		return c, err
	}
	if !slices.Contains(names, ".git") {
		return c, fmt.Errorf("%s holds files but is not a git checkout; move them away first", g.Path)
	}
	status, err := g.run(ctx, h, g.Path, "status", "--porcelain=v2", "--branch", "--untracked-files=no", "--ignore-submodules=all")
	if err != nil {
		return c, err
	}
	for line := range strings.Lines(status) {
		switch f := strings.Fields(line); {
		case f[0] != "#":
			c.changes += "changed: " + f[len(f)-1] + "\n"
		case f[1] == "branch.oid" && f[2] != "(initial)":
			c.commit = f[2]
		case f[1] == "branch.head" && f[2] != "(detached)":
			c.branch = f[2]
		}
	}
	c.url, _ = g.run(ctx, h, g.Path, "config", "--get", "remote.origin.url") // fails if there is none
	if g.Submodules && c.commit != "" {
		status, err = g.run(ctx, h, g.Path, "submodule", "status", "--recursive")
		c.submodulesOff = strings.Contains("\n"+status, "\n-") || strings.Contains("\n"+status, "\n+")
	}
	return c, err
}

// localWork adds to changes the commits of the given revisions that never came from the server.
func (g *git) localWork(ctx context.Context, h *host.Reader, changes string, revisions ...string) (string, error) {
	commits, err := g.run(ctx, h, g.Path, slices.Concat([]string{"log", "--format=commit: %h %s", "--max-count=10"}, revisions,
		[]string{"--not", "--remotes", "--glob=refs/trueup/*"})...)
	return strings.TrimSpace(changes + commits), err
}

// checkOut is made of steps that can each be repeated, so a run that was cut off is finished by the next.
func (g *git) checkOut(ctx context.Context, w *host.Writer) error {
	have, err := w.Stat(g.Path)
	if err != nil {
		return err
	}
	if !have.Exists() {
		var owner host.Attrs
		if g.User != "" {
			if account, _ := w.LookupUser(ctx, g.User); account != nil { // running git reports a missing user
				owner = host.Attrs{UID: &account.UID, GID: &account.GID}
			}
		}
		if err := errors.Join(w.MkdirAll(filepath.Dir(g.Path)), w.Mkdir(g.Path, owner)); err != nil {
			return err
		}
	}
	fetch := gitclient.Fetch("--force", "origin")
	checkout := []string{"checkout", "--quiet", "--no-overwrite-ignore"}
	if g.Depth > 0 {
		fetch = append(fetch, "--no-tags", "--depth", strconv.Itoa(g.Depth))
	}
	switch target := g.target; {
	case target.branch != "":
		fetch = append(fetch, target.ref+":refs/remotes/origin/"+target.branch)
		checkout = append(checkout, "-B", target.branch)
	case target.ref != "":
		fetch = append(fetch, target.ref+":"+target.ref)
		checkout = append(checkout, "--detach")
	case g.Depth > 0:
		fetch = append(fetch, target.commit)
		checkout = append(checkout, "--detach")
	default: // not every server hands out a commit by its id
		fetch = append(fetch, "--tags")
		checkout = append(checkout, "--detach")
	}
	submodules := gitclient.UpdateSubmodules()
	if g.Force {
		checkout = append(checkout, "--force")
		submodules = append(submodules, "--force")
	}
	commands := [][]string{
		{"init", "--quiet"},
		{"config", "remote.origin.url", g.URL},
		{"config", "--replace-all", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"},
		fetch,
		append(checkout, g.target.commit, "--"),
		{"update-ref", deployedRef, g.target.commit},
	}
	if branch := g.target.branch; branch != "" {
		commands = append(commands, []string{"branch", "--quiet", "--set-upstream-to", "origin/" + branch})
	}
	if g.Submodules {
		commands = append(commands, []string{"submodule", "--quiet", "sync", "--recursive"}, submodules)
	}
	for _, args := range commands {
		if slices.Equal(args, fetch) || slices.Equal(args, submodules) {
			err = gitclient.Transfer(ctx, w.Reader, g.command(g.Path, args...), g.StallTimeout)
		} else {
			_, err = g.run(ctx, w.Reader, g.Path, args...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *git) planRemoval(ctx context.Context, h *host.Reader, have checkout) ([]resource.Change, error) {
	if have.commit != "" && !g.Force {
		// Untracked and ignored files count here: nothing else has them.
		changes, err := g.run(ctx, h, g.Path, "status", "--short", "--ignored")
		if err != nil {
			return nil, err
		}
		work, err := g.localWork(ctx, h, changes+"\n", "HEAD", "--branches", "--glob=refs/[s]tash")
		if err != nil {
			return nil, err
		}
		if work != "" {
			return nil, fmt.Errorf("cannot remove it without losing local work; set force = true to discard it:\n%s", work)
		}
	}
	return one(entry{path: g.Path}.removal(h, have.info))
}
