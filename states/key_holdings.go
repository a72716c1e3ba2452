package states

import (
	"cmp"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// holdKeysIn returns the holdings of the keys in some text, if that goes into a file of keys. They are the
// same things as an authorized_key's, so that a key can move from one type to another.
func holdKeysIn(h *host.Reader, path, text string, isLate bool) (held []resource.Holding) {
	target, _ := h.RealPath(path) // Plan reports an error
	target = cmp.Or(target, path)
	if !isKeysFile(path) && !isKeysFile(target) {
		return nil
	}
	var keys []sshKey
	for line := range strings.Lines(text) {
		if blob := blobOf(line); blob != "" {
			keys = append(keys, sshKey{blob: blob})
		}
	}
	held = holdKeys(h, "", target, keys, present, false)
	for i := range held {
		held[i].Words = "key " + held[i].Thing.Name + " in " + target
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
	return append([]resource.Holding{whole}, holdKeysIn(h, whole.Thing.Name, string(text), err != nil || known.IsLate("content", "content_base64"))...)
}

// holdKeys returns the holdings of the keys that an edit writes. They come before its lines, and so go after those.
func (e *editArgs) holdKeys(h *host.Reader, ensure string, text *string, isLate bool) []resource.Holding {
	if ensure == absent {
		return nil
	}
	return holdKeysIn(h, e.Path, *cmp.Or(text, new("")), isLate)
}

// Minds implements resource.LineMinder.
func (a *authorizedKey) Minds(line string) bool {
	return slices.ContainsFunc(a.keys, func(k sshKey) bool { return strings.Contains(line, k.blob) })
}
