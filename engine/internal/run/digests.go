package run

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"trueup/engine/internal/config"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/review"
)

// A saved plan has digests of what it does not show. With a key it has one of everything. Without, a
// guess could be tested against a digest, so it has one only of what anyone on the machine may know.

const (
	// sourcesInput stands among the arguments for the files that a resource copies from.
	sourcesInput = "the content of its source"
	// maxSearched is the size up to which a file is searched for secrets. A larger one is taken to hold one.
	maxSearched = 16 << 20
)

// bindsAll reports whether there may be a digest of anything. Those that are only compared never leave the run.
func (v *Reviewer) bindsAll() bool { return v.hasher.Key != "" || v.expected != nil }

func isRemoved(file resource.FileChange) bool { return file.Kind == host.Absent }

// unshown returns the digests of a change whose diff is given. It must run before the change is made.
func (r *runner) unshown(t *turn, differ *Differ, change resource.Change, diff string) (digests event.Unshown) {
	v := r.Reviewer
	if v == nil || change.Files == nil {
		return digests
	}
	var paths []string
	var sides []*host.Content
	mayBind := true
	for _, file := range change.Files {
		// The arguments have the owner, whose number a plan may not know yet.
		mode := ""
		if file.Attrs.Mode != nil {
			mode = fmt.Sprint(*file.Attrs.Mode)
		}
		paths = append(paths, r.steadyPath(r.placeOf(file.Path)), fmt.Sprint(file.Kind), r.steadyPath(file.Target), mode)
		if file.New != nil {
			sides = append(sides, file.Old, file.New)
			mayBind = mayBind && (v.bindsAll() || (!t.sensitive && r.isPublic(differ, file)))
		}
	}
	digests.Paths = v.hasher.Of(paths...)
	switch {
	case sides == nil || review.IsWhole(r.scrub(diff)):
	case mayBind:
		digests.Content = r.digestOfContents(t, sides)
	default:
		digests.Content = event.Unbound
	}
	return digests
}

func (r *runner) isPublic(differ *Differ, file resource.FileChange) bool {
	return differ.isPublic(file) && !r.holdsSecret(file.Path) && !bringsSecret(file)
}

func (r *runner) digestOfContents(t *turn, all []*host.Content) event.Digest {
	texts := []string{t.node.Key}
	for _, content := range all {
		if content == nil {
			texts = append(texts, "none")
			continue
		}
		if !r.Reviewer.bindsAll() && r.mayHoldSecret(content) {
			return event.Unbound
		}
		texts = append(texts, sumOf(content))
	}
	return r.Reviewer.hasher.Of(texts...)
}

func (r *runner) mayHoldSecret(content *host.Content) bool {
	if content.Secret || r.Config.Secrets.IsEmpty() {
		return content.Secret
	}
	if content.Size > maxSearched {
		return true
	}
	data, err := content.ReadAll()
	return err != nil || r.scrub(string(data)) != string(data)
}

// sumOf has one answer for all that cannot be read, such as a key that only the apply will make.
func sumOf(content *host.Content) string {
	f, err := content.Open()
	if err != nil {
		return "unreadable"
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return "unreadable"
	}
	return string(sum.Sum(nil))
}

// inputsOf returns a digest of each of a turn's arguments, and of its sources.
func (r *runner) inputsOf(t *turn, changes []resource.Change) (map[string]event.Digest, error) {
	v := r.Reviewer
	args, err := t.node.Arguments()
	if err != nil {
		return nil, err
	}
	isOpen := v.bindsAll() || r.writesInPublic(t, changes)
	inputs := map[string]event.Digest{}
	for _, arg := range args {
		inputs[arg.Name] = r.digestOfArgument(t, arg, isOpen)
	}
	if t.node.NoBackup {
		inputs["backup"] = v.hasher.Of("false")
	}
	if digest := r.digestOfSources(t, isOpen && !t.sensitive); digest != "" {
		inputs[sourcesInput] = digest
	}
	return inputs, nil
}

func (r *runner) digestOfArgument(t *turn, arg config.Argument, isOpen bool) event.Digest {
	v := r.Reviewer
	switch {
	case arg.Late:
		return event.Unknown
	case v.bindsAll() || ((isOpen || arg.Public) && !arg.Secret && r.scrub(arg.Text) == arg.Text):
		return v.hasher.Of(t.node.Address, arg.Name, v.withoutScratch(arg.Text))
	}
	return event.Unbound
}

// writesInPublic reports whether everyone may read the files that a turn's arguments go into.
func (r *runner) writesInPublic(t *turn, changes []resource.Change) bool {
	var files []resource.FileChange
	for _, change := range changes {
		files = append(files, change.Files...)
	}
	_, keepsSecrets := t.node.Early.(resource.SecretKeeper)
	isUnforeseen := files == nil && (ownPaths(t.node) != nil || keepsSecrets)
	if t.node.Traits.Sensitive || isUnforeseen {
		return false
	}
	differ := &Differ{Host: r.Host}
	return !slices.ContainsFunc(files, func(file resource.FileChange) bool { return !r.isPublic(differ, file) })
}

// digestOfSources returns "" for a turn that reads no file.
func (r *runner) digestOfSources(t *turn, isOpen bool) event.Digest {
	var contents []*host.Content
	for _, need := range t.node.Needs {
		if !need.Reads || need.Thing.Kind != resource.Path || t.node.Removal {
			continue
		}
		if r.pendingSource(t.node) != "" {
			return event.Unknown
		}
		path := r.realPath(need.Thing.Name)
		info, _ := r.Host.Stat(path) // what cannot be seen has no content, and the resource says why
		content := r.Host.Content(path, info)
		if content != nil && !r.Reviewer.bindsAll() && (!isOpen || t.node.ReadsPrivately(need.Thing.Name) || r.holdsSecret(path)) {
			return event.Unbound
		}
		if content == nil && r.forecast.latestChange() != "" && !info.Exists() {
			return event.Unknown
		}
		contents = append(contents, content)
	}
	if contents == nil {
		return ""
	}
	return r.digestOfContents(t, contents)
}
