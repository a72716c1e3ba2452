package logincheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"trueup/engine"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states"
)

// sshdSettings are what sshd -T prints: the value of each line, by keyword. They are nil if sshd could not be asked.
type sshdSettings map[string][]string

// errNoAnswer means that sshd has not got as far as its files.
var errNoAnswer = errors.New("sshd cannot be asked")

// readSSHD returns what sshd's files, as they are now, say for a login.
func readSSHD(ctx context.Context, h *host.Reader, l login) (sshdSettings, error) {
	args, err := states.SSHDArguments(h)
	if err != nil || !h.Has("sshd") {
		return nil, errNoAnswer
	}
	connection := "user=" + l.User.Name + ",host=localhost,addr=127.0.0.1"
	if l.Client.IsValid() {
		connection = fmt.Sprintf("user=%s,host=%s,addr=%[2]s,laddr=%s,lport=%d", l.User.Name, l.Client.Addr(), l.Server.Addr(), l.Server.Port())
	}
	out, err := h.Run(ctx, host.Tool(append([]string{h.Which("sshd"), "-T", "-C", connection}, args...)...))
	if err != nil || strings.Contains(out.Stderr, "Missing privilege separation directory") {
		return nil, errNoAnswer
	}
	if out.Code != 0 {
		return nil, errors.New(strings.TrimSpace(out.Stderr))
	}
	settings := sshdSettings{}
	for line := range strings.Lines(out.Stdout) {
		keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		keyword = strings.ToLower(keyword)
		settings[keyword] = append(settings[keyword], value)
	}
	return settings, nil
}

// sshdConfig returns the file that sshd starts from.
func sshdConfig(h *host.Reader) string {
	args, _ := states.SSHDArguments(h) // then it is the usual one
	if i := slices.Index(args, "-f"); i >= 0 && i+1 < len(args) {
		return args[i+1]
	}
	return "/etc/ssh/sshd_config"
}

// first returns a keyword's value, or "" if it has none.
func (s sshdSettings) first(keyword string) string {
	if len(s[keyword]) == 0 || s[keyword][0] == "none" {
		return ""
	}
	return s[keyword][0]
}

// files returns the paths that a keyword has for a user.
func (s sshdSettings) files(keyword string, u host.User) (paths []string) {
	tokens := strings.NewReplacer("%%", "%", "%h", u.Home, "%u", u.Name, "%U", strconv.Itoa(u.UID))
	for pattern := range strings.FieldsSeq(s.first(keyword)) {
		paths = append(paths, resource.Origin{Dir: cmp.Or(u.Home, "/")}.Abs(tokens.Replace(pattern)))
	}
	return paths
}

func (s sshdSettings) keyFiles(u host.User) []string {
	if s == nil {
		s = sshdSettings{"authorizedkeysfile": {".ssh/authorized_keys .ssh/authorized_keys2"}}
	}
	return s.files("authorizedkeysfile", u)
}

// hasKey reports whether an account's files list one of the workstation's keys.
func (s sshdSettings) hasKey(h *host.Reader, u host.User, c Credentials) bool {
	return slices.ContainsFunc(s.keyFiles(u), func(path string) bool {
		text, _ := h.ReadFile(path) // one that cannot be read lists none
		return slices.ContainsFunc(strings.Split(string(text), "\n"), func(line string) bool {
			r := parseKey(line)
			return r != nil && slices.ContainsFunc(r.names, c.owns)
		})
	})
}

func (c Credentials) owns(key string) bool { return c.HasMore || slices.Contains(c.Keys, key) }

// keyholders names the local accounts for which hasKey is true.
func (s sshdSettings) keyholders(h *host.Reader, c Credentials) (names []string) {
	users, _ := h.LocalUsers(func(u *host.User) bool { // without the table there are none
		return !slices.Contains([]string{"nologin", "false", "sync"}, path.Base(u.Shell))
	})
	for _, u := range users {
		if s.hasKey(h, *u, c) {
			names = append(names, u.Name)
		}
	}
	return names
}

// hostKeys returns the public halves of sshd's keys. It takes them from the private ones, since a .pub file may be stale.
func (s sshdSettings) hostKeys(h *host.Reader) (lines []string) {
	for _, file := range s["hostkey"] {
		text, _ := h.ReadFile(file) // sshd lists keys that it does not have
		if key, err := ssh.ParsePrivateKey(text); err == nil {
			lines = append(lines, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey()))))
		}
	}
	return lines
}

