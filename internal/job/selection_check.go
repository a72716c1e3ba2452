package job

import (
	"fmt"
	"maps"
	"slices"

	"trueup/engine"
	"trueup/internal/diag"
)

// selectionCheck finds a --tag, --target or --exclude that no host's states could match.
type selectionCheck struct {
	// tags and addresses are those that have not matched so far.
	tags      []string
	addresses []selectedAddress
	// seenTags has the tags of what is on, and offTags those that were given and that a block has which is off.
	seenTags, offTags map[string]bool
}

type selectedAddress struct {
	flag, address string
	// err is set if it is no address.
	err error
}

func newSelectionCheck(p Packing) selectionCheck {
	c := selectionCheck{tags: slices.Clone(p.Tags), seenTags: map[string]bool{}, offTags: map[string]bool{}}
	for _, address := range p.Targets {
		c.addresses = append(c.addresses, selectedAddress{flag: "--target", address: address})
	}
	for _, address := range p.Exclude {
		c.addresses = append(c.addresses, selectedAddress{flag: "--exclude", address: address})
	}
	return c
}

// add takes in the states of some hosts, which must be the latest of their load.
func (c *selectionCheck) add(states *engine.States) {
	var unmatched []selectedAddress
	for _, a := range c.addresses {
		matches, err := states.MayDeclare(a.address)
		if !matches {
			a.err = err
			unmatched = append(unmatched, a)
		}
	}
	c.addresses = unmatched
	if len(c.tags) == 0 {
		return
	}
	tags, isAll := states.Tags()
	for _, tag := range tags {
		c.seenTags[tag] = true
	}
	c.tags = slices.DeleteFunc(c.tags, func(tag string) bool { return !isAll || c.seenTags[tag] })
	for _, tag := range c.tags {
		c.offTags[tag] = c.offTags[tag] || states.HasTagWhileOff(tag)
	}
}

// diagnostics says what has not matched. addresses are those to suggest.
func (c *selectionCheck) diagnostics(addresses []string) (diags []diag.Diagnostic) {
	const summary = "Nothing to select"
	for _, tag := range c.tags {
		if c.offTags[tag] {
			diags = append(diags, diag.Diagnostic{Severity: diag.Warning, Summary: "--tag " + tag + " selects nothing", Detail: "What it names is off on all of these hosts."})
			continue
		}
		hint := diag.Suggest(tag, slices.Collect(maps.Keys(c.seenTags)))
		diags = append(diags, diag.Failure(summary, fmt.Errorf("--tag %s matches no resource of any host.%s", tag, hint))...)
	}
	for _, a := range c.addresses {
		hint := diag.Suggest(a.address, addresses)
		err := fmt.Errorf("%s %s matches no resource of any host.%s", a.flag, a.address, hint)
		if a.err != nil && hint == "" {
			err = fmt.Errorf("%s %w", a.flag, a.err)
		}
		diags = append(diags, diag.Failure(summary, err)...)
	}
	return diags
}
