package states

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
	"trueup/states/internal/settings"
	"trueup/states/internal/sudorules"
)

const neverSSHD = "sshd is never pruned"

var _ resource.Protector = (*user)(nil)

// Protect keeps sshd, and the last way to become root.
func (*user) Protect(_ context.Context, h *host.Reader, thing resource.Thing, changes []resource.Change, pruning resource.Pruning) error {
	if isPartOfSSHD(thing, changes) {
		return resource.StaysForGood(neverSSHD)
	}
	if thing.Kind == resource.Path && removes(changes, thing.Name) {
		if name := loginPaths(h, pruning)[thing.Name]; name != "" {
			return &resource.StaysError{Why: "it leads to the shell or the home of " + name, Quietly: true, MayPass: true}
		}
	}
	// A way to root stays open for as long as no file goes by which it was found.
	way := host.Shared(h, "the files of a way to root", func() *map[string]bool { return new(map[string]bool) })
	isInFiles := thing.Kind == resource.Path || thing.Kind == resource.AuthorizedKey || isEditKind(thing.Kind)
	if isInFiles && *way != nil && !touchesAny(changes, *way) {
		return nil
	}
	*way = nil
	before := access{host: h, isGone: pruning.IsGone, seen: map[string]bool{}}
	after := before
	after.isGone = func(t resource.Thing) bool { return t == thing || pruning.IsGone(t) }
	after.files = map[string]resource.FileChange{}
	for _, change := range changes {
		for _, file := range change.Files {
			after.files[file.Path] = file
		}
	}
	if after.hasWayToRoot() {
		*way = after.seen
		return nil
	}
	if !before.hasWayToRoot() { // whoever runs this has a way that cannot be seen
		before.trustsLogins = true
		after.trustsLogins = true
		if after.hasWayToRoot() || !before.hasWayToRoot() {
			*way = after.seen
			return nil
		}
	}
	return &resource.StaysError{Why: "it is part of the last way to become root", MayPass: true}
}

// loginPaths returns, for the accounts that stay, each file and link by which their shells are reached, and each link to their homes.
func loginPaths(h *host.Reader, pruning resource.Pruning) map[string]string {
	paths := host.Shared(h, "the paths of logins", func() *map[string]string { return new(map[string]string) })
	if *paths != nil {
		return *paths
	}
	*paths = map[string]string{}
	users, _ := h.LocalUsers(func(u *host.User) bool { return !pruning.IsGoing(resource.User.Named(u.Name)) })
	for _, u := range users {
		for _, path := range linksTowards(h, u.Shell) {
			(*paths)[path] = u.Name
		}
		for _, dir := range append(slices.Collect(resource.Ancestors(u.Home)), u.Home) {
			if info, _ := h.Stat(dir); info.Kind == host.Symlink {
				(*paths)[dir] = u.Name
			}
		}
	}
	return *paths
}

