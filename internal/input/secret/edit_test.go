package secret

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// newKey returns a keyring of one new key, and that key's public half.
func newKey(t *testing.T) (*Keyring, string) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "age.key")
	writeFile(t, path, "# a comment\r\n"+identity.String()+"\r\n")
	return &Keyring{Files: []string{path}}, identity.Recipient().String()
}

func newEdit(t *testing.T) (e Edit, public string) {
	keys, public := newKey(t)
	accept := func(string, []byte) error { return nil }
	return Edit{Path: filepath.Join(t.TempDir(), "v.hcl.age"), Keys: keys, Check: accept}, public
}

// expectEdit runs an edit in which the user appends text, and checks what the user is told.
func expectEdit(t *testing.T, e Edit, appended, want string) {
	t.Helper()
	t.Setenv("VISUAL", fmt.Sprintf("printf '%s' >>", appended))
	got, err := e.Run()
	if err != nil {
		got = "error: " + err.Error()
	}
	if !strings.Contains(got, want) {
		t.Errorf("the user is told %q, want %q", got, want)
	}
}

func expectText(t *testing.T, keys *Keyring, path, want string) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil || !IsEncrypted(data) {
		t.Fatalf("%s holds %q, %v", path, data, err)
	}
	if got, err := keys.Decrypt(data); string(got) != want {
		t.Errorf("%s decrypts to %q, %v, want %q", path, got, err, want)
	}
}

func TestANewFileIsEncryptedToTheUsersKey(t *testing.T) {
	e, _ := newEdit(t)
	expectEdit(t, e, "", "Nothing changed.")
	if _, err := os.Stat(e.Path); err == nil {
		t.Error("an empty edit made a file")
	}
	expectEdit(t, e, "one", "to 1 key.")
	expectEdit(t, e, "", "Nothing changed.")
	expectEdit(t, e, " two", "to 1 key.")
	expectText(t, e.Keys, e.Path, "one two")
}

func TestPlainTextIsEncryptedAndKeepsItsModeAndLinks(t *testing.T) {
	e, _ := newEdit(t)
	target := filepath.Join(t.TempDir(), "target.hcl.age")
	writeFile(t, target, "one")
	if err := os.Symlink(target, e.Path); err != nil {
		t.Fatal(err)
	}
	expectEdit(t, e, "", "to 1 key.")
	expectText(t, e.Keys, target, "one")
	if info, err := os.Stat(target); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is now %v, %v", info, err)
	}
}

func TestARefusedEditIsKeptAsADraft(t *testing.T) {
	e, _ := newEdit(t)
	expectEdit(t, e, "one", "to 1 key.")
	strict := e
	strict.Check = func(string, []byte) error { return errors.New("it is invalid") }
	expectEdit(t, strict, " two", "error: it is invalid")
	expectText(t, e.Keys, e.Path, "one")
	expectText(t, e.Keys, e.draftPath(), "one two")

	expectEdit(t, e, " three", "to 1 key.")
	expectText(t, e.Keys, e.Path, "one two three")
	if _, err := os.Stat(e.draftPath()); err == nil {
		t.Error("the draft is left")
	}
}

func TestAnotherUsersChangeIsNotOverwritten(t *testing.T) {
	e, _ := newEdit(t)
	e.Check = func(string, []byte) error { return os.WriteFile(e.Path, []byte("theirs"), 0o600) }
	expectEdit(t, e, "mine", "changed by someone else meanwhile")
	expectText(t, e.Keys, e.draftPath(), "mine")
}

func TestNoReaderIsLostUnnoticed(t *testing.T) {
	e, mine := newEdit(t)
	theirKeys, theirs := newKey(t)
	shared := e
	shared.Recipients = []string{mine, theirs}
	expectEdit(t, shared, "one", "to 2 keys.")
	expectEdit(t, e, " two", "is encrypted to 2 keys, and does not say which")

	list := filepath.Join(filepath.Dir(e.Path), RecipientsFile)
	writeFile(t, list, "# the team\nnonsense\n")
	expectEdit(t, e, "", RecipientsFile+":2: this is no public key")
	writeFile(t, list, theirs)
	expectEdit(t, e, " two", "error: none of the keys")
	expectText(t, e.Keys, e.Path, "one")
	e.WithoutMe = true
	expectEdit(t, e, "", "to 1 key. It was encrypted to 2.\nWarning: none of them is yours")
	expectText(t, theirKeys, e.Path, "one")
	expectEdit(t, e, "", "it is not encrypted to any key in")
}

func TestAnInvalidKeyIsNotQuoted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "age.key")
	writeFile(t, path, "AGE-SECRET-KEY-1HUNTER2\n")
	_, err := (&Keyring{Files: []string{path}}).Decrypt([]byte(binaryHeader))
	if want := "read the key " + path + ": it is neither an age identity nor a private SSH key"; fmt.Sprint(err) != want {
		t.Errorf("the error is %v", err)
	}
}

func TestAChangeShutsNobodyOut(t *testing.T) {
	e, mine := newEdit(t)
	theirKeys, theirs := newKey(t)
	set := func(text, wantErr string, recipients ...string) {
		t.Helper()
		e.Recipients = recipients
		_, err := e.Change(func(string, []byte) ([]byte, error) { return []byte(text), nil })
		if !strings.Contains(fmt.Sprint(err), wantErr) {
			t.Errorf("setting %s gives %v, want %s", text, err, wantErr)
		}
	}
	set("one", "<nil>")
	set("two", "could not open it again", theirs)
	expectText(t, e.Keys, e.Path, "one")
	set("three", "<nil>", mine, theirs)
	set("four", "--recipient gives only 1", mine)
	writeFile(t, filepath.Join(filepath.Dir(e.Path), RecipientsFile), theirs)
	set("five", "could not open it again")
	expectText(t, theirKeys, e.Path, "three")
	e.WithoutMe = true
	set("six", "<nil>")
	expectText(t, theirKeys, e.Path, "six")
}
