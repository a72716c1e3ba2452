package kubelet

import (
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
)

// flag is one flag of a command line.
type flag struct {
	name, value string
	// spelt is how it is written, which is kept unless the value changes.
	spelt string
	// variable is the one that holds it, or "" on the ExecStart line itself.
	variable string
}

func newFlag(name, value string) flag {
	return flag{name: name, value: value, spelt: systemd.QuoteWord("--" + name + "=" + value)}
}

// withValue returns the flag with another value, in the same variable.
func (f flag) withValue(value string) flag {
	changed := newFlag(f.name, value)
	changed.variable = f.variable
	return changed
}

func (f flag) String() string { return "--" + f.name + "=" + f.value }

// flags is a command line. Where one is given twice, the last counts.
type flags []flag

// parseFlags reads words as systemd.Words gives them. Neither kubelet nor criproxy takes anything
// but flags, so a bare word is the value of the flag before it.
func parseFlags(words []string, variable string) flags {
	var all flags
	awaitsValue := false
	for _, spelt := range words {
		word := systemd.Unquote(spelt)
		isFlag := strings.HasPrefix(word, "-")
		if awaitsValue && !isFlag {
			last := &all[len(all)-1]
			last.value = word
			last.spelt += " " + spelt
			awaitsValue = false
			continue
		}
		name, value, hasValue := strings.Cut(word, "=")
		f := flag{value: value, spelt: spelt, variable: variable}
		if isFlag { // a stray word is kept, without a name
			f.name = strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-")
		}
		all = append(all, f)
		awaitsValue = isFlag && !hasValue
	}
	return all
}

// parseArgument reads one argument that has no quoting left on it.
func parseArgument(argument string) flag { return parseArgv([]string{argument})[0] }

// parseArgv reads arguments that have no quoting left on them.
func parseArgv(argv []string) flags {
	words := make([]string, len(argv))
	for i, argument := range argv {
		words[i] = systemd.QuoteWord(argument)
	}
	return parseFlags(words, "")
}

func (all flags) find(name string) (flag, bool) {
	for _, f := range slices.Backward(all) {
		if f.name == name {
			return f, true
		}
	}
	return flag{}, false
}

func (all flags) get(name string) string {
	f, _ := all.find(name)
	return f.value
}

func (all flags) has(name string) bool {
	_, ok := all.find(name)
	return ok
}

// only returns the flags with these names, each once with the value that counts.
func (all flags) only(names ...string) flags {
	var found flags
	for _, name := range names {
		if f, ok := all.find(name); ok {
			found = append(found, newFlag(name, f.value))
		}
	}
	return found
}

// withValues returns the flags whose value is not empty.
func (all flags) withValues() flags {
	return slices.DeleteFunc(slices.Clone(all), func(f flag) bool { return f.value == "" })
}

// labels returns what the --node-labels among the flags add up to.
func (all flags) labels() map[string]string {
	labels := map[string]string{}
	for _, f := range all {
		if f.name != "node-labels" {
			continue
		}
		for pair := range strings.SplitSeq(f.value, ",") {
			name, value, _ := strings.Cut(pair, "=")
			labels[name] = value
		}
	}
	return labels
}

// in returns the flags that a variable holds, spelt as its value.
func (all flags) in(variable string) string {
	var words []string
	for _, f := range all {
		if f.variable == variable {
			words = append(words, f.spelt)
		}
	}
	return strings.Join(words, " ")
}

func (all flags) strings() []string {
	list := []string{}
	for _, f := range all {
		list = append(list, f.String())
	}
	return list
}
