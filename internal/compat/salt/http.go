package salt

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"trueup/internal/clients/fetch"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
)

var httpFunctions = stateFunctions{
	"http.query":                     (*state).httpQuery,
	"http.wait_for_successful_query": (*state).httpQuery,
}

// httpCheck is a request, and what its answer must be.
type httpCheck struct {
	client fetch.Client
	query  fetch.Query
	// These files are read in the state's turn. certificate has the client's, and then its key if that is apart.
	dataFile, caFile string
	certificate      []string

	match                           string
	statuses                        []string
	matchIsPattern, statusIsPattern bool
	// readsErrors means that the text of an answer with an error's status counts too.
	readsErrors bool
	// waitsForMatch means to go on after an answer that is no error, but is not the wanted one.
	waitsForMatch      bool
	patience, interval time.Duration
}

func (s *state) httpQuery() {
	c := s.httpRequest()
	c.match = s.text("match")
	c.matchIsPattern = s.text("match_type") == "pcre"
	c.statuses = s.arg("status").Strs()
	c.statusIsPattern = s.text("status_type") == "pcre"
	c.readsErrors = !s.flag("raise_error", true)
	c.waitsForMatch = s.function != "query"
	c.patience = s.duration("wait_for", 0)
	if c.waitsForMatch {
		c.patience = s.duration("wait_for", 300*time.Second)
	}
	c.interval = s.duration("request_interval", 200*time.Millisecond)
	s.ignore("backend decode decode_type decode_body text headers hide_fields test_url")
	s.refuseIfSet("auth header_file cookies cookie_jar persist_session data_render header_render text_out headers_out decode_out formdata")
	s.act(func() answer {
		switch {
		case s.arg("match") == nil && c.statuses == nil:
			return answer{failed: true, comment: "It needs match or status."}
		case s.turn.IsDry() || s.current.isTrial:
			return answer{isPending: true, comment: "The request would be sent."}
		}
		c.readFiles()
		return c.await(s.Context())
	})
}

// duration reads an argument that is a number of seconds.
func (s *state) duration(name string, otherwise time.Duration) time.Duration {
	if s.text(name) == "" {
		return otherwise
	}
	count, err := strconv.ParseFloat(s.text(name), 64)
	if err != nil {
		s.arg(name).Errorf("It must be a number of seconds.")
	}
	return time.Duration(count * float64(time.Second))
}

func formOf(n *yaml11.Node) string {
	values := url.Values{}
	for _, pair := range n.Entries() {
		values[pair.Key.Text] = pair.Value.Strs()
	}
	return values.Encode()
}

func (s *state) httpRequest() *httpCheck {
	c := &httpCheck{dataFile: s.text("data_file"), caFile: s.text("ca_bundle"), certificate: s.arg("cert").Strs()}
	c.query = fetch.Query{Method: strings.ToUpper(cmp.Or(s.text("method"), "GET")), URL: s.name, Insecure: !s.flag("verify_ssl", true)}
	if params := formOf(s.arg("params")); params != "" && strings.Contains(s.name, "?") {
		c.query.URL += "&" + params
	} else if params != "" {
		c.query.URL += "?" + params
	}
	if data := s.arg("data"); data.Is(yaml11.Map) {
		c.query.Body = formOf(data)
	} else {
		c.query.Body = data.Str()
	}
	c.client.Headers = map[string]string{}
	set := func(name, value string) {
		c.client.Headers[http.CanonicalHeaderKey(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	if c.query.Method == http.MethodPost {
		set("Content-Type", "application/x-www-form-urlencoded")
	}
	if agent := s.text("agent"); agent != "" {
		set("User-Agent", agent)
	}
	if login := s.text("username") + ":" + s.text("password"); login != ":" {
		set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
	}
	for _, pair := range s.arg("header_dict").Entries() {
		set(pair.Key.Text, pair.Value.Str())
	}
	for _, line := range s.arg("header_list").Strs() {
		name, value, _ := strings.Cut(line, ":")
		set(name, value)
	}
	return c
}

func (c *httpCheck) readFiles() {
	if c.dataFile != "" {
		c.query.Body = string(mustRead(c.dataFile))
	}
	if c.caFile != "" {
		c.client.CA = string(mustRead(c.caFile))
	}
	if c.certificate != nil {
		pair, err := tls.LoadX509KeyPair(c.certificate[0], c.certificate[len(c.certificate)-1])
		if err != nil {
			jinja.Fail("read cert: %v", err)
		}
		c.query.Certificates = []tls.Certificate{pair}
	}
}

// await sends the request until the answer will do, or the time is up.
func (c *httpCheck) await(ctx context.Context) answer {
	const longestRequest = time.Hour
	deadline := time.Now().Add(c.patience)
	for {
		limit := longestRequest
		if c.patience > 0 {
			limit = max(time.Until(deadline), 20*time.Second)
		}
		limited, cancel := context.WithTimeout(ctx, limit)
		status, text, err := c.client.Ask(limited, c.query)
		cancel()
		said := answer{failed: true, comment: fmt.Sprint("The request has failed: ", err)}
		if err == nil {
			said = c.judge(status, text)
		}
		isFinal := !said.failed || (!c.waitsForMatch && err == nil && status < http.StatusBadRequest)
		if isFinal || time.Now().After(deadline) {
			return said
		}
		select {
		case <-ctx.Done():
			return said
		case <-time.After(c.interval):
		}
	}
}

func (c *httpCheck) judge(status int, text string) answer {
	if status >= http.StatusBadRequest && !c.readsErrors {
		text = ""
	}
	code := strconv.Itoa(status)
	hasText := strings.Contains(text, c.match)
	if c.matchIsPattern {
		hasText = render.Regexp(c.match, "").MatchString(text)
	}
	hasStatus := c.statuses == nil || slices.ContainsFunc(c.statuses, func(wanted string) bool {
		return wanted == code || (c.statusIsPattern && render.Regexp(wanted, "").MatchString(code))
	})
	switch {
	case !hasStatus:
		return answer{failed: true, comment: "The status is " + code + ", and not " + strings.Join(c.statuses, " or ") + "."}
	case !hasText:
		return answer{failed: true, comment: fmt.Sprintf("The answer, with the status %s, does not match %q.", code, c.match)}
	}
	return answer{comment: "The answer, with the status " + code + ", is as declared."}
}
