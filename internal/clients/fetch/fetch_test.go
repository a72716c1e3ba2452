package fetch

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const content = "0123456789"

func TestURLs(t *testing.T) {
	for text, valid := range map[string]bool{
		"https://example.test/a": true, "file:///a": true, "file://localhost/a": true,
		"ftp://example.test/a": false, "https:///a": false, "file://a/b": false, "/a": false,
	} {
		if err := CheckURL(text); (err == nil) != valid {
			t.Errorf("%s gives %v", text, err)
		}
	}
	if got := Show("https://me:secret@example.test/a?token=secret"); got != "https://example.test/a" {
		t.Errorf("the URL is shown as %s", got)
	}
}

// server has a path for each way in which a mirror behaves. It logs each request's path and range.
type server struct {
	mu  sync.Mutex
	log []string
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.log = append(s.log, strings.TrimSpace(r.URL.Path+" "+r.Header.Get("Range")))
	first := len(s.log) == 1
	s.mu.Unlock()

	w.Header().Set("ETag", `"1"`)
	switch path := r.URL.Path; {
	case path == "/missing":
		http.NotFound(w, r)
	case path == "/busy" && first:
		w.WriteHeader(http.StatusServiceUnavailable)
	case path == "/cut" && first:
		w.Header().Set("Content-Length", "10")
		_, _ = io.WriteString(w, content[:4])
	case path == "/page":
		_, _ = io.WriteString(w, "<html>Please sign in</html>")
	case path == "/no-ranges":
		_, _ = io.WriteString(w, content)
	default:
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	}
}

func TestDownloads(t *testing.T) {
	sum, err := Sum("sha256", strings.NewReader(content))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		mirrors  []string
		onDisk   string
		want     Digest
		requests []string
		problem  string
	}{
		"already whole":             {mirrors: []string{"/a"}, onDisk: content, want: sum},
		"resumed":                   {mirrors: []string{"/a"}, onDisk: "012", want: sum, requests: []string{"/a bytes=3-"}},
		"not resumed without a sum": {mirrors: []string{"/a"}, onDisk: "xyz", requests: []string{"/a"}},
		"a wrong start":             {mirrors: []string{"/a"}, onDisk: "xyz", want: sum, requests: []string{"/a bytes=3-", "/a"}},
		"too much on disk":          {mirrors: []string{"/a"}, onDisk: content + "x", want: sum, requests: []string{"/a bytes=11-", "/a"}},
		"a server without ranges":   {mirrors: []string{"/no-ranges"}, onDisk: "012", want: sum, requests: []string{"/no-ranges bytes=3-"}},
		"cut off, resumed by tag":   {mirrors: []string{"/cut"}, requests: []string{"/cut", "/cut bytes=4-"}},
		"cut off, another mirror":   {mirrors: []string{"/cut", "/a"}, requests: []string{"/cut", "/a"}},
		"only the busy one again":   {mirrors: []string{"/busy", "/missing"}, requests: []string{"/busy", "/missing", "/busy"}},
		"missing":                   {mirrors: []string{"/missing"}, requests: []string{"/missing"}, problem: "404 Not Found"},
		"a web page":                {mirrors: []string{"/page"}, requests: []string{"/page"}, problem: "sent a web page"},
		"a wrong sum":               {mirrors: []string{"/page"}, want: sum, requests: []string{"/page"}, problem: "its checksum is"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &server{}
			listening := httptest.NewServer(s)
			defer listening.Close()
			d := Download{Want: c.want, Path: filepath.Join(t.TempDir(), "file")}
			for _, path := range c.mirrors {
				d.URLs = append(d.URLs, listening.URL+path)
			}
			if err := os.WriteFile(d.Path, []byte(c.onDisk), 0o600); err != nil {
				t.Fatal(err)
			}

			err := Client{Retries: 1, Stall: time.Minute}.File(t.Context(), d)
			expect(t, err, c.problem)
			if !slices.Equal(s.log, c.requests) {
				t.Errorf("the requests are %q, want %q", s.log, c.requests)
			}
			want := content
			if c.problem != "" {
				want = ""
			}
			if got, _ := os.ReadFile(d.Path); string(got) != want {
				t.Errorf("the file holds %q, want %q", got, want)
			}
		})
	}
}

// expect checks that err mentions the problem, or is nil if there is to be none.
func expect(t *testing.T, err error, problem string) {
	t.Helper()
	if (err == nil) != (problem == "") || (err != nil && !strings.Contains(err.Error(), problem)) {
		t.Errorf("the error is %v, want %q", err, problem)
	}
}

func TestSilenceEndsARequest(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	_, err := Client{Stall: 20 * time.Millisecond}.Bytes(t.Context(), silent.URL)
	expect(t, err, "nothing came for 20ms")
}

func TestRedirects(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "token:"+r.Header.Get("X-Token"))
	}))
	defer echo.Close()
	plain := httptest.NewServer(http.RedirectHandler(echo.URL, http.StatusFound))
	defer plain.Close()
	secure := httptest.NewTLSServer(http.RedirectHandler(echo.URL, http.StatusFound))
	defer secure.Close()
	client := Client{
		Headers: map[string]string{"X-Token": "secret"},
		CA:      string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})),
		Stall:   time.Minute,
	}

	for address, want := range map[string]string{echo.URL: "token:secret", plain.URL: "token:"} {
		if got, err := client.Bytes(t.Context(), address); string(got) != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
	_, err := client.Bytes(t.Context(), secure.URL)
	expect(t, err, "redirects from https to http")
}
