package states

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"
	"unicode/utf8"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/certs"
)

// A private key and a certificate for it, self-signed or signed by a CA of yours.
//
// The key is made on the machine and is never shown; one that is there already is kept. The certificate is issued again when
// it is about to expire, or when its names, subject, usages, CA or key are not as declared. It never outlives its CA, and
// its file ends with the CA's intermediate certificates, as servers want. What is not declared of the subject and the usages
// carries over. A certificate from another issuer, such as Let's Encrypt, is never replaced or removed without `force`.
//
// Only an apply renews it, so run one [regularly](pull.md), and have the server `watch` it. A bake skips it, so that each clone
// makes its own key, and fails if the image has that key already.
//
//	certificate "ca" {
//	  path        = "/etc/ssl/internal-ca.crt"
//	  key_path    = "/etc/ssl/private/internal-ca.key"
//	  is_ca       = true
//	  common_name = "Internal CA"
//	}
//
//	certificate "shop" {
//	  path        = "/etc/ssl/shop.crt"
//	  key_path    = "/etc/ssl/private/shop.key"
//	  names       = ["shop.example.com", "192.0.2.10"]
//	  ca_path     = certificate.ca.path
//	  ca_key_path = certificate.ca.key_path
//	}
type certificate struct {
	// The certificate's file, in PEM. A new one gets the mode "0644".
	Path string `arg:"path,label,path"`
	// The key's file, in PEM. A new key is written as PKCS#8; PKCS#1 and SEC1 are read too.
	KeyPath string `arg:"key_path,early,path,required"`
	// Whether the two files exist.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The DNS names and IP addresses that it is valid for. A name may start with `*.`.
	Names resource.Strings `arg:"names,public"`
	// The subject's common name. Without this, the first of `names`.
	CommonName string `arg:"common_name,public"`
	// The subject's organization.
	Organization string `arg:"organization,public"`
	// What it is for: `"server"`, `"client"`, `"code_signing"`, `"email"`. Without this, a new one is for a server, and a CA for anything.
	Usages resource.Strings `arg:"usages,public"`
	// Whether it can sign other certificates.
	IsCA bool `arg:"is_ca" default:"false"`
	// How many days it is issued for. Without this, 365, or 3650 for a CA. One that has more than a declared number left is issued again.
	Days *int `arg:"days"`
	// Renew it when no more than this many days are left. Without this, a third of `days`.
	RenewDays *int `arg:"renew_days"`
	// The key's algorithm. Without this, any key is kept, and a new one is `"ecdsa-p256"`.
	KeyType string `arg:"key_type,public" enum:"ecdsa-p256,ecdsa-p384,ed25519,rsa-2048,rsa-3072,rsa-4096"`
	// The user who owns the key, by name or number.
	Owner string `arg:"owner,public"`
	// The key's group, which can read it only if `key_mode` allows that.
	Group string `arg:"group,public"`
	// The key's permissions, which can give others none. Without this they are "0600", except that a file to which
	// `key_path` is a symlink keeps those of its group.
	KeyMode *resource.Mode `arg:"key_mode"`
	// A file on the machine that holds the certificate of the CA that signs it, and then any of that CA's issuers.
	CAPath string `arg:"ca_path,early,path"`
	// A file on the machine that holds the CA's key.
	CAKeyPath string `arg:"ca_key_path,early,path"`
	// The CA's certificate and its issuers, as PEM text.
	CA *string `arg:"ca"`
	// The CA's key, as PEM text. It is not written to the machine.
	CAKey *string `arg:"ca_key,secret"`
	// Replace or remove what would otherwise be refused: another issuer's certificate, a file that cannot be read as a certificate or
	// a key, a CA's key, a CA that `is_ca` no longer declares, and a key of another type that trueup has not certified. A symlink is then replaced, and what it leads to stays.
	Force bool `arg:"force" default:"false"`
	// Make missing parent directories, as for a `file`.
	Makedirs bool `arg:"makedirs" default:"false"`

	// The certificate and its chain, as PEM text.
	PEM string `out:"pem"`
	// The SHA-256 digest of the certificate, in hexadecimal.
	Fingerprint string `out:"fingerprint"`
	// When it expires, as in `"2031-05-04T10:00:00Z"`.
	Expires string `out:"expires"`

	usages []x509.ExtKeyUsage
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.SecretKeeper
	resource.ImageChecker
	resource.Producer
} = (*certificate)(nil)

