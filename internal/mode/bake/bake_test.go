package bake

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"trueup/internal/host"
	"trueup/internal/resource"
)

const buildKey, adminKey = "ssh-ed25519 AAAAbuild packer\n", "ssh-ed25519 AAAAadmin admin\n"

func TestWhatASealTakesAndLists(t *testing.T) {
	user := func(name, hash, keys string) *account {
		return &account{User: &host.User{Name: name, Home: "/nonexistent"}, hash: hash, lists: map[string]string{"/" + name: keys}}
	}
	builder := user("builder", "$6$build", buildKey)
	key := resource.Thing{Kind: resource.AuthorizedKey, Name: "AAAAbuild", User: "builder"}
	password := resource.Thing{Kind: resource.Password, User: "builder"}
	for _, c := range []struct {
		name     string
		now      *account
		declared []resource.Thing
		want     string
	}{
		{"the build user", builder, nil, "remove the password of builder; remove /builder"},
		{"what is declared", builder, []resource.Thing{key, password}, ""},
		{"a locked hash", user("builder", "!$6$build", ""), nil, "remove the password of builder"},
		{"what a command has set", user("builder", "$6$new", adminKey), nil, `the password of builder; the SSH key "admin" of builder, in /builder`},
		{"root's copy", user("root", "*", `command="echo \"no\"" ssh-ed25519 AAAAbuild other`), nil, "remove /root"},
		{"a copy among others", user("bob", "!", buildKey+adminKey), nil, `remove the builder's keys from /bob; the SSH key "admin" of bob, in /bob`},
		{"no password at all", user("guest", "", "# ssh-ed25519 AAAAold\n"), nil, "guest needs no password"},
	} {
		never := func(string) bool { return false }
		l := &logins{
			users: []string{"builder"}, before: map[string]*account{"builder": builder},
			declared: map[resource.Thing]bool{}, touches: never, declaresWhole: never,
		}
		for _, way := range c.declared {
			l.declared[way] = true
		}
		l.plan(t.Context(), map[string]*account{c.now.Name: c.now})
		var got []string
		for _, s := range l.steps {
			got = append(got, s.summary)
		}
		for _, way := range l.left {
			got = append(got, way.what)
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: it gives %q", c.name, got)
		}
	}
}

func TestWhereSSHDLooksForKeys(t *testing.T) {
	settings := parseSSHDSettings("sshd_config", "#AuthorizedKeysFile /old\nMatch all\n  authorizedKeysFile=.keys \"/etc/k eys/%u\" /etc/all # note\n")
	var got []string
	for _, pattern := range keyFilePatterns(settings) {
		path, isOwn := keyFileOf(&host.User{Name: "bob", Home: "/home/bob"}, pattern)
		got = append(got, fmt.Sprintf("%s %t", path, isOwn))
	}
	if !slices.Equal(got, []string{"/home/bob/.keys true", "/etc/k eys/bob true", "/etc/all false"}) {
		t.Errorf("it looks in %q", got)
	}
}

func TestEncryptedStatesArriveWholeOrNotAtAll(t *testing.T) {
	key := bytes.Repeat([]byte{7}, 32)
	block, _ := aes.NewCipher(key)
	gcm, _ := cipher.NewGCMWithRandomNonce(block)
	sent := gcm.Seal(nil, nil, []byte("a\r\x03\x04b"), nil)
	line := hex.EncodeToString(key) + "\r\n"
	if got, err := Decrypt(sent, strings.NewReader(line)); err != nil || string(got) != "a\r\x03\x04b" {
		t.Errorf("it gives %q, %v", got, err)
	}
	if _, err := Decrypt(sent[:len(sent)-1], strings.NewReader(line)); !strings.Contains(fmt.Sprint(err), "damaged") {
		t.Errorf("states that were cut give %v", err)
	}
}

func TestRotatedLogs(t *testing.T) {
	for name, want := range map[string]bool{"syslog.1": true, "syslog.2.gz": true, "messages-20260101": true, "syslog": false, "php8.2-fpm.log": false} {
		if rotatedLog().MatchString(name) != want {
			t.Errorf("whether %s is rotated is not %t", name, want)
		}
	}
}

func TestPackedByAnotherReleaseIsRefused(t *testing.T) {
	if _, err := unpack(strings.NewReader(`{"hello":{"protocol":1}}`+"\n"), t.TempDir()); !strings.Contains(fmt.Sprint(err), "another release") {
		t.Errorf("it gives %v", err)
	}
}
