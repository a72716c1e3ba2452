package cli

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// serve is a script command. It serves ./www on loopback, as $URL and with TLS as $TLS_URL, writes
// its certificate to ./ca.pem, and logs each request to ./requests.
//
// A path may start with a fault: /busy/ answers 503 the first time, /cut/ and /stall/ break off half
// way the first time, /slow/ takes its time, /page/ answers 200 with an error page, and /away/
// redirects to the TLS server.
func serve(ts *testscript.TestScript, _ bool, _ []string) {
	var (
		mu     sync.Mutex
		seen   = map[string]bool{}
		secure *httptest.Server
	)
	www := ts.MkAbs("www")
	log := ts.MkAbs("requests")
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		first := !seen[r.URL.Path]
		seen[r.URL.Path] = true
		if f, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
			_, _ = fmt.Fprintln(f, strings.Join(strings.Fields(r.RequestURI+" "+r.Header.Get("Range")+" "+r.Header.Get("X-Token")), " "))
			_ = f.Close()
		}
		mu.Unlock()

		fault, name := filepath.Split(r.URL.Path)
		data, err := os.ReadFile(filepath.Join(www, name))
		switch {
		case fault == "/page/":
			_, _ = fmt.Fprint(w, "<html>Something went wrong</html>")
		case fault == "/away/":
			http.Redirect(w, r, secure.URL+"/"+name, http.StatusFound)
		case err != nil:
			http.NotFound(w, r)
		case fault == "/busy/" && first:
			w.WriteHeader(http.StatusServiceUnavailable)
		case (fault == "/cut/" || fault == "/stall/") && first:
			w.Header().Set("Content-Length", fmt.Sprint(len(data)))
			_, _ = w.Write(data[:len(data)/2])
			_ = http.NewResponseController(w).Flush()
			if fault == "/stall/" {
				<-r.Context().Done()
			}
		case fault == "/slow/":
			w.Header().Set("Content-Length", fmt.Sprint(len(data)))
			for part := range slices.Chunk(data, len(data)/4) {
				_, _ = w.Write(part)
				time.Sleep(400 * time.Millisecond)
			}
		default:
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
		}
	})
	plain := httptest.NewServer(handler)
	secure = httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog = stdlog.New(io.Discard, "", 0) // one test refuses its certificate
	secure.StartTLS()
	ts.Defer(plain.Close)
	ts.Defer(secure.Close)
	ts.Setenv("URL", plain.URL)
	ts.Setenv("TLS_URL", secure.URL)
	ts.Check(os.WriteFile(ts.MkAbs("ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o644))
}
