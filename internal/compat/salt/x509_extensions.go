package salt

import (
	"crypto/sha1" //nolint:gosec // it only names a key, as RFC 5280 has it
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

// otherExtensions are those that Salt knows and that are not translated.
const otherExtensions = "issuerAltName issuserAltName issuingDistributionPoint certificatePolicies policyConstraints inhibitAnyPolicy " +
	"nameConstraints noCheck nsComment nsCertType tlsfeature"

// subjectAttributes has the parts of a subject in their usual order, each with the names of its argument.
var subjectAttributes = []struct {
	names string
	id    asn1.ObjectIdentifier
}{
	{"C countryName", asn1.ObjectIdentifier{2, 5, 4, 6}},
	{"ST SP stateOrProvinceName", asn1.ObjectIdentifier{2, 5, 4, 8}},
	{"L localityName", asn1.ObjectIdentifier{2, 5, 4, 7}},
	{"STREET", asn1.ObjectIdentifier{2, 5, 4, 9}},
	{"O organizationName", asn1.ObjectIdentifier{2, 5, 4, 10}},
	{"OU organizationUnitName", asn1.ObjectIdentifier{2, 5, 4, 11}},
	{"CN commonName", asn1.ObjectIdentifier{2, 5, 4, 3}},
	{"Email MAIL emailAddress", asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}},
	{"SN surname", asn1.ObjectIdentifier{2, 5, 4, 4}},
	{"GN givenName", asn1.ObjectIdentifier{2, 5, 4, 42}},
	{"UID", asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 1}},
	{"SERIALNUMBER serialNumber", asn1.ObjectIdentifier{2, 5, 4, 5}},
}

