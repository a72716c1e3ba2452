package report

import (
	"reflect"

	"trueup/internal/event"
)

// Hosts of one role have thousands of results that differ only in their durations. A fleet keeps each once.

// keptResult is a host's result, of which all but the duration may be other hosts' too.
type keptResult struct {
	shared     *event.Result
	durationMS int64
}

// resultPool has the latest distinct results for each address.
type resultPool map[string][]*event.Result

func (p resultPool) keep(results []event.Result) []keptResult {
	const compared = 8
	kept := make([]keptResult, len(results))
	for i := range results {
		result := results[i]
		kept[i].durationMS = result.DurationMS
		result.DurationMS = 0
		known := p[result.Address]
		for _, other := range known {
			if reflect.DeepEqual(other, &result) {
				kept[i].shared = other
				break
			}
		}
		if kept[i].shared == nil {
			kept[i].shared = &result
			p[result.Address] = append(known[max(len(known)-compared+1, 0):], &result)
		}
	}
	return kept
}

func restore(kept []keptResult) []event.Result {
	results := make([]event.Result, len(kept))
	for i, k := range kept {
		results[i] = *k.shared
		results[i].DurationMS = k.durationMS
	}
	return results
}
