package journal

import "trueup/internal/event"

// Scope says which states a run is of, and who has started it, so that a watch can tell what it means
// for its own. Its JSON is a stored format.
type Scope struct {
	// Name is the one that the states give themselves, if any, and Place is where they lie or were pushed from.
	Name  string `json:"name,omitempty"`
	Place string `json:"place,omitempty"`
	// Values is a digest of their values under the machine's key. It is kept only where a watch has run.
	Values event.Digest `json:"values,omitempty"`
	// IsLimited means --target, --tag or --exclude, and IsOneFile one file of a directory which has more.
	IsLimited bool `json:"limited,omitempty"`
	IsOneFile bool `json:"one_file,omitempty"`
	// IsWatch marks a watch's own run, and IsRoutine one of those that brings nothing new.
	IsWatch   bool `json:"watch,omitempty"`
	IsRoutine bool `json:"routine,omitempty"`
	Sender
}

// Sender says who has pushed some states, and from which commit. Its JSON is a stored format, and a public interface.
type Sender struct {
	// PushedBy is user@workstation.
	PushedBy string `json:"pushed_by,omitempty"`
	// Commit is empty for states that are in no repository. Modified means that they differ from it.
	Commit   string `json:"commit,omitempty"`
	Modified bool   `json:"modified,omitempty"`
}

// SetScope has the scope kept in the first line of the run's record, so that a run which is killed has it too.
func (j *Journal) SetScope(scope Scope) { j.scope = &scope }
