package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/fetch"
	gitclient "trueup/internal/clients/git"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// A git checkout, at a branch, a tag or a commit.
//
// A branch or a tag is looked up on the server in every run, a plan too; a commit is not. Local
// changes are left alone, and if the checkout must move they are an error, as are commits that the
// server never had. git never prompts. A checkout that was cut off is finished by the next run.
//
//	git "/srv/site" {
//	  url = "/srv/git/site.git"
//	  ref = "main"
//	}
type git struct {
	// Where the checkout is. It must be missing, a checkout, or empty but for `lost+found`.
	Path string `arg:"path,label,path"`
	// With `"absent"`, it is removed, unless it has files, commits or working trees that the server does not.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The repository. It shows in the process list, so credentials go in `env` or an SSH key.
	URL string `arg:"url,early"`
	// A branch, a tag or a commit id. A short id needs the whole history. Without this, the server's default branch.
	Ref string `arg:"ref,quoted,public"`
	// Who runs git, and so owns the checkout. Without this, the directory's owner.
	User string `arg:"user,public"`
	// Fetch only this many commits. A checkout that has the whole history keeps it.
	Depth int `arg:"depth"`
	// Check submodules out too.
	Submodules bool `arg:"submodules" default:"false"`
	// Discard changes to tracked files, local commits, and untracked files that are in the way. They are first saved as a commit below
	// `refs/trueup-discarded/`, except for those of submodules.
	Force bool `arg:"force" default:"false"`
	// As `force`, but only when the checkout must move.
	ForceMove bool `arg:"force_move" default:"false"`
	// If the directory holds files and is no checkout, back them up and remove them.
	Replace bool `arg:"replace" default:"false"`
	// Environment variables for git, such as `GIT_SSH_COMMAND`.
	Env map[string]string `arg:"env"`
	// How long the server may send nothing before git is ended.
	StallTimeout time.Duration `arg:"stall_timeout" default:"5m"`

	// The commit that is checked out.
	Commit *string `out:"commit"`

	target *revision
	// owner is who runs git if no user is declared, or "" for ourselves.
	owner    string
	declared resource.Declared
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Implier
	resource.Supplier
} = (*git)(nil)

func (g *git) Validate(known resource.Known) error {
	if u, err := url.Parse(g.URL); err == nil && u.User != nil {
		if _, has := u.User.Password(); has {
			return resource.BadArg("url", "a password here would show in the process list; use a credential helper through env, or an SSH key")
		}
	}
	if strings.HasPrefix(g.URL, "-") || strings.HasPrefix(g.URL, ".") {
		return resource.BadArg("url", "it must be a URL or a whole path")
	}
	if g.StallTimeout <= 0 && !known.IsLate("stall_timeout") {
		return resource.BadArg("stall_timeout", "it must be more than 0")
	}
	if g.Ref != "" && !refName().MatchString(g.Ref) {
		return resource.BadArg("ref", "it is not the name of a branch or a tag, or a commit id")
	}
	return errors.Join(needed(known, g.Ensure, given{"url", g.URL != ""}), plainText("url", g.URL, ""))
}

func (g *git) Relations(resource.Known) resource.Relations {
	path := resource.Path.Named(g.Path)
	return resource.Relations{
		Wants: wantPath(g.Path, g.Ensure), Sweep: removalIf(g.Path, g.Ensure),
		Claims: []resource.Claim{{Thing: gitCheckout.Named(g.Path)}}, Offers: []resource.Thing{path}, Removal: g.Ensure == absent,
		Needs: slices.Concat(ownership{Owner: g.User}.needs(), packageNeed("git"), trustNeeds(),
			[]resource.Need{{Thing: path, Why: "destination"}, mountNeed(g.Path), {Thing: anyKnownHost, Why: "host key"}}),
	}
}

