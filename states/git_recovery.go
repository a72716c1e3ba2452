package states

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	gitclient "trueup/internal/clients/git"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// checkoutMemo is there while our git works in a checkout. One that outlasts the run means that git was
// cut off, and that the locks and half-moved files there are ours. It is a stored format.
type checkoutMemo struct {
	Commit string    `json:"commit"`
	Began  time.Time `json:"began"`
}

func (g *git) memoKey() string { return "the work on the checkout " + g.Path }

// withoutOurs returns the changed paths that the interrupted checkout does not account for.
func (g *git) withoutOurs(ctx context.Context, h *host.Reader, c checkout, changed []string) ([]string, error) {
	listing, err := g.run(ctx, h, g.Path, "ls-tree", "-r", "-z", c.cutOff.Commit)
	if err != nil { // it had not fetched that commit yet, and so has moved no file
		return changed, nil //nolint:nilerr // see above
	}
	coming := blobsIn(listing)
	going := map[string]string{}
	if c.commit != "" {
		listing, err = g.run(ctx, h, g.Path, "ls-tree", "-r", "-z", c.commit)
		going = blobsIn(listing)
	}
	changed = slices.DeleteFunc(changed, func(path string) bool { return coming[path] != going[path] })
	var written []string
	for path, blob := range coming {
		if have, _ := h.Stat(filepath.Join(g.Path, path)); blob != going[path] && have.Kind == host.File && have.Size > 0 {
			written = append(written, path)
		}
	}
	for batch := range slices.Chunk(written, 1000) {
		var blobs string
		if err == nil {
			blobs, err = g.run(ctx, h, g.Path, append([]string{"hash-object", "--"}, batch...)...)
		}
		for i, blob := range strings.Fields(blobs) {
			if blob != coming[batch[i]] && blob != going[batch[i]] {
				changed = append(changed, batch[i])
			}
		}
	}
	return changed, err
}

// blobsIn reads the output of ls-tree -z.
func blobsIn(listing string) map[string]string {
	blobs := map[string]string{}
	for entry := range strings.SplitSeq(listing, "\x00") {
		if described, path, found := strings.Cut(entry, "\t"); found {
			blobs[path] = described[strings.LastIndexByte(described, ' ')+1:]
		}
	}
	return blobs
}

// clearLocks removes those that were made since our git began, once no git is left in the checkout.
func (g *git) clearLocks(w *host.Writer, since time.Time) error {
	dir, err := w.RealDir(g.Path)
	if err != nil {
		return err
	}
	working, err := w.Processes(func(p host.Process) bool {
		cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", p.PID)) // it may have ended
		return strings.HasPrefix(p.Name, "git") && strings.HasPrefix(cwd+"/", dir+"/")
	})
	if err != nil {
		return err
	}
	if working != nil {
		return fmt.Errorf("%s is still at work in the checkout; apply again when it has ended", working[0])
	}
	return filepath.WalkDir(filepath.Join(dir, ".git"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".lock") || entry.IsDir() {
			return nil //nolint:nilerr // git reports a repository that cannot be read
		}
		if have, err := w.Stat(path); err != nil || have.Changed < since.Add(-time.Second).UnixNano() {
			return err
		}
		return w.Remove(path)
	})
}

// isHusk reports whether a checkout's .git is only what git init makes, so that nothing is lost with it.
func (g *git) isHusk(h *host.Reader) bool {
	dir := filepath.Join(g.Path, ".git")
	objects, err := h.List(filepath.Join(dir, "objects"))
	packs, _ := h.List(filepath.Join(dir, "objects", "pack")) // it may be missing
	borrowed, _ := h.List(filepath.Join(dir, "objects", "info"))
	isFiled := func(name string) bool { return name != "pack" && name != "info" }
	return err == nil && len(packs)+len(borrowed) == 0 && !slices.ContainsFunc(objects, isFiled)
}

// atWork runs steps with the memo kept. It stays unless they succeed, or git has ended them in good order.
func (g *git) atWork(ctx context.Context, have checkout, steps func() error) error {
	memo := checkoutMemo{Commit: g.target.commit, Began: time.Now()}
	if have.cutOff != nil { // its files are still half moved
		memo.Commit = have.cutOff.Commit
	}
	if err := resource.Remember(ctx, g.memoKey(), &memo); err != nil {
		return err
	}
	err := steps()
	locked, _ := filepath.Glob(filepath.Join(literalPath(g.Path), ".git", "*.lock")) // the pattern is ours
	if err != nil && (ctx.Err() != nil || have.cutOff != nil || locked != nil || errors.Is(err, gitclient.ErrStalled)) {
		return err
	}
	return errors.Join(err, resource.Remember[checkoutMemo](ctx, g.memoKey(), nil))
}

// literalPath spells a path as a glob that matches only itself.
var literalPath = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace
