package host

import (
	"maps"
	"slices"
)

// Supposing returns a Reader that sees what r does, and one change more. The caller closes it.
func (r *Reader) Supposing(path string, change Planned) *Reader {
	machine := Machine{Image: r.machine.Image, Forecast: r.machine.Forecast.clone()}
	if _, isOwn := r.machine.Programs.(processes); !isOwn {
		machine.Programs = r.machine.Programs
	}
	machine.Forecast.Expect(path, change)
	return machine.NewReader()
}

func (f *Forecast) clone() *Forecast {
	copied := &Forecast{}
	copied.begin()
	if f == nil {
		return copied
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for path, planned := range f.paths {
		copied.paths[path] = new(*planned)
	}
	for dir, names := range f.children {
		copied.children[dir] = slices.Clone(names)
	}
	maps.Copy(copied.links, f.links)
	maps.Copy(copied.changedBy, f.changedBy)
	maps.Copy(copied.doubts, f.doubts)
	copied.removedUsers = slices.Clone(f.removedUsers)
	copied.removedGroups = slices.Clone(f.removedGroups)
	copied.unmounted = slices.Clone(f.unmounted)
	return copied
}
