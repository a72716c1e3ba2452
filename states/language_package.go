package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"trueup/internal/clients/langpkg"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// installedVersions is the outputs of a language's packages.
type installedVersions struct {
	// The installed version; null if there is none, or there are several packages.
	Version *string `out:"version"`
	// The installed version of each named package.
	Versions map[string]string `out:"versions"`
}

// languagePackages is what a pip_package, an npm_package or a gem_package declares, in the terms that they share.
type languagePackages struct {
	langpkg.Query
	// source is what the one Want is installed from, if that is on this machine.
	source *resource.Source
	// needs are the system's packages that bring the tool. The first is the one to advise.
	needs []string
}

// languageResource is one of those types.
type languageResource interface {
	packages() languagePackages
}

func (l languagePackages) kind() resource.Kind {
	return resource.Kind(string(l.Place.Tool) + " package")
}

// thing returns what a Want claims. A gem's versions install side by side, so each is a thing of its own.
func (l languagePackages) thing(want langpkg.Want) resource.Thing {
	thing := l.kind().Named(cmp.Or(want.List, want.Name)).In(cmp.Or(l.Place.Dir, l.Place.Prefix, l.Place.Program))
	if l.Place.Dir == "" && l.Place.Tool != langpkg.Npm && l.Place.User != "root" {
		thing.User = l.Place.User
	}
	if l.Place.Tool == langpkg.Gem && want.Version != "" {
		thing.Name += " " + want.Version
	}
	if want.Marker != "" {
		thing.Name += "; " + want.Marker
	}
	return thing
}

func (l languagePackages) relations(known resource.Known, ensure string) resource.Relations {
	r := resource.Relations{
		Lane: resource.Lane(l.kind()), Removal: ensure == absent,
		Needs: slices.Concat(ownership{Owner: l.Place.User}.needs(), packageNeed(l.needs...), sourceNeed(l.source), trustNeeds()),
	}
	for _, path := range []string{l.Place.Dir, l.Place.Prefix, l.Place.Program, l.Options.CAFile} {
		if strings.HasPrefix(path, "/") {
			r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(path), Why: "path that it uses"})
		}
	}
	for _, want := range l.Wants {
		claim := resource.Claim{Thing: l.thing(want), TermsLate: known.IsLate("version")}
		if !claim.TermsLate {
			claim.Terms = strings.TrimSpace(ensure + " " + want.Version + " " + want.From)
		}
		r.Claims = append(r.Claims, claim)
		if strings.HasPrefix(want.From, "git+") {
			r.Needs = append(r.Needs, packageNeed("git")...)
		}
		for _, path := range []string{want.List, want.Constraints} {
			if path != "" {
				r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(path), Why: "list of packages", Reads: true})
			}
		}
	}
	return r
}

// neighbours returns the queries of all the blocks for the same place.
func (l languagePackages) neighbours(declared resource.Declared) []langpkg.Query {
	var queries []langpkg.Query
	seen := map[resource.Resource]bool{}
	for _, claimant := range declared.All(l.kind()) {
		other, ok := claimant.Resource.(languageResource)
		if !ok || seen[claimant.Resource] {
			continue
		}
		seen[claimant.Resource] = true
		if query := other.packages().Query; (languagePackages{Query: query}).thing(langpkg.Want{}) == l.thing(langpkg.Want{}) {
			queries = append(queries, query)
		}
	}
	return queries
}

// prerequisites returns what does not exist yet, of all that the tool needs in order to run.
func (l languagePackages) prerequisites(ctx context.Context, h *host.Reader) ([]resource.Requirement, error) {
	owner, err := ownership{Owner: l.Place.User}.lookUp(ctx, h, nil)
	missing := owner.missing
	paths := []string{l.Options.CAFile, l.Place.Dir}
	if slices.ContainsFunc(l.Wants, func(want langpkg.Want) bool { return want.Absent }) {
		paths = nil
	} else if l.source != nil {
		if _, err := l.source.Stat(); err != nil {
			missing = append(missing, missingSource(l.source)[0].Missing...)
		}
	}
	for _, want := range l.Wants {
		paths = append(paths, want.List, want.Constraints)
	}
	for _, path := range paths {
		if found, _ := h.Exists(path); path != "" && !found { // the tool says what else is wrong with it
			missing = append(missing, missingPath(path, path+" does not exist"))
		}
	}
	return append(missing, missingInterpreter(h, l.Place.Program, l.needs[0])...), err
}

