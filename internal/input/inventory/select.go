package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"trueup/internal/diag"
)

// Select returns the hosts that were given as [user@]host[:port], or with none all of the inventory's.
// Each limit is a list of globs and groups, with commas; one after a ! takes hosts away.
func (inv *Inventory) Select(given, limits []string) ([]Host, error) {
	if len(given) == 0 {
		given = inv.Names()
	}
	var hosts []Host
	// users has the logins so far, for each machine.
	users := map[string][]string{}
	for _, text := range given {
		h, err := inv.resolve(text)
		if err != nil {
			return nil, err
		}
		machine := cmp.Or(h.Listing, normalAddress(h.Address)) + " " + cmp.Or(h.Port, "22")
		isSame := func(user string) bool { return user == h.User || user == "" || h.User == "" }
		if !slices.ContainsFunc(users[machine], isSame) {
			users[machine] = append(users[machine], h.User)
			hosts = append(hosts, h)
		}
	}
	if hosts == nil {
		return nil, errors.New("there are no hosts; name some, or give an --inventory that lists them")
	}
	hosts, err := inv.Limit(hosts, limits)
	if err != nil {
		return nil, err
	}
	for _, h := range hosts {
		if err := h.Check(); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

// resolve is Lookup for a command line. A host goes by the text, unless that says no more than the inventory.
func (inv *Inventory) resolve(text string) (Host, error) {
	if inv.listed[text] {
		return inv.Named(text), nil
	}
	if _, isGroup := inv.groupAt[text]; isGroup {
		return Host{}, fmt.Errorf("%s is a group; to pick its hosts, use --limit %s", text, text)
	}
	h, err := inv.Lookup(text)
	if err != nil {
		return Host{}, err
	}
	if listed := inv.Named(h.Listing); !h.Listed || listed.User != h.User || listed.Port != h.Port {
		h.Name = text
	}
	return h, nil
}

// Limit returns those of the hosts that the limits of Select leave.
func (inv *Inventory) Limit(hosts []Host, limits []string) ([]Host, error) {
	if limits == nil {
		return hosts, nil
	}
	index := inv.indexForLimit(hosts)
	wanted := map[string]bool{}
	unwanted := map[string]bool{}
	for term := range strings.SplitSeq(strings.Join(limits, ","), ",") {
		pattern, negated := strings.CutPrefix(strings.TrimSpace(term), "!")
		names := index.matching(pattern)
		// A misspelt exclusion would push to just the hosts that were to be spared.
		if len(names) == 0 {
			return nil, fmt.Errorf("--limit %q matches no host, and no group that has one.%s", term, inv.suggest(pattern, hosts))
		}
		for _, name := range names {
			if negated {
				unwanted[name] = true
			} else {
				wanted[name] = true
			}
		}
	}
	hosts = slices.DeleteFunc(hosts, func(h Host) bool { return unwanted[h.Name] || (len(wanted) > 0 && !wanted[h.Name]) })
	if len(hosts) == 0 {
		return nil, errors.New("--limit leaves no host")
	}
	return hosts, nil
}

// limitIndex has the names of some hosts by each group, and by each name and address in lower case.
type limitIndex struct{ byGroup, byWord map[string][]string }

func (inv *Inventory) indexForLimit(hosts []Host) limitIndex {
	index := limitIndex{byGroup: map[string][]string{}, byWord: map[string][]string{}}
	for _, h := range hosts {
		for _, word := range []string{h.Name, cmp.Or(h.Listing, h.Name), h.Address, normalAddress(h.Address)} {
			word = strings.ToLower(word)
			index.byWord[word] = append(index.byWord[word], h.Name)
		}
		groups := h.Groups
		if inv.foreign != nil {
			groups = slices.Concat(groups, []string{"all"})
		}
		for _, group := range groups {
			index.byGroup[group] = append(index.byGroup[group], h.Name)
		}
	}
	return index
}

// matching returns the names of the hosts that a pattern picks by name, address or group, in no order.
func (index limitIndex) matching(pattern string) []string {
	lower := strings.ToLower(pattern)
	names := slices.Concat(index.byGroup[pattern], index.byWord[lower], index.byWord[normalAddress(pattern)])
	if isGlob(pattern) {
		for word, hosts := range index.byWord {
			if matched, _ := path.Match(lower, word); matched { // a bad glob matches nothing
				names = append(names, hosts...)
			}
		}
	}
	return names
}

// suggest returns a hint at the host or group that a pattern may have meant.
func (inv *Inventory) suggest(pattern string, hosts []Host) string {
	names := inv.Names()
	for _, h := range hosts {
		names = append(names, h.Groups...)
	}
	return diag.Suggest(pattern, names)
}
