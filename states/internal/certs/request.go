package certs

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"time"

	"trueup/internal/lang/lazy"
)

// Day is the unit of a certificate's lifetime.
const Day = 24 * time.Hour

// MaxCommonName is the most characters that a common name may have.
const MaxCommonName = 64

// serialMark starts the serial number of each certificate that trueup issues. Unlike a record in the state
// directory it cannot be lost, and it does not stay behind when another's certificate takes the file's place.
const serialMark = "trueup"

// IsOurs reports whether trueup has issued a certificate.
func IsOurs(cert *x509.Certificate) bool {
	return bytes.HasPrefix(cert.SerialNumber.Bytes(), []byte(serialMark))
}

var dnsName = lazy.Regexp(`^(\*\.)?([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?\.)*([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?)$`)

// CanonicalName returns a DNS name or an IP address as it is compared.
func CanonicalName(name string) (string, error) {
	if address, err := netip.ParseAddr(name); err == nil && address.Zone() == "" {
		return address.Unmap().String(), nil
	}
	lower := strings.ToLower(strings.TrimSuffix(name, "."))
	if len(lower) > 253 || !dnsName().MatchString(lower) || strings.Trim(lower, "0123456789.") == "" {
		return "", fmt.Errorf("%q is not an IP address, or a DNS name in ASCII which may start with \"*.\"", name)
	}
	return lower, nil
}

// Usage returns the extended key usage of that name.
func Usage(name string) (x509.ExtKeyUsage, error) {
	switch name {
	case "server":
		return x509.ExtKeyUsageServerAuth, nil
	case "client":
		return x509.ExtKeyUsageClientAuth, nil
	case "code_signing":
		return x509.ExtKeyUsageCodeSigning, nil
	case "email":
		return x509.ExtKeyUsageEmailProtection, nil
	}
	return 0, fmt.Errorf(`%q is not "server", "client", "code_signing" or "email"`, name)
}

// Request is a certificate as it is declared.
type Request struct {
	// CommonName and Organization are empty if they are not declared.
	CommonName, Organization string
	// Names are canonical.
	Names []string
	// Usages is nil if they are not declared.
	Usages []x509.ExtKeyUsage
	IsCA   bool
	// Lifetime and RenewBefore are zero if they are not declared.
	Lifetime, RenewBefore time.Duration
	// Issuer is nil for a self-signed one.
	Issuer *Authority
	Now    time.Time
}

func (r Request) lifetime() time.Duration {
	if r.IsCA {
		return cmp.Or(r.Lifetime, 3650*Day)
	}
	return cmp.Or(r.Lifetime, 365*Day)
}

// RenewsBy reports whether something that ends then is due for renewal.
func (r Request) RenewsBy(end time.Time) bool {
	return end.Sub(r.Now) <= cmp.Or(r.RenewBefore, r.lifetime()/3)
}

// RenewsAtOnce reports whether a new certificate would be due already.
func (r Request) RenewsAtOnce() bool { return r.RenewBefore >= r.lifetime() }

// end is when a certificate that is issued now expires. It never outlives its CA.
func (r Request) end() time.Time {
	end := r.Now.Add(r.lifetime())
	if r.Issuer != nil && r.Issuer.Chain.FirstToExpire().NotAfter.Before(end) {
		return r.Issuer.Chain.FirstToExpire().NotAfter
	}
	return end
}

func namesIn(cert *x509.Certificate) (names []string) {
	for _, name := range cert.DNSNames {
		names = append(names, strings.ToLower(name))
	}
	for _, address := range cert.IPAddresses {
		names = append(names, address.String())
	}
	return names
}

func isSameSet[T cmp.Ordered](a, b []T) bool {
	return slices.Equal(slices.Compact(slices.Sorted(slices.Values(a))), slices.Compact(slices.Sorted(slices.Values(b))))
}

func (r Request) hasSubjectOf(cert *x509.Certificate) bool {
	return (r.CommonName == "" || r.CommonName == cert.Subject.CommonName) &&
		(r.Organization == "" || slices.Equal(cert.Subject.Organization, []string{r.Organization}))
}

// WhyRenew says why a certificate must be issued again, or returns "". key is nil if there will be a new one.
func (r Request) WhyRenew(old *x509.Certificate, key crypto.Signer) string {
	switch {
	case !IsKeyOf(key, old):
		return "it is for another key"
	case r.Issuer == nil && !IsSelfSigned(old), r.Issuer != nil && !r.Issuer.HasSigned(old):
		return fmt.Sprintf("its issuer %q is not the declared one", old.Issuer)
	case !isSameSet(namesIn(old), r.Names):
		return "its names are " + cmp.Or(strings.Join(namesIn(old), ", "), "none")
	case !r.hasSubjectOf(old):
		return fmt.Sprintf("its subject is %q", old.Subject)
	case old.IsCA && !r.IsCA:
		return "it is a CA's"
	case !old.IsCA && r.IsCA:
		return "it is not a CA's"
	case r.Usages != nil && !isSameSet(old.ExtKeyUsage, r.Usages):
		return "it has other usages"
	case r.Now.Before(old.NotBefore):
		return "it is not valid before " + old.NotBefore.Format(time.DateOnly)
	case r.RenewsBy(old.NotAfter) && r.end().After(old.NotAfter):
		return "it expires on " + old.NotAfter.Format(time.DateOnly)
	case r.Lifetime != 0 && old.NotAfter.Sub(r.Now) > r.Lifetime+Day:
		return "it lasts until " + old.NotAfter.Format(time.DateOnly) + ", which is longer than declared"
	}
	return ""
}