// missingInterpreter is missingProgram for what may also be a path. Only the disk can tell whether that can be run now.
func missingInterpreter(h *host.Reader, program, packageName string) []resource.Requirement {
	if _, err := os.Stat(program); strings.HasPrefix(program, "/") && err != nil {
		return []resource.Requirement{missingPath(program, program+" does not exist")}
	}
	return missingProgram(h, program, packageName)
}

// planUnseen plans for a place that has no packages yet, or cannot be asked.
func (l languagePackages) planUnseen(declared resource.Declared, missing []resource.Requirement) []resource.Change {
	var changes []resource.Change
	for _, want := range l.Wants {
		if want.Absent {
			continue
		}
		change := l.change(declared, want, "install "+describeWant(want))
		change.Missing = missing
		if want.Marker != "" || (l.Place.Tool == langpkg.Pip && (l.Place.Dir == "" || want.Name == "pip" || want.Name == "setuptools")) {
			change.DeferReason = "only Python can tell whether it is needed"
		}
		changes = append(changes, change)
	}
	return changes
}

func describeWant(want langpkg.Want) string {
	if want.From == "" {
		return want.String()
	}
	from, _, _ := strings.Cut(want.From, "?")
	return want.String() + " from " + from
}

func (l languagePackages) change(declared resource.Declared, want langpkg.Want, summary string) resource.Change {
	change := resource.Change{Summary: summary, Opaque: true, Batch: languageStep{packages: l, want: want, declared: declared}}
	if !want.Absent {
		change.Outline = "install " + describeWant(want)
	}
	return change
}

// asOwner returns the query as it is run: without a declared user, by the owner of the directory. Root would
// otherwise run that user's code, and leave files that they cannot change.
func (l languagePackages) asOwner(ctx context.Context, h *host.Reader) (q langpkg.Query, err error) {
	q = l.Query
	if dir := cmp.Or(q.Place.Dir, q.Place.Prefix); q.Place.User == "" && dir != "" {
		q.Place.User, err = directoryOwner(ctx, h, dir)
	}
	for _, want := range q.Wants {
		for _, path := range []string{want.List, want.Constraints} {
			if path != "" && q.Place.Tool == langpkg.Pip && err == nil {
				err = q.ReadRequirements(h, path)
			}
		}
	}
	return q, err
}

// directoryOwner names the owner of a directory, or returns "" if that is root or ourselves, or there is no directory.
func directoryOwner(ctx context.Context, h *host.Reader, dir string) (string, error) {
	resolved, err := h.RealPath(dir)
	if err != nil {
		return "", err
	}
	info, err := h.Stat(resolved)
	if err == nil && info.UID == 0 {
		info, err = h.Stat(resolved + "/" + langpkg.VenvConfig)
	}
	if err != nil || !info.Exists() || info.UID == 0 || info.UID == os.Geteuid() {
		return "", err
	}
	owner, err := h.LookupUser(ctx, fmt.Sprint(info.UID))
	if err == nil && owner == nil {
		err = fmt.Errorf("%s belongs to user %d, who has no account; set user", dir, info.UID)
	}
	if err != nil {
		return "", err
	}
	return owner.Name, nil
}

func (l languagePackages) inspect(ctx context.Context, h *host.Reader, declared resource.Declared) (langpkg.Place, []langpkg.Status, error) {
	q, err := l.asOwner(ctx, h)
	if err != nil {
		return q.Place, nil, err
	}
	statuses, err := langpkg.Inspect(ctx, h, q, func() []langpkg.Query { return l.neighbours(declared) })
	return q.Place, statuses, err
}

