package states

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/certs"
)

// pemFile is a certificate's or a key's file, read through any symlink.
type pemFile struct {
	path string
	// info describes the path itself.
	info host.Info
	// fault says why what is there cannot be used. An empty file is no fault, and holds nothing.
	fault error
}

func (f pemFile) String() string {
	if f.info.Kind == host.Symlink {
		return f.path + ", a symlink to " + f.info.Target + ","
	}
	return f.path
}

func readPEMFile(h *host.Reader, path string) (pemFile, []byte, error) {
	info, err := h.Stat(path)
	f := pemFile{path: path, info: info}
	switch {
	case err != nil || !info.Exists():
		return f, nil, err
	case info.Kind != host.File && info.Kind != host.Symlink:
		return f, nil, fmt.Errorf("%s is a %s, not a file", path, info.Kind)
	}
	// This follows only the links that can be trusted, or a user could have another's key certified and handed over.
	target, err := h.RealPath(path)
	if err != nil {
		return f, nil, err
	}
	data, err := h.ReadFile(target)
	if errors.Is(err, fs.ErrNotExist) {
		f.fault = errors.New("it leads nowhere")
		err = nil
	}
	return f, bytes.TrimSpace(data), err
}

// keyPair is what a certificate's two files hold.
type keyPair struct {
	certFile, keyFile pemFile
	// chain and key are nil if there is none that can be read.
	chain certs.Chain
	key   crypto.Signer
}

func readKeyPair(h *host.Reader, path, keyPath string) (p keyPair, err error) {
	var data []byte
	p.certFile, data, err = readPEMFile(h, path)
	if err != nil {
		return p, err
	}
	if len(data) > 0 {
		var hasMore bool
		p.chain, hasMore, p.certFile.fault = certs.ParseChain(data)
		if hasMore {
			p.chain = nil
			p.certFile.fault = errors.New("it also holds something else, such as a key")
		}
	}
	p.keyFile, data, err = readPEMFile(h, keyPath)
	if len(data) > 0 {
		p.key, p.keyFile.fault = certs.ParseKey(data)
	}
	return p, err
}

// own returns the certificate without its chain, or nil.
func (p keyPair) own() *x509.Certificate {
	if p.chain == nil {
		return nil
	}
	return p.chain[0]
}

// checkCertificate says why the certificate's file is not ours to write, if it is not. issuer is nil for a self-signed one.
func (p keyPair) checkCertificate(issuer *certs.Authority) error {
	own := p.own()
	switch {
	case p.certFile.fault != nil:
		return fmt.Errorf("%s cannot be taken for a certificate: %w", p.certFile, p.certFile.fault)
	case own == nil || certs.IsOurs(own) || issuer.HasSigned(own):
		return nil
	case issuer == nil && bytes.Equal(own.RawIssuer, own.RawSubject) && certs.IsKeyOf(p.key, own):
		return nil
	}
	return fmt.Errorf("%s holds a certificate from another issuer, %q", p.certFile, own.Issuer)
}

// checkNewKey says what would be lost with a new key, if anything.
func (p keyPair) checkNewKey(isCA bool) error {
	own := p.own()
	switch {
	case p.keyFile.fault != nil:
		return fmt.Errorf("%s cannot be taken for a key: %w", p.keyFile, p.keyFile.fault)
	case own != nil && own.IsCA && isCA:
		return fmt.Errorf("%s does not hold the key of the CA %q as it is declared, and a new key would void all that the CA has signed", p.keyFile, own.Subject)
	case p.key != nil && (own == nil || !certs.IsOurs(own) || !certs.IsKeyOf(p.key, own)):
		return fmt.Errorf("%s holds an %s key that something else may use", p.keyFile, certs.KeyType(p.key))
	}
	return nil
}

// unlessForced turns a loss into a refusal.
func (c *certificate) unlessForced(loss error, verb string) error {
	if loss == nil || c.Force {
		return nil
	}
	return fmt.Errorf("%w; set force = true to %s it", loss, verb)
}

func (c *certificate) planPair(ctx context.Context, h *host.Reader, have keyPair, request certs.Request) ([]resource.Change, error) {
	foreign := have.checkCertificate(request.Issuer)
	if err := c.unlessForced(foreign, "replace"); err != nil {
		return nil, err
	}
	key := have.key
	// The other issuer's client goes on changing the key that the link leads to.
	isTheirs := foreign != nil && have.keyFile.info.Kind == host.Symlink
	if isTheirs || (key != nil && c.KeyType != "" && c.KeyType != certs.KeyType(key)) {
		key = nil
	}
	old := have.own()
	if foreign != nil {
		old = nil
	}
	var loss error
	switch {
	case old != nil && !c.IsCA && c.isAuthority(old):
		loss = fmt.Errorf("%s holds the CA %q, and without is_ca = true all that it has signed would be void", have.certFile, old.Subject)
	case key == nil:
		loss = have.checkNewKey(c.IsCA)
	case old != nil && old.IsCA && c.IsCA && !certs.IsKeyOf(key, old):
		loss = have.checkNewKey(true)
	}
	if err := c.unlessForced(loss, "replace"); err != nil {
		return nil, err
	}
	var s steps
	s.add(c.planKey(ctx, h, have.keyFile, key != nil))
	why := ""
	if old != nil {
		why = request.WhyRenew(old, key)
	}
	switch {
	case old == nil || why != "":
		s.add(c.planIssue(h, have.certFile, request, old, why))
	case !slices.EqualFunc(have.chain, request.WithChain(old), (*x509.Certificate).Equal):
		e, info, err := c.certificateEntry(h, have.certFile, old)
		if err != nil {
			return nil, err
		}
		e.label = "the chain in " + e.path
		s.add(one(e.file(h, info, host.Bytes(request.WithChain(old).Encode()), nil)))
	}
	return s.result()
}

