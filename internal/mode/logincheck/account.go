package logincheck

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"trueup/internal/host"
	"trueup/internal/resource"
)

const (
	passwdPath  = "/etc/passwd"
	shadowPath  = "/etc/shadow"
	groupPath   = "/etc/group"
	gshadowPath = "/etc/gshadow"

	// These are the places of fields on a line of those tables, from 0.
	hashField, groupIDField, changedField, primaryField, membersField = 1, 2, 2, 3, 3
)

// account is what the local tables say of one user, and nothing of any other. It is a stored format.
type account struct {
	// Passwd and Shadow are the fields of its lines. A user from a directory has none.
	Passwd []string `json:"passwd,omitempty"`
	Shadow []string `json:"shadow,omitempty"`
	// Groups has the number of each group that lists it, and Primary is the name of its own.
	Groups  map[string]string `json:"groups,omitempty"`
	Primary string            `json:"primary,omitempty"`
}

func (a account) isSame(other account) bool {
	return slices.Equal(a.Passwd, other.Passwd) && slices.Equal(a.Shadow, other.Shadow) && maps.Equal(a.Groups, other.Groups) && a.Primary == other.Primary
}

// table is the lines of one of those files, each as its fields.
type table [][]string

func parseTable(text string) (t table) {
	for line := range strings.Lines(text) {
		t = append(t, strings.Split(strings.TrimSuffix(line, "\n"), ":"))
	}
	return t
}

func readTable(h *host.Reader, path string) table {
	text, _ := h.ReadFile(path) // a machine may lack the shadow files
	return parseTable(string(text))
}

func (t table) String() string {
	var text strings.Builder
	for _, fields := range t {
		text.WriteString(strings.Join(fields, ":") + "\n")
	}
	return text.String()
}

func (t table) find(name string) []string {
	if i := slices.IndexFunc(t, func(fields []string) bool { return fields[0] == name }); i >= 0 && len(t[i]) > membersField {
		return t[i]
	}
	return nil
}

// with returns the table with a line in place of the one that has its name.
func (t table) with(fields []string) table {
	if i := slices.IndexFunc(t, func(other []string) bool { return other[0] == fields[0] }); i >= 0 {
		t[i] = fields
		return t
	}
	return append(t, fields)
}

func membersOf(fields []string) []string {
	return strings.FieldsFunc(fields[membersField], func(c rune) bool { return c == ',' })
}

func readAccount(h *host.Reader, user string) account {
	a := account{Passwd: readTable(h, passwdPath).find(user), Shadow: readTable(h, shadowPath).find(user), Groups: map[string]string{}}
	for _, fields := range readTable(h, groupPath) {
		if len(fields) <= membersField {
			continue
		}
		if slices.Contains(membersOf(fields), user) {
			a.Groups[fields[0]] = fields[groupIDField]
		}
		if a.Passwd != nil && a.Primary == "" && fields[groupIDField] == a.Passwd[primaryField] {
			a.Primary = fields[0]
		}
	}
	return a
}

// planReturn returns the changes that make the account, which is as now says, as it was. They leave every other user as they are.
func (a account) planReturn(h *host.Reader, l login, now account) (changes []resource.Change) {
	name := l.User.Name
	if a.Passwd != nil {
		line := slices.Clone(a.Passwd)
		if own := readTable(h, groupPath).find(a.Primary); own != nil { // a group that has got another number keeps it
			line[primaryField] = own[groupIDField]
		}
		if !slices.Equal(line, now.Passwd) {
			changes = append(changes, editTable(passwdPath, "restore the line of "+name, func(t table) table { return t.with(line) }))
		}
	}
	if line := a.shadowToRestore(now, l.UsesPassword); !slices.Equal(line, now.Shadow) && line != nil {
		changes = append(changes, editTable(shadowPath, "restore the line of "+name, func(t table) table { return t.with(line) }))
	}
	if slices.Equal(slices.Sorted(maps.Keys(a.Groups)), slices.Sorted(maps.Keys(now.Groups))) && (a.Primary == now.Primary || a.Primary == "") {
		return changes
	}
	for _, path := range []string{groupPath, gshadowPath} {
		if found, _ := h.Exists(path); found { // the change would report an error
			changes = append(changes, editTable(path, "restore the groups of "+name, func(t table) table { return a.withGroups(t, name, path == gshadowPath) }))
		}
	}
	return changes
}

// shadowToRestore keeps a new password that the login does not need, since the old one may be known to others.
func (a account) shadowToRestore(now account, usesPassword bool) []string {
	line := slices.Clone(a.Shadow)
	if line == nil || now.Shadow == nil || usesPassword {
		return line
	}
	hash := now.Shadow[hashField]
	if strings.HasPrefix(hash, "!") && !strings.HasPrefix(line[hashField], "!") {
		hash = "*" // sshd without PAM takes a ! for a locked account, and this lets no password in either
	}
	if hash != line[hashField] && now.Shadow[changedField] != "0" {
		line[changedField] = now.Shadow[changedField]
	}
	line[hashField] = hash
	return line
}

// withGroups makes a user a member of just the groups that it was in. One that has gone comes back with no other member.
func (a account) withGroups(t table, user string, isShadow bool) table {
	numbers := maps.Clone(a.Groups)
	if numbers == nil {
		numbers = map[string]string{}
	}
	if a.Primary != "" {
		numbers[a.Primary] = a.Passwd[primaryField]
	}
	for _, name := range slices.Sorted(maps.Keys(numbers)) {
		switch {
		case t.find(name) != nil:
		case isShadow:
			t = append(t, []string{name, "!", "", ""})
		default:
			t = append(t, []string{name, "x", numbers[name], ""})
		}
	}
	for _, fields := range t {
		if len(fields) <= membersField {
			continue
		}
		members := membersOf(fields)
		_, was := a.Groups[fields[0]]
		switch is := slices.Contains(members, user); {
		case was && !is:
			fields[membersField] = strings.Join(append(members, user), ",")
		case is && !was:
			fields[membersField] = strings.Join(slices.DeleteFunc(members, func(name string) bool { return name == user }), ",")
		}
	}
	return t
}

// editTable writes the file itself, since usermod refuses much for a user who is logged in.
func editTable(path, summary string, edit func(table) table) resource.Change {
	return resource.Change{Summary: summary + " in " + path, Apply: func(ctx context.Context, w *host.Writer) error {
		lock, err := os.OpenFile("/etc/.pwd.lock", os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		err = unix.FcntlFlock(lock.Fd(), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK})
		if err == nil {
			err = w.Edit(ctx, path, func(text string) string { return edit(parseTable(text)).String() })
		}
		if w.Has("nscd") {
			_, _ = w.Run(ctx, host.Tool("nscd", "--invalidate=passwd", "--invalidate=group")) // it may not be running
		}
		return errors.Join(err, lock.Close())
	}}
}
