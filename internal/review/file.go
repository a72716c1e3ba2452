// Package review is plans that are saved to be reviewed: their file, their keys, and how two of them differ.
package review

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"trueup/internal/event"
)

const (
	formatVersion = 1
	kind          = "trueup plan"
)

// File is the plans of one command, for one machine or for each host of a push. Its JSON is a stored format.
type File struct {
	FormatVersion int                `json:"format_version"`
	Kind          string             `json:"kind"`
	Hosts         []*event.SavedPlan `json:"hosts"`
}

// NewFile returns a file of these plans.
func NewFile(hosts ...*event.SavedPlan) *File {
	return &File{FormatVersion: formatVersion, Kind: kind, Hosts: hosts}
}

// Read reads a file that Write has written.
func Read(path string) (*File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the saved plan: %w", err)
	}
	var f File
	err = json.Unmarshal(data, &f) // it goes on past a field of another type, as a later format may have
	switch {
	case f.Kind == kind && f.FormatVersion > formatVersion:
		return nil, fmt.Errorf("%s has format version %d, which a newer trueup wrote; upgrade this one", path, f.FormatVersion)
	case f.Kind != kind && json.Valid(data):
		return nil, fmt.Errorf("%s is no saved plan; make one with --out, not --json", path)
	case err != nil:
		return nil, fmt.Errorf("%s is no saved plan, or is damaged: %w", path, err)
	case f.FormatVersion < 1 || len(f.Hosts) == 0 || slices.ContainsFunc(f.Hosts, isDamaged):
		return nil, fmt.Errorf("the saved plan %s is damaged; plan again", path)
	}
	return &f, nil
}

// isDamaged also refuses what would be shown in one way and applied in another.
func isDamaged(plan *event.SavedPlan) bool {
	if plan == nil || plan.Salt == "" || !slices.Contains([]event.KeySource{event.NoKey, event.MachineKey, event.GivenKey}, plan.Key) {
		return true
	}
	seen := map[string]bool{}
	for _, r := range plan.Resources {
		if seen[r.Address] || !slices.Contains([]event.Status{event.Changed, event.Deferred, event.Skipped}, r.Status) {
			return true
		}
		seen[r.Address] = true
	}
	return false
}

// Write writes the file. The path may be a pipe.
func (f *File) Write(path string) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(f)
	if err == nil {
		err = os.WriteFile(path, data.Bytes(), 0o644) //nolint:gosec // it is made to be shown
	}
	if err != nil {
		return fmt.Errorf("save the plan: %w", err)
	}
	return nil
}

// Discard takes away a saved plan that is at path, and leaves anything else.
func Discard(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // Write says what is wrong with the path
	}
	data, _ := os.ReadFile(path) // the same
	var f File
	_ = json.Unmarshal(data, &f) // a later format has its kind too
	if f.Kind != kind {
		return nil
	}
	// A link stays, and so does a file in a directory that is not the user's.
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && os.Remove(path) == nil {
		return nil
	}
	if err := os.Truncate(path, 0); err != nil {
		return fmt.Errorf("remove the older plan: %w", err)
	}
	return nil
}

// Host returns the plan for the host of a push.
func (f *File) Host(name string) (*event.SavedPlan, error) {
	return f.find(name, func(plan *event.SavedPlan) bool { return plan.Host == name })
}

// Machine returns the plan for the machine with a host name. The only plan of a file is returned for
// any machine, since a run checks that it is the right one.
func (f *File) Machine(hostname string) (*event.SavedPlan, error) {
	return f.find(hostname, func(plan *event.SavedPlan) bool { return plan.Hostname == hostname || len(f.Hosts) == 1 })
}

func (f *File) find(name string, match func(*event.SavedPlan) bool) (*event.SavedPlan, error) {
	if i := slices.IndexFunc(f.Hosts, match); i >= 0 {
		return f.Hosts[i], nil
	}
	var names []string
	for _, plan := range f.Hosts {
		names = append(names, plan.Host)
	}
	return nil, fmt.Errorf("the saved plan has nothing for %s, only for %s", name, Some(names))
}

// Some lists the first few of names, and counts the rest.
func Some(names []string) string {
	const maxNamed = 10
	if len(names) <= maxNamed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
}
