package states

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"strings"
	"testing"

	"trueup/internal/resource"
)

func TestBlobOf(t *testing.T) {
	for line, want := range map[string]string{
		"ssh-ed25519 AAAA": "AAAA",
		"  ecdsa-sha2-nistp256\tAA+/== a comment\r\n":         "AA+/==",
		"sk-ssh-ed25519@openssh.com AAAA":                     "AAAA",
		`restrict,command="echo \" ssh-rsa BB " ssh-rsa AAAA`: "AAAA",
		"# ssh-rsa AAAA": "",
		"ssh-rsa AA*A":   "",
		"AAAA":           "",
	} {
		if got := blobOf(line); got != want {
			t.Errorf("%q has the key %q, want %q", line, got, want)
		}
	}
}

func TestParseKeys(t *testing.T) {
	for _, test := range []struct {
		entries []string
		count   int
		problem string
	}{
		{[]string{"# a note\n\nssh-rsa AAAA\r\nssh-rsa BBBB\n", "ssh-rsa AAAA"}, 2, ""},
		{[]string{"ssh-rsa AAAA", "-----BEGIN OPENSSH PRIVATE KEY-----"}, 0, "item 2 is a private key"},
		{[]string{"AAAA"}, 0, "item 1 is not a public key"},
		{[]string{"ssh-rsa AAAA a\rb"}, 0, "item 1 is not a public key"},
		{[]string{"ssh-rsa AAAA a", "ssh-rsa AAAA b"}, 0, "item 2 repeats a key"},
	} {
		keys, err := parseKeys(test.entries)
		if len(keys) != test.count || !isError(err, test.problem) {
			t.Errorf("%+v: got %v, %v", test, keys, err)
		}
	}
}

func TestWithKeys(t *testing.T) {
	const ours, other = "restrict ssh-rsa AAAA new\n", "ssh-rsa BBBB\n"
	keys, err := parseKeys([]string{ours})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		before    string
		exclusive bool
		after     string
	}{
		{"", false, ours},
		{"ssh-rsa BBBB", false, other + ours},
		{"ssh-rsa AAAA old\n" + other + ours, false, ours + other},
		{" restrict ssh-rsa AAAA new\r\n", false, " restrict ssh-rsa AAAA new\r\n"},
		{"# a note\n\n" + other + "no key\n", true, "# a note\n\n" + ours},
	} {
		got := withKeys(test.before, keys, test.exclusive)
		if again := withKeys(got, keys, test.exclusive); got != test.after || again != got {
			t.Errorf("%+v: got %q, and then %q", test, got, again)
		}
	}
}

func TestAnAbsentKeyIsRemovedWhateverItsOptions(t *testing.T) {
	a := authorizedKey{User: "a", Ensure: absent, Key: resource.Strings{"ssh-rsa AAAA"}}
	if err := a.Validate(resource.Known{}); err != nil {
		t.Fatal(err)
	}
	const kept = "# ssh-rsa AAAA\nssh-rsa BBBB\n"
	if got := a.rewrite("restrict ssh-rsa AAAA a\n" + kept + "ssh-rsa AAAA b\n"); got != kept {
		t.Errorf("got %q, want %q", got, kept)
	}
}

func TestKnownHostRewrite(t *testing.T) {
	mac := hmac.New(sha1.New, []byte("salt"))
	mac.Write([]byte("a.test"))
	hashed := strings.Join([]string{"|1", base64.StdEncoding.EncodeToString([]byte("salt")), base64.StdEncoding.EncodeToString(mac.Sum(nil))}, "|")
	const ours = "a.test ssh-rsa AAAA\n"
	for name, test := range map[string]struct {
		ensure        string
		port          int
		before, after string
	}{
		"added":              {present, 22, "", ours},
		"another port":       {present, 2222, ours, ours + "[a.test]:2222 ssh-rsa AAAA\n"},
		"replaced":           {present, 22, "A.TEST ssh-rsa BBBB\n", ours},
		"another type stays": {present, 22, "a.test ssh-ed25519 BBBB\n", "a.test ssh-ed25519 BBBB\n" + ours},
		"other names stay":   {present, 22, "b.test,a.test ssh-rsa BBBB note\n", "b.test ssh-rsa BBBB note\n" + ours},
		"hashed and right":   {present, 22, hashed + " ssh-rsa AAAA\n", hashed + " ssh-rsa AAAA\n"},
		"hashed and wrong":   {present, 22, hashed + " ssh-rsa BBBB\n", ours},
		"markers stay":       {present, 22, "@revoked a.test ssh-rsa BBBB\n", "@revoked a.test ssh-rsa BBBB\n" + ours},
		"absent":             {absent, 22, ours + hashed + " ssh-ed25519 BBBB\nb.test ssh-rsa AAAA\n", "b.test ssh-rsa AAAA\n"},
	} {
		k := knownHost{Name: "A.test", Ensure: test.ensure, Port: test.port, Key: resource.Strings{"ssh-rsa AAAA a comment"}}
		if err := k.Validate(resource.Known{}); err != nil {
			t.Fatal(err)
		}
		got := k.rewrite(test.before)
		if again := k.rewrite(got); got != test.after || again != got {
			t.Errorf("%s: got %q, and then %q; want %q", name, got, again, test.after)
		}
	}
}
