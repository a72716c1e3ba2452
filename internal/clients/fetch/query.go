package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// Query is one request whose answer is looked at, and not kept.
type Query struct {
	Method, URL, Body string
	// Insecure accepts any certificate of the server, and Certificates are the client's own.
	Insecure     bool
	Certificates []tls.Certificate
}

// maxAnswer is how many bytes of an answer Ask reads.
const maxAnswer = 16 << 20

// Ask sends a query once, and returns the answer's status and text. Its error does not repeat the URL.
func (c Client) Ask(ctx context.Context, q Query) (status int, text string, err error) {
	request, err := http.NewRequestWithContext(ctx, q.Method, q.URL, strings.NewReader(q.Body))
	if err != nil {
		return 0, "", errors.New("the URL or the method is not valid")
	}
	request.Header.Set("User-Agent", "trueup")
	for name, value := range c.Headers {
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	transport, err := c.transport()
	if err != nil {
		return 0, "", err
	}
	transport.TLSClientConfig.InsecureSkipVerify = q.Insecure
	transport.TLSClientConfig.Certificates = q.Certificates
	response, err := (&http.Client{Transport: transport, CheckRedirect: c.redirect}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return response.StatusCode, string(data), err
}
