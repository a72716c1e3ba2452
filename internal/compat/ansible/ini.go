package ansible

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/lang/lazy"
)

var (
	section   = lazy.Regexp(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$`)
	childLine = lazy.Regexp(`^([^:\]\s]+)\s*(?:#.*)?$`)
	// onlyInINI matches what no plain list and no YAML has: a section, a host with a variable or a range, and a comment after a semicolon.
	onlyInINI = lazy.Regexp(`(?m)^[ \t]*\[[^:\]\s"',]+(:\w+)?\][ \t]*(#.*)?$|^[^\s#="'{]*[^\s#="'{:-][ \t]+\w+=|^[\w.-]+\[\w*:\w+(:\d+)?\]|^;`)
)

func isINI(file inventory.File) bool {
	isOther := slices.Contains([]string{".yaml", ".yml", ".json", ".sls"}, strings.ToLower(filepath.Ext(file.Path)))
	return !isOther && onlyInINI().Match(file.Text) && !isYAML(file)
}

// iniReader reads one file.
type iniReader struct {
	*fleet
	// current is the section's group, and kind is hosts, vars or children.
	current *member
	kind    string
	// undeclared has the groups that have only been mentioned so far, and where.
	undeclared map[string]diag.Place
}

func (f *fleet) readINI(file inventory.File) {
	r := &iniReader{fleet: f, current: f.groups[ungrouped], kind: "hosts", undeclared: map[string]diag.Place{}}
	for i, line := range strings.Split(string(file.Text), "\n") {
		at := diag.Place{File: file.Path, Line: i + 1}
		if err := r.line(strings.TrimSpace(line), at); err != nil {
			f.errorAt(at, "Invalid INI inventory", err.Error()+".")
		}
	}
	for name, at := range r.undeclared {
		known := slices.DeleteFunc(slices.Sorted(maps.Keys(f.groups)), func(other string) bool { return r.undeclared[other].Line > 0 })
		f.errorAt(at, "Unknown group", fmt.Sprintf("There is no section [%s] or [%[1]s:children].%s", name, diag.Suggest(name, known)))
	}
}

// mention returns a group that must be declared by the end of the file.
func (r *iniReader) mention(name string, at diag.Place) *member {
	if r.groups[name] == nil {
		r.undeclared[name] = at
	}
	return r.group(name, at)
}

// line reads one line. Its errors quote none of it, since it may hold a password.
func (r *iniReader) line(line string, at diag.Place) error {
	if line == "" || line[0] == '#' || line[0] == ';' {
		return nil
	}
	if match := section().FindStringSubmatch(line); match != nil {
		return r.begin(match[1], match[2], at)
	}
	if line[0] == '[' && strings.HasSuffix(line, "]") {
		return errors.New("a section is [group], [group:vars] or [group:children], with no spaces")
	}
	switch r.kind {
	case "vars":
		name, value, ok := strings.Cut(line, "=")
		if !ok {
			return errors.New("a line of this section is name=value")
		}
		r.setGroupVariable(r.current, strings.TrimSpace(name), literal(strings.TrimSpace(value), at))
	case "children":
		match := childLine().FindStringSubmatch(line)
		if match == nil {
			return errors.New("a line of this section is the name of one group")
		}
		r.addChild(r.current.name, r.mention(match[1], at), at)
	default:
		return r.hostLine(line, at)
	}
	return nil
}

func (r *iniReader) begin(name, kind string, at diag.Place) error {
	r.kind = kind
	r.current = r.mention(name, at)
	switch kind {
	case "", "hosts", "children":
		delete(r.undeclared, name)
	case "vars":
	default:
		return errors.New("a section is [group], [group:vars] or [group:children]")
	}
	return nil
}

func (r *iniReader) hostLine(line string, at diag.Place) error {
	words, err := splitWords(line, true)
	if err != nil || words == nil {
		return err
	}
	var vars []yaml11.Pair
	for _, word := range words[1:] {
		name, value, ok := strings.Cut(word, "=")
		if !ok {
			return errors.New("after a host come only name=value pairs; a value with a space needs quotes")
		}
		vars = append(vars, yaml11.Pair{Key: &yaml11.Node{Kind: yaml11.String, Text: name}, Value: literal(value, at)})
	}
	if strings.Contains(words[0], "=") {
		return errors.New("a line of this section starts with a host; a group's variables go under [group:vars]")
	}
	r.addHosts(r.current.name, words[0], at, vars)
	return nil
}

// splitWords is Python's shlex.split. With comments, a # outside quotes ends the line, also within a word.
func splitWords(line string, comments bool) ([]string, error) {
	if comments {
		line = withComment().ReplaceAllString(line, "$1")
	}
	return render.SplitWords(line)
}

var withComment = lazy.Regexp(`^((?:[^#'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*)#.*`)
