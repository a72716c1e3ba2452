package systemd

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"trueup/internal/host"
)

// Option is one line of a unit file.
type Option = unit.UnitOption

// OptionsIn returns the lines of a unit's text, as far as it can be parsed. Continued lines are joined.
func OptionsIn(text string) []*Option {
	options, _ := unit.DeserializeOptions(strings.NewReader(text + "\n"))
	for _, option := range options {
		option.Value = strings.ReplaceAll(option.Value, "\\\n", " ")
	}
	return options
}

// DropInsOf returns a unit's drop-ins, in the order in which systemd reads them.
func DropInsOf(h *host.Reader, name string) []string {
	byName := map[string]string{}
	for _, path := range slices.Backward(FilesOf(h, name)) { // the first of a name hides the others
		if filepath.Ext(path) == ".conf" {
			byName[filepath.Base(path)] = path
		}
	}
	var paths []string
	for _, base := range slices.Sorted(maps.Keys(byName)) {
		paths = append(paths, byName[base])
	}
	return paths
}

// OptionsOf returns the lines of a unit's file and of its drop-ins, in that order.
func OptionsOf(h *host.Reader, name string) []*Option {
	own := FileOf(h, name)
	if own == "" {
		return nil
	}
	var options []*Option
	for _, path := range append([]string{own}, DropInsOf(h, name)...) {
		text, _ := h.ReadFile(path) // what cannot be read says nothing
		options = append(options, OptionsIn(string(text))...)
	}
	return options
}

// CommandInFiles returns how a service's files would start it. It does not ask systemd, so it also works in
// an image, and in a plan it sees the files that are yet to be written.
func CommandInFiles(h *host.Reader, name string) Command {
	c := Command{Environment: map[string]string{}}
	for _, option := range OptionsOf(h, name) {
		var words []string
		for _, word := range Words(option.Value) {
			words = append(words, Unquote(word))
		}
		switch {
		case option.Section != "Service":
		case option.Name == "ExecStart" && words != nil:
			c.Program = strings.TrimLeft(words[0], "@-:+!")
			c.Args = words[1:]
		case option.Name == "Environment" && words == nil:
			clear(c.Environment)
		case option.Name == "Environment":
			for _, word := range words {
				variable, value, _ := strings.Cut(word, "=")
				c.Environment[variable] = value
			}
		case option.Name == "EnvironmentFile" && words == nil:
			c.EnvironmentFiles = nil
		case option.Name == "EnvironmentFile":
			c.EnvironmentFiles = append(c.EnvironmentFiles, strings.TrimPrefix(option.Value, "-"))
		}
	}
	return c
}
