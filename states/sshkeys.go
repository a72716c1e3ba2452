package states

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

// sshKey is a line of an authorized_keys file, known by the key itself.
type sshKey struct {
	line, blob string
	// end is the space that a line without a comment was given with, if any.
	end string
}

// blobOf returns the base64 of the key on a line, or "" if it has none. It may come after options. A file of
// keys is read for each of them, and a regular expression would take most of such a run's time.
func blobOf(line string) string {
	line = strings.TrimSpace(line)
	if blob := leadingBlob(line); blob != "" {
		return blob
	}
	return leadingBlob(afterOptions(line))
}

// hasBlob reports whether a line has some base64 in it. It looks for the end first, since all keys of a type start alike.
func hasBlob(line, blob string) bool {
	return strings.Contains(line, blob[max(0, len(blob)-16):]) && strings.Contains(line, blob)
}

// leadingBlob returns the base64 of a text that starts with a key's type.
func leadingBlob(text string) string {
	family, rest, _ := strings.Cut(text, "-")
	if family != "ssh" && family != "ecdsa" && family != "sk" {
		return ""
	}
	name := wordLength(rest, "@.-")
	blob := strings.TrimLeft(rest[name:], keySpaces)
	size := wordLength(blob, "+/")
	after := strings.TrimLeft(blob[size:], "=")
	if name == 0 || len(blob) == len(rest)-name || size == 0 || (after != "" && !strings.Contains(keySpaces, after[:1])) {
		return ""
	}
	return blob[:len(blob)-len(after)]
}

const keySpaces = " \t\r\n\f"

// wordLength counts the letters, digits and given signs that a text starts with.
func wordLength(text, signs string) int {
	for i := range len(text) {
		if c := text[i]; (c|0x20)-'a' >= 26 && c-'0' >= 10 && strings.IndexByte(signs, c) < 0 {
			return i
		}
	}
	return len(text)
}

// afterOptions returns what follows a line's first word, in which quotes protect spaces.
func afterOptions(line string) string {
	isQuoted := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			isQuoted = !isQuoted
		case isQuoted && c == '\\':
			i++
		case isQuoted:
		case c == '#':
			return ""
		case strings.IndexByte(keySpaces, c) >= 0:
			return strings.TrimLeft(line[i:], keySpaces)
		}
	}
	return ""
}

