package config

import (
	"maps"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/diag"
	"trueup/internal/lang"
)

const envPrefix = "TRUEUP_VAR_"

// Inputs are the values for the root module's variables. Of Environ, Values and Pairs, the last to
// name a variable wins; that is then merged over what Inventory has for it.
type Inputs struct {
	// Inventory has each name once. Groups are those that it puts the machine in.
	Inventory []lang.Entry `json:"inventory"`
	Groups    []string     `json:"groups"`
	// Name is the machine's in the inventory, if that lists it.
	Name string `json:"name,omitempty"`
	// PullInventory tells builtin/pull which inventory to go on with.
	PullInventory string `json:"pull_inventory,omitempty"`
	// Environ holds NAME=value entries, of which those that start with TRUEUP_VAR_ count.
	Environ []string `json:"environ"`
	// Values are those of files.
	Values []lang.Entry `json:"values"`
	// Pairs are name=value entries.
	Pairs []string `json:"pairs"`
	// Secret names variables whose values are sensitive whatever they declare. Withheld names those whose
	// values were left out of an image, so that what reads one is skipped.
	Secret   []string `json:"secret,omitempty"`
	Withheld []string `json:"withheld,omitempty"`

	// Self and Fleet are what the states read as `inventory`. Fleet is nil if there is none. On a machine
	// that the states have travelled to, Excerpt takes the place of both.
	Self    Member   `json:"-"`
	Fleet   *Fleet   `json:"-"`
	Excerpt *Excerpt `json:"excerpt,omitempty"`

	// The rest is for a check of states that are for other machines, in which nil Groups are unknown.

	// Differing names the variables whose values differ between the hosts that are checked at once.
	Differing []string `json:"-"`
	// IsOneHost means that Name is known.
	IsOneHost bool `json:"-"`
	// IsIncomplete means that the host may have more values than these, and IsSupposed that it is not in the inventory yet.
	IsIncomplete, IsSupposed bool `json:"-"`
}

func (l *loader) readInputs(m *module) map[string]input {
	undeclared := func(name string) string { return diag.NotAmong("There is no variable", name, maps.Keys(m.variables)) }
	of := func(entry lang.Entry) input {
		if v := m.variables[entry.Name]; v != nil {
			entry.Value = entry.For(v.impliedType())
		}
		l.secrets.Learn(entry.Value)
		return input{result: valueOf(entry.Value), rng: entry.Range, literal: entry.Literal}
	}
	// One inventory, or one environment, may serve several sets of states, so these do not stop the run.
	base := map[string]input{}
	faulty := map[string]lang.Entry{}
	for _, entry := range l.Inputs.Inventory {
		base[entry.Name] = of(entry)
		if entry.Fault != "" && entry.Value.IsKnown() && m.variables[entry.Name] != nil {
			faulty[entry.Name] = entry
		}
		if m.variables[entry.Name] == nil && !entry.IsOptional {
			l.report(hcl.Diagnostics{{Severity: hcl.DiagWarning, Summary: "A value of the inventory is not used", Detail: undeclared(entry.Name), Subject: &entry.Range}})
		}
	}
	inputs := maps.Clone(base)
	give := func(name string, in input) {
		if plain, _ := in.value.Unmark(); in.failed || !lang.IsMapping(plain) { // a mapping would be merged with it
			delete(faulty, name)
		}
		if under, ok := base[name]; ok && !in.failed {
			if plain, _ := under.value.Unmark(); !plain.IsKnown() { // it may have what this lacks
				in.value = plain
			} else {
				in.value = lang.DeepMerge(under.value, in.value)
			}
		}
		inputs[name] = in
	}
	for _, entry := range l.Inputs.Environ {
		if pair, ok := strings.CutPrefix(entry, envPrefix); ok {
			name, text, _ := strings.Cut(pair, "=")
			if v := m.variables[name]; v != nil {
				give(name, l.parseInput(m, v, base[name], envPrefix+name, text))
				continue
			}
			l.report(hcl.Diagnostics{{Severity: hcl.DiagWarning, Summary: envPrefix + name + " is not used", Detail: undeclared(name)}})
		}
	}
	for _, entry := range l.Inputs.Values {
		give(entry.Name, of(entry))
		if m.variables[entry.Name] == nil {
			l.errorf(entry.Range, "Unknown variable", "%s", undeclared(entry.Name))
		}
	}
	for _, pair := range l.Inputs.Pairs {
		name, text, ok := strings.Cut(pair, "=")
		switch v := m.variables[name]; {
		case !ok:
			l.errorf(hcl.Range{}, "Invalid --var", "Write it as --var NAME=VALUE.")
		case v == nil:
			l.errorf(hcl.Range{}, "Unknown variable in --var", "%s", undeclared(name))
		default:
			give(name, l.parseInput(m, v, base[name], "--var "+name, text))
		}
	}
	for _, name := range l.Inputs.Differing {
		if in, given := inputs[name]; !given || !in.value.IsWhollyKnown() {
			inputs[name] = input{result: l.differing("var." + name)}
		}
	}
	if l.Inputs.IsIncomplete {
		l.allowForMore(m, inputs)
	}
	for name, entry := range faulty {
		l.errorf(entry.Range, "The inventory's value cannot be used", "The variable %s takes it, but %s.", name, entry.Fault)
		inputs[name] = input{result: failure()}
	}
	for _, name := range l.Inputs.Secret {
		if in, given := inputs[name]; given {
			in.value = l.secrets.Mark(in.value)
			inputs[name] = in
		}
	}
	for _, name := range l.Inputs.Withheld {
		inputs[name] = input{result: l.unknowable("var." + name)}
	}
	return inputs
}

// readDataFile reads a file of the machine's own, rather than one of the states.
func (l *loader) readDataFile(path string) []lang.Entry {
	data, err := lang.ReadLocal(path)
	if err != nil {
		l.errorf(hcl.Range{}, "Cannot read a file of values", "%s.", err)
		return nil
	}
	entries, diags := l.files.ReadData(path, data)
	l.report(diags)
	return entries
}

// parseInput takes text as it stands, unless the variable wants a collection, or has one from the inventory: then it is HCL.
func (l *loader) parseInput(m *module, v *variable, under input, origin, text string) input {
	in := input{result: valueOf(cty.StringVal(text)), origin: origin + ": "}
	has, _ := under.value.Unmark()
	if v.typ.IsPrimitiveType() || (v.Body.Attributes["type"] == nil && (under.rng.Filename == "" || (!lang.IsMapping(has) && !lang.IsSequence(has)))) {
		// Without a type, the default says what is meant: "false" must not be a string where false was.
		if v.fallback != nil && v.typ == cty.DynamicPseudoType && !v.fallback.failed {
			if t := v.fallback.value.Type(); t == cty.Bool || t == cty.Number {
				if converted, err := convert.Convert(in.value, t); err == nil {
					in.value = converted
				}
			}
		}
		return in
	}
	expr, diags := lang.ParseExpression(origin, text)
	if !diags.HasErrors() {
		in.value, diags = lang.Evaluate(expr, l.files.Functions(m.dir))
	}
	if diags.HasErrors() {
		problem := diags[0].Summary + "."
		l.errorf(hcl.Range{}, "Invalid value for a variable", `%s: %s Write the value as HCL, such as ["a", "b"] or {key = "value"}.`, origin, problem)
		in.result = failure()
	}
	return in
}
