package pkgmgr

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// indispensable is a transaction that would remove, as a side effect, a package that must stay.
type indispensable struct{ error }

// checkCollateral refuses steps that remove a package which none of them names, if that is needed and
// no block declares it absent. e is all that the steps do.
func (m *Manager) checkCollateral(ctx context.Context, steps []Step, name string, e effects, declared Declared) error {
	if address := m.declaredAs(declared.Present, name); address != "" {
		return newClash(steps, "remove", name, address, "present")
	}
	if m.declaredAs(declared.Absent, name) != "" {
		return nil
	}
	reason, err := m.whyNeeded(ctx, name, e, declared)
	if err != nil || reason == "" {
		return err
	}
	return clash{indispensable{fmt.Errorf(`to %s would also remove %s, %s; if that is meant, declare package %q { ensure = "absent" }`,
		describeSteps(steps), name, reason, name)}}
}

// declaredAs returns the address under which a package is declared, with its architecture or without.
func (m *Manager) declaredAs(addresses map[string]string, name string) string {
	if addresses[name] != "" {
		return addresses[name]
	}
	for _, other := range slices.Sorted(maps.Keys(addresses)) {
		isQualified := strings.HasPrefix(other, name+":") || (hasRPMArch(other) && withoutArch(other) == name)
		if isQualified && m.db.packages[other] == m.db.packages[name] {
			return addresses[other]
		}
	}
	return ""
}

// whyNeeded says why a package must stay, as a clause that follows its name, or returns "".
func (m *Manager) whyNeeded(ctx context.Context, name string, e effects, declared Declared) (string, error) {
	for _, path := range slices.Sorted(maps.Keys(declared.Sources)) {
		if file, err := m.identify(ctx, path); err == nil && file.name == name { // its own block reports a file that cannot be read
			return "which " + declared.Sources[path] + " installs", nil
		}
	}
	for _, virtual := range slices.Sorted(maps.Keys(declared.Present)) {
		if lost, err := m.losesProvider(ctx, virtual, name, e, declared); err != nil || lost {
			return "which provides " + virtual + " for " + declared.Present[virtual], err
		}
	}
	if declared.WhyNeeded == nil {
		return "", nil
	}
	files, err := m.files(ctx, name)
	if err != nil {
		return "", fmt.Errorf("list the files of %s, which would be removed too: %w", name, err)
	}
	return declared.WhyNeeded(name, strings.Split(strings.TrimSpace(files), "\n"))
}

// losesProvider reports whether name provides a virtual package that nothing will provide after the transaction.
func (m *Manager) losesProvider(ctx context.Context, virtual, name string, e effects, declared Declared) (bool, error) {
	providers := m.db.providers[virtual]
	stays := func(provider string) bool { return !slices.Contains(e.removes, provider) }
	if !slices.Contains(providers, name) || m.db.packages[virtual].present() || slices.ContainsFunc(providers, stays) {
		return false, nil
	}
	found, err := m.offer(ctx, virtual, declared)
	arrives := func(other string) bool { return other == virtual || slices.Contains(found.providers, other) }
	return !slices.ContainsFunc(e.installs, arrives), err
}
