// Package posixacl reads, edits and writes POSIX access control lists, in the form that Linux keeps in extended attributes.
package posixacl

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// Tag is the kind of an entry. Its values are the kernel's, and give the order of the entries.
type Tag uint16

// The tags.
const (
	Owner       Tag = 0x01
	User        Tag = 0x02
	OwningGroup Tag = 0x04
	Group       Tag = 0x08
	Mask        Tag = 0x10
	Other       Tag = 0x20
)

// Key says whom an entry is for. Only a User and a Group have an ID.
type Key struct {
	Tag Tag
	ID  uint32
}

// IsNamed reports whether the entry is for one user or group, and not for one of the classes of a mode.
func (k Key) IsNamed() bool { return k.Tag == User || k.Tag == Group }

func (k Key) isMasked() bool { return k.IsNamed() || k.Tag == OwningGroup }

// Perms is a digit of a mode.
type Perms uint16

// Execute is the right to run a file, or to search a directory.
const Execute Perms = 1

func (p Perms) String() string {
	text := []byte("rwx")
	for i := range text {
		if p&(4>>i) == 0 {
			text[i] = '-'
		}
	}
	return string(text)
}

// ACL is an access or a default list. An empty one stands for none.
type ACL map[Key]Perms

const (
	version   = 2
	entrySize = 8
	noID      = 1<<32 - 1
)

// Decode reads the value of an extended attribute, which is empty if there is none.
func Decode(data []byte) (ACL, error) {
	acl := ACL{}
	if len(data) == 0 {
		return acl, nil
	}
	if len(data)%entrySize != 4 || binary.LittleEndian.Uint32(data) != version {
		return nil, errors.New("its ACL is in an unknown format")
	}
	for entry := range slices.Chunk(data[4:], entrySize) {
		key := Key{Tag: Tag(binary.LittleEndian.Uint16(entry))}
		if key.IsNamed() {
			key.ID = binary.LittleEndian.Uint32(entry[4:])
		}
		acl[key] = Perms(binary.LittleEndian.Uint16(entry[2:]))
	}
	return acl, nil
}

// Encode returns the value of an extended attribute, or nil for an empty list.
func (a ACL) Encode() []byte {
	if len(a) == 0 {
		return nil
	}
	data := binary.LittleEndian.AppendUint32(nil, version)
	for _, key := range a.Keys() {
		id := key.ID
		if !key.IsNamed() {
			id = noID
		}
		data = binary.LittleEndian.AppendUint16(data, uint16(key.Tag))
		data = binary.LittleEndian.AppendUint16(data, uint16(a[key]))
		data = binary.LittleEndian.AppendUint32(data, id)
	}
	return data
}

// Keys returns the keys in the kernel's order.
func (a ACL) Keys() []Key {
	return slices.SortedFunc(maps.Keys(a), func(x, y Key) int { return cmp.Or(cmp.Compare(x.Tag, y.Tag), cmp.Compare(x.ID, y.ID)) })
}

// HasMask reports whether the list says more than a mode could.
func (a ACL) HasMask() bool {
	_, has := a[Key{Tag: Mask}]
	return has
}

// groupClass is the entry that the group bits of a mode stand for.
func (a ACL) groupClass() Key {
	if a.HasMask() {
		return Key{Tag: Mask}
	}
	return Key{Tag: OwningGroup}
}

// WithMode returns the list as chmod would leave it.
func (a ACL) WithMode(mode uint32) ACL {
	next := ACL{}
	maps.Copy(next, a)
	next[Key{Tag: Owner}] = Perms(mode >> 6 & 7)
	next[a.groupClass()] = Perms(mode >> 3 & 7)
	next[Key{Tag: Other}] = Perms(mode & 7)
	return next
}

// Mode returns the permission bits of a file that has this list.
func (a ACL) Mode() uint32 {
	return uint32(a[Key{Tag: Owner}]<<6 | a[a.groupClass()]<<3 | a[Key{Tag: Other}])
}

// Effective returns what the mask leaves of an entry.
func (a ACL) Effective(key Key) Perms {
	if key.isMasked() && a.HasMask() {
		return a[key] & a[Key{Tag: Mask}]
	}
	return a[key]
}

// Base returns the list that gives the owner, the owning group and the others what this one does, and has no more.
func (a ACL) Base() ACL {
	base := ACL{}
	for _, tag := range []Tag{Owner, OwningGroup, Other} {
		base[Key{Tag: tag}] = a.Effective(Key{Tag: tag})
	}
	return base
}

// Edit returns the list with the entries of set in effect, and without the named ones that drop selects.
//
// Unless set has a mask, the mask becomes what the entries need. setfacl would thereby give the other entries
// whatever the old mask has withheld from them; here they lose those bits, and keep their effective rights.
func (a ACL) Edit(set ACL, drop func(Key) bool) ACL {
	next := maps.Clone(a)
	maps.DeleteFunc(next, func(key Key, _ Perms) bool { return key.IsNamed() && drop(key) })
	maps.Copy(next, set)
	if set.HasMask() {
		return next
	}
	isInEffect := !slices.ContainsFunc(set.Keys(), func(key Key) bool { return next.Effective(key) != set[key] })
	if maps.Equal(next, a) && isInEffect {
		return next
	}
	var mask Perms
	for key := range next {
		if perms, isSet := set[key]; key.isMasked() && isSet {
			mask |= perms
		} else if key.isMasked() {
			mask |= a.Effective(key)
		}
	}
	for key := range next {
		if _, isSet := set[key]; key.isMasked() && !isSet {
			next[key] &^= mask &^ a.Effective(key)
		}
	}
	next[Key{Tag: Mask}] = mask
	if !slices.ContainsFunc(next.Keys(), Key.IsNamed) {
		return next.Base()
	}
	return next
}
