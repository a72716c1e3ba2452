package states

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"trueup/internal/clients/fetch"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// serverAccess is the arguments that say how to reach a server.
type serverAccess struct {
	// Headers for every request. They are not sent on when a server redirects to another host.
	Headers map[string]string `arg:"headers"`
	// The URL of a proxy. Without this, `https_proxy`, `http_proxy` and `no_proxy` apply.
	Proxy string `arg:"proxy"`
	// Certificates to trust besides the system's, as PEM text.
	CA string `arg:"ca"`
	// How often to try again after a temporary failure, such as a 503 or a cut connection.
	Retries int `arg:"retries" default:"3"`
	// How long the server may send nothing.
	StallTimeout time.Duration `arg:"stall_timeout" default:"1m"`
}

// usualAccess is the defaults of those arguments.
var usualAccess = serverAccess{Retries: 3, StallTimeout: time.Minute}

var headerName = lazy.Regexp(`^[\w!#$%&'*+.^|~-]+$`)

func (r serverAccess) validate(known resource.Known) error {
	for name, value := range r.Headers {
		if !headerName().MatchString(name) || plainText("headers", value, "") != nil {
			return resource.BadArg("headers", "%q is not a valid header: a name has no spaces, and a value no newline", name)
		}
	}
	if proxy, err := url.Parse(r.Proxy); r.Proxy != "" && (err != nil || proxy.Host == "") {
		return resource.BadArg("proxy", `it must be a URL, such as "http://proxy:3128"`)
	}
	if r.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(r.CA)) {
		return resource.BadArg("ca", `it must be the PEM text of a certificate; for a file, write file("ca.pem")`)
	}
	if r.StallTimeout == 0 && !known.IsLate("stall_timeout") {
		return resource.BadArg("stall_timeout", "it must be more than zero")
	}
	return nil
}

func (r serverAccess) client(h *host.Reader) fetch.Client {
	return fetch.Client{Host: h, Headers: r.Headers, Proxy: r.Proxy, CA: r.CA, Retries: r.Retries, Stall: r.StallTimeout}
}

// trustNeeds puts a resource that uses TLS after whatever the states do to the system's trust.
func trustNeeds() []resource.Need {
	return append(packageNeed("ca-certificates"), resource.Need{Thing: anyCertificate, Why: "certificate"})
}

// remote is the arguments that name a file on a server, and give its checksum.
type remote struct {
	// An `https:`, `http:` or `file:` URL, or a list of mirrors to try in order.
	URL resource.Strings `arg:"url"`
	// `"sha256:…"`, or the like for `sha512`, `sha384`, `sha224`, `sha1` or `md5`. Or the URL of a list of sums in which
	// the file is named, as coreutils, BSD, OpenSSL or `gpg --print-md` writes one.
	Checksum string `arg:"checksum"`
	// The names to look for in that list, in order, in a line of any layout. If none is there, the list's first sum counts.
	ChecksumNames []string `arg:"checksum_names"`
	// Allow it to have no `checksum`. It is then fetched once for each `url`, and a web page is refused.
	SkipChecksum bool `arg:"skip_checksum" default:"false"`
	// Fetch the list of sums on every run, for a URL whose content moves, such as "latest".
	// Otherwise it is fetched only until the file is in place.
	Recheck bool `arg:"recheck" default:"false"`
	serverAccess
}

func (r *remote) hasSumsURL() bool { return strings.Contains(r.Checksum, "://") }

// validate checks the arguments. mustFetch means that the block is only valid with a URL.
func (r *remote) validate(known resource.Known, mustFetch bool) error {
	errs := []error{
		r.serverAccess.validate(known),
		atMostOne(given{"checksum", r.Checksum != ""}, given{"skip_checksum", r.SkipChecksum}),
	}
	for _, address := range r.URL {
		if err := fetch.CheckURL(address); err != nil {
			errs = append(errs, resource.BadArg("url", "%v", err))
		}
	}
	hasURL := len(r.URL) > 0 || (mustFetch && known.IsLate("url"))
	if err := r.checkChecksum(known, hasURL); err != nil {
		errs = append(errs, resource.BadArg("checksum", "%v", err))
	}
	return errors.Join(errs...)
}

