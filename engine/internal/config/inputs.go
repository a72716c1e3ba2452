package config

import (
	"io"
	"maps"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang"
)

const envPrefix = "TRUEUP_VAR_"

// Inputs are the values for the root module's variables. Each list overrides those before it, and
// within a list the last wins.
type Inputs struct {
	// Environ holds NAME=value entries, of which those that start with TRUEUP_VAR_ count.
	Environ []string
	// Files are the absolute paths of files of values.
	Files []string
	// Pairs are name=value entries.
	Pairs []string
}

func (l *loader) readInputs(m *module) map[string]input {
	inputs := map[string]input{}
	undeclared := func(name string) string { return missing("There is no variable", name, maps.Keys(m.variables)) }

	for _, entry := range l.Inputs.Environ {
		if pair, ok := strings.CutPrefix(entry, envPrefix); ok {
			name, text, _ := strings.Cut(pair, "=")
			if v := m.variables[name]; v != nil {
				inputs[name] = l.parseInput(m, v, envPrefix+name, text)
				continue
			}
			// One environment may serve several sets of states, so this does not stop the run.
			l.report(hcl.Diagnostics{{Severity: hcl.DiagWarning, Summary: envPrefix + name + " is not used", Detail: undeclared(name)}})
		}
	}
	for _, path := range l.Inputs.Files {
		before := l.failures
		entries := l.readDataFile(path)
		if l.failures != before { // it may have held any of them, so none is reported as missing
			for name := range m.variables {
				inputs[name] = input{result: failure()}
			}
		}
		for _, entry := range entries {
			if m.variables[entry.Name] == nil {
				l.errorf(entry.Range, "Unknown variable", "%s", undeclared(entry.Name))
				continue
			}
			r := result{value: entry.Value, failed: !entry.Value.IsWhollyKnown()}
			inputs[entry.Name] = input{result: r, rng: entry.Range, literal: entry.Literal}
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
			inputs[name] = l.parseInput(m, v, "--var "+name, text)
		}
	}
	return inputs
}

// readDataFile reads a file of the machine's own, which may be a pipe, rather than one of the states.
func (l *loader) readDataFile(path string) []lang.Entry {
	var data []byte
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, lang.MaxFileSize+1))
	}
	if err != nil {
		l.errorf(hcl.Range{}, "Cannot read a file of values", "%s.", err)
		return nil
	} else if len(data) > lang.MaxFileSize {
		l.errorf(hcl.Range{}, "Cannot read a file of values", "%s is larger than %d MiB.", path, lang.MaxFileSize>>20)
		return nil
	}
	entries, diags := l.files.ReadData(path, data)
	l.report(diags)
	return entries
}

// parseInput takes text as it stands, unless the variable wants a collection: then it is HCL.
func (l *loader) parseInput(m *module, v *variable, origin, text string) input {
	in := input{result: known(cty.StringVal(text)), origin: origin + ": "}
	if v.typ.IsPrimitiveType() || v.Body.Attributes["type"] == nil {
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