// WithChain returns what a certificate's file holds.
func (r Request) WithChain(cert *x509.Certificate) Chain {
	return append(Chain{cert}, r.Issuer.intermediates()...)
}

// Issue signs a certificate for the key. What is not declared of the subject and the usages is taken from old, which may be nil.
func (r Request) Issue(key crypto.Signer, old *x509.Certificate) (*x509.Certificate, error) {
	template := r.template(key, old)
	parent := template
	signer := key
	if r.Issuer != nil {
		parent = r.Issuer.Chain[0]
		signer = r.Issuer.Key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("sign the certificate: %w", err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil || r.Issuer == nil {
		return cert, err
	}
	return cert, r.verify(cert)
}

func (r Request) template(key crypto.Signer, old *x509.Certificate) *x509.Certificate {
	random := make([]byte, 13)
	_, _ = rand.Read(random) // it never fails
	t := &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes(append([]byte(serialMark), random...)),
		NotBefore:    r.Now.Add(-time.Hour), // for clients whose clocks are behind
		NotAfter:     r.end(),
		KeyUsage:     x509.KeyUsageDigitalSignature,
		ExtKeyUsage:  r.Usages,
		IsCA:         r.IsCA,

		BasicConstraintsValid: true,
	}
	for _, name := range r.Names {
		if address, err := netip.ParseAddr(name); err == nil {
			t.IPAddresses = append(t.IPAddresses, address.AsSlice())
		} else {
			t.DNSNames = append(t.DNSNames, name)
		}
	}
	if _, isRSA := key.Public().(*rsa.PublicKey); isRSA && !r.IsCA {
		t.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	if r.IsCA {
		t.KeyUsage |= x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	}
	r.setSubject(t, old)
	if old != nil && old.IsCA == r.IsCA {
		r.inherit(t, old, key)
	}
	if t.ExtKeyUsage == nil && !r.IsCA {
		t.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}
	return t
}

// setSubject keeps the old subject byte for byte if it can, since that is how a CA's certificates find it.
func (r Request) setSubject(t, old *x509.Certificate) {
	if old != nil {
		hasLostItsName := r.CommonName == "" && !slices.Contains(r.Names, strings.ToLower(old.Subject.CommonName))
		if r.hasSubjectOf(old) && !hasLostItsName {
			t.RawSubject = old.RawSubject
			return
		}
		t.Subject = old.Subject
	}
	t.Subject.CommonName = r.commonName()
	if r.Organization != "" {
		t.Subject.Organization = []string{r.Organization}
	}
}

func (r Request) commonName() string {
	if r.CommonName != "" {
		return r.CommonName
	}
	return r.Names[0][:min(len(r.Names[0]), MaxCommonName)]
}

// inherit keeps what others rely on: a CA's limits, and the id by which its certificates name its key.
func (r Request) inherit(t, old *x509.Certificate, key crypto.Signer) {
	if r.Usages == nil {
		t.ExtKeyUsage = old.ExtKeyUsage
		t.UnknownExtKeyUsage = old.UnknownExtKeyUsage
	}
	if IsKeyOf(key, old) {
		t.SubjectKeyId = old.SubjectKeyId
	}
	if !r.IsCA {
		t.EmailAddresses = old.EmailAddresses
		t.URIs = old.URIs
		return
	}
	t.MaxPathLen = old.MaxPathLen
	t.MaxPathLenZero = old.MaxPathLenZero
	t.ExtraExtensions = slices.DeleteFunc(slices.Clone(old.Extensions), func(e pkix.Extension) bool {
		const nameConstraints = "2.5.29.30"
		return e.Id.String() != nameConstraints
	})
}

// verify refuses a certificate that the CA's own limits would have clients reject.
func (r Request) verify(cert *x509.Certificate) error {
	chain := r.Issuer.Chain
	if bytes.Equal(cert.RawSubject, chain[0].RawSubject) {
		return fmt.Errorf("its subject %q is also its CA's, so clients would take it for self-signed; give it another common_name", cert.Subject)
	}
	for depth, above := range chain {
		if r.IsCA && above.MaxPathLen == depth {
			return fmt.Errorf("the CA %q allows no further CA below it", above.Subject)
		}
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: r.Now}
	options.Roots.AddCert(chain[len(chain)-1])
	for _, above := range chain {
		options.Intermediates.AddCert(above)
	}
	for _, usage := range append([]x509.ExtKeyUsage{x509.ExtKeyUsageAny}, cert.ExtKeyUsage...) {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := cert.Verify(options); err != nil {
			return fmt.Errorf("clients would reject it under the CA %q: %w", chain[0].Subject, err)
		}
	}
	return nil
}
