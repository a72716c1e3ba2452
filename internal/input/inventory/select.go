package inventory

import (
	"errors"
	"fmt"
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
	seen := map[string]bool{}
	for _, text := range given {
		h, err := inv.resolve(text)
		if err != nil {
			return nil, err
		}
		if err := h.check(); err != nil {
			return nil, fmt.Errorf("the host %q: %w", text, err)
		}
		if !seen[h.Name] {
			seen[h.Name] = true
			hosts = append(hosts, h)
		}
	}
	if hosts == nil {
		return nil, errors.New("there are no hosts; name some, or give an --inventory that lists them")
	}
	if limits == nil {
		return hosts, nil
	}
	return inv.limit(hosts, limits)
}

// resolve returns the host that the inventory lists under exactly this text, or else reads the text as
// [user@]host[:port]. A user or port that is written there overrides the inventory's.
func (inv *Inventory) resolve(text string) (Host, error) {
	if h := inv.Named(text); h.Listed {
		return h, nil
	}
	written, err := parseReach(text)
	if err != nil {
		return Host{}, err
	}
	if _, isGroup := inv.groupAt[text]; isGroup {
		return Host{}, fmt.Errorf("%s is a group; to pick its hosts, use --limit %s", text, text)
	}
	h := inv.Named(written.Address)
	h.Name = text
	h.Reach = Reach{User: written.User, Port: written.Port}.over(h.Reach)
	return h, nil
}

func (inv *Inventory) limit(hosts []Host, limits []string) ([]Host, error) {
	wanted := map[string]bool{}
	unwanted := map[string]bool{}
	for term := range strings.SplitSeq(strings.Join(limits, ","), ",") {
		pattern, negated := strings.CutPrefix(strings.TrimSpace(term), "!")
		names := namesMatching(hosts, pattern)
		// A misspelt exclusion would push to just the hosts that were to be spared.
		if names == nil {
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

// namesMatching returns the names of the hosts that a pattern picks by name, address or group.
func namesMatching(hosts []Host, pattern string) []string {
	var names []string
	for _, h := range hosts {
		if matches(pattern, h.Name) || matches(pattern, h.Address) || slices.Contains(h.Groups, pattern) {
			names = append(names, h.Name)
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
