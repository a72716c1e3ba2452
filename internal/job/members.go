package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/engine"
	"trueup/internal/compat/ansible"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
)

// AskFacts asks hosts for facts, by their dotted names. It returns an answer for each host, in their order.
type AskFacts func(ctx context.Context, hosts []inventory.Host, names []string) []engine.Answer

// memberOf returns a host as states see it. A user or a port that it was named with is no part of its name.
func memberOf(h inventory.Host) engine.Member {
	name := h.Listing
	if !h.Listed {
		name = h.Address
	}
	return engine.Member{Name: name, Address: h.Address, HasNoAddress: h.HasNoAddress, Groups: h.Groups, Exports: h.Exports}
}

// membersOf returns the hosts that an inventory lists, and the names of its groups.
func membersOf(inv *inventory.Inventory) (hosts []engine.Member, groups []string) {
	for _, h := range inv.All() {
		hosts = append(hosts, memberOf(h))
	}
	for _, group := range inv.Groups() {
		groups = append(groups, group.Name)
	}
	return hosts, groups
}

// readMembers is membersOf for the inventory at a path, of which it opens no secret.
func readMembers(path string) (hosts []engine.Member, groups []string, err error) {
	reader := inventory.NewReader(nil)
	reader.NoSecrets = true
	reader.Format = ansible.Format{}
	inv := reader.Inventory(path)
	for _, d := range reader.Diagnostics() {
		if d.Severity == diag.Error {
			return nil, nil, errors.New(strings.TrimPrefix(fmt.Sprintf("%s:%d: %s: %s", d.File, d.Line, d.Summary, d.Detail), ":0: "))
		}
	}
	hosts, groups = membersOf(inv)
	return hosts, groups, nil
}

// askAll puts each host its own questions, on one connection.
func (t *Tree) askAll(ctx context.Context, ask AskFacts, questions map[string][]string) map[string]engine.Answer {
	alike := map[string][]inventory.Host{}
	answers := map[string]engine.Answer{}
	for _, name := range slices.Sorted(maps.Keys(questions)) {
		checked, err := t.Inventory.Select([]string{name}, nil) // which refuses an address that ssh could take for an option
		if err != nil {
			answers[name] = engine.Answer{Err: err}
			continue
		}
		facts := strings.Join(questions[name], " ")
		alike[facts] = append(alike[facts], checked...)
	}
	for _, facts := range slices.Sorted(maps.Keys(alike)) {
		for i, answer := range ask(ctx, alike[facts], strings.Fields(facts)) {
			answers[alike[facts][i].Name] = answer
		}
	}
	return answers
}
