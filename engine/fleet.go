package engine

import (
	"trueup/engine/internal/config"
	"trueup/internal/diag"
)

type (
	// Member is a host, as states see it.
	Member = config.Member
	// Fleet is the hosts and the groups that an inventory lists.
	Fleet = config.Fleet
	// Needs is what one host's states can read of the inventory.
	Needs = config.Needs
	// Excerpts cuts an inventory down to each host's Needs.
	Excerpts = config.Excerpts
	// Answer is the facts that a host has given, or why it could not.
	Answer = config.Answer
	// Variation says what a load has left open, because it differs between hosts.
	Variation = config.Variation
)

// NewFleet returns a Fleet that calls list once states read it.
func NewFleet(list func() (hosts []Member, groups []string)) *Fleet { return config.NewFleet(list) }

// The methods in this file are for states that are checked for other machines. All States that come of one
// load share its parsed files, so Needs, Tags and MayDeclare answer only for the latest of them.

// Again checks the states with other inputs. They are nil if any diagnostic is an error.
func (s *States) Again(inputs Inputs) (*States, []diag.Diagnostic) {
	c, diags := s.config.Again(inputs)
	return withGraph(c, diags, s.name)
}

// AgainWhereDiffering checks one host's inputs, and with them only what s has left open. The result has no
// graph, and is nil if any diagnostic is an error.
func (s *States) AgainWhereDiffering(inputs Inputs) (*States, []diag.Diagnostic) {
	c, diags := s.config.AgainWhereDiffering(inputs)
	if diags.HasErrors() {
		return nil, c.Files.Export(diags)
	}
	return &States{name: s.name, config: c}, nil
}

// Suppose returns the faults that the states have if each block is on that some facts may turn on.
func (s *States) Suppose(inputs Inputs) []diag.Diagnostic {
	return s.config.Files.Export(s.config.Suppose(inputs))
}

// Needs returns what the states can read of the inventory.
func (s *States) Needs() Needs { return s.config.Needs() }

// Variation is complete once Needs has been called.
func (s *States) Variation() Variation { return s.config.Variation() }

// Shape returns a text that is the same for states which have the same blocks on.
func (s *States) Shape() string { return s.config.Shape() }

// Tags returns those of the blocks that are on or may be. isAll is false if some cannot be known.
func (s *States) Tags() (tags []string, isAll bool) { return s.config.Tags() }

// MayDeclare reports whether an address is that of something in the states, or would be if that were on.
func (s *States) MayDeclare(address string) (bool, error) {
	steps, err := config.ParseAddress(address)
	return err == nil && s.config.MayDeclare(steps), err
}

// HasTagWhileOff reports whether a block that is off spells out a tag.
func (s *States) HasTagWhileOff(tag string) bool { return s.config.HasTagWhileOff(tag) }
