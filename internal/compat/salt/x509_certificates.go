package salt

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"slices"
	"strings"
	"time"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
)

const day = 24 * time.Hour

// certificateSpec is the certificate that a file must hold. Its keys and certificates are paths or PEM texts.
type certificateSpec struct {
	template *x509.Certificate
	// critical says, by the OIDs of the declared extensions, whether each is critical.
	critical                      map[string]bool
	signingKey, signingPassphrase string
	subjectKey, subjectPassphrase string
	issuer, request, digest       string
	appended                      []string
	daysValid, daysRemaining      int
	hasKeyID                      bool
}

func (s *state) certificate() {
	s.applySigningPolicy()
	name := cmp.Or(s.text("path"), s.name)
	spec := &certificateSpec{
		template:   &x509.Certificate{NotBefore: s.moment("not_before"), NotAfter: s.moment("not_after")},
		critical:   map[string]bool{},
		signingKey: s.text("signing_private_key"), signingPassphrase: s.text("signing_private_key_passphrase"),
		subjectKey: s.text("private_key", "public_key"), subjectPassphrase: s.text("private_key_passphrase", "public_key_passphrase"),
		issuer: s.text("signing_cert"), request: s.text("csr"), digest: strings.ToUpper(s.text("digest", "algorithm")),
		appended:  s.arg("append_certs").Strs(),
		daysValid: s.arg("days_valid").Number(365), daysRemaining: s.arg("days_remaining").Number(90),
	}
	if serial := s.arg("serial_number"); serial != nil {
		base := 16
		if serial.Is(yaml11.Int) {
			base = 10
		}
		spec.template.SerialNumber, _ = new(big.Int).SetString(strings.ReplaceAll(serial.Text, ":", ""), base)
		if spec.template.SerialNumber == nil {
			serial.Errorf("It must be a hexadecimal number.")
		}
	}
	spec.template.Subject.ExtraNames = s.subject()
	s.readExtensions(spec)
	ownKey := s.managedKey(name)
	args := s.pemFileArguments()
	s.ignore("serial_bits version prepend_cn")
	s.refuseOnly("ca_server copypath pkcs12_passphrase " + otherExtensions)
	s.act(func() answer {
		keyChanges := &jinja.Dict{}
		if ownKey != nil {
			said := s.manageKey(*ownKey, s.pemFileArguments())
			if said.isPending {
				return said
			}
			keyChanges = said.changes
			spec.subjectKey = ownKey.name
			spec.subjectPassphrase = ownKey.passphrase
		}
		said := s.writePEM(name, spec.renewal(name), "a new certificate", args)
		said.changes = (&jinja.Dict{}).Update(keyChanges).Update(said.changes)
		return said
	})
}

// applySigningPolicy puts the values of the state's policy in the place of its own.
func (s *state) applySigningPolicy() {
	name := s.text("signing_policy")
	if name == "" || s.text("ca_server") != "" {
		return
	}
	key := "x509_signing_policies:" + name
	policy := render.Traverse(s.Pillar, key, ":", s.settingValue(key))
	if policy == jinja.None {
		jinja.Fail("there is no signing policy %s", name)
	}
	for _, part := range itemsOf(policy) {
		for argument, value := range jinja.AsDict(part).All() {
			s.args.Set(jinja.Text(argument), render.NodeOf(s.args, value).Take())
		}
	}
}

// managedKey reads managed_private_key, or returns nil.
func (s *state) managedKey(certificate string) *keySpec {
	given := s.arg("managed_private_key").Take()
	if given == nil {
		return nil
	}
	key := &keySpec{name: given.Get("name").Str(), algorithm: "rsa", size: given.Get("bits").Number(0), passphrase: given.Get("passphrase").Str()}
	if key.name == "" || key.name == certificate {
		s.Refuse(given.Place, "A managed_private_key in the certificate's own file", "Give it a name.")
	}
	return key
}

func (s *state) moment(name string) time.Time {
	moment, err := time.Parse(time.DateTime, s.text(name))
	if err != nil && s.text(name) != "" {
		s.arg(name).Errorf("It must be a time such as 2030-01-31 12:00:00.")
	}
	return moment
}

// must returns a value, or fails with the error of what was to give it.
func must[T any](value T, err error) T {
	if err != nil {
		jinja.Fail("%v", err)
	}
	return value
}

func needPEM(argument, given, ending string) *pem.Block {
	block := findPEM(given, ending)
	if block == nil {
		jinja.Fail("%s holds no %s", argument, strings.ToLower(ending))
	}
	return block
}

// publicKey returns the key to certify. A request also gives the subject and the extensions that are not declared.
func (c *certificateSpec) publicKey(signer crypto.Signer) crypto.PublicKey {
	if c.request != "" {
		request := must(x509.ParseCertificateRequest(needPEM("csr", c.request, "CERTIFICATE REQUEST").Bytes))
		if err := request.CheckSignature(); err != nil {
			jinja.Fail("csr: %v", err)
		}
		c.adopt(request)
		return request.PublicKey
	}
	if c.subjectKey == "" {
		return signer.Public()
	}
	if block := findPEM(c.subjectKey, "PRIVATE KEY"); block != nil {
		return must(parsePrivateKey(block, c.subjectPassphrase)).Public()
	}
	if block := findPEM(c.subjectKey, "CERTIFICATE"); block != nil {
		return must(x509.ParseCertificate(block.Bytes)).PublicKey
	}
	return must(x509.ParsePKIXPublicKey(needPEM("public_key", c.subjectKey, "PUBLIC KEY").Bytes))
}

