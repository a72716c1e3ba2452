package secret

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// RecipientsFile lists the public keys for the encrypted files in its directory and below.
const RecipientsFile = ".age-recipients"

// recipients returns the keys to encrypt a file to. mayDiffer means that it may not be encrypted to
// just those yet.
func (e Edit) recipients(file opened) (all []age.Recipient, mayDiffer bool, err error) {
	if declared := e.declaredRecipients(); declared != nil {
		for _, one := range declared {
			more, err := readRecipients(one)
			if err != nil {
				return nil, false, err
			}
			all = append(all, more...)
		}
		return all, true, nil
	}
	if file.readers > 1 {
		return nil, false, fmt.Errorf("%s is encrypted to %d keys, and does not say which; list them in %s, or give each with --recipient",
			e.Path, file.readers, RecipientsFile)
	}
	if file.openedBy.public != nil {
		return []age.Recipient{file.openedBy.public}, false, nil
	}
	if err := e.Keys.load(); err != nil {
		return nil, false, err
	}
	if len(e.Keys.keys) == 0 || e.Keys.keys[0].public == nil {
		return nil, false, fmt.Errorf("there is no key to encrypt to; give one with --recipient, or list them in %s", RecipientsFile)
	}
	return []age.Recipient{e.Keys.keys[0].public}, file.text != nil, nil
}

// checkStillMine refuses recipients that would shut the user out of the file.
func (e Edit) checkStillMine(recipients []age.Recipient) error {
	trial, err := encrypt(nil, recipients, false)
	if err != nil || e.WithoutMe {
		return err
	}
	if _, err := e.Keys.open(trial); err != nil {
		return lockedOut(e.Path)
	}
	return nil
}

func lockedOut(path string) error {
	return fmt.Errorf("none of the keys for %s is yours, so you could not open it again; add yours, or give --without-me", path)
}

// declaredRecipients returns those that were given, or else the nearest RecipientsFile, or else nil.
func (e Edit) declaredRecipients() []string {
	if e.Recipients != nil {
		return e.Recipients
	}
	path, err := filepath.Abs(e.Path)
	if err != nil {
		return nil
	}
	for dir := range resource.Ancestors(path) {
		list := filepath.Join(dir, RecipientsFile)
		if _, err := os.Stat(list); err == nil {
			return []string{list}
		}
	}
	return nil
}

// readRecipients reads a public key, or a file that has one on each line.
func readRecipients(given string) ([]age.Recipient, error) {
	_, statErr := os.Stat(given)
	looksLikeKey := strings.HasPrefix(given, "age1") || strings.HasPrefix(given, "ssh-")
	isFile := statErr == nil || !looksLikeKey
	text := []byte(given)
	if isFile {
		data, err := lang.ReadLocal(given)
		if err != nil {
			return nil, fmt.Errorf("a recipient is a public key, or a file of them: %w", err)
		}
		text, _ = lang.Normalize(given, data) // what is no text has no keys
	}
	var all []age.Recipient
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		more, err := parseRecipient(line)
		if err != nil && isFile {
			return nil, fmt.Errorf("%s:%d: %w", given, i+1, err)
		}
		if err != nil {
			return nil, fmt.Errorf("--recipient: %w", err)
		}
		all = append(all, more...)
	}
	if all == nil {
		return nil, fmt.Errorf("%s holds no public key", given)
	}
	return all, nil
}

// parseRecipient leaves the line out of its error, since that may be a private key given by mistake.
func parseRecipient(line string) ([]age.Recipient, error) {
	if one, err := agessh.ParseRecipient(line); err == nil {
		return []age.Recipient{one}, nil
	}
	if all, err := age.ParseRecipients(strings.NewReader(line)); err == nil {
		return all, nil
	}
	return nil, errors.New("this is no public key; one starts with age1, ssh-ed25519 or ssh-rsa")
}
