package review

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/event"
)

// CompareSetting returns the ways in which now is of another machine or has other flags than saved.
func CompareSetting(saved, now *event.SavedPlan) (differences []string) {
	switch {
	case saved.Hostname != now.Hostname:
		differences = append(differences, fmt.Sprintf("the plan is for the host %s, and this is %s", saved.Hostname, now.Hostname))
	case saved.Machine != now.Machine:
		differences = append(differences, "the plan is for another machine of this name: the machine id differs")
	case saved.KeyID == now.KeyID:
	case saved.Key == event.GivenKey:
		differences = append(differences, "the plan was made with a "+KeyVariable+" that this run does not have")
	default:
		differences = append(differences, "the plan was made with a key that this state directory does not have")
	}
	if !slices.Equal(saved.Flags, now.Flags) {
		words := func(flags []string) string { return cmp.Or(strings.Join(flags, " "), "no flags") }
		differences = append(differences, fmt.Sprintf("the plan was made with %s, and this run has %s", words(saved.Flags), words(now.Flags)))
	}
	return differences
}

// Compare returns the ways in which a plan of the present differs from a saved one, a text for each.
// The outcome of what the saved one has deferred is left open.
func Compare(saved, now *event.SavedPlan) (differences []string) {
	planned := ByAddress(saved)
	present := ByAddress(now)
	for _, r := range now.Resources {
		if text := compareResult(planned[r.Address], r); text != "" {
			differences = append(differences, r.Address+": "+text)
		}
	}
	for _, r := range saved.Resources {
		if r.Status == event.Changed && present[r.Address] == nil {
			differences = append(differences, r.Address+": it is planned, and would not change now"+List("planned", r.Changes))
		}
	}
	if differences == nil {
		differences = compareOrder(saved, now, planned)
	}
	return append(differences, compareOwed(saved.Owed, now.Owed, planned)...)
}

// ByAddress indexes the resources of a plan.
func ByAddress(plan *event.SavedPlan) map[string]*event.SavedResult {
	index := make(map[string]*event.SavedResult, len(plan.Resources))
	for i := range plan.Resources {
		index[plan.Resources[i].Address] = &plan.Resources[i]
	}
	return index
}

func compareResult(planned *event.SavedResult, now event.SavedResult) string {
	isOpen := planned != nil && planned.Status == event.Deferred
	switch {
	case planned == nil && now.Status == event.Skipped:
		return "it is not in the plan, and would run after a failure"
	case planned == nil && now.Status == event.Deferred:
		return "it is not in the plan, and may change now (" + now.Reason + ")" + List("now", now.Changes)
	case planned == nil, planned.Status == event.Skipped && now.Status != event.Skipped:
		return "it is not in the plan, and would change now" + List("now", now.Changes)
	case !isOpen && planned.Status != now.Status:
		return fmt.Sprintf("it is planned, and is %s now (%s)", now.Status, now.Reason) + List("planned", planned.Changes)
	case !isOpen && !slices.EqualFunc(planned.Changes, now.Changes, looksSame):
		return "its changes differ" + Contrast(planned.Changes, now.Changes)
	}
	if text := CompareInputs(planned.Inputs, now.Inputs); text != "" {
		return text
	}
	premises := CompareInputs(planned.Premises, now.Premises)
	if isOpen {
		return premises
	}
	for i, change := range planned.Changes {
		switch {
		case !change.Paths.Admits(now.Changes[i].Paths):
			return "the paths or modes of this change differ: " + change.Summary
		case !change.Content.Admits(now.Changes[i].Content):
			return "content that the diff does not show differs: " + change.Summary
		}
	}
	return premises
}

func looksSame(a, b event.SavedChange) bool { return a.Summary == b.Summary && a.Diff == b.Diff }

// IsAmong reports whether a change is one of those that were planned.
func IsAmong(planned []event.SavedChange, now event.SavedChange) bool {
	return slices.ContainsFunc(planned, func(c event.SavedChange) bool {
		return looksSame(c, now) && c.Paths.Admits(now.Paths) && c.Content.Admits(now.Content)
	})
}

