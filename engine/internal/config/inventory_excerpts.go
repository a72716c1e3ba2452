package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"trueup/engine/internal/demand"
	"trueup/internal/lang"
)

// Needs is what one host's states can read of the inventory. The zero Needs is nothing.
type Needs struct {
	read *demand.Demand
	// facts are the names of all facts.
	facts []string
}

// Needs returns what the states can read of the inventory with the inputs of their latest load.
func (c *Config) Needs() Needs {
	l := c.loader
	if l.inventory.trace == nil {
		return Needs{}
	}
	defer l.keepQuiet()()
	return Needs{read: l.traceInventory(c.root.module, c.root).total, facts: l.facts.names()}
}

// keepQuiet returns a function that drops what has been reported since.
func (l *loader) keepQuiet() func() {
	reported := len(l.diags)
	return func() { l.diags = l.diags[:reported] }
}

// parts returns what is read of each part other than self. What is read of all hosts alike is a part of its
// own, so that hosts which differ in the ones that they name can share it.
func (n Needs) parts() map[string]*demand.Demand {
	parts := map[string]*demand.Demand{}
	for _, kind := range []string{hostsPart, groupsPart} {
		read := n.read.Of(kind)
		if read == nil {
			continue
		}
		if each := read.Unnamed(); each != nil {
			parts[kind] = demand.Each(each)
		}
		for name := range read.Keys {
			parts[kind+"."+name] = read.Of(name)
		}
	}
	return parts
}

// Answer is the facts that a host has given, by their dotted names, or why it could not.
type Answer struct {
	Facts map[string]json.RawMessage
	Err   error
}

// Excerpts cuts an inventory down for each of many hosts. Hosts that read the same of a part share its bytes.
type Excerpts struct {
	// Fleet is nil if there is no inventory.
	Fleet *Fleet
	// Answers has an entry for each host of Questions. Without it, no host can be asked.
	Answers map[string]Answer

	questions map[string][]string
	asked     map[partRead]bool
	encoded   map[partRead]encodedPart
}

// partRead is a part, and what is read of it.
type partRead struct{ part, read string }

type encodedPart struct {
	data    json.RawMessage
	unasked string
}

// Expect adds the facts that a host's states need to Questions.
func (x *Excerpts) Expect(n Needs) {
	if x.Fleet == nil || n.read.NamedFacts() == nil {
		return
	}
	if x.asked == nil {
		x.asked = map[partRead]bool{}
		x.questions = map[string][]string{}
	}
	for part, read := range n.parts() {
		key := partRead{part: part, read: read.String()}
		if x.asked[key] {
			continue
		}
		x.asked[key] = true
		mapHosts(part, x.Fleet.part(part), read, func(d *demand.Demand, host cty.Value) cty.Value {
			name := lang.Text(host.GetAttr("name"))
			for _, fact := range factsIn(d.OfFacts(), n.facts) {
				if _, isListed := listedFact(host, fact); !isListed && !slices.Contains(x.questions[name], fact) {
					x.questions[name] = append(x.questions[name], fact)
				}
			}
			return host
		})
	}
}

// Questions returns the facts to ask for, by the host.
func (x *Excerpts) Questions() map[string][]string {
	for _, facts := range x.questions {
		slices.Sort(facts)
	}
	return maps.Clone(x.questions)
}

// For returns what a host is sent, or nil if its states read nothing of the inventory.
func (x *Excerpts) For(self Member, n Needs) (*Excerpt, error) {
	if n.read == nil {
		return nil, nil //nolint:nilnil // nothing is a valid excerpt
	}
	excerpt := &Excerpt{HasFleet: x.Fleet != nil, Parts: map[string]json.RawMessage{}, Unasked: map[string]string{}}
	var err error
	excerpt.Parts[selfPart], err = lang.EncodeJSON(self.value())
	if err != nil || x.Fleet == nil {
		return excerpt, err
	}
	if x.encoded == nil {
		x.encoded = map[partRead]encodedPart{}
	}
	for part, read := range n.parts() {
		key := partRead{part: part, read: read.String()}
		if _, done := x.encoded[key]; !done {
			x.encoded[key], err = x.encode(part, read, n.facts)
			if err != nil {
				return nil, fmt.Errorf("inventory.%s: %w", part, err)
			}
		}
		excerpt.Parts[part] = x.encoded[key].data
		if why := x.encoded[key].unasked; why != "" {
			excerpt.Unasked[part] = why
		}
	}
	return excerpt, nil
}

func (x *Excerpts) encode(part string, read *demand.Demand, allFacts []string) (encodedPart, error) {
	var encoded encodedPart
	v := mapHosts(part, x.Fleet.part(part), read, func(d *demand.Demand, host cty.Value) cty.Value {
		if d.OfFacts() == nil {
			return cutHost(d, host, cty.NilVal)
		}
		facts, problem := x.factsOf(host, factsIn(d.OfFacts(), allFacts))
		if encoded.unasked == "" {
			encoded.unasked = problem
		}
		return cutHost(d, host, facts)
	})
	var err error
	encoded.data, err = lang.EncodeJSON(v)
	return encoded, err
}

// factsOf returns the named facts of a host, or else cty.NilVal and why they are not to be had.
func (x *Excerpts) factsOf(host cty.Value, names []string) (facts cty.Value, problem string) {
	hostName := lang.Text(host.GetAttr("name"))
	answer := x.Answers[hostName]
	facts = nestFacts(names, func(name string) cty.Value {
		if v, isListed := listedFact(host, name); isListed {
			return v
		}
		v, err := lang.DecodeJSON(answer.Facts[name])
		switch {
		case x.Answers == nil:
			problem = onlyInPush(hostName)
		case answer.Err != nil:
			problem = fmt.Sprintf("This reads facts of %s, which could not be asked: %s", hostName, answer.Err)
		case err != nil:
			problem = fmt.Sprintf("This reads fact.%s of %s, which has not given it.", name, hostName)
		default:
			return v
		}
		return cty.DynamicVal
	})
	if problem != "" {
		return cty.NilVal, problem
	}
	return facts, ""
}

func onlyInPush(host string) string {
	return "This reads facts of " + host + ", and only a push can ask another host. Give it as one of that host's exports in the inventory."
}
