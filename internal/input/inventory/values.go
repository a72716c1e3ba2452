package inventory

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/input/secret"
	"trueup/internal/lang"
)

// Values reads a file of values, decrypting it if need be. The leaves of an encrypted one are sensitive.
func (r *Reader) Values(path string) []lang.Entry {
	entries := r.values(valueFile{path: path})
	r.unopenedForAll = r.unopenedForAll || r.unopened[path]
	return entries
}

// HasUnopened reports whether NoSecrets has kept any values from a host: those of one of its encrypted files
// or value commands, or of an encrypted file that Values was asked for. Any of its variables may then have
// a value that is not known, or more keys than Layers gives. So it is too for a supposed host with a
// command that needs its name.
func (r *Reader) HasUnopened(h Host) bool {
	if !r.NoSecrets {
		needsName := func(s source) bool { return s.command != nil && s.command.readsHost() }
		return h.IsSupposed && slices.ContainsFunc(h.layers, func(l *layer) bool { return slices.ContainsFunc(l.sources, needsName) })
	}
	for _, l := range h.layers {
		for _, s := range l.sources {
			if s.file.path != "" {
				r.values(s.file)
			}
			if s.command != nil || r.unopened[s.file.path] {
				return true
			}
		}
	}
	_, hasUnopened := r.foreignValues(h)
	return hasUnopened || r.unopenedForAll
}

func (r *Reader) values(file valueFile) []lang.Entry {
	if entries, again := r.read[file.path]; again {
		return entries
	}
	r.read[file.path] = nil // so that a fault is reported once
	data, err := lang.ReadLocal(file.path)
	encrypted := secret.IsEncrypted(data)
	switch {
	case err != nil:
		r.errorf(file.rng, "Cannot read a file of values", "%s.", err)
		return nil
	case encrypted && r.NoSecrets:
		r.unopened[file.path] = true
		return nil
	case encrypted:
		data, err = r.keys.Decrypt(data)
		if err != nil {
			r.errorf(file.rng, "Cannot decrypt a file of values", "%s: %s.", r.files.DisplayPath(file.path), err)
			return nil
		}
	case strings.HasSuffix(file.path, secret.Suffix):
		r.errorf(file.rng, "Cannot decrypt a file of values", "%s is not encrypted. `trueup secret edit` encrypts it.", r.files.DisplayPath(file.path))
		return nil
	}
	entries := r.Parse(file.path, data, encrypted)
	r.read[file.path] = entries
	return entries
}

// Parse reads the plain text of a file of values.
func (r *Reader) Parse(path string, text []byte, isSecret bool) []lang.Entry {
	name, _ := filepath.Abs(strings.TrimSuffix(path, secret.Suffix)) // it fails only where no file could have been read
	entries, diags := r.files.ReadData(name, text)
	// The parser needs the name without the suffix, but a place must name the real file.
	rename := func(rng *hcl.Range) {
		if rng != nil && rng.Filename == name && strings.HasSuffix(path, secret.Suffix) {
			rng.Filename += secret.Suffix
		}
	}
	for _, d := range diags {
		if d.Subject != nil {
			d.Subject = new(*d.Subject) // others may share it
		}
		rename(d.Subject)
		// A parser's own words may hold a piece of the text, such as a password without its quotes.
		if isSecret {
			d.Detail = "More is not said, since the file is secret."
		}
	}
	r.report(diags)
	slices.SortFunc(entries, func(a, b lang.Entry) int { return strings.Compare(a.Name, b.Name) })
	for i := range entries {
		rename(&entries[i].Range)
		if isSecret && !diags.HasErrors() {
			entries[i].Value = r.secrets.MarkLeaves(entries[i].Value)
		}
	}
	return entries
}

// Given is a value, and the layer that gave it.
type Given struct {
	lang.Entry
	Origin string
}

// Layers returns the values that the inventory gives a host, the weakest first. Only that host's files are read,
// and only its commands are run.
func (r *Reader) Layers(h Host) (all []Given) {
	foreign, _ := r.foreignValues(h)
	for _, l := range h.layers {
		entries := foreign[l.level]
		for _, s := range l.sources {
			switch {
			case s.file.path != "":
				entries = append(entries, r.values(s.file)...)
			case s.command == nil:
				entries = append(entries, s.entries...)
			case !r.NoSecrets:
				entries = append(entries, r.commandValues(s.command, h)...)
			}
		}
		for _, entry := range entries {
			all = append(all, Given{Entry: entry, Origin: l.origin})
		}
	}
	return all
}

// Merge lays each value over the earlier ones of its name, and returns them by name.
func Merge(layers []Given) []lang.Entry {
	merged := map[string]lang.Entry{}
	for _, given := range layers {
		if under, ok := merged[given.Name]; ok {
			given.Entry = given.Over(under)
		}
		merged[given.Name] = given.Entry
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b lang.Entry) int { return strings.Compare(a.Name, b.Name) })
}
