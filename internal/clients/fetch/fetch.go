// Package fetch gets files from HTTP(S) and file: URLs, with mirrors, retries, resuming and checksums.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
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
	// The pause between rounds of tries doubles from firstPause up to maxPause.
	firstPause = 250 * time.Millisecond
	maxPause   = 8 * time.Second
)

// Client says how to reach servers.
type Client struct {
	Host    *host.Reader
	Headers map[string]string
	// Proxy overrides the environment's.
	Proxy string
	// CA is PEM certificates to trust besides the system's.
	CA string
	// Retries is how often a temporary failure is tried again.
	Retries int
	// Stall is how long a server may send nothing.
	Stall time.Duration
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

func isFinal(err error) bool {
	_, is := errors.AsType[final](err)
	return is
}

// Unreachable is the failure of every URL.
type Unreachable struct{ error }

func (u Unreachable) Unwrap() error { return u.error }

// retry calls try for each URL in turn until one works, and goes round again for those whose failure
// may be temporary.
func (c Client) retry(ctx context.Context, urls []string, try func(address string) error) error {
	errs := make([]error, len(urls))
	pause := firstPause
	for round := 0; ; round++ {
		worthRetrying := false
		for i, address := range urls {
			if isFinal(errs[i]) {
				continue
			}
			err := try(address)
			if ctx.Err() != nil {
				return errors.Join(context.Cause(ctx), err)
			}
			if err == nil {
				return nil
			}
			errs[i] = fmt.Errorf("fetch %s: %w", Show(address), err)
			if !isFinal(err) {
				worthRetrying = true
			}
		}
		if !worthRetrying || round >= c.Retries {
			return Unreachable{errors.Join(errs...)}
		}
		event.Note(ctx, fmt.Sprintf("trying again in %s: %v", pause, errors.Join(errs...)))
		if err := host.Wait(ctx, pause); err != nil {
			return err
		}
		pause = min(2*pause, maxPause)
	}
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

// Has reports whether a server starts to send a file. It asks once.
func (c Client) Has(ctx context.Context, address string) bool {
	b, err := c.open(ctx, address, 0, "")
	if err == nil {
		b.close()
	}
	return err == nil
}
