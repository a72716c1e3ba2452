package states

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// sshKey is a line of an authorized_keys file, known by the key itself.
type sshKey struct{ line, blob string }

// keyLine matches options, in which quotes protect spaces, then a key's type and its base64.
var keyLine = regexp.MustCompile(`^(?:(?:[^\s"#]|"(?:[^"\\]|\\.)*")+\s+)?(?:ssh|ecdsa|sk)-[A-Za-z0-9@.-]+\s+([A-Za-z0-9+/]+=*)(?:\s|$)`)

func blobOf(line string) string {
	if match := keyLine.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
		return match[1]
	}
	return ""
}

// parseKeys takes each entry as the text of a .pub file, which may hold several keys.
func parseKeys(entries []string) ([]sshKey, error) {
	var keys []sshKey
	for i, text := range entries {
		for line := range strings.Lines(text) {
			key := sshKey{line: strings.TrimSpace(line), blob: blobOf(line)}
			switch {
			case key.line == "" || key.line[0] == '#' || slices.Contains(keys, key):
			case strings.Contains(line, "PRIVATE KEY"):
				return nil, fmt.Errorf("item %d is a private key; give the public one", i+1)
			case key.blob == "" || strings.ContainsAny(key.line, "\r\x00"):
				return nil, fmt.Errorf("item %d is not a public key; one looks like \"ssh-ed25519 AAAA… comment\"", i+1)
			case slices.ContainsFunc(keys, func(k sshKey) bool { return k.blob == key.blob }):
				return nil, fmt.Errorf("item %d repeats a key with other options or another comment", i+1)
			default:
				keys = append(keys, key)
			}
		}
	}
	return keys, nil
}

// withKeys returns an authorized_keys file that has each key once. Other lines stay as they are,
// but for other keys if the list is exclusive.
func withKeys(text string, keys []sshKey, exclusive bool) string {
	var out strings.Builder
	placed := make([]bool, len(keys))
	for line := range strings.Lines(text) {
		blob, bare := blobOf(line), strings.TrimSpace(line)
		switch i := slices.IndexFunc(keys, func(k sshKey) bool { return k.blob == blob }); {
		case i < 0 && (!exclusive || bare == "" || bare[0] == '#'):
			out.WriteString(line)
		case i >= 0 && !placed[i]:
			if placed[i] = true; bare != keys[i].line {
				line = keys[i].line + "\n"
			}
			out.WriteString(line)
		}
	}
	for i, key := range keys {
		if !placed[i] {
			if out.Len() > 0 && !strings.HasSuffix(out.String(), "\n") {
				out.WriteString("\n")
			}
			out.WriteString(key.line + "\n")
		}
	}
	return out.String()
}

// planKeyFile plans an edit of a file in a user's .ssh. The user need not exist until it is applied.
func planKeyFile(h *host.Reader, name, path string, edit func(string) string) (*resource.Change, error) {
	have, err := h.Stat(path)
	if err != nil {
		return nil, err
	} else if have.Exists() && have.Kind != host.File {
		return nil, fmt.Errorf("%s is a %s, not a file; remove it first", path, have.Kind)
	}
	old := h.Content(path, have)
	data, err := old.ReadAll()
	if err != nil {
		return nil, err
	}
	edited := edit(string(data))
	// sshd ignores a file that others can write to.
	if edited == string(data) && have.Mode&0o022 == 0 {
		return nil, nil
	}
	content := host.Bytes([]byte(edited))
	return &resource.Change{
		Summary: "update " + path, Files: []resource.FileChange{{Path: path, Old: old, New: content}},
		Apply: func(ctx context.Context, w *host.Writer) error {
			account, err := w.LookupUser(ctx, name)
			if err != nil || account == nil {
				return errors.Join(err, errors.New(noAccount(resource.User, name).Problem))
			}
			owner := host.Attrs{UID: &account.UID, GID: &account.GID, Mode: new(uint32(0o700))}
			if dir, err := w.Stat(filepath.Dir(path)); err != nil {
				return err
			} else if !dir.Exists() {
				if err := w.Mkdir(filepath.Dir(path), owner); err != nil {
					return err
				}
			}
			if owner.Mode = new(uint32(0o600)); have.Exists() {
				owner = host.Attrs{Mode: new(have.Mode &^ 0o022)}
			}
			return w.WriteFile(ctx, path, host.Put{Content: content, Attrs: owner})
		},
	}, nil
}