// refusal says why these settings keep a login by key out, or returns "". Where it cannot tell, it lets it in.
func (s sshdSettings) refusal(h *host.Reader, l login) string {
	lists := func(keyword string, names ...string) bool {
		return slices.ContainsFunc(strings.Fields(strings.Join(s[keyword], " ")), func(pattern string) bool {
			pattern, from, _ := strings.Cut(pattern, "@")
			return (from == "" || keyword == "allowusers") && matchesAny(pattern, names)
		})
	}
	hasOtherKeys := s.first("trustedusercakeys") != "" || s.first("authorizedkeyscommand") != ""
	switch name := l.User.Name; {
	case l.User.UID == 0 && slices.Contains([]string{"no", "forced-commands-only"}, s.first("permitrootlogin")):
		return "PermitRootLogin is " + s.first("permitrootlogin")
	case lists("denyusers", name):
		return "DenyUsers lists " + name
	case lists("denygroups", l.Groups...):
		return "DenyGroups lists a group of " + name
	case s["allowusers"] != nil && !lists("allowusers", name):
		return "AllowUsers does not list " + name
	case s["allowgroups"] != nil && !lists("allowgroups", l.Groups...):
		return "AllowGroups lists no group of " + name
	case s.first("pubkeyauthentication") == "no":
		return "PubkeyAuthentication is no"
	case !hasOtherKeys && !s.hasKey(h, l.User, l.Credentials):
		return "AuthorizedKeysFile does not lead to the key of this push"
	}
	return ""
}

func matchesAny(pattern string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		isMatch, _ := path.Match(pattern, name) // sshd's patterns have only * and ?
		return isMatch
	})
}

// objectionTo says why this process's login, although it has worked, would not once sshd has read its
// files again or the host has booted. Otherwise it returns "".
func (first *look) objectionTo(ctx context.Context, after *look) string {
	if first.startsSSHD() && !after.startsSSHD() {
		return "sshd would not start at the next boot"
	}
	h := host.NewReader()
	defer h.Close()
	l, err := ownLogin(ctx, h, first.Login.Credentials)
	if err != nil || first.SSHD == nil {
		return ""
	}
	settings, err := readSSHD(ctx, h, l)
	switch {
	case errors.Is(err, errNoAnswer):
		return ""
	case err != nil:
		return "sshd would refuse its files at its next start: " + err.Error()
	}
	if first.IsServed && !readListens(ctx, h, settings).serve(l.Server) {
		return "sshd would not listen on " + l.Server.String() + " once it has read its files again"
	}
	if why := settings.refusal(h, l); why != "" && first.Admitted {
		return "sshd would refuse it once it has read its files again, since " + why
	}
	return ""
}

// startsSSHD reports whether a unit of sshd's is enabled.
func (l *look) startsSSHD() bool {
	for name := range l.Files {
		if strings.HasSuffix(path.Dir(name), ".target.wants") && slices.Contains(sshdUnits(), path.Base(name)) {
			return true
		}
	}
	return false
}

// demandFor lists the ways in which the workstation may prove its login.
func demandFor(ctx context.Context, first *look, changed []Area, loaded *engine.States) *Demand {
	d := &Demand{Changed: changed, Port: int(first.Login.Server.Port())}
	if os.Geteuid() != 0 {
		return d
	}
	h := host.NewReader()
	defer h.Close()
	d.Ports, _ = states.SSHDPorts(ctx, h)        // the push's own is tried in any case
	settings, _ := readSSHD(ctx, h, first.Login) // as in firstLook
	d.HostKeys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(first.HostKeys, settings.hostKeys(h)))))
	for _, name := range settings.keyholders(h, first.Login.Credentials) {
		isGiven := !slices.Contains(first.Keyholders, name) || declaresKeys(h, loaded, settings, name)
		if isGiven && name != first.Login.User.Name {
			d.Users = append(d.Users, name)
		}
	}
	return d
}

// declaresKeys reports whether some states have a say in an account's keys.
func declaresKeys(h *host.Reader, loaded *engine.States, settings sshdSettings, name string) bool {
	user, _ := h.LocalUser(name) // it has just been read
	if loaded == nil || user == nil {
		return false
	}
	for _, ways := range loaded.Admits() {
		if slices.ContainsFunc(ways, func(t resource.Thing) bool { return t.Kind == resource.AuthorizedKey && t.User == name }) {
			return true
		}
	}
	return slices.ContainsFunc(settings.keyFiles(*user), loaded.DeclaresWhole)
}
