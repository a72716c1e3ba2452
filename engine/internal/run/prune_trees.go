package run

import (
	"context"
	"fmt"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// isPlainPart reports whether an orphan is a file of a tree on which no other part's fate can depend, as it may among keys and rules.
func isPlainPart(o *orphan) bool {
	return o.Part && o.IsPath() && o.Way != resource.Revoke && o.awaits == "" && !lang.Within(o.Thing.Name, "/etc")
}

// pruneTree takes back many parts of one tree in one turn, so that they share their backups' flushes.
func (r *runner) pruneTree(ctx context.Context, parts []*orphan) {
	p := &r.owner.pruner
	p.leaving = map[string]bool{}
	tree := &treeTakingBack{runner: r}
	for _, o := range parts {
		o.isInTree = true
		changes, err := r.proposeTakingBack(ctx, o)
		if r.letStay(o, err) {
			continue
		}
		tree.parts = append(tree.parts, o)
		tree.changes = append(tree.changes, changes...)
		tree.restoring.Paths = append(tree.restoring.Paths, o.Thing.Name)
		if tree.err == nil {
			tree.err = err
		}
		if len(changes) == 0 || (changes[0].Files != nil && changes[0].Files[0].Kind == host.Absent) {
			p.leaving[o.Thing.Name] = true
			tree.restoring.Removed = append(tree.restoring.Removed, o.Thing.Name)
		}
	}
	p.leaving = nil
	if tree.parts == nil {
		return
	}
	whole := *tree.parts[0]
	if more := len(tree.parts) - 1; more > 0 {
		whole.address = fmt.Sprintf("orphan.%s[%q]", whole.hold.Address, fmt.Sprintf("%s and %d more", whole.Thing.Name, more))
	}
	switch consent := r.consentNeeded(&whole); {
	case consent != "" && tree.err == nil:
		r.holdBack(&whole, tree.changes, consent)
		for _, o := range tree.parts {
			o.decide(whole.fate, whole.reason)
		}
	case r.Plan:
		r.concludePruning(r.plan(ctx, r.begin(r.nodeOf(&whole, tree))), tree.parts...)
	default:
		r.concludePruning(r.apply(ctx, r.begin(r.nodeOf(&whole, tree))), tree.parts...)
	}
}

// treeTakingBack is takingBack for the parts of a tree.
type treeTakingBack struct {
	runner    *runner
	parts     []*orphan
	changes   []resource.Change
	restoring resource.Restoring
	err       error
	plans     int
}

func (t *treeTakingBack) Traits() resource.Traits {
	return resource.Traits{Sensitive: t.parts[0].Sensitive}
}

func (t *treeTakingBack) Prepare(context.Context, *host.Writer) error {
	return t.runner.markGoing(t.parts...)
}

func (t *treeTakingBack) Plan(ctx context.Context, _ *host.Reader) ([]resource.Change, error) {
	t.plans++
	if t.plans > 2 || t.err != nil {
		return nil, t.err
	}
	before, after, err := followersOf(ctx, t.runner.Setup, t.restoring)
	if t.plans == 2 {
		return after, err
	}
	return t.runner.between(before, t.changes, after), err
}
