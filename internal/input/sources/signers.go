package sources

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"trueup/internal/clients/pgpkeys"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// signers are the public keys whose signatures are trusted.
type signers struct {
	// allowed are lines of OpenSSH's allowed_signers.
	allowed []string
	pgp     []pgpkeys.Key
}

var (
	armouredKey = lazy.Regexp(`(?s)-----BEGIN PGP PUBLIC KEY BLOCK-----.*?-----END PGP PUBLIC KEY BLOCK-----`)
	literalKey  = lazy.Regexp(`(^|\s)(ssh|ecdsa|sk)-\S+\s+AAAA|-----BEGIN `)
)

// readSigners reads public keys, or files of them. A file is never looked for among fetched states.
func readSigners(given []string) (*signers, error) {
	s := &signers{}
	for _, one := range given {
		name := "the key"
		data := []byte(one)
		if !literalKey().MatchString(one) {
			var err error
			name = one
			data, err = lang.ReadLocal(one)
			if err != nil {
				return nil, fmt.Errorf("it takes a whole public key, or a file of them: %w", err)
			}
		}
		if err := s.add(data); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return s, nil
}

// add takes the keys of one file. Its errors quote none of that, since it may be a private key.
func (s *signers) add(data []byte) error {
	before := len(s.allowed) + len(s.pgp)
	blocks := armouredKey().FindAll(data, -1)
	text := armouredKey().ReplaceAllFunc(data, func(block []byte) []byte {
		return bytes.Repeat([]byte("\n"), bytes.Count(block, []byte("\n")))
	})
	text, notText := lang.Normalize("", text)
	if notText != nil {
		blocks = [][]byte{data}
		text = nil
	}
	if bytes.Contains(text, []byte("PRIVATE KEY")) {
		return errors.New("it is a private key; give the public one")
	}
	for _, block := range blocks {
		keys, err := pgpkeys.Parse(block)
		if err != nil {
			return err
		}
		s.pgp = append(s.pgp, keys...)
	}
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		allowed, ok := allowedSigner(line)
		if !ok {
			return fmt.Errorf("line %d is neither an SSH public key, nor a line of allowed_signers, nor part of an OpenPGP public key", i+1)
		}
		s.allowed = append(s.allowed, allowed)
	}
	if len(s.allowed)+len(s.pgp) == before {
		return errors.New("it holds no public key")
	}
	return nil
}

// allowedSigner returns a line of allowed_signers as it is, and makes one of a bare public key.
func allowedSigner(line string) (string, bool) {
	if key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil && options == nil {
		return "signer " + strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))), true
	}
	principals := strings.Fields(line)[0]
	_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(strings.TrimPrefix(line, principals))) //nolint:dogsled // only its form matters
	return line, err == nil
}
