package bake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// account is what lets someone log in as a user, at one moment.
type account struct {
	*host.User
	// hash is the field of /etc/shadow, or of /etc/passwd if the user has no line there.
	hash string
	// lists has the files that sshd reads the user's keys from, and identities the user's own id_* files. Both are by real path.
	lists, identities map[string]string
	// homes has the home, or for new users whatever may become one.
	homes []string
	// shared has those of the lists that all users have.
	shared []string
	// unread has the files that could not be read, each with the reason.
	unread []error
}

// builder is what the image had before the states ran.
type builder struct {
	accounts map[string]*account
	seed     map[string]string
}

// readBuilder notes what a seal is to tell from the work of the states.
func (b *baker) readBuilder(ctx context.Context) (builder, error) {
	if !b.Seal {
		return builder{}, nil
	}
	accounts, err := readAccounts(ctx, b.SealUsers)
	if err != nil {
		return builder{}, err
	}
	for _, name := range b.SealUsers {
		if accounts[name] == nil {
			return builder{}, fmt.Errorf("--seal-user %s: the image has no such user", name)
		}
		if err := errors.Join(accounts[name].unread...); err != nil {
			return builder{}, fmt.Errorf("--seal-user %s: %w", name, err)
		}
	}
	return builder{accounts: accounts, seed: readSeed()}, nil
}

// readAccounts reads the local users, and any further ones that exist, by name.
func readAccounts(ctx context.Context, further []string) (map[string]*account, error) {
	h := host.NewReader()
	defer h.Close()
	users, err := h.LocalUsers(func(*host.User) bool { return true })
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range further {
		user, err := h.LookupUser(ctx, name)
		if err != nil {
			return nil, err
		}
		if user != nil {
			users = append(users, user)
		}
	}
	hashes, err := readHashes()
	if err != nil {
		return nil, err
	}
	patterns := keyFilePatterns(readSSHDSettings())
	accounts := map[string]*account{}
	for _, user := range users {
		a := &account{User: user, hash: "*", homes: []string{user.Home}, lists: map[string]string{}, identities: map[string]string{}}
		if hash, has := hashes[user.Name]; has {
			a.hash = hash
		}
		a.readKeys(h, patterns)
		accounts[user.Name] = a
	}
	accounts[newUsers] = readNewUsers(h, patterns, users)
	return accounts, nil
}

func readHashes() (map[string]string, error) {
	hashes := map[string]string{}
	for _, path := range []string{"/etc/passwd", "/etc/shadow"} {
		text, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			if fields := strings.Split(line, ":"); len(fields) > 2 {
				hashes[fields[0]] = fields[1]
			}
		}
	}
	return hashes, nil
}

func (a *account) readSSHDir(h *host.Reader, home string) {
	dir := filepath.Join(home, ".ssh")
	entries, _ := os.ReadDir(dir) // most users have none, and each file is read with more care
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if strings.HasPrefix(entry.Name(), "authorized_keys") {
			a.read(h, path, a.lists)
		} else if strings.HasPrefix(entry.Name(), "id_") {
			a.read(h, path, a.identities)
		}
	}
}

func (a *account) readKeys(h *host.Reader, patterns []string) {
	a.readSSHDir(h, a.Home)
	for _, pattern := range patterns {
		path, isOwn := keyFileOf(a.User, pattern)
		if found := a.read(h, path, a.lists); found != "" && !isOwn {
			a.shared = append(a.shared, found)
		}
	}
}

// read adds a file to a set and returns its real path, or "" if there is none. It follows no link that
// a user could have aimed at someone else's file.
func (a *account) read(h *host.Reader, path string, into map[string]string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	found, err := h.RealPath(path)
	var info host.Info
	if err == nil {
		info, err = h.Stat(found)
	}
	var text []byte
	if err == nil {
		text, err = h.Content(found, info).ReadAll()
	}
	if err != nil {
		a.unread = append(a.unread, fmt.Errorf("read %s: %w", path, err))
		return ""
	}
	into[found] = string(text)
	return found
}

// keyFileOf expands a value of AuthorizedKeysFile, and reports whether the file is that user's alone.
func keyFileOf(user *host.User, pattern string) (path string, isOwn bool) {
	tokens := strings.NewReplacer("%%", "%", "%h", user.Home, "%u", user.Name, "%U", strconv.Itoa(user.UID))
	path = tokens.Replace(strings.TrimPrefix(pattern, "~/"))
	if !filepath.IsAbs(path) {
		return filepath.Join(user.Home, path), true
	}
	return filepath.Clean(path), path != strings.ReplaceAll(pattern, "%%", "%")
}

// sshdSetting is a line of sshd's configuration. Its keyword is in lower case.
type sshdSetting struct {
	file, keyword string
	values        []string
}

var sshdWord = lazy.Regexp(`"[^"]*"|[^\s"=]+`)

// readSSHDSettings returns every line that sshd reads, whichever Match block it is in.
func readSSHDSettings() (settings []sshdSetting) {
	files := []string{"/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"}
	for i := 0; i < len(files); i++ {
		text, _ := os.ReadFile(files[i]) // an image need not have sshd
		for _, setting := range parseSSHDSettings(files[i], string(text)) {
			settings = append(settings, setting)
			for _, file := range setting.included() {
				if !slices.Contains(files, file) {
					files = append(files, file)
				}
			}
		}
	}
	return settings
}

func parseSSHDSettings(file, text string) (settings []sshdSetting) {
	for line := range strings.Lines(text) {
		var words []string
		for _, word := range sshdWord().FindAllString(line, -1) {
			if word[0] == '#' {
				break
			}
			words = append(words, strings.Trim(word, `"`))
		}
		if len(words) > 1 {
			settings = append(settings, sshdSetting{file: file, keyword: strings.ToLower(words[0]), values: words[1:]})
		}
	}
	return settings
}

func (s sshdSetting) included() (files []string) {
	if s.keyword != "include" {
		return nil
	}
	for _, pattern := range s.values {
		if !filepath.IsAbs(pattern) {
			pattern = "/etc/ssh/" + pattern
		}
		matches, _ := filepath.Glob(pattern) // sshd finds nothing for a bad pattern either
		files = append(files, matches...)
	}
	return files
}

func keyFilePatterns(settings []sshdSetting) (patterns []string) {
	for _, setting := range settings {
		if setting.keyword == "authorizedkeysfile" && setting.values[0] != "none" {
			patterns = append(patterns, setting.values...)
		}
	}
	return patterns
}

// keyLine matches options, in which quotes protect spaces, and then a key's type, base64 and comment.
var keyLine = lazy.Regexp(`^(?:(?:[^\s"#]|"(?:[^"\\]|\\.)*")+\s+)?((?:ssh|ecdsa|sk)-[A-Za-z0-9@.-]+)\s+([A-Za-z0-9+/]+=*)(?:\s+(.*))?$`)

// keyOn returns the base64 of the key on a line, and its comment or else its type. Both are "" if it has none.
func keyOn(line string) (blob, label string) {
	match := keyLine().FindStringSubmatch(strings.TrimSpace(line))
	if match == nil {
		return "", ""
	}
	return match[2], cmp.Or(match[3], match[1])
}
