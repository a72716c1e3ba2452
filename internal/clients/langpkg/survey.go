package langpkg

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"trueup/internal/host"
)

// survey keeps the answers for one Place, for as long as its directories are untouched.
type survey struct {
	mu       sync.Mutex
	statuses map[question]Status
	watched  map[string]host.Info
	root     string
	// packaged is whether the system's package manager has anything in root, once that is known.
	packaged *bool
}

// question is a Want, and those of the Options and Files that the answer depends on.
type question struct {
	want    Want
	options string
}

func surveyOf(h *host.Reader, place Place) *survey {
	return host.Shared(h, fmt.Sprintf("%q", place), func() *survey { return &survey{} })
}

func (s *survey) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.statuses = nil
}

func (s *survey) isStale(h *host.Reader) bool {
	for path, then := range s.watched {
		if now, err := h.Stat(path); err != nil || now != then {
			return true
		}
	}
	return s.statuses == nil
}

func (q Query) question(want Want) question {
	options := q.Options
	if !want.asksIndex(q.Place.Tool) {
		options = Options{NoDependencies: options.NoDependencies, BreakSystem: options.BreakSystem, Force: options.Force, Development: options.Development, Env: options.Env}
	}
	asked := Query{Options: options}
	if want.Constraints != "" {
		asked.Files = q.Files
	}
	text, _ := json.Marshal(asked) // it has only text and booleans
	return question{want: want, options: string(text)}
}

func (w Want) asksIndex(tool Tool) bool { return w.Latest || (tool == Npm && isNpmTag(w.Version)) }

// Inspect returns the Status of each of the Wants. If it has to ask, it also asks for the neighbours, which
// are all the queries that the states have for the Place.
func Inspect(ctx context.Context, h *host.Reader, q Query, neighbours func() []Query) ([]Status, error) {
	s := surveyOf(h, q.Place)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isStale(h) {
		s.statuses = map[question]Status{}
	}
	isUnknown := func(want Want) bool {
		_, known := s.statuses[q.question(want)]
		return !known || want.List != "" // a list may lead to any file
	}
	if slices.ContainsFunc(q.Wants, isUnknown) {
		all := q
		all.Wants = slices.Clone(q.Wants)
		for _, neighbour := range neighbours() {
			all.Declared = append(all.Declared, neighbour.Wants...)
			neighbour.Files = q.Files
			for _, want := range neighbour.Wants {
				hasSameFiles := want.List == "" && want.Constraints == q.Wants[0].Constraints
				if hasSameFiles && !slices.Contains(q.Wants, want) && isUnknown(want) && neighbour.question(want) == q.question(want) {
					all.Wants = append(all.Wants, want)
				}
			}
		}
		if err := s.ask(ctx, h, all); err != nil {
			return nil, err
		}
	}
	statuses := make([]Status, len(q.Wants))
	for i, want := range q.Wants {
		statuses[i] = s.statuses[q.question(want)]
		if statuses[i].Unreachable != "" { // it may be there at the next try
			delete(s.statuses, q.question(want))
		}
	}
	return statuses, nil
}

func (s *survey) ask(ctx context.Context, h *host.Reader, q Query) error {
	a, err := q.inspect(ctx, h)
	if err != nil {
		return err
	}
	for i, want := range q.Wants {
		s.statuses[q.question(want)] = a.Statuses[i]
	}
	s.root = a.Root
	s.watched = map[string]host.Info{}
	for _, path := range append(a.Watch, a.Root) {
		s.watched[path], _ = h.Stat(path) // isStale finds the same fault, and has us ask again
	}
	return nil
}

// SystemOwner names the system's package that a file of an inspected Place belongs to, or returns "".
func SystemOwner(ctx context.Context, h *host.Reader, place Place, path string) (string, error) {
	s := surveyOf(h, place)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.packaged == nil {
		owner, err := PackageOf(ctx, h, s.root)
		if err != nil {
			return "", err
		}
		// rpm lists only the directories that a package has declared.
		s.packaged = new(owner != "" || h.Has("rpm"))
	}
	if !*s.packaged {
		return "", nil
	}
	return PackageOf(ctx, h, path)
}
