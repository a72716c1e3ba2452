package engine

import (
	"os"
	"path/filepath"

	"trueup/engine/internal/journal"
	"trueup/internal/diag"
	"trueup/internal/review"
	"trueup/internal/statedir"
)

// Scope says which states a run is of, and who has started it.
type Scope = journal.Scope

// Sender says who has pushed some states, and from which commit.
type Sender = journal.Sender

// watched is what a watch tells other runs of its states. It is a stored format.
type watched struct {
	statedir.Header
	Scope Scope `json:"scope"`
}

const watchedName = "states.json"

func (s *States) scope(whence Whence, dir statedir.Dir) Scope {
	scope := Scope{Name: s.config.Name, Place: whence.Place, IsOneFile: whence.IsOneFile}
	if _, err := os.Stat(dir.Path(statedir.Watch)); err != nil {
		return scope
	}
	if key, _ := review.MachineKey(dir); key != "" { // without one, a guess at a secret could be tested
		scope.Values = review.Hasher{Key: key}.Of(s.config.GivenValues()...)
	}
	return scope
}

// Scope is that of a full run of the states.
func (r *Resident) Scope(dir statedir.Dir) Scope { return r.scope(r.src.Whence, dir) }

// Announce tells other runs which states the watch of the given name has.
func (r *Resident) Announce(dir statedir.Dir, watch string) error {
	return statedir.Write(dir.Path(statedir.Watch, watch, watchedName), &watched{Scope: r.Scope(dir)})
}

// IsSameSet reports whether two runs are of one set of states, in whatever version.
func IsSameSet(a, b Scope) bool {
	isFileOf := func(file, dir Scope) bool { return file.IsOneFile && isSamePlace(filepath.Dir(file.Place), dir.Place) }
	return (a.Name != "" && a.Name == b.Name) || isSamePlace(a.Place, b.Place) || isFileOf(a, b) || isFileOf(b, a)
}

// Departure says how a run differs from one of all of a watch's own states and values, or returns "".
func Departure(run, watch Scope) string {
	switch {
	case run.IsLimited || (run.IsOneFile && !isSamePlace(run.Place, watch.Place)):
		return "a part of the states"
	case !isSamePlace(run.Place, watch.Place):
		return "the states from " + run.Place
	case run.Values != watch.Values && run.Values != "" && watch.Values != "":
		return "the states with other values"
	}
	return ""
}

func isSamePlace(a, b string) bool {
	if !filepath.IsAbs(a) || !filepath.IsAbs(b) {
		return a == b
	}
	realA, errA := filepath.EvalSymlinks(a)
	realB, errB := filepath.EvalSymlinks(b)
	return a == b || (errA == nil && errB == nil && realA == realB)
}

// noteScope records which states the run is of, and warns if a watch will give way to it.
func (s *session) noteScope(states *States) {
	if s.Owning.Place == "" && !s.isWatch {
		return
	}
	scope := states.scope(s.Owning.Whence, s.Dir)
	scope.Sender = s.sender
	scope.IsLimited = s.IsPartial()
	scope.IsWatch = s.isWatch
	scope.IsRoutine = s.isRoutine
	s.Journal.SetScope(scope)
	if s.isWatch {
		return
	}
	watches, _ := os.ReadDir(s.Dir.Path(statedir.Watch)) // most machines have none
	for _, watch := range watches {
		var theirs watched
		found, _ := statedir.Read(s.Dir.Path(statedir.Watch, watch.Name(), watchedName), &theirs) // its next full run writes it anew
		how := Departure(scope, theirs.Scope)
		if !found || how == "" || !IsSameSet(scope, theirs.Scope) || !s.Dir.IsLockedWithin(statedir.Watch, watch.Name()) {
			continue
		}
		s.Report.Diagnostics = append(s.Report.Diagnostics, diag.Diagnostic{
			Severity: diag.Warning, Summary: "A watch of " + theirs.Scope.Place + " runs here",
			Detail: "This run is of " + how + ". After such an apply, the watch leaves alone what differs from its own states and values, " +
				"and prunes nothing, until those change or are applied in full.",
		})
	}
}
