package states

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aymanbagabas/go-udiff"

	"trueup/internal/clients/nft"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Each rule is stored in a file of its own, and the table is made from all that are there. So a run that
// sees only some of the blocks loses none of the other rules. Only the ruleset is ever loaded.
const (
	firewallRules   = "/etc/trueup-firewall/rules"
	firewallPolicy  = "/etc/trueup-firewall/policy.json"
	firewallRuleset = "/etc/trueup-firewall/ruleset.nft"
)

func storedRulePath(name string) string { return firewallRules + "/" + url.PathEscape(name) + ".json" }

func storedRuleNames(h *host.Reader) ([]string, error) {
	files, err := h.List(firewallRules)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, file := range files {
		name, err := url.PathUnescape(strings.TrimSuffix(file, ".json"))
		if err == nil && storedRulePath(name) == firewallRules+"/"+file {
			names = append(names, name)
		}
	}
	return names, nil
}

// stored is what the firewall keeps in a file.
type stored interface{ Check() error }

func storedText(value stored) string {
	data, _ := json.MarshalIndent(value, "", "  ") // it has only strings and numbers
	return string(data) + "\n"
}

// readStored refuses a key that it does not know, since a rule without one of its conditions would accept too much.
func readStored(h *host.Reader, path string, into stored) error {
	data, err := h.ReadFile(path)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if err == nil {
		err = into.Check()
	}
	if err != nil {
		return fmt.Errorf("%s is not valid: %s", path, err.Error())
	}
	return nil
}

// checksTable reports whether a rule is the one that compares the table with the kernel's in this run, although it has
// not changed. That is the first to ask. The firewall itself asks with "".
func checksTable(h *host.Reader, name string) bool {
	first := host.Shared(h, "who checks the firewall's table", func() *atomic.Pointer[string] { return &atomic.Pointer[string]{} })
	first.CompareAndSwap(nil, &name)
	return *first.Load() == name
}

// plannedRules has the names of the rules that have had their turn in this run.
func plannedRules(h *host.Reader) *sync.Map {
	return host.Shared(h, "the firewall's rules that have been planned", func() *sync.Map { return &sync.Map{} })
}

// firewallTable is all that the ruleset is made from.
type firewallTable struct {
	policy nft.Policy
	rules  []nft.Rule
	sshd   []int
	// concerns are the rules to look for in other firewalls.
	concerns []nft.Rule
}

func (t *firewallTable) has(name string) bool {
	return slices.ContainsFunc(t.rules, func(rule nft.Rule) bool { return rule.Name == name })
}

func (t *firewallTable) addStored(h *host.Reader, name string) error {
	rule := nft.Rule{Name: name}
	err := readStored(h, storedRulePath(name), &rule)
	if errors.Is(err, fs.ErrNotExist) { // a plan lists the file of a deferred rule, but has no content for it
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w; apply the states that declare that rule, or remove the file", err)
	}
	t.rules = append(t.rules, rule)
	return nil
}

// plan brings the ruleset, and then the kernel, to this table.
func (t *firewallTable) plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	ruleset := managedNotice + nft.Render(t.policy, t.rules, t.sshd)
	changes, err := planRuleset(h, ruleset)
	if err == nil && changes != nil {
		err = t.refuseLockout(h, &changes[0])
	}
	if err != nil {
		return nil, err
	}
	kernel, err := nft.Look(ctx, h)
	if err != nil {
		return nil, err
	}
	t.warnOfRivals(ctx, h, kernel)
	expected, err := expectedListing(ctx, ruleset)
	if err != nil {
		return nil, err
	}
	if kernel.Listing == expected || kernel.Listing == nft.TableOf(ruleset) {
		return changes, nil
	}
	load := loadRuleset("load the rules", ruleset)
	load.Missing = missingProgram(h, "nft", "nftables")
	if changes == nil && kernel.Listing != "" {
		load.Summary = "load the rules again, since the kernel's differ"
		load.Text = udiff.Unified("kernel", "declared", kernel.Listing, expected)
	}
	return append(changes, load), nil
}

