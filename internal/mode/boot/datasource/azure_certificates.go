package datasource

import (
	"context"
	"crypto/sha1" //nolint:gosec // Azure names a certificate by it
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"
)

// agentKeys returns the keys of the instance's certificates by their fingerprints. The host agent hands
// them out as PKCS #12 within CMS, encrypted to a certificate of the caller's, so openssl does the work.
func (m *Machine) agentKeys(ctx context.Context) (map[string]string, error) {
	agent := m.hostAgent(60)
	goal, err := readGoalState(ctx, agent)
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(strings.TrimSpace(goal.Certificates))
	if err != nil || address.Path == "" {
		return nil, errors.New("the goal state names no certificates")
	}
	dir, err := os.MkdirTemp(m.path("/run"), "trueup-transport-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	transport, err := m.Run(ctx, "openssl", "req", "-x509", "-nodes", "-subj", "/CN=LinuxTransport", "-newkey", "rsa:2048", "-keyout", dir+"/key")
	block, _ := pem.Decode([]byte(transport))
	if err != nil || block == nil {
		return nil, errors.Join(err, errors.New("openssl has made no certificate"))
	}
	agent.headers["x-ms-cipher-name"] = "DES_EDE3_CBC"
	agent.headers["x-ms-guest-agent-public-x509-cert"] = base64.StdEncoding.EncodeToString(block.Bytes)
	text, err := agent.ask(ctx, http.MethodGet, address.RequestURI(), "")
	if err != nil {
		return nil, err
	}
	certificates, err := m.unsealCertificates(ctx, dir, text)
	return certificateKeys(certificates), err
}

// unsealCertificates returns the certificates of the host agent's answer, in PEM. dir has the key.
func (m *Machine) unsealCertificates(ctx context.Context, dir string, answer []byte) ([]byte, error) {
	var file struct{ Data string }
	if err := xml.Unmarshal(answer, &file); err != nil {
		return nil, fmt.Errorf("the certificates: %w", err)
	}
	sealed, err := decodeBase64(file.Data)
	if err := errors.Join(err, os.WriteFile(dir+"/sealed", sealed, 0o600)); err != nil {
		return nil, fmt.Errorf("the certificates: %w", err)
	}
	_, err = m.Run(ctx, "openssl", "cms", "-decrypt", "-binary", "-inform", "DER", "-in", dir+"/sealed", "-inkey", dir+"/key", "-out", dir+"/bundle")
	if err != nil {
		return nil, err
	}
	text, err := m.Run(ctx, "openssl", "pkcs12", "-in", dir+"/bundle", "-nokeys", "-password", "pass:")
	return []byte(text), err
}

// certificateKeys returns the SSH key of each certificate in a PEM text, by the certificate's fingerprint.
func certificateKeys(text []byte) map[string]string {
	keys := map[string]string{}
	for {
		block, rest := pem.Decode(text)
		if block == nil {
			return keys
		}
		text = rest
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			continue
		}
		if key, err := ssh.NewPublicKey(certificate.PublicKey); err == nil {
			keys[fmt.Sprintf("%X", sha1.Sum(block.Bytes))] = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) //nolint:gosec // see the import
		}
	}
}
