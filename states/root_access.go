package states

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
	"trueup/states/internal/sudorules"
)

const neverSSHD = "sshd is never pruned"

var _ resource.Protector = (*user)(nil)

// Protect keeps sshd, and the last way to become root.
func (*user) Protect(ctx context.Context, h *host.Reader, thing resource.Thing, changes []resource.Change, pruning resource.Pruning) error {
	if isPartOfSSHD(thing, changes) {
		return resource.StaysForGood(neverSSHD)
	}
	before := access{host: h, isGone: pruning.IsGone, sshd: sshdLoginsOf(ctx, h)}
	after := before
	after.isGone = func(t resource.Thing) bool { return t == thing || pruning.IsGone(t) }
	after.files = map[string]resource.FileChange{}
	for _, change := range changes {
		for _, file := range change.Files {
			after.files[file.Path] = file
		}
	}
	if after.hasWayToRoot() {
		return nil
	}
	if !before.hasWayToRoot() { // whoever runs this has a way that cannot be seen
		before.trustsLogins = true
		after.trustsLogins = true
		if after.hasWayToRoot() || !before.hasWayToRoot() {
			return nil
		}
	}
	return resource.Stays("it is part of the last way to become root")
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

// sshdLogins is what sshd's settings say of who may log in.
type sshdLogins struct {
	keysFiles []string
	// rootByKey is PermitRootLogin, and hasOtherKeys means that certificates or a command can admit more.
	rootByKey, hasOtherKeys bool
}

// sshdLoginsOf asks sshd. If that cannot answer, its defaults count.
func sshdLoginsOf(ctx context.Context, h *host.Reader) sshdLogins {
	ask := func() sshdLogins {
		logins := sshdLogins{keysFiles: []string{".ssh/authorized_keys", ".ssh/authorized_keys2"}, rootByKey: true}
		settings, _ := h.Output(ctx, host.Tool("sshd", "-T"))
		for line := range strings.Lines(settings) {
			switch name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name {
			case "authorizedkeysfile":
				logins.keysFiles = strings.Fields(value)
			case "permitrootlogin":
				logins.rootByKey = value != "no" && value != "forced-commands-only"
			case "trustedusercakeys", "authorizedkeyscommand":
				logins.hasOtherKeys = logins.hasOtherKeys || value != "none"
			}
		}
		return logins
	}
	once := host.Shared(h, "the logins of sshd", func() *func() sshdLogins { return new(sync.OnceValue(ask)) })
	return (*once)()
}

// access is who can become root, as the machine is or as it would be after some changes.
type access struct {
	host   *host.Reader
	sshd   sshdLogins
	isGone func(resource.Thing) bool
	files  map[string]resource.FileChange
	// trustsLogins also counts the accounts that may log in by means which cannot be seen.
	trustsLogins bool
}

// read returns "" for a file that cannot be read, which then lets nobody in.
func (a access) read(path string) string {
	if target, err := a.host.RealPath(path); err == nil && a.files[path].Path == "" {
		path = target
	}
	file, isChanged := a.files[path]
	if isChanged && !file.AttrsOnly {
		data, _ := file.New.ReadAll()
		return string(data)
	}
	text, _ := readText(a.host, path)
	return text
}

func (a access) hasWayToRoot() bool {
	users, _ := a.host.LocalUsers(func(u *host.User) bool { return !a.isGone(resource.User.Named(u.Name)) && a.hasShell(u) })
	hasSudo := a.host.Has("sudo") && !a.isGone(resource.Package.Named("sudo")) && !a.isGone(resource.Package.Named("sudo-rs"))
	list := func(dir string) []string {
		names, _ := a.host.List(dir)
		return names
	}
	rules := sudorules.Read("/etc/sudoers", a.read, list)
	for _, u := range users {
		hasPassword, isExpired := a.password(u.Name)
		byOtherMeans := a.trustsLogins && u.UID != 0 && (a.sshd.hasOtherKeys || a.host.CameThrough(u))
		if isExpired || (!hasPassword && !byOtherMeans && !a.hasKey(u)) {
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
func (a access) hasKey(u *host.User) bool {
	if u.UID == 0 && !a.sshd.rootByKey {
		return false
	}
	tokens := strings.NewReplacer("%%", "%", "%h", u.Home, "%u", u.Name, "%U", strconv.Itoa(u.UID))
	return slices.ContainsFunc(a.sshd.keysFiles, func(pattern string) bool {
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