// CompareInputs says which of a resource's inputs are not the planned ones, or returns "".
func CompareInputs(planned, now map[string]event.Digest) string {
	all := map[string]event.Digest{}
	maps.Copy(all, planned)
	maps.Copy(all, now)
	var names []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		isDropped := planned[name] == event.Unbound && now[name] == ""
		if isDropped || !planned[name].Admits(now[name]) {
			names = append(names, name)
		}
	}
	if names == nil {
		return ""
	}
	return "it differs in " + strings.Join(names, ", ")
}

// compareOrder is for plans that have the same changes.
func compareOrder(saved, now *event.SavedPlan, planned map[string]*event.SavedResult) []string {
	order := func(plan *event.SavedPlan) (addresses []string) {
		for _, r := range plan.Resources {
			if planned[r.Address].Status == event.Changed {
				addresses = append(addresses, r.Address)
			}
		}
		return addresses
	}
	before := order(saved)
	for i, address := range order(now) {
		if address != before[i] {
			return []string{fmt.Sprintf("%s: it is planned after %s, and would come before that now", address, before[i])}
		}
	}
	return nil
}

func compareOwed(saved, now []event.Owed, planned map[string]*event.SavedResult) (differences []string) {
	certain := func(all []event.Owed) map[string]bool {
		texts := map[string]bool{}
		for _, owed := range all {
			for _, cause := range owed.Causes {
				if planned[cause] == nil || planned[cause].Status != event.Deferred {
					texts[owed.Address+": a refresh for "+cause] = true
				}
			}
		}
		return texts
	}
	before := certain(saved)
	after := certain(now)
	for _, text := range slices.Sorted(maps.Keys(after)) {
		if !before[text] {
			differences = append(differences, text+" would stay owed, which the plan does not have")
		}
	}
	for _, text := range slices.Sorted(maps.Keys(before)) {
		if !after[text] {
			differences = append(differences, text+" stays owed in the plan, and would not now")
		}
	}
	return differences
}

// maxListed is how many lines of one resource's changes a difference shows.
const maxListed = 40

// List returns changes as indented lines under a heading, each line with a newline before it.
func List(heading string, changes []event.SavedChange) string {
	return excerpt(heading, linesOf(changes), 0)
}

// Contrast lists the changes that were planned and those of now. Long lists begin near their first difference.
func Contrast(planned, now []event.SavedChange) string {
	const context = 3
	before := linesOf(planned)
	after := linesOf(now)
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	from := 0
	if same > maxListed/2 {
		from = same - context
	}
	return excerpt("planned", before, from) + excerpt("now", after, from)
}

func linesOf(changes []event.SavedChange) (lines []string) {
	for _, change := range changes {
		lines = append(lines, strings.Split(strings.TrimSuffix(change.Summary+"\n"+change.Diff, "\n"), "\n")...)
	}
	return lines
}

func excerpt(heading string, lines []string, from int) string {
	if lines == nil {
		return ""
	}
	shown := slices.Clone(lines[from:min(from+maxListed, len(lines))])
	if more := len(lines) - from - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("(%d more lines)", more))
	}
	if from > 0 {
		shown = slices.Insert(shown, 0, fmt.Sprintf("(%d lines that agree)", from))
	}
	return "\n  " + heading + ": " + strings.Join(shown, "\n    ")
}

// Unbound lists the resources with something hidden for which the plan has no digest.
func Unbound(plan *event.SavedPlan) (addresses []string) {
	for _, r := range plan.Resources {
		hasUnbound := slices.ContainsFunc(r.Changes, func(c event.SavedChange) bool { return c.Content == event.Unbound })
		digests := slices.AppendSeq(slices.Collect(maps.Values(r.Inputs)), maps.Values(r.Premises))
		if hasUnbound || slices.Contains(digests, event.Unbound) {
			addresses = append(addresses, r.Address)
		}
	}
	return addresses
}