// subject reads a certificate's subject from `subject`, or else from an argument for each part.
func (s *state) subject() (subject []pkix.AttributeTypeAndValue) {
	parts := s.args
	if given := s.arg("subject"); given.Is(yaml11.Map) {
		parts = given
	} else if given != nil {
		parts = given.Like(yaml11.Map, "")
		for _, part := range s.commaList("subject") {
			name, value, _ := strings.Cut(part, "=")
			if parts.Get(name) != nil || strings.Contains(value, `\`) {
				s.Refuse(given.Place, "A subject with an escape or a repeated part", "Write it as a mapping.")
			}
			parts.Set(name, given.Like(yaml11.String, value))
		}
		defer parts.Unread(func(value *yaml11.Node, _ string) { s.Refuse(given.Place, "The part "+value.Text+" of a subject", "") })
	}
	for _, attribute := range subjectAttributes {
		if text := parts.Get(strings.Fields(attribute.names)...).Str(); text != "" {
			var value any = text
			if strings.HasPrefix(attribute.names, "Email") {
				value = asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte(text)}
			}
			subject = append(subject, pkix.AttributeTypeAndValue{Type: attribute.id, Value: value})
		}
	}
	return subject
}

// extensionItems returns an extension's items as OpenSSL writes them, such as "DNS:a". It notes whether "critical" is among them.
func (s *state) extensionItems(spec *certificateSpec, name, id string) (items []string) {
	for _, item := range s.arg(name).List() {
		if !item.Is(yaml11.Map) {
			items = append(items, strings.Split(strings.Replace(item.Str(), "critical ", "critical,", 1), ",")...)
			continue
		}
		for _, pair := range item.Entries() {
			if pair.Key.Text != "critical" {
				items = append(items, pair.Key.Text+":"+pair.Value.Str())
			} else if pair.Value.Flag(false) {
				items = append(items, "critical")
			}
		}
	}
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	if items != nil {
		spec.critical[id] = slices.Contains(items, "critical")
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" || item == "critical" })
}

// keyUsages is in the order of the bits.
var keyUsages = []string{
	"digitalsignature", "nonrepudiation", "keyencipherment", "dataencipherment", "keyagreement", "keycertsign", "crlsign", "encipheronly", "decipheronly",
}

var extendedKeyUsages = map[string]x509.ExtKeyUsage{
	"serverauth": x509.ExtKeyUsageServerAuth, "clientauth": x509.ExtKeyUsageClientAuth, "codesigning": x509.ExtKeyUsageCodeSigning,
	"emailprotection": x509.ExtKeyUsageEmailProtection, "timestamping": x509.ExtKeyUsageTimeStamping, "ocspsigning": x509.ExtKeyUsageOCSPSigning,
}

// extensions has a function for each that puts an item in a certificate, and reports whether it has understood it.
var extensions = []struct {
	name, id string
	add      func(c *x509.Certificate, kind, value string) bool
}{
	{"basicConstraints", "2.5.29.19", addConstraint},
	{"keyUsage", "2.5.29.15", addKeyUsage},
	{"extendedKeyUsage", "2.5.29.37", addExtendedKeyUsage},
	{"subjectAltName", "2.5.29.17", addAlternativeName},
	{"crlDistributionPoints", "2.5.29.31", addRevocationList},
	{"authorityInfoAccess", "1.3.6.1.5.5.7.1.1", addAuthorityAccess},
}

func (s *state) readExtensions(spec *certificateSpec) {
	s.ignore("authorityKeyIdentifier") // a certificate always has its issuer's
	spec.hasKeyID = s.text("subjectKeyIdentifier") != ""
	s.requireText("subjectKeyIdentifier", "hash")
	for _, extension := range extensions {
		for _, item := range s.extensionItems(spec, extension.name, extension.id) {
			kind, value, _ := strings.Cut(item, ":")
			if !extension.add(spec.template, strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(value)) {
				s.Refuse(s.arg(extension.name).Place, item+" in "+extension.name, "")
			}
		}
	}
}

func addConstraint(c *x509.Certificate, kind, value string) bool {
	c.BasicConstraintsValid = true
	if kind == "ca" {
		c.IsCA = strings.EqualFold(value, "true")
		return c.IsCA || strings.EqualFold(value, "false")
	}
	length, err := strconv.Atoi(value)
	c.MaxPathLen = length
	c.MaxPathLenZero = length == 0
	return kind == "pathlen" && err == nil
}

func addKeyUsage(c *x509.Certificate, kind, _ string) bool {
	bit := slices.Index(keyUsages, kind)
	if bit >= 0 {
		c.KeyUsage |= 1 << bit
	}
	return bit >= 0
}

func addExtendedKeyUsage(c *x509.Certificate, kind, _ string) bool {
	usage, isKnown := extendedKeyUsages[kind]
	c.ExtKeyUsage = append(c.ExtKeyUsage, usage)
	return isKnown
}

func addAlternativeName(c *x509.Certificate, kind, value string) bool {
	switch kind {
	case "dns":
		c.DNSNames = append(c.DNSNames, value)
	case "email":
		c.EmailAddresses = append(c.EmailAddresses, value)
	case "ip", "ip address":
		c.IPAddresses = append(c.IPAddresses, net.ParseIP(value))
		return net.ParseIP(value) != nil
	case "uri":
		address, err := url.Parse(value)
		c.URIs = append(c.URIs, address)
		return err == nil
	default:
		return false
	}
	return true
}

func addRevocationList(c *x509.Certificate, kind, value string) bool {
	c.CRLDistributionPoints = append(c.CRLDistributionPoints, value)
	return kind == "uri"
}

func addAuthorityAccess(c *x509.Certificate, kind, value string) bool {
	if kind == "ocsp;uri" {
		c.OCSPServer = append(c.OCSPServer, value)
		return true
	}
	c.IssuingCertificateURL = append(c.IssuingCertificateURL, value)
	return kind == "caissuers;uri"
}

// adopt takes from a request the parts of the subject and the alternative names that the state does not declare.
func (c *certificateSpec) adopt(request *x509.CertificateRequest) {
	t := c.template
	declared := t.Subject.ExtraNames
	t.Subject.ExtraNames = slices.DeleteFunc(slices.Clone(request.Subject.Names), func(part pkix.AttributeTypeAndValue) bool {
		return slices.ContainsFunc(declared, func(own pkix.AttributeTypeAndValue) bool { return own.Type.Equal(part.Type) })
	})
	t.Subject.ExtraNames = append(t.Subject.ExtraNames, declared...)
	if _, isDeclared := c.critical["2.5.29.17"]; !isDeclared {
		t.DNSNames = request.DNSNames
		t.IPAddresses = request.IPAddresses
		t.EmailAddresses = request.EmailAddresses
		t.URIs = request.URIs
	}
}

// keyID returns the usual identifier of a certificate's key.
func keyID(c *x509.Certificate) []byte {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Key       asn1.BitString
	}
	if _, err := asn1.Unmarshal(c.RawSubjectPublicKeyInfo, &info); err != nil {
		jinja.Fail("%v", err)
	}
	sum := sha1.Sum(info.Key.Bytes) //nolint:gosec // see the import
	return sum[:]
}
