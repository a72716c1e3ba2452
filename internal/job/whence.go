package job

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/engine"
	"trueup/internal/input/inventory"
	"trueup/internal/input/sources"
	"trueup/internal/lang"
)

// placeOf returns what tells states without a name from others: their path or their URL, and for Salt which SLS they are.
func placeOf(spec Spec) string {
	place := sources.Place(spec.Path)
	if !lang.IsURL(spec.Path) {
		place, _ = filepath.Abs(spec.Path) // without a working directory, they are not found
	}
	if spec.Salt != nil {
		return strings.Join(append([]string{place}, spec.Salt.SLS...), " ")
	}
	return place
}

// whence says which states these are, and whether they are all that a host should have.
func (t *Tree) whence(h inventory.Host) engine.Whence {
	return engine.Whence{Place: t.place, IsOneFile: t.isOneFile, IsUnlisted: !t.Inventory.Knows(h)}
}

// whenceFromHere is whence for states that go to another machine.
func (t *Tree) whenceFromHere(h inventory.Host) engine.Whence {
	whence := t.whence(h)
	whence.IsUnlisted = whence.IsUnlisted && h.Name != "" // an image has no name
	if workstation, err := os.Hostname(); err == nil && filepath.IsAbs(t.place) {
		whence.Place = workstation + ":" + t.place
	}
	return whence
}

// hasSiblings reports whether the states are one file, in a directory that has other states.
func (t *Tree) hasSiblings() bool {
	if t.dir() == t.Path {
		return false
	}
	entries, _ := os.ReadDir(t.dir()) // the load reports what cannot be read
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		path := filepath.Join(t.dir(), e.Name())
		isStates := engine.IsStateFile(e.Name()) && !strings.HasSuffix(path, ".test.hcl") && !slices.Contains(t.NotStates, path)
		return isStates && !e.IsDir() && path != t.Path
	})
}