// parseKeys takes each entry as the text of a .pub file, which may hold several keys.
func parseKeys(entries []string) ([]sshKey, error) {
	var keys []sshKey
	for i, text := range entries {
		for line := range strings.Lines(text) {
			key := sshKey{line: strings.TrimSpace(line), blob: blobOf(line)}
			if strings.HasSuffix(line, key.blob+" ") {
				key.end = " "
			}
			switch {
			case key.line == "" || key.line[0] == '#' || slices.ContainsFunc(keys, func(k sshKey) bool { return k.line == key.line }):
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
// except for other keys if the list is exclusive.
func withKeys(text string, keys []sshKey, exclusive bool) string {
	var out strings.Builder
	placed := make([]bool, len(keys))
	for line := range strings.Lines(text) {
		if !exclusive && len(keys) == 1 && !hasBlob(line, keys[0].blob) {
			out.WriteString(line)
			continue
		}
		blob := blobOf(line)
		bare := strings.TrimSpace(line)
		switch i := slices.IndexFunc(keys, func(k sshKey) bool { return k.blob == blob }); {
		case i < 0 && (!exclusive || bare == "" || bare[0] == '#'):
			out.WriteString(line)
		case i >= 0 && !placed[i]:
			placed[i] = true
			if bare != keys[i].line {
				line = keys[i].line + keys[i].end + "\n"
			}
			out.WriteString(line)
		}
	}
	for i, key := range keys {
		if !placed[i] {
			if out.Len() > 0 && !strings.HasSuffix(out.String(), "\n") {
				out.WriteString("\n")
			}
			out.WriteString(key.line + key.end + "\n")
		}
	}
	return out.String()
}

// keysOf is a user's whole list of authorized keys.
const keysOf resource.Kind = "authorized keys of"

// keyFile is an edit of a file of keys, which is made if it is missing.
func keyFile(path string, rewrite func(string) string) edit {
	return edit{
		path: path, summary: "update " + path, create: true,
		rewrite: func(text string) (string, error) { return rewrite(text), nil },
	}
}

// userKeyFile is keyFile for a file in a user's .ssh. The user need not exist until it is applied.
func userKeyFile(name, path string, rewrite func(string) string) edit {
	e := keyFile(path, rewrite)
	e.prepare = func(ctx context.Context, w *host.Writer) (host.Attrs, error) {
		account, err := w.LookupUser(ctx, name)
		if err != nil || account == nil {
			return host.Attrs{}, errors.Join(err, errors.New(noAccount(resource.User, name).Problem))
		}
		withMode := func(mode uint32) host.Attrs { return host.Attrs{UID: &account.UID, GID: &account.GID, Mode: &mode} }
		dir, err := w.Stat(filepath.Dir(path))
		if err != nil || dir.Exists() {
			return withMode(0o600), err
		}
		return withMode(0o600), w.Mkdir(filepath.Dir(path), withMode(0o700))
	}
	return e
}

// planKeys plans a file of keys, and mends its SELinux label and its directory's: with others, sshd may not read it.
func planKeys(ctx context.Context, h *host.Reader, e edit) ([]resource.Change, error) {
	var all steps
	all.add(e.plan(h))
	for _, path := range []string{filepath.Dir(e.path), e.path} {
		if real, err := h.RealPath(path); err == nil {
			all.add(planRelabel(ctx, h, host.LabelSearch{Root: real}))
		}
	}
	return all.result()
}

// planKeysAccess mends the owner and mode of a user's file of keys and of its directory, if sshd would refuse them or could not
// read them. Files that root keeps for the user, and lets them read, are left so.
func planKeysAccess(ctx context.Context, h *host.Reader, name, path string) ([]resource.Change, error) {
	account, err := h.LookupUser(ctx, name)
	if account == nil {
		return nil, err
	}
	var all steps
	for _, path := range []string{filepath.Dir(path), path} {
		have, err := h.Stat(path)
		needed := uint32(0o4)
		if have.Kind == host.Directory {
			needed = 0o1
		}
		if err != nil || (have.Kind != host.File && have.Kind != host.Directory) {
			break // the edit reports an error, and what a link leads to is not the user's to be given
		}
		isReadable := have.Mode&needed != 0 || (have.GID == account.GID && have.Mode&(needed<<3) != 0)
		mode := have.Mode &^ 0o002
		if have.GID != account.GID {
			mode &^= 0o020
		}
		e := entry{path: path, label: path}
		if have.UID != account.UID && (have.UID != 0 || !isReadable) && mayBeGiven(h, account, path, have) {
			e.attrs.UID = &account.UID
			e.attrs.names.Owner = name
		}
		if mode != have.Mode {
			e.attrs.Mode = &mode
		}
		all.add(one(e.adjust(h, have)))
	}
	return all.result()
}

// mayBeGiven reports whether a user learns nothing by owning a path in their home. They could have moved anything there.
func mayBeGiven(h *host.Reader, account *host.User, path string, have host.Info) bool {
	if home, _ := h.Stat(filepath.Clean(account.Home)); home.UID != account.UID && home.Kind != host.Symlink { // it may be shared
		return false
	}
	if have.Kind == host.File {
		text, err := readText(h, path)
		return err == nil && !slices.ContainsFunc(lines.Split(text).Lines, func(line string) bool {
			return blobOf(line) == "" && strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#")
		})
	}
	names, err := h.List(path)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool {
		info, _ := h.Stat(filepath.Join(path, name))
		return info.UID != account.UID && name != "authorized_keys"
	})
}

// sshFile finds a file in a user's .ssh. If there is no such user yet, it says where that would be.
func sshFile(ctx context.Context, h *host.Reader, name, file string) (path string, missing []resource.Requirement, err error) {
	account, err := h.LookupUser(ctx, name)
	if account == nil {
		return filepath.Join(usualHome(name), ".ssh", file), []resource.Requirement{noAccount(resource.User, name)}, err
	}
	return filepath.Join(account.Home, ".ssh", file), nil, nil
}

func keysPath(home string) string { return filepath.Join(home, ".ssh", "authorized_keys") }

// managedInSSH lists a file in a user's .ssh, and that directory. ssh refuses both if they have the wrong owner or mode.
func managedInSSH(path string) []resource.Managed {
	return []resource.Managed{
		{Path: path, Own: resource.Everything | resource.SomeContent},
		{Path: filepath.Dir(path), Own: resource.Presence | resource.Owner | resource.Permissions},
	}
}