func (c *certificate) Traits() resource.Traits {
	return resource.Traits{NeedsRunningMachine: c.Ensure == present}
}

func (c *certificate) Validate(known resource.Known) error {
	if c.Path == c.KeyPath {
		return resource.BadArg("key_path", "the key needs a file of its own")
	}
	if c.Ensure == absent {
		return nil
	}
	if c.KeyMode != nil && *c.KeyMode&0o007 != 0 {
		return resource.BadArg("key_mode", `it would open the key to everyone; give it a group, and "0640"`)
	}
	return errors.Join(c.checkSubject(known), c.checkUsages(known), c.checkDays(known), c.checkIssuer(known))
}

func (c *certificate) checkSubject(known resource.Known) error {
	for i, name := range c.Names {
		var err error
		c.Names[i], err = certs.CanonicalName(name)
		if err != nil {
			return resource.BadArg("names", "%v", err)
		}
	}
	if utf8.RuneCountInString(c.CommonName) > certs.MaxCommonName {
		return resource.BadArg("common_name", "it can have at most %d characters", certs.MaxCommonName)
	}
	isForServer := !c.IsCA && (c.Usages == nil || slices.Contains(c.Usages, "server"))
	switch {
	case len(c.Names) > 0 || known.IsLate("names"):
	case c.CommonName == "" && !known.IsLate("common_name"):
		return resource.BadArg("names", "it needs names, or a common_name if it is not a server's")
	case isForServer && !known.IsLate("is_ca", "usages"):
		return resource.BadArg("names", "a server's certificate needs names, since clients ignore its common_name")
	}
	return errors.Join(plainText("common_name", c.CommonName, ""), plainText("organization", c.Organization, ""))
}

func (c *certificate) checkUsages(known resource.Known) error {
	if c.Usages != nil && len(c.Usages) == 0 && !known.IsLate("usages") {
		return resource.BadArg("usages", "it needs at least one, since a certificate without any is valid for all")
	}
	c.usages = nil
	for _, name := range c.Usages {
		usage, err := certs.Usage(name)
		if err != nil {
			return resource.BadArg("usages", "%v", err)
		}
		c.usages = append(c.usages, usage)
	}
	return nil
}

func (c *certificate) checkDays(known resource.Known) error {
	const maxDays = 36500
	if c.Days != nil && (*c.Days == 0 || *c.Days > maxDays) {
		return resource.BadArg("days", "it must be from 1 to %d", maxDays)
	}
	switch {
	case c.RenewDays == nil:
	case *c.RenewDays == 0 || *c.RenewDays > maxDays:
		return resource.BadArg("renew_days", "it must be at least 1, and less than days")
	case known.IsLate("days") || (c.Days == nil && known.IsLate("is_ca")):
	case c.request().RenewsAtOnce():
		return resource.BadArg("renew_days", "it must be less than days, or every run would renew it")
	}
	return nil
}

func (c *certificate) checkIssuer(known resource.Known) error {
	err := errors.Join(
		atMostOne(given{"ca_path", c.CAPath != ""}, given{"ca", c.CA != nil}),
		atMostOne(given{"ca_key_path", c.CAKeyPath != ""}, given{"ca_key", c.CAKey != nil}),
	)
	hasCertificate := c.CAPath != "" || c.CA != nil
	hasKey := c.CAKeyPath != "" || c.CAKey != nil
	switch {
	case err != nil:
		return err
	case c.CAPath == c.Path || c.CAKeyPath == c.KeyPath:
		return errors.New("it cannot be its own CA; for a self-signed certificate, leave the CA out")
	case hasCertificate && !hasKey && !known.IsLate("ca_key"):
		return resource.BadArg("ca_key_path", "it or ca_key is required, to sign with")
	case hasKey && !hasCertificate && !known.IsLate("ca"):
		return resource.BadArg("ca_path", "it or ca is required, to go with the CA's key")
	}
	if c.CA != nil {
		if _, _, err := certs.ParseChain([]byte(*c.CA)); err != nil {
			return resource.BadArg("ca", "%v", err)
		}
	}
	if c.CAKey != nil {
		if _, err := certs.ParseKey([]byte(*c.CAKey)); err != nil {
			return resource.BadArg("ca_key", "%v", err)
		}
	}
	return nil
}

