package states

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// anyCertificate is what every ca_certificate offers, and whatever uses TLS comes after.
var anyCertificate = resource.Kind("trusted certificate").Named("")

// A certificate authority that the machine trusts.
//
// It goes where the distribution keeps local ones, and the system's bundle is rebuilt. Downloads in
// the same run come after it, and trust it.
//
//	ca_certificate "corp" {
//	  source = "/srv/pki/ca.pem"
//	}
type caCertificate struct {
	// The name of its file, without `.crt`.
	Name string `arg:"name,label"`
	// Whether it is trusted.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// One or more certificates, as PEM text.
	Content *string `arg:"content"`
	// A file that holds them, as PEM or DER.
	Source *resource.Source `arg:"source,early"`
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Follower
} = (*caCertificate)(nil)

func (c *caCertificate) Validate(known resource.Known) error {
	hasData := c.Content != nil || c.Source != nil
	err := errors.Join(
		fileStem(c.Name, "."),
		atMostOne(given{"content", c.Content != nil}, given{"source", c.Source != nil}),
		needed(known, c.Ensure, given{"content", hasData}),
	)
	if err != nil || c.Ensure == absent || !hasData {
		return err
	}
	_, err = c.certificates()
	if errors.Is(err, fs.ErrNotExist) {
		return nil // an earlier resource may make it
	}
	return err
}

func (c *caCertificate) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Kind("certificate").Named(c.Name)}}, Offers: []resource.Thing{anyCertificate},
		Needs: append(sourceNeed(c.Source), packageNeed("ca-certificates")...), Removal: c.Ensure == absent,
	}
}

func (c *caCertificate) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	system, err := h.OS()
	store, known := trustStores[system.Family]
	if err != nil || !known {
		return nil, errors.Join(err, errors.New("it is not known where "+system.ID+" keeps its certificates"))
	}
	var certificates []string
	if c.Ensure == present {
		certificates, err = c.certificates()
		if errors.Is(err, fs.ErrNotExist) {
			return missingSource(c.Source), nil
		}
		if err != nil {
			return nil, err
		}
	}
	var s steps
	s.add(planOwned(h, store.dir+c.Name+".crt", c.Ensure, strings.Join(certificates, ""), 0o644))
	// The bundle is checked too, in case an earlier run died before it had rebuilt that.
	bundle, err := readText(h, store.bundle)
	s.add(nil, err)
	if s.changes != nil || slices.ContainsFunc(certificates, func(one string) bool { return !strings.Contains(bundle, one) }) {
		s.then(store.rebuild(h, c.Ensure == absent))
	}
	return s.result()
}

// Follow rebuilds the bundle once a file that it is made from has been put back.
func (*caCertificate) Follow(_ context.Context, h *host.Reader, r resource.Restoring) (before, after []resource.Change, _ error) {
	system, _ := h.OS() // on a system that is not known, no store is
	store, known := trustStores[system.Family]
	feeds := func(path string) bool {
		return strings.HasPrefix(path, store.dir) || path == "/etc/ca-certificates.conf"
	}
	if !known || !slices.ContainsFunc(r.Paths, feeds) || !h.Has(store.update[0]) {
		return nil, nil, nil
	}
	return nil, []resource.Change{store.rebuild(h, true)}, nil
}

// rebuild returns the change that makes the bundle anew. withdraws means that a certificate may have gone.
func (s trustStore) rebuild(h *host.Reader, withdraws bool) resource.Change {
	update := s.update
	if withdraws && s.keepsLinks {
		update = append(slices.Clip(update), "--fresh")
	}
	change := toolChange("rebuild the system's bundle", update...)
	change.Refresh = true
	change.Missing = missingProgram(h, update[0], "ca-certificates")
	return change
}

// trustStore is how a family of distributions keeps its authorities.
type trustStore struct {
	dir, bundle string
	update      []string
	// keepsLinks means that the links to a certificate that has gone stay, unless update is given --fresh.
	keepsLinks bool
}

var trustStores = map[string]trustStore{
	"debian": {"/usr/local/share/ca-certificates/", "/etc/ssl/certs/ca-certificates.crt", []string{"update-ca-certificates"}, true},
	"alpine": {"/usr/local/share/ca-certificates/", "/etc/ssl/certs/ca-certificates.crt", []string{"update-ca-certificates"}, false},
	"redhat": {"/etc/pki/ca-trust/source/anchors/", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", []string{"update-ca-trust", "extract"}, false},
	"suse":   {"/etc/pki/trust/anchors/", "/var/lib/ca-certificates/ca-bundle.pem", []string{"update-ca-certificates"}, false},
	"arch":   {"/etc/ca-certificates/trust-source/anchors/", "/etc/ssl/certs/ca-certificates.crt", []string{"update-ca-trust", "extract"}, false},
}

// certificatesIn returns each certificate as tidy PEM. Anything else, a private key above all, is refused.
func certificatesIn(data []byte) (certificates []string, err error) {
	if _, err := x509.ParseCertificate(data); err == nil {
		data = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: data})
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return nil, errors.New("it holds a " + block.Type + " block that is not a valid certificate")
		}
		certificates = append(certificates, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes})))
	}
	if certificates == nil {
		return nil, errors.New("it holds no certificate")
	}
	return certificates, nil
}

func (c *caCertificate) certificates() ([]string, error) {
	if c.Content != nil {
		return certificatesIn([]byte(*c.Content))
	}
	data, err := readSource(c.Source)
	if err != nil {
		return nil, err
	}
	return certificatesIn(data)
}