func (l languagePackages) plan(ctx context.Context, h *host.Reader, declared resource.Declared, out *installedVersions) ([]resource.Change, error) {
	*out = installedVersions{Versions: map[string]string{}}
	missing, err := l.prerequisites(ctx, h)
	if err == nil && missing != nil && len(l.Wants) > 0 && l.Wants[0].Absent && l.Wants[0].List != "" {
		return []resource.Change{{Summary: "remove " + l.Wants[0].String(), Missing: missing}}, nil
	}
	if err != nil || missing != nil || len(l.Wants) == 0 {
		return l.planUnseen(declared, missing), err
	}
	place, statuses, err := l.inspect(ctx, h, declared)
	if errors.Is(err, langpkg.ErrNoTool) {
		problem := fmt.Sprintf("%s has no %s; declare the package %s", l.Place.Program, l.Place.Tool, l.needs[0])
		return l.planUnseen(declared, []resource.Requirement{{Thing: resource.Package.Named(l.needs[0]), Problem: problem}}), nil
	}
	if err != nil {
		return nil, err
	}
	var all steps
	for i, want := range l.Wants {
		status := statuses[i]
		if status.Installed != "" {
			out.Versions[want.Name] = status.Installed
		}
		if status.Installed != "" && len(l.Wants) == 1 {
			out.Version = &status.Installed
		}
		change, err := l.planOne(ctx, declared, want, status)
		if change != nil && err == nil {
			err = refuseSystemPackage(ctx, h, place, want, status)
		}
		all.add(one(change, err))
	}
	return all.result()
}

func (l languagePackages) planOne(ctx context.Context, declared resource.Declared, want langpkg.Want, status langpkg.Status) (*resource.Change, error) {
	if status.Error != "" {
		return nil, errors.New(status.Error)
	}
	if want.From != "" && !want.Absent && status.Installed != "" {
		isSame, err := l.hasSameOrigin(ctx, want, status)
		if err != nil {
			return nil, err
		}
		want.Reinstall = !isSame
	}
	summary := summarizeWant(want, status)
	if summary == "" {
		return nil, nil
	}
	change := l.change(declared, want, summary)
	if status.Unreachable != "" { // the index may come earlier in this run
		change.Missing = []resource.Requirement{{Thing: resource.Kind("the index of").Named(want.String()), Problem: status.Unreachable}}
	}
	return &change, nil
}

// summarizeWant says what is to be done, or returns "" for nothing.
func summarizeWant(want langpkg.Want, status langpkg.Status) string {
	var parts []string
	switch {
	case status.Ignored, want.Absent:
	case want.List == "" && status.Installed == "":
		parts = append(parts, "install "+describeWant(want))
	case status.Newest != "":
		parts = append(parts, fmt.Sprintf("install %s %s (was %s)", want.Name, status.Newest, status.Installed))
	case !status.Matches || want.Reinstall:
		parts = append(parts, fmt.Sprintf("install %s (was %s)", describeWant(want), status.Installed))
	case len(status.Faults) > 0 && want.List != "":
		parts = append(parts, fmt.Sprintf("install %s (%s)", want, firstFew(status.Faults)))
	case len(status.Faults) > 0:
		parts = append(parts, fmt.Sprintf("repair %s (%s)", want, firstFew(status.Faults)))
	case status.Unreachable != "":
		parts = append(parts, "upgrade "+want.String())
	}
	if len(status.Unwanted) > 0 {
		parts = append(parts, "remove "+strings.Join(status.Unwanted, ", "))
	}
	return strings.Join(parts, ", ")
}

func refuseSystemPackage(ctx context.Context, h *host.Reader, place langpkg.Place, want langpkg.Want, status langpkg.Status) error {
	if status.Refusal != "" {
		return errors.New(status.Refusal)
	}
	if status.Path == "" {
		return nil
	}
	owner, err := langpkg.SystemOwner(ctx, h, place, status.Path)
	if owner != "" {
		return fmt.Errorf("%s belongs to the system's package %s, so %s does not change it; use a package block", want.Name, owner, place.Tool)
	}
	return err
}