func (r *remote) checkChecksum(known resource.Known, hasURL bool) error {
	switch {
	case known.IsLate("checksum"):
		return nil
	case r.hasSumsURL():
		return fetch.CheckURL(r.Checksum)
	case r.Recheck:
		return errors.New("recheck needs it to be the URL of a list of sums")
	case r.Checksum != "":
		_, err := fetch.ParseDigest(r.Checksum)
		return err
	case hasURL && !r.SkipChecksum && !known.IsLate("skip_checksum"):
		return errors.New("it is required; to trust whatever the server sends, set skip_checksum = true")
	}
	return nil
}

func (r *remote) needs() []resource.Need {
	needs := trustNeeds()
	for _, address := range r.URL {
		if u, err := url.Parse(address); err == nil && u.Scheme == "file" {
			needs = append(needs, resource.Need{Thing: resource.Path.Named(u.Path), Why: "source", Reads: true})
		}
	}
	return needs
}

// wanted returns the checksum, from the list of sums if that is where it is. With skip_checksum there is none.
func (r *remote) wanted(ctx context.Context, h *host.Reader) (fetch.Digest, error) {
	if r.SkipChecksum {
		return fetch.Digest{}, nil
	}
	if !r.hasSumsURL() {
		return fetch.ParseDigest(r.Checksum)
	}
	// It is kept for the run, so that the check after a change costs no second request.
	digest := host.Shared(h, fmt.Sprint(r.URL, r.Checksum, r.ChecksumNames), func() *fetch.Digest { return &fetch.Digest{} })
	lock := host.Shared(h, "sums "+r.Checksum, func() *sync.Mutex { return &sync.Mutex{} })
	lock.Lock()
	defer lock.Unlock()
	if !digest.IsSet() {
		list, err := r.client(h).Bytes(ctx, r.Checksum)
		if err != nil {
			return fetch.Digest{}, err
		}
		if len(r.ChecksumNames) > 0 {
			*digest, err = fetch.FindSumByNames(string(list), r.ChecksumNames)
		} else {
			*digest, err = fetch.FindSum(string(list), r.URL)
		}
		if err != nil {
			return fetch.Digest{}, fmt.Errorf("read %s: %w", fetch.Show(r.Checksum), err)
		}
	}
	return *digest, nil
}

// knownByURL starts the identity of a file whose checksum is not known without a request.
const knownByURL = "url:"

// identity tells one version of the file from another. It makes no request, unless recheck asks for
// one. A URL may hold a token, so only its hash is kept.
func (r *remote) identity(ctx context.Context, h *host.Reader) (string, error) {
	if r.Recheck || (r.Checksum != "" && !r.hasSumsURL()) {
		digest, err := r.wanted(ctx, h)
		return digest.String(), err
	}
	return fmt.Sprintf("%s%x", knownByURL, sha256.Sum256(fmt.Appendln(nil, r.URL, r.Checksum))), nil
}

// fetched is a checked download that waits in the cache.
type fetched struct {
	path    string
	content *host.Content
}

// cachePath is where the file is downloaded to, on behalf of the resource with the given key.
func (r *remote) cachePath(ctx context.Context, w *host.Writer, key string) (string, error) {
	identity, err := r.identity(ctx, w.Reader)
	if err != nil {
		return "", err
	}
	return resource.CachePath(ctx, fmt.Sprintf("%x", sha256.Sum256([]byte(key+"\n"+identity))))
}

func (r *remote) fetch(ctx context.Context, w *host.Writer, key string, mayBeHTML bool) (*fetched, error) {
	path, err := r.cachePath(ctx, w, key)
	if err != nil {
		return nil, err
	}
	want, err := r.wanted(ctx, w.Reader)
	if err != nil {
		return nil, err
	}
	if err := r.client(w.Reader).File(ctx, fetch.Download{URLs: r.URL, Want: want, MayBeHTML: mayBeHTML, Path: path}); err != nil {
		if info, statErr := os.Stat(path); statErr == nil && info.Size() == 0 {
			_ = os.Remove(path) // there is nothing to resume
		}
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	return &fetched{path, &host.Content{Size: info.Size(), Open: func() (io.ReadCloser, error) { return os.Open(path) }}}, nil
}

// discard frees the cache. If that fails, the file goes when it is old.
func (f *fetched) discard() {
	if f != nil {
		_ = os.Remove(f.path)
	}
}

func digestOf(content *host.Content, algorithm string) (fetch.Digest, error) {
	f, err := content.Open()
	if err != nil {
		return fetch.Digest{}, err
	}
	defer f.Close()
	return fetch.Sum(algorithm, f)
}
