package certs

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Chain is a certificate, and then those that vouch for it.
type Chain []*x509.Certificate

// ParseChain reads the certificates in PEM text, and reports whether that has any other block, such as a key.
func ParseChain(data []byte) (chain Chain, hasMore bool, _ error) {
	for block, rest := pem.Decode(withoutByteOrderMark(data)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			hasMore = true
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, false, fmt.Errorf("it holds a certificate that is not valid: %w", err)
		}
		chain = append(chain, cert)
	}
	if chain == nil {
		return nil, false, errors.New("it holds no certificate in PEM")
	}
	return chain, hasMore, nil
}

// Encode returns the chain as PEM.
func (c Chain) Encode() (text []byte) {
	for _, cert := range c {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return text
}

// FirstToExpire returns the certificate with which the chain stops working.
func (c Chain) FirstToExpire() *x509.Certificate {
	return slices.MinFunc(c, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

// IsSelfSigned reports whether a certificate's issuer is its own key.
func IsSelfSigned(cert *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, cert.RawSubject) && cert.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// Authority is a CA that can sign.
type Authority struct {
	Chain Chain
	Key   crypto.Signer
}

// NewAuthority reads a CA's certificate, which comes first in its chain, and its key.
func NewAuthority(chainText, keyText []byte) (*Authority, error) {
	chain, _, err := ParseChain(chainText)
	if err != nil {
		return nil, fmt.Errorf("the CA's certificate cannot be used: %w", err)
	}
	key, err := ParseKey(keyText)
	if err != nil {
		return nil, fmt.Errorf("the CA's key cannot be used: %w", err)
	}
	own := chain[0]
	switch {
	case !own.IsCA || (own.KeyUsage != 0 && own.KeyUsage&x509.KeyUsageCertSign == 0):
		return nil, fmt.Errorf("%q is not a CA, so it cannot sign", own.Subject)
	case !IsKeyOf(key, own):
		return nil, fmt.Errorf("the CA's key is not that of %q, the first of the CA's certificates", own.Subject)
	}
	for i, cert := range chain[1:] {
		if !bytes.Equal(chain[i].RawIssuer, cert.RawSubject) {
			return nil, fmt.Errorf("in the CA's chain, %q follows %q but is not its issuer", cert.Subject, chain[i].Subject)
		}
	}
	return &Authority{Chain: chain, Key: key}, nil
}

// CheckValid fails if nothing that the CA signs could be verified at that time.
func (a *Authority) CheckValid(now time.Time) error {
	for _, cert := range a.Chain {
		if now.Before(cert.NotBefore) {
			return fmt.Errorf("the CA %q is not valid before %s; check this machine's clock", cert.Subject, cert.NotBefore.Format(time.RFC3339))
		}
		if !now.Before(cert.NotAfter) {
			return fmt.Errorf("the CA %q expired on %s; renew it first", cert.Subject, cert.NotAfter.Format(time.DateOnly))
		}
	}
	return nil
}

// HasSigned reports whether the CA, which may be nil, is a certificate's issuer.
func (a *Authority) HasSigned(cert *x509.Certificate) bool {
	return a != nil && bytes.Equal(cert.RawIssuer, a.Chain[0].RawSubject) && cert.CheckSignatureFrom(a.Chain[0]) == nil
}

// intermediates returns what a server must send after its own certificate. A client has the root already.
func (a *Authority) intermediates() Chain {
	if a == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(a.Chain), func(cert *x509.Certificate) bool { return bytes.Equal(cert.RawIssuer, cert.RawSubject) })
}
