package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// maxChain keeps the stack, whose overflow cannot be caught, within bounds.
const maxChain = 5000

// status is how far a value could be worked out. A greater one outweighs a lesser.
type status int

const (
	known status = iota
	// unknown means that it waits for an output, or for something that this run will never know.
	unknown
	// failed means that an error was reported for it, or for a value that it reads.
	failed
)

// result is a value, with the resources and modules that were read to get it.
type result struct {
	value cty.Value
	reads []*instance
	// failed means that an error was reported. The value is then unknown, and draws no more errors.
	failed bool
}

func valueOf(v cty.Value) result { return result{value: v} }

func failure() result { return result{value: cty.DynamicVal, failed: true} }

func (r result) status() status {
	switch {
	case r.failed:
		return failed
	case !r.value.IsWhollyKnown():
		return unknown
	}
	return known
}

// shape is the outcome of evaluating arguments that must be known at load. It is unknown if one of
// them reads what no run will know; one that merely waits for an output has failed.
type shape struct {
	status status
	reads  []*instance
}

func (s *shape) add(other shape) {
	s.status = max(s.status, other.status)
	s.reads = union(s.reads, other.reads)
}

// cell is a named value that is computed on first use. One that is not yet wholly known is
// computed again whenever new outputs have come in.
type cell struct {
	result
	diags   hcl.Diagnostics // of a failure after load, repeated for each resource that meets it
	settled bool
	epoch   int // of the last evaluation, plus one
	busy    bool
}

// fill returns c's result, calling compute if need be. name and rng describe c if it is in a cycle.
func (l *loader) fill(c *cell, name string, rng hcl.Range, compute func() result) result {
	switch {
	case c.busy:
		path := slices.Concat(l.stack[slices.Index(l.stack, name):], []string{name})
		l.errorf(rng, "Cycle", "These values depend on each other: %s.", strings.Join(path, " -> "))
		return failure()
	case c.settled || c.epoch == l.epoch+1:
		l.report(c.diags)
		return c.result
	case len(l.stack) >= maxChain:
		l.errorf(rng, "Nested too deeply", "A value can wait on %d others in a row that have not been computed yet.", maxChain)
		return failure()
	}
	reported := len(l.diags)
	c.busy = true
	l.stack = append(l.stack, name)
	c.result = compute()
	l.stack = l.stack[:len(l.stack)-1]
	c.busy = false

	if c.failed && l.epoch > 0 {
		c.diags = slices.Clone(l.diags[reported:])
	}
	c.settled = c.failed || l.files.Memo.IsWhollyKnown(c.value)
	c.epoch = l.epoch + 1
	return c.result
}

// union returns the instances of both lists, each once.
func union(a, b []*instance) []*instance {
	if len(a) == 0 {
		return b
	}
	if len(b) == 0 {
		return a
	}
	return distinct(slices.Concat(a, b))
}

// distinct drops repeats, in place.
func distinct(list []*instance) []*instance {
	if len(list) < 2 {
		return list
	}
	seen := make(map[*instance]bool, len(list))
	return slices.DeleteFunc(list, func(i *instance) bool {
		repeat := seen[i]
		seen[i] = true
		return repeat
	})
}