// refuseLockout keeps a new ruleset from closing sshd to everyone by accident. An interface may yet come up in the run.
func (t *firewallTable) refuseLockout(h *host.Reader, change *resource.Change) error {
	var names []string
	if !h.IsImage() {
		interfaces, err := net.Interfaces()
		if err != nil {
			return fmt.Errorf("list the network interfaces: %w", err)
		}
		for _, one := range interfaces {
			names = append(names, one.Name)
		}
	}
	rule := nft.Lockout(t.policy, t.rules, t.sshd, names)
	switch {
	case rule == nil:
	case rule.Action == nft.Accept:
		problem := fmt.Sprintf("nobody could reach sshd, since the rule %q accepts it only on %s, which this machine does not have; "+
			"have the rule require what brings that up", rule.Name, strings.Join(rule.Interface, " and "))
		change.Missing = append(change.Missing, resource.Requirement{Thing: resource.Kind("network interface").Named(rule.Interface[0]), Problem: problem})
	default:
		return fmt.Errorf(`nobody could reach sshd, since the rule %q covers its port; accept port = "ssh" with a lower order, `+
			`or if that is meant, declare action = "drop" for that port`, rule.Name)
	}
	return nil
}

func planRuleset(h *host.Reader, ruleset string) ([]resource.Change, error) {
	changes, err := planOwned(h, firewallRuleset, present, ruleset, 0o644)
	for i := range changes {
		changes[i].Missing = append(changes[i].Missing, missingProgram(h, "nft", "nftables")...)
		changes[i].Check = func(ctx context.Context, w *host.Writer) error {
			if w.IsImage() || !w.Has("nft") {
				return nil
			}
			return nft.Check(ctx, w.Reader, ruleset)
		}
	}
	return changes, err
}

// loadedMemo is how nft listed a ruleset just after loading it. Its releases differ in how they word a rule.
type loadedMemo struct {
	Digest  string `json:"digest"`
	Listing string `json:"listing"`
}

const loadedMemoKey = "the firewall's table"

func rulesetDigest(ruleset string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(ruleset))) }

func expectedListing(ctx context.Context, ruleset string) (string, error) {
	memo, err := resource.Recall[loadedMemo](ctx, loadedMemoKey)
	if memo.Digest == rulesetDigest(ruleset) {
		return memo.Listing, err
	}
	return nft.TableOf(ruleset), err
}

func loadRuleset(summary, ruleset string) resource.Change {
	return resource.Change{Summary: summary, NeedsRunningMachine: true, Refresh: true, Apply: func(ctx context.Context, w *host.Writer) error {
		listing, err := nft.Load(ctx, w, firewallRuleset)
		if err != nil {
			return err
		}
		return resource.Remember(ctx, loadedMemoKey, &loadedMemo{Digest: rulesetDigest(ruleset), Listing: listing})
	}}
}

func deleteTable() resource.Change {
	return resource.Change{Summary: "delete the table " + nft.Table, NeedsRunningMachine: true, Refresh: true, Apply: nft.Delete}
}

func (t *firewallTable) warnOfRivals(ctx context.Context, h *host.Reader, kernel nft.Kernel) {
	rivals, err := kernel.Rivals(ctx, h, t.concerns, t.sshd)
	if err != nil {
		event.Warn(ctx, "Cannot tell whether another firewall blocks what this one accepts", err.Error())
	}
	for _, rival := range rivals {
		who := "The " + rival.Chain
		if rival.Manager != "" {
			who += ", which is " + rival.Manager + "'s,"
		}
		const named = 10
		if more := len(rival.Stops) - named; more > 0 {
			rival.Stops = append(rival.Stops[:named], fmt.Sprintf("%d more", more))
		}
		event.Warn(ctx, who+" still blocks what the firewall accepts",
			"It stops "+strings.Join(rival.Stops, ", ")+". A packet must pass every table: allow it there too, or turn that firewall off.")
	}
}
