package inotify

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// smallKernel has room for only so many watches.
type smallKernel struct {
	room, last int
	watches    map[string]int
}

func (k *smallKernel) add(path string, d depth) (int, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return 0, err
	case d != writes && !info.IsDir():
		return 0, syscall.ENOTDIR
	case k.watches[path] == 0 && len(k.watches) == k.room:
		return 0, syscall.ENOSPC
	case k.watches[path] == 0:
		k.last++
		k.watches[path] = k.last
	}
	return k.watches[path], nil
}

func (k *smallKernel) remove(descriptor int) {
	maps.DeleteFunc(k.watches, func(_ string, other int) bool { return other == descriptor })
}

// scene is a directory with a/one, a/two, b/three and a link to a, and a tree with the given room for watches within it.
type scene struct {
	*tree
	kernel *smallKernel
	top    string
	// told has each subscriber that was told, and whether its file was unfinished.
	told map[int]bool
}

func newScene(t *testing.T, room int) *scene {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	for _, name := range []string{"a/one", "a/two", "b/three"} {
		if err == nil {
			err = os.MkdirAll(filepath.Join(top, filepath.Dir(name)), 0o755)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(top, name), nil, 0o644)
		}
	}
	if err == nil {
		err = os.Symlink("b/../a", filepath.Join(top, "link"))
	}
	if err != nil {
		t.Fatal(err)
	}
	s := &scene{top: top, told: map[int]bool{}, kernel: &smallKernel{room: strings.Count(top, "/") + 1 + room, watches: map[string]int{}}}
	s.tree = newTree(s.kernel, func(subscriber int, unfinished bool) { s.told[subscriber] = unfinished })
	return s
}

// happen sends the event of a path's directory, or for a write that of the file's own watch.
func (s *scene) happen(name string, change Change) {
	path := filepath.Join(s.top, name)
	if change == Written {
		s.handle(s.kernel.watches[path], "", change)
		return
	}
	s.handle(s.kernel.watches[filepath.Dir(path)], filepath.Base(path), change)
}

func TestWhoIsTold(t *testing.T) {
	const (
		reader = iota
		user
		throughLink
		lister
		missing
	)
	type event struct {
		name   string
		change Change
	}
	for name, test := range map[string]struct {
		events []event
		told   map[int]bool
	}{
		"a write, to those that read":      {[]event{{"a/one", Written}}, map[int]bool{reader: true, throughLink: true}},
		"its end, to all":                  {[]event{{"a/one", Written}, {"a/one", Closed}}, map[int]bool{reader: false, user: false, throughLink: false}},
		"a close without a write":          {[]event{{"a/one", Closed}}, nil},
		"a neighbour":                      {[]event{{"a/two", Replaced}}, nil},
		"an editor's new file":             {[]event{{"a/one", Replaced}, {"a/one", Created}}, map[int]bool{reader: true, user: true, throughLink: true}},
		"the directory above":              {[]event{{"a", Replaced}}, map[int]bool{reader: false, user: false, throughLink: false}},
		"a link on the way":                {[]event{{"link", Replaced}}, map[int]bool{throughLink: false}},
		"a new name in a listed directory": {[]event{{"b/four", Created}}, map[int]bool{lister: false}},
		"the first that was missing":       {[]event{{"c", Created}}, map[int]bool{missing: false}},
	} {
		s := newScene(t, 10)
		s.subscribe(reader, s.top+"/a/one", true)
		s.subscribe(user, s.top+"/a/one", false)
		s.subscribe(throughLink, s.top+"/link/one", true)
		s.subscribe(lister, s.top+"/b", true)
		s.subscribe(missing, s.top+"/c/d/e", true)
		for _, e := range test.events {
			s.happen(e.name, e.change)
		}
		if !maps.Equal(s.told, test.told) {
			t.Errorf("%s: told %v, not %v", name, s.told, test.told)
		}
	}
}

func TestDirectoriesComeFirstWhenWatchesRunOut(t *testing.T) {
	s := newScene(t, 2)
	s.subscribe(1, s.top+"/a/one", true)
	s.subscribe(2, s.top+"/b/three", true)
	s.happen("a/one", Closed)
	s.happen("b/three", Closed)
	if !s.isShort || len(s.failures) > 0 || len(s.told) != 2 {
		t.Errorf("isShort is %t, the failures are %v, and %v were told", s.isShort, s.failures, s.told)
	}
}

func TestADirectoryWithoutAWatchIsReported(t *testing.T) {
	s := newScene(t, 1)
	s.subscribe(1, s.top+"/a/one", true)
	s.subscribe(2, s.top+"/b/three", true)
	if failed := slices.Collect(maps.Keys(s.failures)); !slices.Equal(failed, []string{s.top + "/b"}) {
		t.Errorf("the failures are %v", s.failures)
	}
}

func TestDroppingAllFreesEveryWatch(t *testing.T) {
	s := newScene(t, 10)
	s.subscribe(1, s.top+"/link/one", true)
	s.dropPath("/")
	if len(s.kernel.watches)+len(s.watched) > 0 || len(s.told) != 1 {
		t.Errorf("%v are left, and %v were told", s.kernel.watches, s.told)
	}
}