// isAuthority tells a CA from a self-signed server's certificate, which openssl marks as a CA too.
func (c *certificate) isAuthority(old *x509.Certificate) bool {
	isForServer := len(old.DNSNames)+len(old.IPAddresses) > 0 || slices.Contains(c.Names, old.Subject.CommonName)
	return old.IsCA && (old.KeyUsage&x509.KeyUsageCertSign != 0 || !isForServer)
}

// unknownContent stands for what only an apply can make.
func unknownContent(path string) *host.Content {
	return &host.Content{Size: -1, Open: func() (io.ReadCloser, error) {
		return nil, &fs.PathError{Op: "read", Path: path, Err: host.ErrPending}
	}}
}

func (c *certificate) planKey(ctx context.Context, h *host.Reader, have pemFile, keeps bool) ([]resource.Change, error) {
	e := entry{path: have.path, label: have.path, parents: parentsIf(c.Makedirs), secret: secret{why: "it is a private key"}}
	var err error
	e.attrs, err = c.ownership().lookUp(ctx, h, cmp.Or(c.KeyMode, new(resource.Mode(host.SecretFileMode))))
	if err != nil {
		return nil, err
	}
	if keeps {
		return c.planKeptKey(h, e, have.info)
	}
	keyType := cmp.Or(c.KeyType, certs.DefaultKeyType)
	verb := "make an " + keyType + " key in"
	if have.info.Exists() {
		verb = "make an " + keyType + " key in place of"
	}
	file := resource.FileChange{Kind: host.File, New: unknownContent(e.path)}
	return one(e.change(h, have.info, e.summary(verb, e.attrs.drift(h, host.Info{Kind: host.Absent})), file, func(ctx context.Context, w *host.Writer) error {
		key, err := certs.NewKey(keyType)
		if err != nil {
			return err
		}
		text, err := certs.EncodeKey(key)
		if err != nil {
			return err
		}
		return w.WriteFile(ctx, e.path, host.Put{Content: host.Bytes(text), Attrs: e.attrs.Attrs})
	}))
}

// planKeptKey plans a key's owner and mode. Behind a symlink it may be shared with a group, as Debian's ssl-cert does.
func (c *certificate) planKeptKey(h *host.Reader, e entry, have host.Info) ([]resource.Change, error) {
	if have.Kind != host.Symlink {
		return one(e.adjust(h, have))
	}
	e, have, err := behindLink(h, e)
	if err != nil {
		return nil, err
	}
	if c.KeyMode == nil {
		e.attrs.Mode = new(have.Mode &^ 0o007)
	}
	return one(e.adjust(h, have))
}

func behindLink(h *host.Reader, e entry) (entry, host.Info, error) {
	target, err := h.RealPath(e.path)
	if err != nil {
		return e, host.Info{}, err
	}
	e.path = target
	e.label = target
	info, err := h.Stat(target)
	return e, info, err
}

// certificateEntry returns where the certificate is written. A symlink is followed only to one that trueup has issued.
func (c *certificate) certificateEntry(h *host.Reader, have pemFile, old *x509.Certificate) (entry, host.Info, error) {
	e := entry{path: have.path, label: have.path, parents: parentsIf(c.Makedirs)}
	if old != nil && certs.IsOurs(old) && have.info.Kind == host.Symlink {
		return behindLink(h, e)
	}
	return e, have.info, nil
}

func (c *certificate) planIssue(h *host.Reader, have pemFile, request certs.Request, old *x509.Certificate, why string) ([]resource.Change, error) {
	// A trial with a key that is thrown away finds what the CA may not sign, before anything is changed.
	trial, err := certs.NewKey(certs.DefaultKeyType)
	if err == nil {
		_, err = request.Issue(trial, old)
	}
	if err != nil {
		return nil, err
	}
	e, info, err := c.certificateEntry(h, have, old)
	if err != nil {
		return nil, err
	}
	summary := "issue " + e.path + " for " + cmp.Or(strings.Join(c.Names, ", "), c.CommonName)
	switch {
	case why != "":
		summary += ", since " + why
	case info.Exists():
		summary += ", in place of the " + string(info.Kind) + " that is there"
	}
	return one(e.change(h, info, summary, resource.FileChange{Kind: host.File}, func(ctx context.Context, w *host.Writer) error {
		pair, err := readKeyPair(w.Reader, c.Path, c.KeyPath)
		if err != nil || pair.key == nil {
			return cmp.Or(err, fmt.Errorf("the key %s has changed meanwhile", c.KeyPath))
		}
		cert, err := request.Issue(pair.key, old)
		if err != nil {
			return err
		}
		return w.WriteFile(ctx, e.path, host.Put{Content: host.Bytes(request.WithChain(cert).Encode())})
	}))
}

// planRemoval removes the key first, since only the certificate tells whose that is.
func (c *certificate) planRemoval(h *host.Reader, have keyPair) ([]resource.Change, error) {
	issuer, _ := c.issuer(h) // it may be gone already, and matters only for a certificate that trueup has not issued
	loss := have.checkCertificate(issuer)
	if loss == nil && (have.key != nil || have.keyFile.fault != nil) && (have.own() == nil || !certs.IsKeyOf(have.key, have.own())) {
		loss = fmt.Errorf("%s is not the key of a certificate in %s, so something else may use it", have.keyFile, c.Path)
	}
	if err := c.unlessForced(loss, "remove"); err != nil {
		return nil, err
	}
	var s steps
	for _, file := range []pemFile{have.keyFile, have.certFile} {
		s.add(one(entry{path: file.path, label: file.path}.removal(h, file.info)))
	}
	return s.result()
}