// linksTowards returns a path, each link that it leads through, and the file at the end.
func linksTowards(h *host.Reader, path string) (chain []string) {
	const maxLinks = 40
	for len(chain) < maxLinks && filepath.IsAbs(path) {
		if dir, err := h.RealDir(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		chain = append(chain, path)
		info, _ := h.Stat(path)
		if info.Kind != host.Symlink {
			break
		}
		path = resource.Origin{Dir: filepath.Dir(path)}.Abs(info.Target)
	}
	return chain
}

func touchesAny(changes []resource.Change, paths map[string]bool) bool {
	return slices.ContainsFunc(changes, func(c resource.Change) bool {
		return slices.ContainsFunc(c.Files, func(f resource.FileChange) bool { return paths[f.Path] })
	})
}

func isPartOfSSHD(thing resource.Thing, changes []resource.Change) bool {
	switch thing.Kind {
	case resource.Package:
		return slices.Contains([]string{"openssh-server", "openssh", "ssh", "dropbear"}, thing.Name)
	case resource.User:
		return thing.Name == "sshd"
	}
	isVital := thing.Name == "/etc/ssh/sshd_config" || thing.Name == "/etc/pam.d/sshd" || strings.HasPrefix(thing.Name, "/etc/ssh/ssh_host_")
	return thing.Kind == resource.Path && isVital && removes(changes, thing.Name)
}

// sshdLogins is what sshd's files say, by keyword.
type sshdLogins map[string][][]string

// first returns the value of a keyword whose first line wins, or its default.
func (s sshdLogins) first(keyword string, byDefault ...string) []string {
	if s[keyword] == nil {
		return byDefault
	}
	return s[keyword][0]
}

// hasOtherKeys reports whether certificates or a command can admit keys that no file lists.
func (s sshdLogins) hasOtherKeys() bool {
	return s.first("trustedusercakeys", "none")[0] != "none" || s.first("authorizedkeyscommand", "none")[0] != "none"
}

// admits reports whether a user may log in by key, from some address.
func (s sshdLogins) admits(u *host.User, groups []string) bool {
	lists := func(keyword string, names ...string) bool {
		return slices.ContainsFunc(slices.Concat(s[keyword]...), func(pattern string) bool {
			pattern, from, _ := strings.Cut(pattern, "@")
			return (from == "" || strings.HasPrefix(keyword, "allow")) && slices.ContainsFunc(names, func(name string) bool {
				isMatch, _ := filepath.Match(pattern, name)
				return isMatch
			})
		})
	}
	isShut := slices.Contains([]string{"no", "forced-commands-only"}, s.first("permitrootlogin", "prohibit-password")[0])
	switch {
	case (u.UID == 0 && isShut) || s.first("pubkeyauthentication", "yes")[0] == "no":
		return false
	case lists("denyusers", u.Name) || lists("denygroups", groups...):
		return false
	}
	return (s["allowusers"] == nil || lists("allowusers", u.Name)) && (s["allowgroups"] == nil || lists("allowgroups", groups...))
}

// access is who can become root, as the machine is or as it would be after some changes.
type access struct {
	host   *host.Reader
	isGone func(resource.Thing) bool
	files  map[string]resource.FileChange
	// seen has the paths that have been read, under both their names.
	seen map[string]bool
	// trustsLogins also counts the accounts that may log in by means which cannot be seen.
	trustsLogins bool
}

// read returns "" for a file that cannot be read, which then lets nobody in.
func (a access) read(path string) string {
	if a.isCutOff(path) {
		return ""
	}
	a.seen[path] = true
	if target, err := a.host.RealPath(path); err == nil && a.files[path].Path == "" {
		path = target
	}
	a.seen[path] = true
	file, isChanged := a.files[path]
	if isChanged && !file.AttrsOnly {
		data, _ := file.New.ReadAll()
		return string(data)
	}
	text, _ := readText(a.host, path)
	return text
}

// isCutOff reports whether the changes take away a link or a directory that leads to a path.
func (a access) isCutOff(path string) bool {
	for dir := range resource.Ancestors(path) {
		a.seen[dir] = true
		if file, isChanged := a.files[dir]; isChanged && !file.AttrsOnly {
			return true
		}
	}
	return false
}

func (a access) ReadFile(path string) ([]byte, error) { return []byte(a.read(path)), nil }

func (a access) List(dir string) ([]string, error) { return a.host.List(dir) }

func (a access) RealPath(path string) (string, error) { return a.host.RealPath(path) }

func (a access) hasWayToRoot() bool {
	users, _ := a.host.LocalUsers(func(u *host.User) bool { return !a.isGone(resource.User.Named(u.Name)) && a.hasShell(u) })
	hasSudo := a.host.Has("sudo") && !a.isGone(resource.Package.Named("sudo")) && !a.isGone(resource.Package.Named("sudo-rs"))
	list := func(dir string) []string {
		names, _ := a.host.List(dir)
		return names
	}
	rules := sudorules.Read("/etc/sudoers", a.read, list)
	sshd := sshdLogins(settings.SSHDGlobals(a))
	for _, u := range users {
		hasPassword, isExpired := a.password(u.Name)
		byOtherMeans := a.trustsLogins && u.UID != 0 && (sshd.hasOtherKeys() || a.host.CameThrough(u))
		if isExpired || (!hasPassword && !byOtherMeans && !a.hasKey(u, sshd)) {
			continue
		}
		if u.UID == 0 || (hasSudo && rules.MakeRoot(u.Name, a.groupsOf(u), hasPassword || byOtherMeans)) {
			return true
		}
	}
	return false
}

func (a access) hasShell(u *host.User) bool {
	return !slices.Contains([]string{"nologin", "false", "sync"}, filepath.Base(u.Shell))
}

func (a access) password(user string) (isUsable, isExpired bool) {
	const hashField, expiryField = 1, 7
	fields, _ := a.host.Shadow(user)
	if len(fields) > expiryField {
		day, err := strconv.ParseInt(fields[expiryField], 10, 64)
		isExpired = err == nil && day > 0 && day*24*3600 < time.Now().Unix()
	}
	return fields != nil && strings.HasPrefix(fields[hashField], "$"), isExpired
}

// hasKey reports whether some key opens a shell for the user.
func (a access) hasKey(u *host.User, sshd sshdLogins) bool {
	if !sshd.admits(u, a.groupsOf(u)) {
		return false
	}
	tokens := strings.NewReplacer("%%", "%", "%h", u.Home, "%u", u.Name, "%U", strconv.Itoa(u.UID))
	return slices.ContainsFunc(sshd.first("authorizedkeysfile", ".ssh/authorized_keys", ".ssh/authorized_keys2"), func(pattern string) bool {
		path := resource.Origin{Dir: cmp.Or(u.Home, "/")}.Abs(tokens.Replace(pattern))
		return slices.ContainsFunc(lines.Split(a.read(path)).Lines, func(line string) bool {
			options, _, _ := strings.Cut(line, blobOf(line))
			return blobOf(line) != "" && !strings.Contains(options, `command="`)
		})
	})
}

func (a access) groupsOf(u *host.User) (names []string) {
	if primary, _ := a.host.LocalGroup(strconv.Itoa(u.GID)); primary != nil {
		names = append(names, primary.Name)
	}
	groups, _ := a.host.GroupsOf(u.Name)
	for _, g := range groups {
		if !a.isGone(membershipOf(u.Name, g.Name)) {
			names = append(names, g.Name)
		}
	}
	return names
}
