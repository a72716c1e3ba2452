package render

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"trueup/internal/clients/fetch"
	"trueup/internal/compat/jinja"
)

// UnsupportedHTTPArguments are those of http.query that Salt acts on, and a Request does not.
const UnsupportedHTTPArguments = "auth header_file cookies cookie_jar persist_session data_render header_render text_out headers_out decode_out formdata"

// Request is what http.query sends, as a state or as a function.
type Request struct {
	client fetch.Client
	query  fetch.Query
}

// NewRequest reads the arguments of http.query, and the files that they name.
func NewRequest(address string, args *jinja.Dict) Request {
	given := requestArguments{args}
	r := Request{query: fetch.Query{Method: http.MethodGet, URL: address, Body: given.form("data")}}
	if method := given.text("method"); method != "" {
		r.query.Method = strings.ToUpper(method)
	}
	r.query.Insecure = args.Get(jinja.Str("verify_ssl")) == jinja.Bool(false)
	if params := given.form("params"); params != "" && strings.Contains(address, "?") {
		r.query.URL += "&" + params
	} else if params != "" {
		r.query.URL += "?" + params
	}
	if given.text("data_file") != "" {
		r.query.Body = given.file("data_file")
	}
	if given.text("ca_bundle") != "" {
		r.client.CA = given.file("ca_bundle")
	}
	if files := given.texts("cert"); files != nil { // the key may be in a second one
		pair, err := tls.LoadX509KeyPair(files[0], files[len(files)-1])
		if err != nil {
			jinja.Fail("read cert: %v", err)
		}
		r.query.Certificates = []tls.Certificate{pair}
	}
	r.client.Headers = given.headers(r.query.Method)
	return r
}

// Send returns the status and the text of the answer.
func (r Request) Send(ctx context.Context, limit time.Duration) (status int, text string, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return r.client.Ask(ctx, r.query)
}

type requestArguments struct{ *jinja.Dict }

// value returns an argument, or nil if it is missing or empty.
func (a requestArguments) value(name string) jinja.Value {
	if value := a.Get(jinja.Str(name)); value != nil && jinja.Truth(value) {
		return value
	}
	return nil
}

func (a requestArguments) text(name string) string {
	if value := a.value(name); value != nil {
		return jinja.Text(value)
	}
	return ""
}

func (a requestArguments) texts(name string) []string {
	if value := a.value(name); value != nil {
		return jinja.Texts(listOf(value))
	}
	return nil
}

func (a requestArguments) file(name string) string {
	data, err := os.ReadFile(a.text(name))
	if err != nil {
		jinja.Fail("read %s: %v", name, err)
	}
	return string(data)
}

// form returns a text as it is, and a dict as the fields of a form.
func (a requestArguments) form(name string) string {
	fields, isDict := a.value(name).(*jinja.Dict)
	if !isDict {
		return a.text(name)
	}
	values := url.Values{}
	for key, value := range fields.All() {
		values[jinja.Text(key)] = jinja.Texts(listOf(value))
	}
	return values.Encode()
}

func (a requestArguments) headers(method string) map[string]string {
	headers := map[string]string{}
	set := func(name, value string) {
		headers[http.CanonicalHeaderKey(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	if method == http.MethodPost {
		set("Content-Type", "application/x-www-form-urlencoded")
	}
	if agent := a.text("agent"); agent != "" {
		set("User-Agent", agent)
	}
	if login := a.text("username") + ":" + a.text("password"); login != ":" {
		set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
	}
	if own := a.value("header_dict"); own != nil {
		for name, value := range jinja.AsDict(own).All() {
			set(jinja.Text(name), jinja.Text(value))
		}
	}
	for _, line := range a.texts("header_list") {
		name, value, _ := strings.Cut(line, ":")
		set(name, value)
	}
	return headers
}

func (m *Minion) httpFunctions() map[string]jinja.Func {
	return map[string]jinja.Func{"http.query": m.httpQuery}
}

// httpQuery does not fail if the request does, but has `error` in its answer.
func (m *Minion) httpQuery(a jinja.Args) jinja.Value {
	given := requestArguments{(&jinja.Dict{}).Update(a.Named)}
	for name := range strings.FieldsSeq(UnsupportedHTTPArguments + " headers") {
		if given.value(name) != nil {
			m.Refuse(m.Here(), "The argument "+name+" of http.query", "")
			jinja.Fail("%s is not supported", name)
		}
	}
	status, text, err := NewRequest(jinja.Text(a.Need(0, "url")), given.Dict).Send(m.ctx, time.Hour)
	answer := &jinja.Dict{}
	if err != nil {
		return answer.Put("error", jinja.Str(err.Error()))
	}
	answer.Put("body", jinja.Str(text))
	if status >= http.StatusBadRequest && given.Get(jinja.Str("raise_error")) != jinja.Bool(false) {
		return answer.Put("status", jinja.Int(status)).Put("error", jinja.Str(fmt.Sprintf("HTTP %d: %s", status, http.StatusText(status))))
	}
	if given.value("status") != nil {
		answer.Put("status", jinja.Int(status))
	}
	if given.value("text") != nil || given.value("decode") != nil {
		answer.Put("text", jinja.Str(text))
	}
	isData := strings.HasPrefix(strings.TrimSpace(text), "{") || strings.HasPrefix(strings.TrimSpace(text), "[")
	if kind := given.text("decode_type"); given.value("decode") != nil && (isData || kind == "json" || kind == "yaml") {
		answer.Put("dict", Load(text))
	}
	return answer
}
