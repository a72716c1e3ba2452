// Package fetch gets files from HTTP(S) and file: URLs, with mirrors, retries, resuming and checksums.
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
	"path/filepath"
	"strings"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
)

const (
	maxRedirects = 10
	// maxSmall bounds what is read into memory: keys, and lists of sums.
	maxSmall = 8 << 20
	// progressEvery is how often a download tells how far it is.
	progressEvery = 200 * time.Millisecond
)

// systemBundles are read for every download. Go reads them once, and would miss a CA that this run installs.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}

// Client says how to reach servers.
type Client struct {
	Host    *host.Reader
	Headers map[string]string
	// Proxy overrides the environment's.
	Proxy string
	// CA is PEM certificates to trust besides the system's.
	CA string
	// Retries is how often a passing failure is tried again, and Stall how long silence may last.
	Retries int
	Stall   time.Duration
}

// CheckURL refuses what cannot be fetched.
func CheckURL(text string) error {
	u, err := url.Parse(text)
	switch {
	case err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "":
		return nil
	case err == nil && u.Scheme == "file" && (u.Host == "" || u.Host == "localhost") && filepath.IsAbs(u.Path):
		return nil
	}
	return errors.New("a URL starts with https://, http:// or file:///")
}

// Show returns a URL without its password and query, which often carry a token.
func Show(text string) string {
	u, err := url.Parse(text)
	if err != nil {
		return "an invalid URL"
	}
	u.User = nil
	u.RawQuery = ""
	return u.String()
}

// final is a failure that trying again would not cure.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// Unreachable is the failure of every URL.
type Unreachable struct{ error }

func (u Unreachable) Unwrap() error { return u.error }

// retry calls try for each URL in turn until one works, and goes round again for those whose failure may pass.
func (c Client) retry(ctx context.Context, urls []string, try func(address string) error) error {
	errs := make([]error, len(urls))
	for round, pause := 0, 250*time.Millisecond; ; round, pause = round+1, min(2*pause, 8*time.Second) {
		hope := false
		for i, address := range urls {
			if _, over := errors.AsType[final](errs[i]); over {
				continue
			}
			err := try(address)
			if err == nil || ctx.Err() != nil {
				return errors.Join(context.Cause(ctx), err)
			}
			errs[i] = fmt.Errorf("fetch %s: %w", Show(address), err)
			_, over := errors.AsType[final](err)
			hope = hope || !over
		}
		if !hope || round >= c.Retries {
			return Unreachable{errors.Join(errs...)}
		}
		event.Note(ctx, fmt.Sprintf("trying again in %s: %v", pause, errors.Join(errs...)))
		if err := host.Wait(ctx, pause); err != nil {
			return err
		}
	}
}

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

	ctx, cancel := context.WithCancelCause(ctx)
	silence := time.AfterFunc(c.Stall, func() { cancel(fmt.Errorf("nothing came for %s", c.Stall)) })
	response, err := c.get(ctx, address, offset, validator) //nolint:bodyclose // by body.close
	b := &body{close: func() {
		silence.Stop()
		if response != nil {
			_ = response.Body.Close()
		}
		cancel(nil)
	}}
	if err == nil {
		err = b.accept(response, offset)
	}
	if err != nil {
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

func (b *body) accept(response *http.Response, offset int64) error {
	switch code := response.StatusCode; {
	case code == http.StatusPartialContent && strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)):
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
	if b.validator == "" || strings.HasPrefix(b.validator, "W/") {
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
	// Without DisableCompression, a .tar.gz that is served as "Content-Encoding: gzip" would arrive unpacked.
	t := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableCompression: true, DisableKeepAlives: true}
	if c.Proxy != "" {
		proxy, err := url.Parse(c.Proxy)
		if err != nil {
			return nil, errors.New("the proxy is not a valid URL")
		}
		t.Proxy = http.ProxyURL(proxy)
	}
	return t, nil
}

// Bytes returns a small file.
func (c Client) Bytes(ctx context.Context, address string) (data []byte, err error) {
	err = c.retry(ctx, []string{address}, func(address string) error {
		b, err := c.open(ctx, address, 0, "")
		if err != nil {
			return err
		}
		defer b.close()
		data, err = io.ReadAll(io.LimitReader(b, maxSmall+1))
		if len(data) > maxSmall {
			return final{fmt.Errorf("it is larger than %d MiB", maxSmall>>20)}
		}
		return err
	})
	return data, err
}
