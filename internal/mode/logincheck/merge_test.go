package logincheck

import (
	"crypto/ed25519"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"trueup/internal/host"
)

// keyOf returns a line of a .pub file, and the key's name within it.
func keyOf(t *testing.T, owner string) (line, name string) {
	t.Helper()
	seed := make([]byte, ed25519.SeedSize)
	copy(seed, owner)
	key, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(seed).Public())
	if err != nil {
		t.Fatal(err)
	}
	line = string(ssh.MarshalAuthorizedKey(key))
	return line, strings.Fields(line)[1]
}

func TestMerge(t *testing.T) {
	ours, name := keyOf(t, "deploy")
	bobs, _ := keyOf(t, "bob")
	carols, _ := keyOf(t, "carol")
	deploy := login{User: host.User{Name: "deploy", UID: 1000}, Groups: []string{"deploy", "admins"}, Credentials: Credentials{Keys: []string{name}}}
	const all = " ALL=(ALL) ALL\n"
	for _, c := range []struct {
		name                           string
		grammar                        grammarName
		before, after, elsewhere, want string
	}{
		{name: "our key comes back alone", grammar: keysGrammar, before: "# keys\n" + bobs + ours, want: "# keys\n" + ours},
		{name: "a new key stays", grammar: keysGrammar, before: ours + bobs, after: carols, want: ours + carols},
		{name: "our options go, and bob's stay", grammar: keysGrammar, before: ours + bobs, after: `from="x" ` + ours + "restrict " + bobs, want: ours + "restrict " + bobs},
		{name: "a key in another file is still revoked", grammar: keysGrammar, before: ours + bobs, elsewhere: bobs, want: ours},
		{name: "others' keys are not touched", grammar: keysGrammar, before: ours + bobs, after: carols + ours, want: carols + ours},
		{name: "a last line without an end", grammar: keysGrammar, before: strings.TrimSpace(ours), after: carols, want: ours + carols},
		{name: "only we leave the revoked keys", grammar: revokedKeysGrammar, after: ours + bobs, want: bobs},
		{name: "a list of denied names", grammar: deniedNamesGrammar, before: "eve\n", after: "eve\ndeploy\nbob\n", want: "eve\nbob\n"},

		{name: "a typo", grammar: sshdGrammar, before: "Port 22\nAllowGroups admins\n", after: "Port 22\nAllowGroups admnis\n", want: "Port 22\nAllowGroups admins\n"},
		{name: "a typo and a leaver", grammar: sshdGrammar, before: "AllowUsers bob deploy carol # us\n", after: "AllowUsers deplyo carol\n", want: "AllowUsers deploy carol # us\n"},
		{name: "a list that moved", grammar: sshdGrammar, before: "AllowUsers deploy carol\n", elsewhere: "allowusers=carol\n", want: "AllowUsers deploy carol\n"},
		{name: "no list revokes nobody", grammar: sshdGrammar, before: "AllowUsers deploy bob\n", after: "Port 1\n", want: "AllowUsers deploy bob\n"},
		{name: "a first list", grammar: sshdGrammar, after: "AllowUsers carol\n"},
		{name: "a first list that has us", grammar: sshdGrammar, after: "Port 1\nAllowUsers deploy carol\n", want: "AllowUsers deploy carol\n"},
		{name: "a first list that may not have us", grammar: sshdGrammar, after: "AllowUsers deploy@192.0.2.* carol\n"},
		{name: "others' revoked keys", grammar: sshdGrammar, after: "RevokedKeys /bobs\nAllowGroups admnis\n", want: "RevokedKeys /bobs\n"},
		{name: "our revoked key", grammar: sshdGrammar, after: "RevokedKeys /ours\n"},
		{name: "a denial", grammar: sshdGrammar, before: "Match User x\n", after: "DenyUsers dep* bob\nMatch User x\n", want: "DenyUsers bob\nMatch User x\n"},
		{name: "access.conf", grammar: accessGrammar, before: "+:(admins) bob:ALL\n", after: "-:eve:ALL\n-:ALL:ALL\n", want: "-:eve:ALL\n+:(admins):ALL\n"},

		{name: "bob's own file", grammar: sudoersGrammar, before: "Cmnd_Alias X = /bin/ls\nDefaults:bob !lecture\nbob" + all},
		{name: "a shared rule", grammar: sudoersGrammar, before: "bob,\\\n deploy" + all, want: "deploy" + all},
		{name: "a rule that only we have lost", grammar: sudoersGrammar, before: "bob,deploy" + all, after: "bob" + all, want: "bob,deploy" + all},
		{name: "a narrowed rule", grammar: sudoersGrammar, before: "%admins" + all + "bob" + all, after: "bob ALL=/bin/ls\n", want: "%admins" + all},
		{name: "our number", grammar: sudoersGrammar, before: "#1000" + all + "#1001" + all, want: "#1000" + all},
		{name: "an include", grammar: sudoersGrammar, before: "#includedir /etc/sudoers.d\n", after: "# nothing\n", want: "#includedir /etc/sudoers.d\n"},
		{name: "a default", grammar: sudoersGrammar, before: "deploy" + all, after: "Defaults rootpw\ndeploy" + all + "bob ALL=!ALL\n", want: "deploy" + all + "bob ALL=!ALL\n"},
		{
			name: "aliases", grammar: sudoersGrammar,
			before: "User_Alias OPS = deploy, bob, carol\nUser_Alias TOP = OPS\nUser_Alias GONE = eve\nTOP" + all + "GONE" + all,
			after:  "User_Alias OPS = carol\n",
			want:   "User_Alias OPS = deploy, carol\nUser_Alias TOP = OPS\nTOP" + all,
		},
	} {
		m := newMerger(c.grammar, deploy, []string{c.before}, []string{c.after, c.elsewhere})
		m.revokesUs = func(path string) bool { return path == "/ours" }
		if got := m.merge(c.before, c.after); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestOnlyOurMembershipsComeBack(t *testing.T) {
	was := account{Passwd: strings.Split("deploy:x:1000:1000::/home/deploy:/bin/sh", ":"), Primary: "deploy", Groups: map[string]string{"sudo": "27", "gone": "900"}}
	got := was.withGroups(parseTable("sudo:x:27:carol\nbanned:x:5:eve,deploy\n+\ndeploy:x:1000:\n"), "deploy", false).String()
	if want := "sudo:x:27:carol,deploy\nbanned:x:5:eve\n+\ndeploy:x:1000:\ngone:x:900:deploy\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnOldPasswordComesBackOnlyForSudo(t *testing.T) {
	for _, c := range []struct {
		now, want    string
		usesPassword bool
	}{
		{now: "u:$new:20:0:9:7::1:", want: "u:$new:20:0:99:7:::"},
		{now: "u:$new:0:0:99:7:::", want: "u:$new:10:0:99:7:::"},
		{now: "u:!$old:10:0:99:7:::", want: "u:*:10:0:99:7:::"},
		{now: "u:$new:20:0:99:7:::", want: "u:$old:10:0:99:7:::", usesPassword: true},
	} {
		was := account{Shadow: strings.Split("u:$old:10:0:99:7:::", ":")}
		if got := was.shadowToRestore(account{Shadow: strings.Split(c.now, ":")}, c.usesPassword); !slices.Equal(got, strings.Split(c.want, ":")) {
			t.Errorf("%s becomes %s, not %s", c.now, strings.Join(got, ":"), c.want)
		}
	}
}

func TestOnlyTheChainsForThisMachineComeBack(t *testing.T) {
	saved := func(policy, own, rest string) chains {
		return parseChains("*filter\n:INPUT " + policy + " [1:2]\n:FORWARD DROP [0:0]\n:own - [0:0]\n:f2b-sshd - [0:0]\n" +
			"-A INPUT -j own\n-A INPUT -p tcp -j f2b-sshd\n" + own + rest + "COMMIT\n")
	}
	was := saved("ACCEPT", "-A own -j ACCEPT\n", "")
	if got := was.restoring(saved("ACCEPT", "-A own -j ACCEPT\n", "-A FORWARD -j DROP\n-A f2b-sshd -s 192.0.2.1 -j DROP\n")); got != "" {
		t.Errorf("other programs' rules give %q", got)
	}
	got := was.restoring(saved("ACCEPT", "-A own -j DROP\n", ""))
	if want := "*filter\n:own - [0:0]\n-F own\n-A own -j ACCEPT\nCOMMIT\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
