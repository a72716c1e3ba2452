package review

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"

	"trueup/internal/event"
	"trueup/internal/statedir"
)

// A plain hash of a secret lets anyone test guesses. So a saved plan's digests are made with a key
// that is not in it: the user's, or else one that an apply has left on the machine.

// KeyVariable is the environment variable that gives a key.
const KeyVariable = "TRUEUP_PLAN_KEY"

// minKeyLength keeps out a key that could itself be guessed.
const minKeyLength = 26

// Key is a secret of at least 128 bits, or "" for none.
type Key string

// NewKey returns a random key.
func NewKey() Key { return Key(rand.Text()) }

// GivenKey returns the key in the environment, if there is one.
func GivenKey() (Key, error) {
	key, isSet := os.LookupEnv(KeyVariable)
	if isSet && len(key) < minKeyLength {
		return "", fmt.Errorf("%s must be at least %d random characters; make one with: openssl rand -hex 32", KeyVariable, minKeyLength)
	}
	return Key(key), nil
}

// For returns the key that one host is given, from which it cannot work out any other's.
func (k Key) For(host string) Key {
	if k == "" {
		return ""
	}
	return Key(Hasher{Key: k}.Of("the key of a host", host))
}

type keyFile struct {
	statedir.Header
	Key Key `json:"key"`
}

// MachineKey returns the key in a state directory. One that is damaged counts as none, and the next apply replaces it.
func MachineKey(dir statedir.Dir) (Key, error) {
	var kept keyFile
	_, err := statedir.Read(dir.Path(statedir.PlanKey), &kept)
	if err != nil && !errors.Is(err, statedir.ErrDamaged) {
		return "", err
	}
	if len(kept.Key) < minKeyLength {
		return "", nil
	}
	return kept.Key, nil
}

// MakeMachineKey gives a state directory a key, unless it has one. The caller holds its lock.
func MakeMachineKey(dir statedir.Dir) error {
	if key, err := MachineKey(dir); key != "" || err != nil {
		return err
	}
	return statedir.Write(dir.Path(statedir.PlanKey), &keyFile{Key: NewKey()})
}

// Hasher makes the digests of one plan. Without a Key, anyone can test a guess against them.
type Hasher struct {
	Key  Key
	Salt string
}

// Of returns the digest of some texts.
func (h Hasher) Of(texts ...string) event.Digest {
	const size = 16
	mac := hmac.New(sha256.New, []byte(h.Key))
	for _, text := range append([]string{h.Salt}, texts...) {
		_, _ = fmt.Fprintf(mac, "%d:", len(text)) // a hash cannot fail
		_, _ = io.WriteString(mac, text)
	}
	return event.Digest(hex.EncodeToString(mac.Sum(nil)[:size]))
}
