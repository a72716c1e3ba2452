package posixacl

import (
	"fmt"
	"strings"

	"trueup/internal/lang/lazy"
)

// Entry is an entry as setfacl takes it.
type Entry struct {
	IsDefault bool
	Tag       Tag
	// Name is a user or a group, by name or number.
	Name string
	// HasPerms is false for an entry that only says whom it is for.
	HasPerms bool
	Perms    Perms
	// MayExecute is X: execute, for a directory and for a file that is executable already.
	MayExecute bool
}

var entrySyntax = lazy.Regexp(`^(d:|default:)?(?:(u|user|g|group):([^:,\x00-\x1f]*)|(m|mask|o|other):?)(?::([rwxX-]+|[0-7])?)?$`)

// ParseEntry reads an entry such as "default:user:ann:rwX".
func ParseEntry(text string) (Entry, error) {
	match := entrySyntax().FindStringSubmatch(text)
	if match == nil {
		return Entry{}, fmt.Errorf(`%q is not an entry, such as "user:ann:rw", "default:group:staff:rX" or "mask::r"`, text)
	}
	perms := match[5]
	e := Entry{IsDefault: match[1] != "", Name: match[3], HasPerms: perms != "", MayExecute: strings.Contains(perms, "X")}
	switch kind := (match[2] + match[4])[0]; {
	case kind == 'u' && e.Name != "":
		e.Tag = User
	case kind == 'u':
		e.Tag = Owner
	case kind == 'g' && e.Name != "":
		e.Tag = Group
	case kind == 'g':
		e.Tag = OwningGroup
	case kind == 'm':
		e.Tag = Mask
	default:
		e.Tag = Other
	}
	for _, c := range perms {
		if i := strings.IndexRune("rwx", c); i >= 0 {
			e.Perms |= 4 >> i
		} else if c >= '0' && c <= '7' {
			e.Perms = Perms(c - '0')
		}
	}
	return e, nil
}

// Subject words whom the entry is for, such as "default:user:ann".
func (e Entry) Subject() string {
	var text string
	switch e.Tag {
	case Owner, User:
		text = "user:" + e.Name
	case OwningGroup, Group:
		text = "group:" + e.Name
	case Mask:
		text = "mask:"
	case Other:
		text = "other:"
	}
	if e.IsDefault {
		return "default:" + text
	}
	return text
}

func (e Entry) String() string {
	perms := e.Perms.String()
	if e.MayExecute && e.Perms&Execute == 0 {
		perms = perms[:2] + "X"
	}
	return e.Subject() + ":" + perms
}
