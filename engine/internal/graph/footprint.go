package graph

import (
	"slices"

	"trueup/internal/resource"
)

// footprint is the paths that some nodes read and write.
type footprint struct {
	reads, writes pathSet
}

func (f *footprint) add(reads, writes []string) {
	f.reads.add(reads)
	f.writes.add(writes)
}

// meets reports whether a node with these paths could see what the others do, or they what it does.
func (f *footprint) meets(reads, writes []string) bool {
	return slices.ContainsFunc(writes, f.writes.overlaps) || slices.ContainsFunc(writes, f.reads.overlaps) ||
		slices.ContainsFunc(reads, f.writes.overlaps)
}

func (n *Node) paths() (reads, writes []string) {
	for _, need := range n.Needs {
		if need.Reads {
			reads = append(reads, need.Thing.Name)
		}
	}
	for _, claim := range n.Claims {
		if claim.Thing.Kind == resource.Path {
			writes = append(writes, claim.Thing.Name)
		}
	}
	return reads, writes
}

// pathSet maps its members to true, and the directories above them to false.
type pathSet map[string]bool

func (s *pathSet) add(paths []string) {
	for _, path := range paths {
		if *s == nil {
			*s = pathSet{}
		}
		(*s)[path] = true
		for dir := range resource.Ancestors(path) {
			if _, seen := (*s)[dir]; seen {
				break
			}
			(*s)[dir] = false
		}
	}
}

// overlaps reports whether path is a member, or lies above or below one.
func (s pathSet) overlaps(path string) bool {
	if _, ok := s[path]; ok || s == nil {
		return ok
	}
	for dir := range resource.Ancestors(path) {
		if s[dir] {
			return true
		}
	}
	return false
}