func (c *certificate) ownership() ownership { return ownership{Owner: c.Owner, Group: c.Group} }

func (c *certificate) Relations(resource.Known) resource.Relations {
	r := ownedRelations(c.Ensure, c.Path, c.KeyPath)
	r.Needs = append(c.ownership().needs(), mountNeed(c.Path), mountNeed(c.KeyPath))
	for _, path := range []string{c.CAPath, c.CAKeyPath} {
		if path != "" {
			r.Needs = append(r.Needs, resource.Need{Thing: resource.Path.Named(path), Why: "its CA"})
		}
	}
	return r
}

func (c *certificate) SecretFiles() []string {
	if c.Ensure == absent {
		return nil
	}
	return []string{c.KeyPath}
}

// CheckImage refuses a key in an image, since the first apply on each clone would keep it.
func (c *certificate) CheckImage(h *host.Reader) error {
	if found, err := h.Exists(c.KeyPath); err != nil || !found || c.Ensure == absent {
		return err
	}
	return fmt.Errorf("the image has the key %s, which all its clones would share; remove it, and %s, from the image", c.KeyPath, c.Path)
}

func (c *certificate) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := readKeyPair(h, c.Path, c.KeyPath)
	if err != nil {
		return nil, err
	}
	if c.Ensure == absent {
		return c.planRemoval(h, have)
	}
	request := c.request()
	request.Issuer, err = c.issuer(h)
	if unread, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		missing := missingPath(unread.Path, "the CA's file "+unread.Path+" does not exist")
		return []resource.Change{{Summary: "issue", DeferReason: "its CA does not exist yet", Missing: []resource.Requirement{missing}}}, nil
	}
	// A certificate that is missing is issued, whatever the CA that a plan cannot read yet turns out to be.
	if err != nil && (!errors.Is(err, host.ErrPending) || have.chain != nil) {
		return nil, err
	}
	if request.Issuer != nil {
		if first := request.Issuer.Chain.FirstToExpire(); request.RenewsBy(first.NotAfter) {
			event.Warn(ctx, fmt.Sprintf("The CA of %s expires on %s", c.Path, first.NotAfter.Format(time.DateOnly)),
				fmt.Sprintf("The certificate cannot last longer than %q. Renew that CA, and the certificate follows.", first.Subject))
		}
	}
	return c.planPair(ctx, h, have, request)
}

func (c *certificate) request() certs.Request {
	r := certs.Request{CommonName: c.CommonName, Organization: c.Organization, Names: c.Names, Usages: c.usages, IsCA: c.IsCA, Now: time.Now()}
	if c.Days != nil {
		r.Lifetime = time.Duration(*c.Days) * certs.Day
	}
	if c.RenewDays != nil {
		r.RenewBefore = time.Duration(*c.RenewDays) * certs.Day
	}
	return r
}

// issuer returns nil for a self-signed certificate.
func (c *certificate) issuer(h *host.Reader) (*certs.Authority, error) {
	if c.CA == nil && c.CAPath == "" {
		return nil, nil
	}
	read := func(text *string, path string) ([]byte, error) {
		if text != nil {
			return []byte(*text), nil
		}
		return h.ReadFile(path)
	}
	chain, err := read(c.CA, c.CAPath)
	if err != nil {
		return nil, err
	}
	key, err := read(c.CAKey, c.CAKeyPath)
	if err != nil {
		return nil, err
	}
	authority, err := certs.NewAuthority(chain, key)
	if err != nil {
		return nil, err
	}
	return authority, authority.CheckValid(time.Now())
}

func (c *certificate) Produce(_ context.Context, h *host.Reader) error {
	if c.Ensure == absent {
		return nil
	}
	data, err := h.ReadFile(c.Path)
	if err != nil {
		return err
	}
	chain, _, err := certs.ParseChain(data)
	if err != nil {
		return fmt.Errorf("read %s: %w", c.Path, err)
	}
	c.PEM = string(chain.Encode())
	c.Fingerprint = fmt.Sprintf("%x", sha256.Sum256(chain[0].Raw))
	c.Expires = chain[0].NotAfter.UTC().Format(time.RFC3339)
	return nil
}
