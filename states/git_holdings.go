package states

import (
	"context"
	"path/filepath"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

var _ interface {
	reclaims
	resource.Considerate
	resource.Prover
} = (*git)(nil)

const gitCheckout resource.Kind = "checkout"

func (g *git) SetDeclared(declared resource.Declared) { g.declared = declared }

func (g *git) Holdings(_ context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	return []resource.Holding{{Thing: gitCheckout.Named(realOrGiven(h, g.Path)), Way: resource.Remove, Ends: g.Ensure == absent}}
}

func (*git) Prove(deed resource.Deed) []resource.Proof {
	if len(deed.Summaries) == 0 || !strings.HasPrefix(deed.Summaries[0], "clone ") {
		return nil
	}
	return []resource.Proof{{Holding: resource.Holding{Thing: gitCheckout.Named("")}, Provenance: resource.Made}}
}

func (*git) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	return h.Exists(filepath.Join(held.Thing.Name, ".git"))
}

// TakeBack empties a checkout that has nothing but what the server has. The directory goes too if trueup has made it.
func (g *git) TakeBack(ctx context.Context, h *host.Reader, held resource.Held, pruning resource.Pruning) ([]resource.Change, error) {
	back := &git{Path: held.Thing.Name, Ensure: absent}
	for thing, address := range g.declared.Needed(resource.Path) {
		if lang.Within(realOrGiven(h, thing.Name), back.Path) {
			return nil, &resource.StaysError{Why: address + " needs it", Quietly: true}
		}
	}
	if err := checkNotRunFrom(ctx, h, back.Path, g.declared, pruning); err != nil {
		return nil, err
	}
	work, err := back.workLeft(ctx, h, pruning)
	if err != nil {
		return nil, resource.Stays("git cannot tell whether it has local work: %v", err)
	}
	if work != "" {
		return nil, resource.StaysForGood("it has local work: %s", firstFew(strings.Split(work, "\n")))
	}
	names, err := h.List(back.Path)
	if err != nil {
		return nil, err
	}
	var files []resource.FileChange
	for _, name := range append(without(names, []string{"lost+found", ".git"}), ".git") {
		path := filepath.Join(back.Path, name)
		info, err := h.Stat(path)
		if err == nil {
			files, err = listRemovals(h, path, info, files)
		}
		if err != nil {
			return nil, resource.Stays("%v", err)
		}
	}
	var paths []string
	for _, file := range files {
		paths = append(paths, file.Path)
		if keeper := pruning.Keeper(resource.Path.Named(file.Path)); keeper != "" {
			return nil, &resource.StaysError{Why: keeper + " needs it", Quietly: true}
		}
	}
	return []resource.Change{{Summary: "remove the checkout " + back.Path, Files: files, Apply: removeInOrder(paths)}}, nil
}

// workLeft lists what only the checkout has. git looks at the disk, where a plan has yet to take back what other blocks have put there.
func (g *git) workLeft(ctx context.Context, h *host.Reader, pruning resource.Pruning) (string, error) {
	have, err := g.inspect(ctx, h)
	if err != nil || have.isEmpty {
		return "", err
	}
	if have.commit == "" {
		return "a clone that is not finished", nil
	}
	status, err := g.run(ctx, h, g.Path, "status", "--porcelain", "-z", "--no-renames", "--ignored", "--untracked-files=all")
	if err != nil {
		return "", err
	}
	var changes strings.Builder
	for line := range strings.FieldsFuncSeq(status, func(c rune) bool { return c == 0 }) {
		state := line[:len("XY ")]
		path := filepath.Join(g.Path, line[len(state):])
		info, err := h.Stat(path)
		isGone := err == nil && !info.Exists() && (state == "?? " || state == "!! ")
		if !isGone && (state != " M " || !pruning.IsGone(resource.Path.Named(path))) {
			changes.WriteString(line[len(state):] + "\n")
		}
	}
	hidden, err := g.hiddenWork(ctx, h)
	if err != nil {
		return "", err
	}
	return g.localWork(ctx, h, changes.String()+hidden, "HEAD", "--branches", "--glob=refs/[s]tash")
}
