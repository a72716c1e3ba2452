package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// systemBundles are read for every download. Go reads them once, and would miss a CA that this run installs.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}

// body is an answer that is being read.
type body struct {
	io.Reader
	close func()
	// offset is where in the file it starts, and total the file's size or 0.
	offset, total int64
	// validator identifies this version of the file, for resuming it.
	validator string
	isHTML    bool
}

// open asks for a file from offset on. The server may send all of it instead.
func (c Client) open(ctx context.Context, address string, offset int64, validator string) (*body, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, final{errors.New("it is not a valid URL")}
	}
	if u.Scheme == "file" {
		f, err := os.Open(u.Path)
		if err != nil {
			return nil, final{err}
		}
		return &body{Reader: f, close: func() { _ = f.Close() }}, nil
	}
	return c.openHTTP(ctx, address, offset, validator)
}

// openHTTP is open for a server. The request is cancelled whenever nothing comes for c.Stall.
func (c Client) openHTTP(ctx context.Context, address string, offset int64, validator string) (*body, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	silence := time.AfterFunc(c.Stall, func() { cancel(fmt.Errorf("nothing came for %s", c.Stall)) })
	response, err := c.get(ctx, address, offset, validator) //nolint:bodyclose // by body.close
	if err != nil {
		silence.Stop()
		cancel(nil)
		return nil, err
	}
	b := &body{close: func() {
		silence.Stop()
		_ = response.Body.Close()
		cancel(nil)
	}}
	if err := b.accept(response, offset); err != nil {
		b.close()
		return nil, err
	}
	b.Reader = readerFunc(func(p []byte) (int, error) {
		silence.Reset(c.Stall)
		return response.Body.Read(p)
	})
	return b, nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// errCannotResume means that the part which we have is of no use.
var errCannotResume = errors.New("the server cannot send the rest")

// accept checks a response to a request from offset on, and takes what its headers say of the file.
func (b *body) accept(response *http.Response, offset int64) error {
	startsAtOffset := strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset))
	switch code := response.StatusCode; {
	case code == http.StatusPartialContent && startsAtOffset:
		b.offset = offset
	case offset > 0 && (code == http.StatusPartialContent || code == http.StatusRequestedRangeNotSatisfiable):
		return errCannotResume
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return errors.New("the server answered " + response.Status)
	case code != http.StatusOK:
		return final{errors.New("the server answered " + response.Status)}
	}
	if response.ContentLength >= 0 {
		b.total = b.offset + response.ContentLength
	}
	b.validator = response.Header.Get("ETag")
	if b.validator == "" || strings.HasPrefix(b.validator, "W/") { // If-Range takes no weak tag
		b.validator = response.Header.Get("Last-Modified")
	}
	b.isHTML = strings.HasPrefix(response.Header.Get("Content-Type"), "text/html")
	return nil
}

func (c Client) get(ctx context.Context, address string, offset int64, validator string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, final{err}
	}
	request.Header.Set("User-Agent", "trueup")
	for name, value := range c.Headers {
		request.Header.Set(name, value)
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
		if validator != "" {
			request.Header.Set("If-Range", validator)
		}
	}
	transport, err := c.transport()
	if err != nil {
		return nil, final{err}
	}
	response, err := (&http.Client{Transport: transport, CheckRedirect: c.redirect}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // the rest repeats the URL, with its query
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = final{err}
	}
	return response, err
}

// redirect refuses a redirect that is not safe, and keeps the headers from any other host.
func (c Client) redirect(next *http.Request, earlier []*http.Request) error {
	switch first := earlier[0].URL; {
	case len(earlier) > maxRedirects:
		return final{errors.New("there are too many redirects")}
	case first.Scheme == "https" && next.URL.Scheme != "https":
		return final{errors.New("the server redirects from https to " + next.URL.Scheme)}
	case next.URL.Host != first.Host: // headers are mostly credentials
		for name := range c.Headers {
			next.Header.Del(name)
		}
		next.Header.Del("Referer")
	}
	return nil
}

func (c Client) transport() (*http.Transport, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, bundle := range systemBundles {
		pem, _ := os.ReadFile(bundle) // each distribution has one of them
		roots.AppendCertsFromPEM(pem)
	}
	roots.AppendCertsFromPEM([]byte(c.CA))
	t := &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		DisableKeepAlives: true,
		// Without DisableCompression, a .tar.gz that is served as "Content-Encoding: gzip" would arrive unpacked.
		DisableCompression: true,
	}
	if c.Proxy != "" {
		proxy, err := url.Parse(c.Proxy)
		if err != nil {
			return nil, errors.New("the proxy is not a valid URL")
		}
		t.Proxy = http.ProxyURL(proxy)
	}
	return t, nil
}
