package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
)

// Edit is a change to one file. It has either the whole new text, or keys to set in a YAML or JSON file.
type Edit struct {
	Path string
	// Text is nil if the file goes, or if there are Keys.
	Text *string
	Keys map[string]string
}

const retiredNotice = "# Flags that trueup took from kubelet. Other runtimes get their settings from here, and so does a move back.\n"

// Edits returns the changes that give kubelet the wanted settings, in an order that loses
// nothing if the run ends after any of them.
func (k *Kubelet) Edits(want Want) ([]Edit, error) {
	if k.wrapped {
		return nil, fmt.Errorf("%s starts %s rather than kubelet, so its flags cannot be traced; "+
			"name the file that holds them in flags_file, or set manage = false", k.Unit.Name, k.Program)
	}
	r, err := k.rewrite(want)
	if err != nil {
		return nil, err
	}
	if r.next.in("") != k.flags.in("") {
		return nil, fmt.Errorf("the flags on the ExecStart line of %s would have to change (%s); "+
			"move them to a $VARIABLE from an EnvironmentFile, or set manage = false", k.Unit.Name, execStartChanges(k.flags, r.next))
	}
	var edits []Edit
	if len(r.kept) > 0 && !slices.Equal(r.kept.strings(), k.retired.strings()) {
		edits = append(edits, Edit{Path: RetiredFlags, Text: new(retiredNotice + strings.Join(r.kept.strings(), "\n") + "\n")})
	}
	for _, path := range slices.Sorted(maps.Keys(r.keys)) {
		edits = append(edits, Edit{Path: path, Keys: r.keys[path]})
	}
	edits, err = k.appendVariableEdits(edits, r.next)
	if err != nil {
		return nil, err
	}
	if len(r.kept) == 0 && len(k.retired) > 0 {
		edits = append(edits, Edit{Path: RetiredFlags})
	}
	return edits, nil
}

// appendVariableEdits adds an edit for each environment file in which a variable's flags differ from next.
func (k *Kubelet) appendVariableEdits(edits []Edit, next flags) ([]Edit, error) {
	for _, variable := range k.variables {
		if next.in(variable) == k.flags.in(variable) {
			continue
		}
		path, err := k.fileFor(variable)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(edits, func(e Edit) bool { return e.Path == path })
		if i < 0 {
			text, _, err := readOptional(k.host, path)
			if err != nil {
				return nil, err
			}
			i = len(edits)
			edits = append(edits, Edit{Path: path, Text: &text})
		}
		*edits[i].Text = systemd.Environment{Text: *edits[i].Text, Sourced: k.sourced}.Set(variable, next.in(variable))
	}
	return edits, nil
}

// fileFor returns the file to set a variable in. Any EnvironmentFile overrides the unit's own Environment.
func (k *Kubelet) fileFor(variable string) (string, error) {
	if file := cmp.Or(k.fileOf[variable], k.flagsFile); file != "" {
		return file, nil
	}
	if len(k.EnvironmentFiles) == 0 {
		return "", fmt.Errorf("%s has no EnvironmentFile in which %s could be set; give it one, or set manage = false", k.Unit.Name, variable)
	}
	return k.EnvironmentFiles[len(k.EnvironmentFiles)-1], nil
}

// execStartChanges says which flags on the ExecStart line itself differ.
func execStartChanges(before, after flags) string {
	var changes []string
	for _, f := range before {
		if f.variable == "" && !slices.Contains(after, f) {
			changes = append(changes, "remove "+f.spelt)
		}
	}
	for _, f := range after {
		if f.variable == "" && !slices.Contains(before, f) {
			changes = append(changes, "add "+f.spelt)
		}
	}
	return strings.Join(changes, ", ")
}

// Flags returns what a kubelet of this version must be given, if it had no settings at all.
func (k *Kubelet) Flags(want Want) ([]string, error) {
	r, err := (&Kubelet{Version: k.Version, Chain: want.Chain}).rewrite(want)
	if err != nil {
		return nil, err
	}
	if want.Chain.Runtime.BuiltIn() {
		for _, f := range k.forDocker().withValues() {
			if !r.next.has(f.name) {
				r.put(f)
			}
		}
	}
	list := []string{}
	for _, f := range r.next {
		list = append(list, systemd.Unquote(f.spelt))
	}
	return list, nil
}