// Manages lists the tracked files. To git, another mode is a local change, and another owner a reason to stop.
func (g *git) Manages(ctx context.Context, h *host.Reader) []resource.Managed {
	const kept = resource.Presence | resource.Owner | resource.Permissions
	if found, _ := h.Exists(filepath.Join(g.Path, ".git")); !found || g.Ensure == absent {
		return nil
	}
	managed := []resource.Managed{
		{Path: g.Path, Own: resource.Presence | resource.Owner, Below: resource.Presence},
		{Path: filepath.Join(g.Path, ".git"), Own: kept, Below: kept},
	}
	tracked, err := g.run(ctx, h, g.Path, "ls-files", "-z")
	names := strings.FieldsFunc(tracked, func(c rune) bool { return c == 0 })
	if err != nil {
		names, _ = h.List(g.Path)
	}
	for _, name := range names { // a submodule is one name, with all below it
		managed = append(managed, resource.Managed{Path: filepath.Join(g.Path, name), Own: kept, Below: kept, Top: g.Path})
	}
	return managed
}

func (g *git) Supplied(context.Context, *host.Reader) (resource.Origins, error) {
	if g.Commit == nil {
		return resource.Origins{}, nil
	}
	origins := resource.Origins{URL: g.URL, Digest: "git:" + *g.Commit, Path: g.Path}
	if strings.HasPrefix(g.URL, "http") {
		origins.URL = fetch.Show(g.URL)
	}
	return origins, nil
}

func (g *git) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := g.inspect(ctx, h)
	if err != nil {
		return nil, err
	}
	if g.Ensure == absent {
		return g.planRemoval(ctx, h, have)
	}
	change := resource.Change{Summary: "clone " + g.URL, Opaque: true, Makes: g.Relations(resource.Known{}).Offers, Apply: g.checkOut}
	change.Makes = slices.Concat(missingAbove(h, g.Path), change.Makes, []resource.Thing{resource.Path.Named(filepath.Join(g.Path, ".git"))})
	change.Missing, err = g.missing(ctx, h)
	if err != nil || change.Missing != nil {
		return one(&change, err)
	}
	if g.target == nil {
		g.target, err = g.resolve(ctx, h)
		if err != nil {
			// The server, or the key to it, may come earlier in this run.
			change.Missing = []resource.Requirement{{Thing: resource.Kind("the repository").Named(g.URL), Problem: err.Error()}}
			return one(&change, context.Cause(ctx))
		}
	}
	if have.commit != "" {
		if err := g.refuseHiddenCommit(ctx, h); err != nil {
			return nil, err
		}
	}
	if g.target.ref == "" && strings.HasPrefix(have.commit, g.target.commit) {
		g.target.commit = have.commit
	}
	moves := have.commit != g.target.commit || have.branch != g.target.branch
	switch {
	case have.isInTheWay:
		change.Summary += " at " + g.target.String()
		removals, err := g.planReplacement(h)
		return append(removals, change), err
	case have.cutOff != nil:
		change.Summary = "finish the interrupted checkout, at " + g.target.String()
	case have.commit == "":
		change.Summary += " at " + g.target.String()
	case moves:
		change.Summary = fmt.Sprintf("move from %s to %s", revision{commit: have.commit, branch: have.branch}, g.target)
	case g.Force && have.changes != "":
		change.Summary = "reset"
	case have.url != g.URL:
		change.Summary = "set the remote to " + g.URL
	case have.submodulesOff:
		change.Summary = "update the submodules"
	default:
		g.Commit = &have.commit
		return nil, nil
	}
	if have.cutOff != nil || (have.commit != "" && (moves || g.Force)) {
		work, err := g.workAtRisk(ctx, h, have)
		if err != nil {
			return nil, err
		}
		if work != "" && !g.discards(moves) {
			return nil, fmt.Errorf("cannot %s without losing local work; set force = true to discard it:\n%s", change.Summary, work)
		}
		if work != "" {
			change.Summary += ", discarding"
			change.Text = work
		}
	}
	return one(&change, nil)
}

// workAtRisk lists the changes and the commits that only this checkout has, and that a move would lose.
func (g *git) workAtRisk(ctx context.Context, h *host.Reader, have checkout) (string, error) {
	if have.commit == "" {
		return strings.TrimSpace(have.changes), nil
	}
	revisions := []string{"HEAD", "--glob=refs/heads/" + literalGlob(g.target.branch)}
	if g.target.branch != "" {
		dropped, err := g.refsInTheWay(ctx, h, "refs/heads/"+g.target.branch)
		if err != nil {
			return "", err
		}
		revisions = append(revisions, dropped...)
	}
	if have.cutOff != nil && have.commit == have.cutOff.Commit { // it had not been marked as deployed yet
		revisions = append(revisions, "^"+have.commit)
	}
	return g.localWork(ctx, h, have.changes, revisions...)
}

