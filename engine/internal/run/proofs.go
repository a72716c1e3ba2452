package run

import (
	"cmp"
	"path/filepath"

	"trueup/engine/internal/config"
	"trueup/engine/internal/journal"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// proofs is what the history tells of the time before there was a record of what is owned.
type proofs struct {
	journal *journal.Journal
	// isWhole means that no run of that time has been trimmed, so the first change of a path that it has was the first.
	isWhole bool
	paths   map[string]*pathProof
	things  map[resource.Thing]resource.Proof
	// unnamed has the proofs that stand for whatever a block declares, and acted the blocks that have changed anything.
	unnamed map[blockKind]resource.Proof
	acted   map[string]bool
	// held is what the states in this run's place have held.
	held []journal.Owned
}

type blockKind struct {
	address string
	kind    resource.Kind
}

// pathProof is how a path was before its first change and after its last, and who has made those.
type pathProof struct {
	before    journal.Snapshot
	left      *journal.Outline
	addresses map[string]bool
}

func (r *runner) readProofs() (*proofs, error) {
	register, err := r.Journal.Register()
	if err != nil {
		return nil, err
	}
	runs, isWhole, err := register.EarlierRuns()
	p := &proofs{
		journal: r.Journal, isWhole: isWhole, paths: map[string]*pathProof{},
		things: map[resource.Thing]resource.Proof{}, unnamed: map[blockKind]resource.Proof{}, acted: map[string]bool{},
	}
	s := r.newSurveyor()
	for _, run := range runs {
		for order, step := range run.Steps {
			p.acted[step.Address] = true
			p.addPaths(s, step)
			kind := config.TypeIn(step.Address)
			if prover, ok := r.blank(kind).(resource.Prover); ok && run.Undid == "" {
				hold := journal.Hold{Set: run.Path, Address: step.Address, Order: order, Watchers: step.Watchers}
				p.addThings(s, prover.Prove(deedIn(step)), kind, hold)
			}
		}
	}
	return p, err
}

func deedIn(step journal.Step) resource.Deed {
	d := resource.Deed{Label: config.LastName(step.Address), Summaries: step.Beyond, Unit: step.Thing}
	for _, file := range step.After {
		if file.Kind != host.Absent {
			d.Paths = append(d.Paths, file.Path)
		}
	}
	return d
}

func (p *proofs) addPaths(s *surveyor, step journal.Step) {
	for _, before := range step.Before {
		path := s.realThing(resource.Path.Named(before.Path)).Name
		before.Path = path
		proof := p.paths[path]
		switch {
		case proof == nil || (proof.left != nil && proof.left.Kind == host.Absent): // what was removed does not come back
			proof = &pathProof{before: before, addresses: map[string]bool{}}
			p.paths[path] = proof
		case proof.before.AttrsOnly && before.Digest != "":
			proof.before.AttrsOnly = false
			proof.before.Digest = before.Digest
		}
		proof.addresses[step.Address] = true
		proof.left = nil
	}
	for _, after := range step.After {
		if proof := p.paths[s.realThing(resource.Path.Named(after.Path)).Name]; proof != nil {
			proof.left = after.Outline()
		}
	}
}

func (p *proofs) addThings(s *surveyor, found []resource.Proof, kind string, hold journal.Hold) {
	for _, proof := range found {
		proof.Thing = s.realThing(proof.Thing)
		if proof.Thing.Name == "" {
			p.unnamed[blockKind{address: hold.Address, kind: proof.Thing.Kind}] = proof
			continue
		}
		isGuess := proof.Provenance == resource.Unproven
		if _, isKnown := p.things[proof.Thing]; !isKnown && !isGuess {
			p.things[proof.Thing] = proof
		}
		if hold.Set == s.owner.Place && (!isGuess || s.ledger.byAddress[hold.Address] == nil) {
			p.held = append(p.held, journal.Owned{
				Thing: proof.Thing, Words: proof.Words, Way: proof.Way, Why: proof.Why, By: cmp.Or(proof.By, kind), Terms: proof.Terms,
				Part: proof.Part, Holds: []journal.Hold{hold},
			})
		}
	}
}

// seed gives the record what the history shows the states in this place to have held. What they still
// declare is then brought up to date as anything is, and the rest is no longer declared.
func (r *runner) seed(register *journal.Register) error {
	p, err := r.owner.proofs()
	if err != nil {
		return err
	}
	seeded := map[resource.Thing]bool{}
	for _, o := range p.held { // the latest hold wins
		if _, isKnown := register.Get(o.Thing); isKnown && !seeded[o.Thing] {
			continue
		}
		seeded[o.Thing] = true
		if proof := p.paths[o.Thing.Name]; o.IsPath() && proof != nil {
			p.provePath(&o, proof)
			o.AttrsOnly = proof.before.AttrsOnly
			o.Sensitive = r.Journal.HoldsSecret(o.Thing.Name)
		} else {
			o.Provenance = cmp.Or(p.things[o.Thing].Provenance, resource.Unproven)
			o.Was = p.things[o.Thing].Was
		}
		if err := register.Put(o); err != nil {
			return err
		}
	}
	return nil
}

func (p *proofs) provePath(o *journal.Owned, proof *pathProof) {
	o.Left = proof.left
	o.Before = nil
	switch {
	case proof.before.Kind == host.Absent:
		o.Provenance = resource.Made
	case p.isWhole:
		o.Provenance = resource.Found
		o.Before = new(proof.before)
	default:
		o.Provenance = resource.Unproven
	}
}

// correct amends the first sight of a thing that is there, which may be trueup's own earlier work.
// isFirstRun means that its states are new to the record, so they may have declared it all along.
func (p *proofs) correct(o *journal.Owned, h holding, isFirstRun bool) {
	address := h.hold.Address
	if path := p.paths[filepath.Clean(o.Thing.Name)]; o.IsPath() && path != nil {
		if path.addresses[address] || o.Before == nil || path.left.Fits(*o.Before) {
			p.provePath(o, path)
		}
		return
	}
	proof, isProven := p.things[o.Thing]
	if !isProven {
		proof, isProven = p.unnamed[blockKind{address: address, kind: o.Thing.Kind}]
	}
	switch {
	case isProven && !o.IsPath():
		o.Provenance = proof.Provenance
		o.Was = proof.Was
	case isFirstRun && (!p.isWhole || (p.acted[address] && !o.IsPath())):
		o.Provenance = resource.Unproven
		o.Before = nil
	}
}

// original is Sight.Original.
func (p *proofs) original(path string) (*host.Content, bool) {
	proof := p.paths[path]
	if proof == nil || proof.before.AttrsOnly || (!p.isWhole && proof.before.Kind != host.Absent) {
		return nil, false
	}
	content, err := p.journal.Content(proof.before)
	return content, err == nil
}
