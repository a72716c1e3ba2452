package inventory

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// maxScript is the size up to which a file that a command names may be its script.
const maxScript = 1 << 20

// words returns the parts of a command that could each be a path.
func (c *valueCommand) words() []string {
	isBreak := func(c rune) bool { return strings.ContainsRune(" \t\n\"'`=<>|;&()", c) }
	text := strings.NewReplacer("${"+hostVariable+"}", "$"+hostVariable, "${PWD}", ".", "$PWD", ".").Replace(c.script + " " + strings.Join(c.argv, " "))
	words := slices.Concat(strings.FieldsFunc(text, isBreak), shellWords(text), c.argv)
	for _, word := range words {
		if rest, ok := strings.CutPrefix(word, "@"); ok { // as curl and vault name a file
			words = append(words, rest)
		}
	}
	return words
}

// shellWords splits a script at what is outside quotes, and takes the quotes away.
func shellWords(script string) (words []string) {
	var word strings.Builder
	var quote rune
	var isEscaped bool
	for _, c := range script + " " {
		switch {
		case isEscaped:
			isEscaped = false
			word.WriteRune(c)
		case c == '\\' && quote != '\'':
			isEscaped = true
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 || !strings.ContainsRune(" \t\n=<>|;&()", c):
			word.WriteRune(c)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	return words
}

// mentions returns the paths of those words that are written as one.
func (c *valueCommand) mentions() (paths []string) {
	for _, word := range c.words() {
		if strings.ContainsAny(word, "./") {
			paths = append(paths, absolute(c.dir, word))
		}
	}
	return paths
}

// files returns the files that a command names when it runs for any of some hosts.
func (c *valueCommand) files(hosts []string) (paths []string) {
	words := c.words()
	dirs := []string{c.dir}
	for i, word := range words {
		if i > 0 && words[i-1] == "cd" {
			dirs = append(dirs, absolute(c.dir, word))
		}
	}
	for _, dir := range dirs {
		for _, word := range words {
			paths = append(paths, pathsOf(dir, word, hosts)...)
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !info.Mode().IsRegular()
	})
}

// pathsOf returns the paths that a word stands for, with its wildcards and the host's name filled in.
func pathsOf(dir, word string, hosts []string) []string {
	paths := []string{absolute(dir, word)}
	if before, _, isPerHost := strings.Cut(word, "$"+hostVariable); isPerHost {
		for _, name := range hosts {
			paths = append(paths, absolute(dir, strings.ReplaceAll(word, "$"+hostVariable, name)))
		}
		if strings.ContainsFunc(before, unicode.IsLetter) { // which tells the files of unlisted hosts from others
			word = strings.ReplaceAll(word, "$"+hostVariable, "*")
		}
	}
	// A bare * is more likely jq's, and a wildcard must not take the states away.
	if isGlob(word) && strings.ContainsFunc(word, unicode.IsLetter) {
		matches, _ := filepath.Glob(absolute(dir, word)) // a bad glob matches nothing
		isState := func(path string) bool { return filepath.Dir(path) == dir && filepath.Ext(path) == ".hcl" }
		paths = append(paths, slices.DeleteFunc(matches, isState)...)
	}
	return paths
}

// readsHost reports whether a command, or a script that it names, mentions the host's variable.
func (c *valueCommand) readsHost() bool {
	if c.isPerHost == nil {
		mentionsIt := func(path string) bool {
			if info, err := os.Stat(path); err != nil || info.Size() > maxScript {
				return false
			}
			text, _ := os.ReadFile(path) // the command cannot read it either
			return bytes.Contains(text, []byte(hostVariable))
		}
		c.isPerHost = new(strings.Contains(c.script+" "+strings.Join(c.argv, " "), hostVariable) || slices.ContainsFunc(c.files(nil), mentionsIt))
	}
	return *c.isPerHost
}

// CommandFiles lists the files that the value commands name, such as their scripts and their input, except for the Files.
func (inv *Inventory) CommandFiles() (paths []string) {
	for _, l := range inv.layers() {
		for _, s := range l.sources {
			switch {
			case s.command == nil:
			case l.level.IsHost:
				paths = append(paths, s.command.files([]string{l.name})...)
			default:
				paths = append(paths, s.command.files(inv.names)...)
			}
		}
	}
	own := inv.Files()
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return slices.Contains(own, path) })
}