// revision is what ref stands for on the server.
type revision struct{ commit, ref, branch string }

// deployedRef marks the commit that we checked out, so that it does not count as local work once the server drops it.
const deployedRef = "refs/trueup/deployed"

var (
	commitID = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	shortID  = lazy.Regexp(`^[0-9a-f]{7,39}$`)
	refName  = lazy.Regexp(`^[^\s~^:?*\[\\+-][^\s~^:?*\[\\]*$`)
)

// command is git in dir. It takes no optional locks, so a plan writes nothing.
func (g *git) command(dir string, args ...string) host.Command {
	cmd := host.Tool(append([]string{"git", "--no-optional-locks"}, args...)...)
	cmd.User = cmp.Or(g.User, g.owner)
	cmd.Dir = dir
	cmd.Env["GIT_TERMINAL_PROMPT"] = "0"
	cmd.Env["GIT_CEILING_DIRECTORIES"] = filepath.Dir(g.Path)
	maps.Copy(cmd.Env, g.Env)
	return cmd
}

// run runs a command that needs no server.
func (g *git) run(ctx context.Context, h *host.Reader, dir string, args ...string) (string, error) {
	out, err := h.Output(ctx, g.command(dir, args...))
	return strings.TrimRight(out, "\n"), err
}

func (g *git) resolve(ctx context.Context, h *host.Reader) (*revision, error) {
	if commitID().MatchString(g.Ref) {
		return &revision{commit: g.Ref}, nil
	}
	name := cmp.Or(g.Ref, "HEAD")
	out, err := gitclient.Ask(ctx, h, g.command("/", "ls-remote", "--symref", "--", g.URL, name, name+"^{}"), g.StallTimeout)
	if err != nil {
		return nil, err
	}
	commits := map[string]string{}
	for line := range strings.Lines(out) {
		if f := strings.Fields(line); len(f) == 3 && f[2] == name {
			name = f[1] // HEAD is another name for a branch
		} else if len(f) == 2 {
			commits[f[1]] = f[0]
		}
	}
	if commits["HEAD"] != "" {
		commits[name] = commits["HEAD"]
	}
	for _, ref := range []string{name, "refs/heads/" + name, "refs/tags/" + name} {
		if commit := cmp.Or(commits[ref+"^{}"], commits[ref]); commit != "" {
			found := &revision{commit: commit, ref: ref}
			if branch, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch {
				found.branch = branch
			}
			return found, nil
		}
	}
	if shortID().MatchString(name) {
		return &revision{commit: name}, nil
	}
	return nil, fmt.Errorf("%s has no branch or tag %s", g.URL, name)
}

// refuseHiddenCommit fails if a branch or a tag has the name of another commit that the checkout has.
func (g *git) refuseHiddenCommit(ctx context.Context, h *host.Reader) error {
	if g.target.ref == "" || !shortID().MatchString(g.Ref) {
		return nil
	}
	run := func(args ...string) (string, error) { return g.run(ctx, h, g.Path, args...) }
	return gitclient.RefuseHiddenCommit(run, g.Ref, g.target.ref, g.target.commit)
}

// refuseLocalRef fails if git takes a short id for a branch or a tag that only the checkout has.
func (g *git) refuseLocalRef(ctx context.Context, h *host.Reader) error {
	commit, err := g.run(ctx, h, g.Path, "rev-parse", "--quiet", "--verify", g.target.commit+"^{commit}")
	if err == nil && !strings.HasPrefix(commit, g.target.commit) {
		return fmt.Errorf("the checkout has a branch or a tag %s at another commit; write the whole id", g.target.commit)
	}
	return err
}

// literalGlob spells a name as a glob that matches only itself; git would add /* to a plain one.
func literalGlob(name string) string {
	if name == "" {
		return "[.]"
	}
	return "[" + name[:1] + "]" + name[1:]
}

func (r revision) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s %.10s", r.branch, r.commit))
}

func (g *git) missing(ctx context.Context, h *host.Reader) ([]resource.Requirement, error) {
	owner, err := ownership{Owner: g.User}.lookUp(ctx, h, nil)
	return append(owner.missing, missingProgram(h, "git", "git")...), err
}
