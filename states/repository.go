package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/fetch"
	"trueup/internal/clients/pgpkeys"
	"trueup/internal/clients/pkgmgr"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// anyRepository is what every repository offers, and every package comes after.
var anyRepository = resource.Kind("package repository").Named("")

// signing is the arguments that say what a repository is signed with.
type signing struct {
	// Its public key as text: armoured, or the binary form in base64.
	Key string `arg:"key"`
	// The URL of its key, armoured or binary. It is fetched on every run, so that a new key is noticed.
	KeyURL string `arg:"key_url"`
	// A local file that holds its key, armoured or binary.
	KeySource *resource.Source `arg:"key_source,early"`
	// The fingerprint that the key must have, or several. Other keys are dropped. With this, a
	// keyring that is in place stays good while `key_url` cannot be reached.
	Fingerprint resource.Strings `arg:"fingerprint"`
	// Use it with no key, and check no signatures.
	Unsigned bool `arg:"unsigned" default:"false"`
	serverAccess

	keys []pgpkeys.Key
}

func (s *signing) hasKey() bool { return s.Key != "" || s.KeyURL != "" || s.KeySource != nil }

func (s *signing) validate(known resource.Known) error {
	errs := []error{
		s.serverAccess.validate(known),
		atMostOne(given{"key", s.Key != ""}, given{"key_url", s.KeyURL != ""}, given{"key_source", s.KeySource != nil}, given{"unsigned", s.Unsigned}),
	}
	for i, text := range s.Fingerprint {
		normal, whole := pgpkeys.NormalFingerprint(text)
		if !whole {
			return resource.BadArg("fingerprint", "it must be whole, 40 or 64 hex digits; a short key id can be forged")
		}
		s.Fingerprint[i] = normal
	}
	if err := fetch.CheckURL(s.KeyURL); s.KeyURL != "" && err != nil {
		errs = append(errs, resource.BadArg("key_url", "%v", err))
	}
	if s.Fingerprint != nil && !s.hasKey() && !known.IsLate("key", "key_url") {
		errs = append(errs, resource.BadArg("fingerprint", "it needs key, key_url or key_source; key servers are not asked"))
	}
	if err := s.parseInlineKey(known); err != nil {
		errs = append(errs, resource.BadArg("key", "%v", err))
	}
	return errors.Join(errs...)
}

func (s *signing) parseInlineKey(known resource.Known) error {
	if s.Key == "" {
		return nil
	}
	data := []byte(s.Key)
	if binary, err := decodeBase64(s.Key); err == nil {
		data = binary
	}
	if known.IsLate("fingerprint") { // the one that matches may be yet to come
		_, err := pgpkeys.Parse(data)
		return err
	}
	return s.accept(data)
}

// accept parses a keyring, and keeps the keys that have a declared fingerprint.
func (s *signing) accept(data []byte) error {
	keys, err := pgpkeys.Parse(data)
	if err != nil {
		return err
	}
	s.keys, err = pgpkeys.Only(keys, s.Fingerprint)
	return err
}

func (s *signing) relations(ensure string, paths ...string) resource.Relations {
	r := ownedRelations(ensure, paths...)
	r.Offers = []resource.Thing{anyRepository}
	r.Needs = sourceNeed(s.KeySource)
	if strings.HasPrefix(s.KeyURL, "https:") {
		r.Needs = append(r.Needs, trustNeeds()...)
	}
	return r
}

// load reads the key, once. keyring is where it is installed, if it is.
func (s *signing) load(ctx context.Context, h *host.Reader, keyring string) error {
	if s.keys != nil {
		return nil
	}
	if s.KeySource != nil {
		data, err := readSource(s.KeySource)
		if err != nil {
			return err
		}
		return s.acceptFrom(s.KeySource.Path, data)
	}
	data, err := s.client(h).Bytes(ctx, s.KeyURL)
	if err == nil {
		return s.acceptFrom(fetch.Show(s.KeyURL), data)
	}
	if s.Fingerprint != nil {
		if installed, readErr := h.ReadFile(keyring); readErr == nil && s.accept(installed) == nil {
			event.Note(ctx, fmt.Sprintf("keeping the key that is in place: %v", err))
			return nil
		}
	}
	return err
}

func (s *signing) acceptFrom(from string, data []byte) error {
	if err := s.accept(data); err != nil {
		return fmt.Errorf("the key from %s is refused: %w", from, err)
	}
	return nil
}

// keyEncoder writes keys in the form that a package manager reads.
type keyEncoder func([]pgpkeys.Key) []byte

// planKeyring plans the file that holds the key. Without a key there is none.
func (s *signing) planKeyring(ctx context.Context, h *host.Reader, path, ensure string, encode keyEncoder) ([]resource.Change, error) {
	if ensure == absent || !s.hasKey() {
		return planOwned(h, path, absent, "", 0)
	}
	if err := s.load(ctx, h, path); err != nil {
		// The key's server, or the certificate that it is trusted by, may be set up earlier in this run.
		if _, unreachable := errors.AsType[fetch.Unreachable](err); unreachable {
			requirement := resource.Requirement{Thing: resource.Kind("the key at").Named(fetch.Show(s.KeyURL)), Problem: err.Error()}
			return []resource.Change{{Summary: "install the key", Missing: []resource.Requirement{requirement}}}, nil
		}
		return nil, err
	}
	changes, err := planOwned(h, path, present, string(encode(s.keys)), 0o644)
	if i := slices.IndexFunc(changes, func(c resource.Change) bool { return c.Files[0].New != nil }); i >= 0 {
		changes[i].Summary = "install the key " + pgpkeys.Fingerprints(s.keys)
		changes[i].Files[0].New = nil // the fingerprints say more than a diff would
		if installed, err := h.ReadFile(path); err == nil {
			if old, err := pgpkeys.Parse(installed); err == nil {
				changes[i].Summary += ", in place of " + pgpkeys.Fingerprints(old)
			}
		}
	}
	return changes, err
}

// checkOptions refuses extra settings that could start a line of their own, or overrule ours.
func checkOptions(options map[string]string, reserved ...string) error {
	for name, value := range options {
		if fileStem(name, "") != nil || slices.Contains(reserved, strings.ToLower(name)) {
			return resource.BadArg("options", "%q is not an option's name, or has an argument of its own", name)
		}
		if err := plainText("options", value, ""); err != nil {
			return err
		}
	}
	return nil
}

const holdsLogin = "it holds a login"

// whyLogin is the reason for which a repository's file is a secret if a URL in it has a user or a password.
func whyLogin(text string) string {
	if pkgmgr.HasLogin(text) {
		return holdsLogin
	}
	return ""
}