// issue signs the certificate, and returns it with its issuer, which is nil if it is self-signed.
func (c *certificateSpec) issue() (issued, issuer *x509.Certificate) {
	if c.signingKey == "" {
		jinja.Fail("it needs signing_private_key")
	}
	signer := must(parsePrivateKey(needPEM("signing_private_key", c.signingKey, "PRIVATE KEY"), c.signingPassphrase))
	key := c.publicKey(signer)
	template := *c.template
	template.NotBefore = cmp.Or(template.NotBefore, time.Now())
	template.NotAfter = cmp.Or(template.NotAfter, time.Now().Add(time.Duration(c.daysValid)*day))
	parent := &template
	if c.issuer != "" {
		issuer = must(x509.ParseCertificate(needPEM("signing_cert", c.issuer, "CERTIFICATE").Bytes))
		parent = issuer
	}
	sign := func() *x509.Certificate {
		return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, &template, parent, key, signer))))
	}
	// Go encodes the extensions and chooses the algorithm in a draft. What it has decided otherwise than the state is then put right.
	draft := sign()
	if issuer == nil && draft.CheckSignature(draft.SignatureAlgorithm, draft.RawTBSCertificate, draft.Signature) != nil {
		jinja.Fail("without signing_cert, signing_private_key must be the certificate's own key")
	}
	if stronger := strongerDigests[draft.SignatureAlgorithm.String()+" "+c.digest]; stronger != 0 {
		template.SignatureAlgorithm = stronger
	}
	if c.hasKeyID {
		template.SubjectKeyId = keyID(draft)
	}
	template.ExtraExtensions = slices.Clone(template.ExtraExtensions)
	for _, extension := range draft.Extensions {
		if critical, isDeclared := c.critical[extension.Id.String()]; isDeclared {
			extension.Critical = critical
			template.ExtraExtensions = append(template.ExtraExtensions, extension)
		}
	}
	return sign(), issuer
}

// strongerDigests has the algorithm for Go's own choice and a state's digest.
var strongerDigests = map[string]x509.SignatureAlgorithm{
	"SHA256-RSA SHA384": x509.SHA384WithRSA, "SHA256-RSA SHA512": x509.SHA512WithRSA,
	"ECDSA-SHA256 SHA384": x509.ECDSAWithSHA384, "ECDSA-SHA256 SHA512": x509.ECDSAWithSHA512, "ECDSA-SHA384 SHA512": x509.ECDSAWithSHA512,
}

// renewal returns the new content of the certificate's file, or "" if it is good as it is.
func (c *certificateSpec) renewal(name string) string {
	wanted, issuer := c.issue()
	var chain []byte
	for _, other := range c.appended {
		chain = append(chain, pem.EncodeToMemory(needPEM("append_certs", other, "CERTIFICATE"))...)
	}
	old, _ := os.ReadFile(name) // one that cannot be read is written anew
	if block, rest := pem.Decode(old); block != nil && bytes.Equal(bytes.TrimSpace(rest), bytes.TrimSpace(chain)) {
		if have, err := x509.ParseCertificate(block.Bytes); err == nil && c.accepts(have, wanted, issuer) {
			return ""
		}
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: wanted.Raw})) + string(chain)
}

func (c *certificateSpec) accepts(have, wanted, issuer *x509.Certificate) bool {
	switch {
	case c.daysRemaining > 0 && time.Until(have.NotAfter) < time.Duration(c.daysRemaining)*day:
		return false
	case c.template.SerialNumber != nil && have.SerialNumber.Cmp(wanted.SerialNumber) != 0:
		return false
	case !c.template.NotAfter.IsZero() && !have.NotAfter.Equal(wanted.NotAfter):
		return false
	case cmp.Or(issuer, have).CheckSignature(have.SignatureAlgorithm, have.RawTBSCertificate, have.Signature) != nil:
		return false
	}
	return bytes.Equal(have.RawSubjectPublicKeyInfo, wanted.RawSubjectPublicKeyInfo) && slices.Equal(claims(have), claims(wanted))
}

// claims lists what a certificate says, in a form that does not depend on who has encoded it.
func claims(c *x509.Certificate) []string {
	all := slices.Concat(
		described("subject", c.Subject.Names), described("issuer", c.Issuer.Names), described("usage", c.ExtKeyUsage),
		described("dns", c.DNSNames), described("ip", c.IPAddresses), described("email", c.EmailAddresses), described("uri", c.URIs),
		described("crl", c.CRLDistributionPoints), described("ocsp", c.OCSPServer), described("ca", c.IssuingCertificateURL),
		[]string{fmt.Sprint(c.KeyUsage, c.BasicConstraintsValid, c.IsCA, c.MaxPathLen)},
	)
	slices.Sort(all)
	return all
}

func described[T any](kind string, values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, fmt.Sprint(kind, " ", value))
	}
	return texts
}
