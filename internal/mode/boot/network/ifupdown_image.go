package network

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// InterfacesPath is the file at which ifupdown starts to read.
const InterfacesPath = "/etc/network/interfaces"

// SourceLine makes ifupdown read the file that is written for it.
const SourceLine = "source " + ifupdownPath + "\n"

// ImageInterfaces is what an image's own interfaces(5) files say.
type ImageInterfaces struct {
	// ReadsOurs means that they take in the file that is written for ifupdown.
	ReadsOurs bool
	// names are the words in them that may name a card: a stanza's, or a member of its bond or bridge.
	names []string
}

// Configures reports whether the files set up any of the cards.
func (i ImageInterfaces) Configures(cards []Interface) bool {
	return slices.ContainsFunc(cards, func(card Interface) bool {
		return slices.ContainsFunc(i.names, func(name string) bool { return name == card.Name || strings.HasPrefix(name, card.Name+".") })
	})
}

// ReadImageInterfaces follows ifupdown's files from the first. root is the machine's root directory.
func ReadImageInterfaces(root fs.FS) ImageInterfaces {
	var found ImageInterfaces
	queue := []string{InterfacesPath}
	for i := 0; i < len(queue); i++ {
		text, _ := fs.ReadFile(root, queue[i][1:]) // a file that is missing configures nothing
		for line := range strings.Lines(strings.ReplaceAll(string(text), "\\\n", " ")) {
			words := strings.Fields(line)
			if len(words) < 2 {
				continue
			}
			if slices.Contains([]string{"iface", "bridge-ports", "bond-slaves", "vlan-raw-device"}, strings.ReplaceAll(words[0], "_", "-")) {
				found.names = append(found.names, words[1:]...)
			}
			for _, name := range sourced(root, path.Dir(queue[i]), words) {
				if name == ifupdownPath {
					found.ReadsOurs = true
				} else if !slices.Contains(queue, name) {
					queue = append(queue, name)
				}
			}
		}
	}
	return found
}

// sourced returns the files that a line takes in. Ours is among them even if it is not written yet.
func sourced(root fs.FS, dir string, words []string) (names []string) {
	isDirectory := words[0] == "source-directory"
	if words[0] != "source" && !isDirectory {
		return nil
	}
	for _, pattern := range words[1:] {
		if !path.IsAbs(pattern) {
			pattern = path.Join(dir, pattern)
		}
		if isDirectory {
			pattern = path.Join(pattern, "*")
		}
		if isOurs, _ := path.Match(pattern, ifupdownPath); isOurs { // a bad pattern matches nothing
			names = append(names, ifupdownPath)
		}
		matches, _ := fs.Glob(root, pattern[1:])
		for _, name := range matches {
			if !isDirectory || regexp.MustCompile(`^[\w-]+$`).MatchString(path.Base(name)) {
				names = append(names, "/"+name)
			}
		}
	}
	return names
}
