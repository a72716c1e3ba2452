package run

import (
	"fmt"
	"slices"

	"trueup/engine/internal/config"
	"trueup/internal/event"
	"trueup/internal/resource"
)

// The premises of a turn are all that decides its work, beside its arguments, and that a plan knows. They are
// compared only before the first change of a run, since the reviewed changes may alter them.

const (
	placesPremise  = "where its paths lead"
	treePremise    = "the files of its source"
	removedPremise = "what it removes"
	lostPremise    = "the content of what it removes"
)

func (r *runner) premisesOf(t *turn, o outcome) (map[string]event.Digest, error) {
	v := r.Reviewer
	args, err := t.node.Premises()
	if err != nil {
		return nil, err
	}
	isOpen := v.bindsAll() || r.writesInPublic(t, o.changes())
	premises := map[string]event.Digest{}
	for _, arg := range args {
		premises[arg.Name] = r.digestOfArgument(t, arg, isOpen)
	}
	var places []string
	for _, path := range ownPaths(t.node) {
		places = append(places, r.steadyPath(r.placeOf(path.Name)))
		if !t.node.Removal { // which follows no link at its end
			places = append(places, r.steadyPath(r.realPath(path.Name)))
		}
	}
	if places != nil {
		premises[placesPremise] = v.hasher.Of(places...)
	}
	if copier, ok := t.node.Early.(resource.TreeCopier); ok && !t.node.Removal {
		if digest := r.digestOfTree(t, copier, isOpen && !t.sensitive); digest != "" {
			premises[treePremise] = digest
		}
	}
	if paths, content := r.digestsOfRemoved(t, o); paths != "" {
		premises[removedPremise] = paths
		premises[lostPremise] = content
	}
	return premises, nil
}

// steadyPath returns a path as it may go into any digest.
func (r *runner) steadyPath(path string) string { return r.scrub(r.Reviewer.withoutScratch(path)) }

// digestOfTree returns "" for a resource that copies nothing.
func (r *runner) digestOfTree(t *turn, copier resource.TreeCopier, isOpen bool) event.Digest {
	v := r.Reviewer
	var texts []string
	mayBind := true
	err := copier.EachCopied(func(file resource.Copied) {
		texts = append(texts, file.Name, fmt.Sprint(file.Mode), file.Target)
		if file.Content != nil {
			mayBind = mayBind && (v.bindsAll() || (isOpen && !r.mayHoldSecret(file.Content)))
			texts = append(texts, sumOf(file.Content))
		}
	})
	switch {
	case err != nil: // an earlier resource may bring it, or else Plan says what is wrong
		return event.Unknown
	case texts == nil:
		return ""
	case !mayBind:
		return event.Unbound
	}
	return v.hasher.Of(append(texts, t.node.Key)...)
}

// digestsOfRemoved returns "" for a turn that removes nothing.
func (r *runner) digestsOfRemoved(t *turn, o outcome) (paths, content event.Digest) {
	v := r.Reviewer
	var names, sums []string
	mayBind := true
	differ := &Differ{Host: r.Host}
	for _, change := range o.changes() {
		for _, file := range change.Files {
			if !isRemoved(file) {
				continue
			}
			info, _ := r.Host.Stat(file.Path) // the resource has just seen it
			names = append(names, r.steadyPath(file.Path), fmt.Sprint(info.Kind), r.steadyPath(info.Target))
			old := r.Host.Content(file.Path, info)
			if old == nil {
				continue
			}
			mayBind = mayBind && (v.bindsAll() || (!t.sensitive && r.isPublic(differ, file) && !r.mayHoldSecret(old)))
			if old.Size > maxSearched {
				sums = append(sums, fmt.Sprint(info.Size, info.Changed))
			} else if mayBind {
				sums = append(sums, sumOf(old))
			}
		}
	}
	switch {
	case names == nil:
		return "", ""
	case !mayBind:
		return v.hasher.Of(names...), event.Unbound
	}
	return v.hasher.Of(names...), v.hasher.Of(append(sums, t.node.Key)...)
}

// commandOf returns what a command would run whose plan has no change to show, unless that may be a secret.
func (r *runner) commandOf(t *turn, o outcome) (string, error) {
	n := t.node
	if !n.Traits.RunsOnRefresh || o.changes() != nil || n.Traits.Sensitive || t.sensitive {
		return "", nil
	}
	args, err := n.Arguments()
	if err != nil {
		return "", err
	}
	premises, err := n.Premises()
	if err != nil || slices.ContainsFunc(slices.Concat(args, premises), func(arg config.Argument) bool { return arg.Secret }) {
		return "", err
	}
	text, err := n.Written("run")
	return r.Reviewer.steady(r.scrub(text)), err
}
