package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// User is an account.
type User struct {
	Name                 string
	UID, GID             int
	Comment, Home, Shell string
}

// Group is a group. Members leaves out those whose primary group it is.
type Group struct {
	Name    string
	GID     int
	Members []string
}

type (
	// userTable and groupTable hold each entry under its name and under its number.
	userTable  map[string]*User
	groupTable map[string]*Group
)

// parsedFile caches what was parsed from a file for as long as the file is untouched.
type parsedFile[T any] struct {
	mu    sync.Mutex
	seen  fs.FileInfo
	value T
}

func (p *parsedFile[T]) get(path string, parse func(text string) T) (T, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, err := os.Stat(path)
	if err != nil {
		return p.value, err
	}
	if p.seen == nil || !os.SameFile(p.seen, now) || !p.seen.ModTime().Equal(now.ModTime()) || p.seen.Size() != now.Size() {
		data, err := os.ReadFile(path)
		if err != nil {
			return p.value, err
		}
		p.value = parse(string(data))
		p.seen = now
	}
	return p.value, nil
}

// records yields the lines of a colon-separated table that have enough fields.
func records(text string, fields int, each func([]string)) {
	for line := range strings.Lines(text) {
		if f := strings.Split(strings.TrimSuffix(line, "\n"), ":"); len(f) >= fields {
			each(f)
		}
	}
}

// index files entry under each key that is still free: as in libc, the first line wins.
func index[T any](table map[string]*T, entry *T, keys ...string) {
	for _, key := range keys {
		if table[key] == nil {
			table[key] = entry
		}
	}
}

func parseUsers(text string) userTable {
	table := userTable{}
	records(text, 7, func(f []string) {
		uid, errU := strconv.Atoi(f[2])
		gid, errG := strconv.Atoi(f[3])
		if errU == nil && errG == nil {
			index(table, &User{Name: f[0], UID: uid, GID: gid, Comment: f[4], Home: f[5], Shell: f[6]}, f[0], f[2])
		}
	})
	return table
}

func parseGroups(text string) groupTable {
	table := groupTable{}
	records(text, 4, func(f []string) {
		if gid, err := strconv.Atoi(f[2]); err == nil {
			members := strings.FieldsFunc(f[3], func(c rune) bool { return c == ',' })
			index(table, &Group{Name: f[0], GID: gid, Members: members}, f[0], f[2])
		}
	})
	return table
}

// LocalUser finds a user in /etc/passwd by name or number. It is nil if there is none.
func (r *Reader) LocalUser(key string) (*User, error) {
	table, err := r.userTable()
	return r.machine.Forecast.user(table[key]), err
}

// LocalUsers returns the users in /etc/passwd that match, by name.
func (r *Reader) LocalUsers(match func(*User) bool) ([]*User, error) {
	table, err := r.userTable()
	var users []*User
	for key, user := range table {
		if key == user.Name && match(user) && r.machine.Forecast.user(user) != nil {
			users = append(users, user)
		}
	}
	slices.SortFunc(users, func(a, b *User) int { return strings.Compare(a.Name, b.Name) })
	return users, err
}

// LocalGroup finds a group in /etc/group by name or number. It is nil if there is none.
func (r *Reader) LocalGroup(key string) (*Group, error) {
	table, err := r.groupTable()
	return r.machine.Forecast.group(table[key]), err
}

// LookupUser is LocalUser, falling back on the machine's other sources, such as LDAP.
func (r *Reader) LookupUser(ctx context.Context, key string) (*User, error) {
	if user, err := r.LocalUser(key); user != nil || err != nil {
		return user, err
	}
	text, err := r.getent(ctx, "passwd", key)
	return r.machine.Forecast.user(parseUsers(text)[key]), err
}

// LookupGroup is LocalGroup, falling back on the machine's other sources.
func (r *Reader) LookupGroup(ctx context.Context, key string) (*Group, error) {
	if group, err := r.LocalGroup(key); group != nil || err != nil {
		return group, err
	}
	text, err := r.getent(ctx, "group", key)
	return r.machine.Forecast.group(parseGroups(text)[key]), err
}

// getent asks libc, whose plug-ins a static binary cannot load.
func (r *Reader) getent(ctx context.Context, database, key string) (string, error) {
	const notFound = 2
	if !r.Has("getent") {
		return "", nil
	}
	out, err := r.Run(ctx, Tool("getent", database, "--", key))
	if err != nil || out.Code == notFound {
		return "", err
	}
	return out.Stdout, out.Err("getent " + database)
}

// GroupsOf returns the local groups that list user as a member, by name.
func (r *Reader) GroupsOf(user string) ([]*Group, error) {
	table, err := r.groupTable()
	var groups []*Group
	for key, group := range table {
		if key == group.Name && slices.Contains(group.Members, user) {
			groups = append(groups, group)
		}
	}
	slices.SortFunc(groups, func(a, b *Group) int { return strings.Compare(a.Name, b.Name) })
	return groups, err
}

// PasswordHash returns a user's password field in /etc/shadow, and whether they have a line there.
func (r *Reader) PasswordHash(user string) (hash string, found bool, err error) {
	fields, err := r.Shadow(user)
	if fields == nil {
		return "", false, err
	}
	return fields[1], true, nil
}

// Shadow returns the fields of a user's line in /etc/shadow, or nil.
func (r *Reader) Shadow(user string) (fields []string, err error) {
	r.NoticePath("/etc/shadow", true)
	data, err := os.ReadFile("/etc/shadow")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the password of %s: %w", user, err)
	}
	records(string(data), 2, func(f []string) {
		if f[0] == user && fields == nil {
			fields = f
		}
	})
	return fields, nil
}

func (r *Reader) credential(user *User) (*syscall.Credential, error) {
	groups, err := r.GroupsOf(user.Name)
	cred := &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID), Groups: []uint32{uint32(user.GID)}}
	for _, group := range groups {
		cred.Groups = append(cred.Groups, uint32(group.GID))
	}
	return cred, err
}
