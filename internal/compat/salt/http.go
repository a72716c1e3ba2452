package salt

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
)

var httpFunctions = stateFunctions{
	"http.query":                     (*state).httpQuery,
	"http.wait_for_successful_query": (*state).httpQuery,
}

// httpCheck is what the answer to a request must be.
type httpCheck struct {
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
	args := &jinja.Dict{}
	for name := range strings.FieldsSeq("method params data data_file header_dict header_list username password agent verify_ssl ca_bundle cert") {
		args.Put(name, jinja.FromYAML(s.arg(name).Take(), true))
	}
	c := &httpCheck{}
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
	s.refuseIfSet(render.UnsupportedHTTPArguments)
	s.act(func() answer {
		switch {
		case s.arg("match") == nil && c.statuses == nil:
			return answer{failed: true, comment: "It needs match or status."}
		case s.turn.IsDry() || s.current.isTrial:
			return answer{isPending: true, comment: "The request would be sent."}
		}
		return c.await(s.Context(), render.NewRequest(s.name, args))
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

// await sends the request until the answer will do, or the time is up.
func (c *httpCheck) await(ctx context.Context, request render.Request) answer {
	const longestRequest = time.Hour
	deadline := time.Now().Add(c.patience)
	for {
		limit := longestRequest
		if c.patience > 0 {
			limit = max(time.Until(deadline), 20*time.Second)
		}
		status, text, err := request.Send(ctx, limit)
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
