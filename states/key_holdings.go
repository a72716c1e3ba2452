package states

import (
	"cmp"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// withOptions ends the name of a key that an edit has written with options.
const withOptions = " with options"

// holdKeysIn returns the holdings of the keys in some text, if that goes into a file of keys. They are the
// same things as an authorized_key's, so that a key can move from one type to another.
//
// Text that is added to the file leaves a key's older line there, which may let it do more. A key with options is
// then another thing, so that the older one is pruned.
func holdKeysIn(h *host.Reader, path, text string, isAdded, isLate bool) (held []resource.Holding) {
	target, _ := h.RealPath(path) // Plan reports an error
	target = cmp.Or(target, path)
	if !isKeysFile(path) && !isKeysFile(target) {
		return nil
	}
	var keys []sshKey
	for line := range strings.Lines(text) {
		if blob := blobOf(line); blob != "" {
			keys = append(keys, sshKey{line: strings.TrimSpace(line), blob: blob})
		}
	}
	held = holdKeys(h, "", target, keys, present, false)
	for i := range held {
		held[i].Words = "key " + held[i].Thing.Name + " in " + target
		if isAdded && leadingBlob(keys[i].line) == "" {
			held[i].Thing.Name += withOptions
		}
	}
	if isLate {
		held = append(held, resource.Holding{Thing: resource.Thing{Kind: resource.AuthorizedKey, Path: target}, Unnamed: true})
	}
	return held
}

// holdKeys returns the holdings of a whole file of keys. Each key goes by itself, so that other people's stay.
func (f *file) holdKeys(h *host.Reader, whole resource.Holding, known resource.Known) []resource.Holding {
	var text []byte
	content, err := f.content()
	if content != nil && err == nil {
		text, err = content.ReadAll()
	}
	whole.Way = resource.RemoveIfEmpty
	return append([]resource.Holding{whole}, holdKeysIn(h, whole.Thing.Name, string(text), false, err != nil || known.IsLate("content", "content_base64"))...)
}

// holdKeys returns the holdings of the keys that an edit writes. They come before its lines, and so go after those.
func (e *editArgs) holdKeys(h *host.Reader, ensure string, text *string, isLate bool) []resource.Holding {
	if ensure == absent {
		return nil
	}
	return holdKeysIn(h, e.Path, *cmp.Or(text, new("")), true, isLate)
}

// Minds implements resource.LineMinder.
func (a *authorizedKey) Minds(line string) bool {
	return slices.ContainsFunc(a.keys, func(k sshKey) bool { return hasBlob(line, k.blob) })
}

// checkKeysUnshared keeps the keys that other states, or a block with keep, hold in a file, whichever type they use.
func checkKeysUnshared(pruning resource.Pruning, path, before, after string) error {
	rest := after
	for line := range strings.Lines(before) {
		var isKept bool
		rest, isKept = strings.CutPrefix(rest, line)
		if isKept || blobOf(line) == "" {
			continue
		}
		key := resource.Thing{Kind: resource.AuthorizedKey, Name: fingerprintOf(blobOf(line)), Path: path}
		keeper := pruning.Keeper(key)
		key.Name += withOptions
		keeper = cmp.Or(keeper, pruning.Keeper(key))
		if keeper != "" && !strings.Contains(after, blobOf(line)) {
			return resource.StaysForGood("%s declares it too", keeper)
		}
	}
	return nil
}
