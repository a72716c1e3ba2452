package mysql

import (
	"slices"
	"testing"
)

// The hashes are those that MariaDB 10.11 has made.
func TestWithPassword(t *testing.T) {
	for plugin, hash := range map[string]string{
		Native:  "*14E65567ABDB5135D0CFD9A70B3032C179A49EE7",
		Ed25519: "ZIgUREUg5PVgQ6LskhXmO+eZLS0nC8be6HPjYWR4YJY",
	} {
		want := Method{Plugin: plugin, Hash: hash}
		if got := WithPassword(plugin, "secret"); got != want {
			t.Errorf("WithPassword gives %v, not %v", got, want)
		}
		if got, ok := WithHash(hash); !ok || got != want {
			t.Errorf("WithHash gives %v, not %v", got, want)
		}
	}
}

func TestParseUser(t *testing.T) {
	socket := Method{Plugin: UnixSocket}
	for text, want := range map[string][]Method{
		`{}`:                       {{Plugin: Native}},
		`{"plugin":"unix_socket"}`: {socket},
		`{"plugin":"ed25519","authentication_string":"a","auth_or":[{"plugin":"unix_socket"},{}]}`: {socket, {Ed25519, "a"}},
		`{"plugin":"ed25519","authentication_string":"a","auth_or":[{},{"plugin":"unix_socket"}]}`: {{Ed25519, "a"}, socket},
	} {
		if user, err := parseUser(text); err != nil || !slices.Equal(user.Methods, want) {
			t.Errorf("%s gives %v, %v", text, user, err)
		}
	}
}

func TestWildcard(t *testing.T) {
	account := Account{User: "a", Host: "%"}
	s := &Server{grants: map[string]map[Level]*Grant{}}
	for _, pattern := range []string{"%", "shop%", "shop_a", `shop\_b`, "a.c"} {
		s.addPrivilege(account.grantee(), Level{Database: pattern}, "SELECT", false)
	}
	for database, want := range map[string]string{
		"shop_a": "shop_a", "shopxa": "shop_a", "shop_b": `shop\_b`, "shopxb": "shop%", "abc": "%", "Shop": "%",
	} {
		if got := s.Wildcard(account, database); got != want {
			t.Errorf("%s is matched by %q, not %q", database, got, want)
		}
	}
}
