// Package pgpkeys reads the OpenPGP public keys that repositories are signed with.
package pgpkeys

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

const blockType = "PGP PUBLIC KEY BLOCK"

// These are tags of OpenPGP packets.
const (
	secretKeyTag   = 5
	publicKeyTag   = 6
	trustTag       = 12
	firstUnusedTag = 22
)

// Key is a public key with its subkeys and signatures, as it was published.
type Key struct {
	Fingerprint string
	packets     []byte
}

var errNoKey = errors.New("it is not an OpenPGP public key, armoured or binary")

// Parse reads one or more keys, binary or in any number of armoured blocks.
func Parse(data []byte) ([]Key, error) {
	data, err := dearmour(data)
	if err != nil {
		return nil, errNoKey
	}
	var keys []Key
	rest := bytes.NewReader(data)
	for {
		start := len(data) - rest.Len()
		p, err := packet.NewOpaqueReader(rest).Next()
		switch {
		case errors.Is(err, io.EOF) && keys != nil:
			return keys, nil
		case err != nil:
			return nil, errNoKey
		case p.Tag == secretKeyTag:
			return nil, errors.New("it is a private key; give the public one")
		case (keys == nil && p.Tag != publicKeyTag) || p.Tag >= firstUnusedTag:
			return nil, errNoKey
		case p.Tag == trustTag: // gpg's own notes, in a keyring that was copied and not exported
			continue
		case p.Tag == publicKeyTag:
			parsed, _ := p.Parse() // it gives something else if it fails
			public, ok := parsed.(*packet.PublicKey)
			if !ok {
				return nil, errNoKey
			}
			keys = append(keys, Key{Fingerprint: strings.ToUpper(hex.EncodeToString(public.Fingerprint))})
		}
		// The packet is kept byte for byte, as part of the key that it follows or begins.
		last := &keys[len(keys)-1]
		last.packets = append(last.packets, data[start:len(data)-rest.Len()]...)
	}
}

// dearmour returns the joined contents of the armoured blocks in data, or data itself if it has none.
func dearmour(data []byte) ([]byte, error) {
	const begin = "-----BEGIN PGP "
	blocks := strings.Split(string(data), begin)
	if len(blocks) == 1 {
		return data, nil
	}
	var binary []byte
	for _, text := range blocks[1:] {
		block, err := armor.Decode(strings.NewReader(begin + text))
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(block.Body)
		if err != nil {
			return nil, err
		}
		binary = append(binary, body...)
	}
	return binary, nil
}

// NormalFingerprint takes the spaces out of a fingerprint, and reports whether it is a whole one.
func NormalFingerprint(text string) (string, bool) {
	text = strings.ToUpper(strings.TrimPrefix(strings.Join(strings.Fields(text), ""), "0x"))
	_, err := hex.DecodeString(text)
	return text, err == nil && (len(text) == 40 || len(text) == 64)
}

// Only returns the keys with any of the fingerprints, or all if none is given. Another key that
// came along must not be trusted too.
func Only(keys []Key, fingerprints []string) ([]Key, error) {
	if len(fingerprints) == 0 {
		return keys, nil
	}
	kept := slices.DeleteFunc(slices.Clone(keys), func(k Key) bool { return !slices.Contains(fingerprints, k.Fingerprint) })
	if len(kept) == 0 {
		return nil, fmt.Errorf("its fingerprint is %s, not %s", Fingerprints(keys), strings.Join(fingerprints, " or "))
	}
	return kept, nil
}

// Fingerprints lists the keys for a person.
func Fingerprints(keys []Key) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.Fingerprint
	}
	return strings.Join(names, ", ")
}

// Binary returns a keyring as apt takes it.
func Binary(keys []Key) []byte {
	var all []byte
	for _, key := range keys {
		all = append(all, key.packets...)
	}
	return all
}

// Armoured returns a keyring as rpm takes it: a block for each key.
func Armoured(keys []Key) []byte {
	var out bytes.Buffer
	for _, key := range keys {
		w, _ := armor.Encode(&out, blockType, nil) // a buffer takes everything
		_, _ = w.Write(key.packets)
		_ = w.Close()
		out.WriteByte('\n')
	}
	return out.Bytes()
}
