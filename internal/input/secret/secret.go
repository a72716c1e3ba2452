// Package secret reads and edits files that are encrypted with age. What it decrypts stays in
// memory, except for the copy that an editor needs.
package secret

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
	"golang.org/x/crypto/ssh"
	"golang.org/x/term"

	"trueup/internal/lang"
)

const (
	// Suffix follows the extension that tells the format, as in workers.hcl.age.
	Suffix = ".age"
	// KeyVariable names key files in the environment, separated as in PATH.
	KeyVariable = "TRUEUP_AGE_KEY_FILE"

	binaryHeader = "age-encryption.org/"
)

// IsEncrypted reports whether a file's bytes are age's, in binary or as text.
func IsEncrypted(data []byte) bool {
	if bytes.HasPrefix(data, []byte(binaryHeader)) {
		return true
	}
	text, _ := lang.Normalize("", data) // what is no text has no header
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte(armor.Header))
}

// Keyring is the private keys that can decrypt files. They are read when the first file needs them.
type Keyring struct {
	// Files must all be keys. Without any, those of KeyVariable count, or else the usual ones.
	Files []string
	// Spare are looked for along with the usual ones.
	Spare []string

	keys []key
	// tried lists the files that the keys came from. It is nil until they are loaded.
	tried []string
}

type key struct {
	age.Identity
	// public is nil for a kind of key whose public half cannot be told.
	public age.Recipient
}

// usualKeyFiles are the keys that are tried if none is named. Any of them may be missing.
func usualKeyFiles() []string {
	home, _ := os.UserHomeDir() // without one, those keys are not found
	return []string{
		filepath.Join(home, ".config/trueup/age.key"),
		"/etc/trueup/age.key",
		filepath.Join(home, ".ssh/id_ed25519"),
		filepath.Join(home, ".ssh/id_rsa"),
		"/etc/ssh/ssh_host_ed25519_key",
		"/etc/ssh/ssh_host_rsa_key",
	}
}

// load reads the keys, once.
func (k *Keyring) load() error {
	if k.tried != nil {
		return nil
	}
	files := k.Files
	if files == nil {
		files = filepath.SplitList(os.Getenv(KeyVariable))
	}
	named := len(files) > 0
	if !named {
		files = append(usualKeyFiles(), k.Spare...)
	}
	tried := []string{}
	for _, path := range files {
		keys, err := readKeys(path)
		if err != nil && named {
			return fmt.Errorf("read the key %s: %w", path, err)
		}
		if err == nil {
			k.keys = append(k.keys, keys...)
			tried = append(tried, path)
		}
	}
	k.tried = tried
	return nil
}

func readKeys(path string) ([]key, error) {
	data, err := lang.ReadLocal(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if err != nil {
		return nil, err
	}
	text, _ := lang.Normalize(path, data) // what is no text is no key
	if bytes.Contains(text, []byte("PRIVATE KEY-----")) {
		return readSSHKey(path, text)
	}
	identities, err := age.ParseIdentities(bytes.NewReader(text))
	if err != nil { // its message may quote the key
		return nil, errors.New("it is neither an age identity nor a private SSH key")
	}
	keys := make([]key, len(identities))
	for i, identity := range identities {
		keys[i].Identity = identity
		switch identity := identity.(type) {
		case *age.X25519Identity:
			keys[i].public = identity.Recipient()
		case *age.HybridIdentity:
			keys[i].public = identity.Recipient()
		}
	}
	return keys, nil
}

func readSSHKey(path string, text []byte) ([]key, error) {
	identity, err := agessh.ParseIdentity(text)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok && locked.PublicKey != nil {
		// The passphrase is asked for only if a file is encrypted to this key.
		ask := func() ([]byte, error) { return Ask("Passphrase for " + path + ": ") }
		identity, err := agessh.NewEncryptedSSHIdentity(locked.PublicKey, text, ask)
		if err != nil {
			return nil, err
		}
		return []key{{Identity: identity, public: identity.Recipient()}}, nil
	}
	switch identity := identity.(type) {
	case *agessh.Ed25519Identity:
		return []key{{Identity: identity, public: identity.Recipient()}}, nil
	case *agessh.RSAIdentity:
		return []key{{Identity: identity, public: identity.Recipient()}}, nil
	}
	return nil, fmt.Errorf("age takes Ed25519 and RSA keys: %w", err)
}

// Ask reads a password at the terminal, without showing it.
func Ask(prompt string) ([]byte, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil, errors.New("there is no terminal to ask at")
	}
	defer tty.Close()
	_, _ = tty.WriteString(prompt) // if the terminal is gone, the read says so
	answer, err := term.ReadPassword(int(tty.Fd()))
	_, _ = tty.WriteString("\n")
	return answer, err
}

// opened is a decrypted file.
type opened struct {
	text    []byte
	armored bool
	// readers is how many keys it was encrypted to.
	readers int
	// openedBy is the key that fitted.
	openedBy key
}

// recordingKey is a key that, if it fits, records itself and the number of readers in the file. age
// tells neither.
type recordingKey struct {
	key
	file *opened
}

// Unwrap implements age.Identity.
func (k recordingKey) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	fileKey, err := k.Identity.Unwrap(stanzas)
	if err != nil {
		return nil, err
	}
	k.file.openedBy = k.key
	for _, stanza := range stanzas {
		if !strings.HasSuffix(stanza.Type, "-grease") { // noise that some implementations add
			k.file.readers++
		}
	}
	return fileKey, nil
}

// Decrypt returns what an encrypted file holds.
func (k *Keyring) Decrypt(data []byte) ([]byte, error) {
	file, err := k.open(data)
	return file.text, err
}

func (k *Keyring) open(data []byte) (file opened, err error) {
	if err := k.load(); err != nil {
		return file, err
	}
	if len(k.keys) == 0 {
		return file, errors.New("it is encrypted, and there is no key here; name one with --age-key")
	}
	var in io.Reader = bytes.NewReader(data)
	file.armored = !bytes.HasPrefix(data, []byte(binaryHeader))
	if file.armored {
		text, _ := lang.Normalize("", data) // IsEncrypted has read it
		in = armor.NewReader(bytes.NewReader(text))
	}
	identities := make([]age.Identity, len(k.keys))
	for i, key := range k.keys {
		identities[i] = recordingKey{key: key, file: &file}
	}
	plain, err := age.Decrypt(in, identities...)
	if _, ok := errors.AsType[*age.NoIdentityMatchError](err); ok {
		return file, fmt.Errorf("it is not encrypted to any key in %s; name another with --age-key", strings.Join(k.tried, ", "))
	}
	if err != nil {
		return file, err
	}
	file.text, err = io.ReadAll(plain)
	return file, err
}
