package push

import (
	"context"
	"slices"

	"trueup/engine"
	"trueup/internal/input/inventory"
	"trueup/internal/job"
)

// packing says what the states are checked against and packed for.
func (p *pusher) packing(hosts []inventory.Host) job.Packing {
	return job.Packing{
		Hosts: hosts, Private: slices.Concat(p.Spec.AgeKeys, p.SSH.Identities), AskFacts: p.askForOthers,
		Targets: p.Settings.Targets, Tags: p.Settings.Tags, Exclude: p.Settings.Exclude,
	}
}

// askForOthers asks hosts for the facts that other hosts' states read. They need not be among those of the push.
func (p *pusher) askForOthers(ctx context.Context, hosts []inventory.Host, names []string) []engine.Answer {
	answers := make([]engine.Answer, len(hosts))
	for i, got := range p.askFacts(ctx, hosts, names) {
		answers[i] = engine.Answer{Facts: got.Facts, Err: got.Err}
	}
	return answers
}
