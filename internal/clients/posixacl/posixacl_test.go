package posixacl

import (
	"maps"
	"strconv"
	"strings"
	"testing"
)

func parse(t *testing.T, text string) ACL {
	t.Helper()
	acl := ACL{}
	for word := range strings.FieldsSeq(text) {
		entry, err := ParseEntry(word)
		if err != nil {
			t.Fatal(err)
		}
		id, _ := strconv.Atoi(entry.Name)
		acl[Key{Tag: entry.Tag, ID: uint32(id)}] = entry.Perms
	}
	return acl
}

func TestEdit(t *testing.T) {
	for _, c := range []struct{ name, old, set, drop, want string }{
		{"the first entry brings a mask", "u::rw g::r o::-", "u:1:w", "", "u::rw u:1:w g::r m::rw o::-"},
		{"a base entry brings none", "u::rw g::r o::-", "g::rw", "", "u::rw g::rw o::-"},
		{"a wide mask is no drift", "u::rw u:1:r g::r m::rwx o::-", "u:1:r", "", "u::rw u:1:r g::r m::rwx o::-"},
		{"a narrow mask is", "u::rw u:1:rw g::r m::r o::-", "u:1:rw", "", "u::rw u:1:rw g::r m::rw o::-"},
		{"the others gain nothing", "u::rw u:2:rwx g::rw m::r o::-", "u:1:rw", "", "u::rw u:1:rw u:2:rx g::r m::rw o::-"},
		{"a declared mask is taken", "u::rw u:2:rwx g::r m::r o::-", "u:1:rw m::w", "", "u::rw u:1:rw u:2:rwx g::r m::w o::-"},
		{"a removal narrows the mask", "u::rw u:1:rw u:2:r g::r m::rw o::-", "", "u:1", "u::rw u:2:r g::r m::r o::-"},
		{"the last removal leaves the group what it had", "u::rw u:1:r g::rw m::r o::-", "", "u:1", "u::rw g::r o::-"},
	} {
		drop := func(key Key) bool {
			_, listed := parse(t, c.drop)[key]
			return listed
		}
		got := parse(t, c.old).Edit(parse(t, c.set), drop)
		if !maps.Equal(got, parse(t, c.want)) {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
		if again := got.Edit(parse(t, c.set), drop); !maps.Equal(again, got) {
			t.Errorf("%s: a second edit gives %v", c.name, again)
		}
		if decoded, err := Decode(got.Encode()); err != nil || !maps.Equal(decoded, got) {
			t.Errorf("%s: it decodes as %v, %v", c.name, decoded, err)
		}
	}
}

func TestParseEntry(t *testing.T) {
	for text, want := range map[string]string{
		"u:ann:wr": "user:ann:rw-", "d:g:domain users:rX": "default:group:domain users:r-X", "o:5": "other::r-x",
		"mask::-": "mask::---", "user::7": "user::rwx", "g:adm": "group:adm:---",
		"": "", "ann:rw": "", "u:ann:rq": "", "u:a:r,u:b:r": "", "m:ann:r": "", "u:ann:8": "",
	} {
		entry, err := ParseEntry(text)
		if (err != nil) != (want == "") || (err == nil && entry.String() != want) {
			t.Errorf("%q gives %v, %v; want %q", text, entry, err, want)
		}
	}
}
