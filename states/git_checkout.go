package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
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
	// isEmpty means that the directory holds nothing of anyone's, and isHusk that its .git holds nothing either.
	isEmpty, isHusk bool
	// isInTheWay means that it holds files that are to be replaced.
	isInTheWay bool
	// cutOff is set if our own git was interrupted there.
	cutOff *checkoutMemo
}

func (g *git) inspect(ctx context.Context, h *host.Reader) (c checkout, err error) {
	c.info, err = h.Stat(g.Path)
	if err != nil || !c.info.Exists() {
		return c, err
	}
	names, err := h.List(g.Path)
	if err != nil {
		return c, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" }) // of a file system of its own
	c.isHusk = slices.Equal(names, []string{".git"}) && g.isHusk(h)
	c.isEmpty = len(names) == 0 || c.isHusk
	if !c.isEmpty && !slices.Contains(names, ".git") {
		c.isInTheWay = g.Replace && g.Ensure == present
		if c.isInTheWay {
			return c, nil
		}
		return c, fmt.Errorf("%s holds files but is not a git checkout; move them away first", g.Path)
	}
	if err := g.chooseUser(ctx, h, c); err != nil || c.isEmpty {
		return c, err
	}
	if err := g.readStatus(ctx, h, &c); err != nil {
		return c, err
	}
	c.url, _ = g.run(ctx, h, g.Path, "config", "--get", "remote.origin.url") // fails if there is none
	if g.Submodules && c.commit != "" {
		var status string
		status, err = g.run(ctx, h, g.Path, "submodule", "status", "--recursive")
		c.submodulesOff = strings.Contains("\n"+status, "\n-") || strings.Contains("\n"+status, "\n+")
	}
	return c, err
}

// chooseUser has the directory's owner run git, if no user is declared. git distrusts another's repository, with
// reason: its hooks and settings run programs.
func (g *git) chooseUser(ctx context.Context, h *host.Reader, c checkout) error {
	dir, err := h.RealDir(g.Path)
	if err != nil || g.User != "" || os.Geteuid() != 0 {
		return err
	}
	have, err := h.Stat(dir)
	if err != nil || have.UID == 0 || have.UID < 0 {
		return err
	}
	g.owner = ""
	if !c.isEmpty {
		if _, err := g.run(ctx, h, g.Path, "rev-parse", "--git-dir"); err == nil { // it is listed in safe.directory
			return nil
		}
	}
	account, err := h.LookupUser(ctx, strconv.Itoa(have.UID))
	if account == nil {
		return cmp.Or(err, fmt.Errorf("%s belongs to user %d, who has no account to run git with; set user", g.Path, have.UID))
	}
	g.owner = account.Name
	return nil
}

func (g *git) readStatus(ctx context.Context, h *host.Reader, c *checkout) error {
	status, err := g.run(ctx, h, g.Path, "status", "--porcelain=v2", "-z", "--no-renames", "--branch", "--untracked-files=no", "--ignore-submodules=all")
	if err != nil {
		return err
	}
	var changed []string
	for line := range strings.SplitSeq(strings.TrimSuffix(status, "\x00"), "\x00") {
		switch f := strings.SplitN(line, " ", 9); {
		case f[0] != "#":
			changed = append(changed, f[len(f)-1])
		case f[1] == "branch.oid" && f[2] != "(initial)":
			c.commit = f[2]
		case f[1] == "branch.head" && f[2] != "(detached)":
			c.branch = f[2]
		}
	}
	memo, err := resource.Recall[checkoutMemo](ctx, g.memoKey())
	if err == nil && memo.Commit != "" {
		c.cutOff = &memo
		changed, err = g.withoutOurs(ctx, h, *c, changed)
	}
	for _, path := range changed {
		c.changes += "changed: " + path + "\n"
	}
	return err
}

// localWork adds to changes the commits of the given revisions that never came from the server.
func (g *git) localWork(ctx context.Context, h *host.Reader, changes string, revisions ...string) (string, error) {
	commits, err := g.run(ctx, h, g.Path, slices.Concat([]string{"log", "--format=commit: %h %s", "--max-count=10"}, revisions,
		[]string{"--not", "--remotes", "--glob=refs/trueup/*"})...)
	return strings.TrimSpace(changes + commits), err
}

// checkOut is made of steps that can each be repeated, so a run that was cut off is finished by the next.
func (g *git) checkOut(ctx context.Context, w *host.Writer) error {
	have, err := g.inspect(ctx, w.Reader)
	if err != nil {
		return err
	}
	if err := g.makePlace(ctx, w, have); err != nil {
		return err
	}
	return g.atWork(ctx, have, func() error {
		err := g.runAll(ctx, w,
			gitclient.Init(g.target.commit),
			[]string{"config", "remote.origin.url", g.URL},
			[]string{"config", "--replace-all", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"},
		)
		if err == nil {
			err = g.fetch(ctx, w, have)
		}
		if err == nil {
			err = g.move(ctx, w, have)
		}
		dir, _ := w.RealDir(g.Path) // without one, there is nothing to label
		return errors.Join(err, w.Relabel(ctx, host.LabelSearch{Root: dir, Recursive: true}))
	})
}

// makePlace leaves a directory that git can work in.
func (g *git) makePlace(ctx context.Context, w *host.Writer, have checkout) error {
	var owner host.Attrs
	if g.User != "" {
		if account, _ := w.LookupUser(ctx, g.User); account != nil { // running git reports a missing user
			owner = host.Attrs{UID: &account.UID, GID: &account.GID}
		}
	}
	switch {
	case !have.info.Exists():
		return errors.Join(w.MkdirAll(filepath.Dir(g.Path)), w.Mkdir(g.Path, owner))
	case have.cutOff != nil:
		return g.clearLocks(w, have.cutOff.Began)
	case have.isHusk:
		removal, err := entry{path: filepath.Join(g.Path, ".git")}.removal(w.Reader, host.Info{Kind: host.Directory})
		if err == nil {
			err = removal.Apply(ctx, w)
		}
		if err != nil {
			return err
		}
	}
	if have.isEmpty && have.info.UID == 0 && owner.UID != nil {
		return w.SetAttrs(g.Path, host.Attrs{UID: owner.UID})
	}
	return nil
}

func (g *git) runAll(ctx context.Context, w *host.Writer, commands ...[]string) error {
	for _, args := range commands {
		if _, err := g.run(ctx, w.Reader, g.Path, args...); err != nil {
			return err
		}
	}
	return nil
}

func (g *git) transfer(ctx context.Context, w *host.Writer, args []string) error {
	return gitclient.Transfer(ctx, w.Reader, g.command(g.Path, args...), g.StallTimeout)
}

func (g *git) fetch(ctx context.Context, w *host.Writer, have checkout) error {
	isShallow, _ := w.Exists(filepath.Join(g.Path, ".git", "shallow"))
	cutsHistory := g.Depth > 0 && (have.commit == "" || isShallow) // a history that is there stays
	fetch := func(more ...string) error {
		args := gitclient.Fetch("--force", "origin")
		if cutsHistory {
			args = append(args, "--no-tags", "--depth", strconv.Itoa(g.Depth))
		}
		return g.transfer(ctx, w, append(args, more...))
	}
	if target := g.target; target.ref != "" {
		local := target.ref
		if target.branch != "" {
			local = "refs/remotes/origin/" + target.branch
		}
		if err := g.dropRefsInTheWay(ctx, w, local); err != nil {
			return err
		}
		if err := fetch(target.ref + ":" + local); err != nil {
			return err
		}
		return g.refuseHiddenCommit(ctx, w.Reader)
	}
	// Not every server hands out a commit by its id, and one may be on no branch, as that of a pull request is.
	attempts := [][]string{{"--prune", "--tags"}, {g.target.commit}, {"--prune", "+refs/*:refs/trueup/server/*"}}
	if cutsHistory {
		attempts = attempts[1:2]
	}
	var errs []error
	for _, more := range attempts {
		err := fetch(more...)
		if g.runAll(ctx, w, []string{"cat-file", "-e", g.target.commit + "^{commit}"}) == nil && err == nil {
			return g.refuseLocalRef(ctx, w.Reader)
		}
		if errors.Is(err, gitclient.ErrStalled) || ctx.Err() != nil {
			return err
		}
		errs = append(errs, err)
	}
	return cmp.Or(errs[0], fmt.Errorf("%s has no commit %s", g.URL, g.target.commit))
}

// refsInTheWay returns the refs beside which git cannot keep another: a and a/b are a file and a directory.
func (g *git) refsInTheWay(ctx context.Context, h *host.Reader, ref string) ([]string, error) {
	all, err := g.run(ctx, h, g.Path, "for-each-ref", "--format=%(refname)")
	return slices.DeleteFunc(strings.Fields(all), func(other string) bool {
		return !strings.HasPrefix(ref, other+"/") && !strings.HasPrefix(other, ref+"/")
	}), err
}

func (g *git) dropRefsInTheWay(ctx context.Context, w *host.Writer, ref string) error {
	refs, err := g.refsInTheWay(ctx, w.Reader, ref)
	for _, other := range refs {
		if err == nil { // what it led to has come from the server, or Plan has refused
			err = g.runAll(ctx, w, []string{"update-ref", "refs/trueup/renamed", other}, []string{"update-ref", "--no-deref", "-d", other})
		}
	}
	return err
}

// move checks the fetched commit out.
func (g *git) move(ctx context.Context, w *host.Writer, have checkout) error {
	checkout := []string{"checkout", "--quiet", "--no-overwrite-ignore", "--detach"}
	submodules := gitclient.UpdateSubmodules()
	if have.cutOff != nil && g.runAll(ctx, w, []string{"cat-file", "-e", have.cutOff.Commit}) == nil {
		// Plan has seen that nothing but our own half-done work is in the way.
		if err := g.runAll(ctx, w, []string{"checkout", "--quiet", "--force", "--detach", have.cutOff.Commit, "--"}); err != nil {
			return err
		}
	}
	if g.discards(have.commit != g.target.commit || have.branch != g.target.branch) {
		if err := g.rescue(ctx, w, have); err != nil {
			return fmt.Errorf("save the local work: %w", err)
		}
		checkout = append(checkout, "--force")
		submodules = append(submodules, "--force")
	}
	err := g.runAll(ctx, w, append(checkout, g.target.commit, "--"), []string{"update-ref", deployedRef, g.target.commit})
	if branch := g.target.branch; branch != "" && err == nil {
		err = g.dropRefsInTheWay(ctx, w, "refs/heads/"+branch)
		if err == nil {
			err = g.runAll(ctx, w, []string{"checkout", "--quiet", "-B", branch}, []string{"branch", "--quiet", "--set-upstream-to", "refs/remotes/origin/" + branch})
		}
	}
	if !g.Submodules || err != nil {
		return err
	}
	if err := g.runAll(ctx, w, []string{"submodule", "--quiet", "sync", "--recursive"}); err != nil {
		return err
	}
	return g.transfer(ctx, w, submodules)
}

// hiddenWork lists what git status does not: the files that it is told to pass over, and other working trees.
func (g *git) hiddenWork(ctx context.Context, h *host.Reader) (work string, _ error) {
	files, err := g.run(ctx, h, g.Path, "ls-files", "-v", "-z")
	for entry := range strings.SplitSeq(files, "\x00") {
		tag, path, _ := strings.Cut(entry, " ")
		if tag != "S" && tag != "s" && tag != "h" {
			continue
		}
		if found, _ := h.Exists(filepath.Join(g.Path, path)); found { // a sparse checkout marks those that it lacks
			work += "not watched by git: " + path + "\n"
		}
	}
	trees, _ := h.List(filepath.Join(g.Path, ".git", "worktrees")) // mostly there is none
	for _, name := range trees {
		work += "working tree: " + name + "\n"
	}
	return work, err
}

func (g *git) planRemoval(ctx context.Context, h *host.Reader, have checkout) ([]resource.Change, error) {
	if have.commit != "" && !g.Force {
		// Untracked and ignored files count here: nothing else has them.
		changes, err := g.run(ctx, h, g.Path, "status", "--short", "--ignored")
		if err != nil {
			return nil, err
		}
		hidden, err := g.hiddenWork(ctx, h)
		if err != nil {
			return nil, err
		}
		work, err := g.localWork(ctx, h, changes+"\n"+hidden, "HEAD", "--branches", "--glob=refs/[s]tash")
		if err != nil {
			return nil, err
		}
		if work != "" {
			return nil, fmt.Errorf("cannot remove it without losing local work; set force = true to discard it:\n%s", work)
		}
	}
	return one(entry{path: g.Path}.removal(h, have.info))
}
