package datasource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"trueup/internal/clients/fetch"
	"trueup/internal/compat/yaml11"
	"trueup/internal/host"
	"trueup/internal/lang"
)

// service is a metadata service, with its own rules. All times are in seconds.
type service struct {
	*Machine
	// bases are its addresses. The next one is tried whenever one does not answer.
	bases   []string
	headers map[string]string
	// timeout limits one request, pause is the wait between two, and patience limits all of them together.
	timeout, pause, patience int
	// retryOn are the statuses that are tried again, beside 408, 429 and those from 500 on.
	retryOn []int
	// denied, if set, is called after a 401, which is then tried again.
	denied func(ctx context.Context) error
	// dial, if set, makes the connections.
	dial func(ctx context.Context, network, address string) (net.Conn, error)

	deadline time.Time
}

// errAbsent means that a source does not have a file, as opposed to failing to deliver it.
var errAbsent = errors.New("it is not there")

// refusal is a final answer of a service, other than 404.
type refusal struct {
	address string
	status  int
}

func (r *refusal) Error() string {
	return fmt.Sprintf("%s: %d %s", r.address, r.status, http.StatusText(r.status))
}

// statusOf returns the status with which a service has refused a request, or 0 for any other error.
func statusOf(err error) int {
	if r := (*refusal)(nil); errors.As(err, &r) {
		return r.status
	}
	if errors.Is(err, errAbsent) {
		return http.StatusNotFound
	}
	return 0
}

// configure applies the settings that an image may have for any service.
func (s *service) configure(settings *yaml11.Node) *service {
	if urls := settings.Get("metadata_urls").Strs(); urls != nil {
		s.bases = nil
		for _, url := range urls {
			s.bases = append(s.bases, strings.TrimSuffix(url, "/"))
		}
	}
	if seconds := settings.Get("timeout").Number(0); seconds > 0 {
		s.timeout = seconds
	}
	if seconds := settings.Get("max_wait").Number(0); seconds > 0 {
		s.patience = seconds
	}
	return s
}

// briefly returns a copy of the service with a little patience of its own, for what a boot can do without.
func (s *service) briefly() *service {
	copied := *s
	copied.bases = slices.Clone(s.bases)
	copied.deadline = time.Time{}
	copied.patience = min(s.patience, 20)
	copied.retryOn = nil
	return &copied
}

// reader gets one of a source's files, or errAbsent.
type reader func(path string) ([]byte, error)

// files reads several files of a source. After the first error, which it keeps, it reads no more.
type files struct {
	read reader
	err  error
}

func (f *files) required(path string) (data []byte) {
	if f.err == nil {
		data, f.err = f.read(path)
	}
	return data
}

// optional returns a file's content, or nil if the source does not have it.
func (f *files) optional(path string) []byte {
	if f.err != nil {
		return nil
	}
	data := f.required(path)
	if errors.Is(f.err, errAbsent) {
		f.err = nil
	}
	return data
}

func (f *files) text(path string) string { return strings.TrimSpace(string(f.optional(path))) }

// identity checks an instance id, which must not be empty or a proxy's error page, and returns it trimmed.
func (f *files) identity(id string) string {
	id = strings.TrimSpace(id)
	if f.err == nil && (id == "" || len(id) > 200 || strings.ContainsAny(id, "<\n\x00")) {
		f.err = errors.New("the source has given no instance id")
	}
	return id
}

func decodeJSON[T any](f *files, name string, data []byte) (value T) {
	if f.err == nil && len(data) > 0 {
		if err := json.Unmarshal(data, &value); err != nil {
			f.err = fmt.Errorf("%s: %w", name, err)
		}
	}
	return value
}

func directory(dir string) reader {
	return func(path string) ([]byte, error) {
		data, err := lang.ReadLocal(filepath.Join(dir, path))
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%s: %w", path, errAbsent)
		}
		return data, err
	}
}

func (s *service) reader(ctx context.Context, prefix string) reader {
	return func(path string) ([]byte, error) { return s.ask(ctx, http.MethodGet, prefix+path, "") }
}

// ask tries until the service has given an answer that is final, or its patience is spent.
func (s *service) ask(ctx context.Context, method, path, body string) ([]byte, error) {
	if s.deadline.IsZero() {
		s.deadline = time.Now().Add(time.Duration(s.patience) * s.Second)
	}
	for {
		address := s.Address(s.bases[0]) + path
		data, response, err := s.try(ctx, method, address, body) //nolint:bodyclose // try has closed it
		pause := s.pause
		switch {
		case err != nil:
			s.bases = append(s.bases[1:], s.bases[0])
		case response.StatusCode/100 == 2:
			return data, nil
		case response.StatusCode == http.StatusUnauthorized && s.denied != nil && method == http.MethodGet:
			if err := s.denied(ctx); err != nil {
				return nil, err
			}
			err = errors.New(response.Status)
		case s.isTemporary(response.StatusCode):
			after, _ := strconv.Atoi(response.Header.Get("Retry-After")) // without the header it is 0
			pause = max(pause, min(after, s.patience))
			err = errors.New(response.Status)
		case response.StatusCode == http.StatusNotFound:
			return nil, fmt.Errorf("%s: %w", fetch.Show(address), errAbsent)
		default:
			return nil, &refusal{address: fetch.Show(address), status: response.StatusCode}
		}
		wait := time.Duration(pause) * s.Second
		if time.Now().Add(wait).After(s.deadline) || host.Sleep(ctx, wait) != nil {
			return nil, fmt.Errorf("%s gave no answer within %d s: %w", fetch.Show(address), s.patience, err)
		}
	}
}

func (s *service) isTemporary(status int) bool {
	return status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		slices.Contains(s.retryOn, status)
}

// try makes one request, and returns the body of the response, which it has closed.
func (s *service) try(ctx context.Context, method, address, body string) ([]byte, *http.Response, error) {
	// A test's second is short, and a busy machine must not look like a silent service.
	ctx, cancel := context.WithTimeout(ctx, max(time.Duration(s.timeout)*s.Second, time.Second))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return nil, nil, errors.New("it is not a valid URL")
	}
	for name, value := range s.headers {
		request.Header[name] = []string{value} // some servers mind the spelling
	}
	// This transport uses no proxy. Redirects are not followed with headers, which may hold a token.
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: s.dial}}
	if s.headers != nil {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, nil, errors.Unwrap(err) // without the URL
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(response.Body, lang.MaxFileSize+1))
	if len(data) > lang.MaxFileSize {
		err = fmt.Errorf("its answer is larger than %d MiB", lang.MaxFileSize>>20)
	}
	return data, response, err
}
