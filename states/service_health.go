package states

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"trueup/internal/clients/cri"
	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// health is a check that is repeated until it passes. If several kinds are given, all must pass.
type health struct {
	// A command that must exit with 0.
	Command *resource.Program `arg:"command"`
	// A URL that must answer a GET with a status below 400. Redirects and proxies are not followed.
	HTTP string `arg:"http"`
	// The status that `http` must answer with, in place of any below 400.
	Status int `arg:"status"`
	// Accept any certificate from `http`.
	Insecure bool `arg:"insecure" default:"false"`
	// A `host:port`, or a port on 127.0.0.1, that must accept a connection.
	TCP string `arg:"tcp"`
	// The socket of a container runtime, which must answer CRI's Version and Status with `RuntimeReady`.
	CRI string `arg:"cri"`
	// Whether `cri` is a containerd, which must then run on what its config says, have the program of its default handler, and lose no pod in a restart.
	Containerd bool `arg:"containerd" default:"false"`
	// How long to keep trying. It ends early if the unit dies.
	Timeout *time.Duration `arg:"timeout" default:"30s"`
}

func (c *health) validate(known resource.Known) error {
	switch {
	case c == nil:
		return nil
	case c.Command == nil && c.HTTP == "" && c.TCP == "" && c.CRI == "" && !known.IsLate("health"):
		return resource.BadArg("health", "it needs one of command, http, tcp and cri")
	case c.CRI != "" && !strings.HasPrefix(strings.TrimPrefix(c.CRI, "unix://"), "/"):
		return resource.BadArg("health", "cri: it must be the whole path of a socket")
	case c.Containerd && c.CRI == "" && !known.IsLate("health"):
		return resource.BadArg("health", "containerd needs cri")
	case c.Timeout != nil && *c.Timeout == 0: // it has a default, so it is nil only while it is late
		return resource.BadArg("health", "timeout must be more than zero")
	}
	if c.HTTP != "" {
		if err := checkURL(c.HTTP); err != nil {
			return resource.BadArg("health", "http: %v", err)
		}
	}
	if c.TCP != "" {
		if _, err := hostPort(c.TCP); err != nil {
			return resource.BadArg("health", "tcp: %v", err)
		}
	}
	return nil
}

func checkURL(text string) error {
	if u, err := url.Parse(text); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return errors.New("it must be a URL that starts with http:// or https://")
	}
	return nil
}

// hostPort completes a bare port with the loopback address.
func hostPort(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = "127.0.0.1:" + text
	}
	if _, port, err := net.SplitHostPort(text); err != nil || port == "" || strings.Trim(port, "0123456789") != "" {
		return "", errors.New("it must be a port, or host:port")
	}
	return text, nil
}

func (c *health) check(ctx context.Context, h *host.Reader) error {
	if c.TCP != "" {
		address, _ := hostPort(c.TCP) // Validate has checked it
		if err := dialOnce(ctx, "tcp", address); err != nil {
			return err
		}
	}
	if c.HTTP != "" {
		if err := getOnce(ctx, c.HTTP, c.Status, c.Insecure); err != nil {
			return err
		}
	}
	if c.CRI != "" {
		if err := askRuntime(ctx, c.CRI); err != nil {
			return err
		}
	}
	if c.Command != nil {
		_, err := h.Output(ctx, c.Command.In(host.Command{}))
		return err
	}
	return nil
}

// tryTimeout bounds one try, so that a connection that hangs does not use up the whole deadline.
const tryTimeout = 5 * time.Second

func dialOnce(ctx context.Context, network, address string) error {
	conn, err := (&net.Dialer{Timeout: tryTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func askRuntime(ctx context.Context, endpoint string) error {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	runtime, err := cri.Dial(ctx, endpoint)
	if err != nil {
		return err
	}
	return errors.Join(runtime.Ready(ctx), runtime.Close())
}

// getOnce wants the given status, or for 0 any below 400.
func getOnce(ctx context.Context, address string, status int, insecure bool) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	client := http.Client{
		Timeout:       tryTimeout,
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: insecure}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == status || (status == 0 && response.StatusCode < http.StatusBadRequest) {
		return nil
	}
	return fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
}

// Verify waits until the unit is healthy and has stayed up for long enough. That time counts from
// the unit's start, so neighbours share the wait, and a unit that has long been up costs none.
func (s *service) Verify(ctx context.Context, h *host.Reader) error {
	if s.Ensure != running {
		return nil
	}
	client := systemd.For(h)
	since := cmp.Or(s.lastStart.at, time.Now().Add(-time.Minute))
	invocation := s.lastStart.invocation
	parts := &partWatch{service: s, host: h, since: since, invocations: map[string]string{}}
	var u systemd.Unit
	stillUp := func() (err error) {
		u, err = client.Unit(ctx, s.unit())
		if err != nil {
			return err
		}
		invocation = cmp.Or(invocation, u.Invocation)
		if !u.Active() || u.Invocation != invocation {
			return fmt.Errorf("%s did not stay up: %s", u.Name, client.Explain(ctx, u, since))
		}
		return parts.check(ctx, u)
	}
	if err := stillUp(); err != nil {
		return err
	}
	if err := s.awaitNewWorkers(ctx, h, u.Name); err != nil {
		return err
	}
	settled := max(u.ActiveSince, parts.upSince, s.lastStart.uptime) + s.Settle

	if s.Health != nil && s.lastStart.reloaded { // at first, the workers from before the reload may still answer
		if err := host.Sleep(ctx, min(settled-host.Now().Uptime, s.Settle)); err != nil {
			return err
		}
	}
	if s.Health != nil {
		if err := s.awaitHealth(ctx, h, u.Name, since, stillUp); err != nil {
			return err
		}
	}
	if s.checksContainerd() {
		if err := s.verifyContainerd(ctx, h); err != nil {
			return fmt.Errorf("%s is not healthy: %w", u.Name, err)
		}
	}
	wait := settled - host.Now().Uptime
	mustSettle := wait > 0 && (strings.HasSuffix(u.Name, ".service") || parts.upSince > 0)
	if mustSettle {
		if err := host.Sleep(ctx, min(wait, s.Settle)); err != nil {
			return err
		}
	}
	if mustSettle || s.Health != nil {
		if err := stillUp(); err != nil {
			return err
		}
	}
	return parts.forget(ctx)
}

// awaitHealth repeats the health check until it passes, its time is up, or stillUp fails. An error
// shows the unit's journal from since on.
func (s *service) awaitHealth(ctx context.Context, h *host.Reader, unit string, since time.Time, stillUp func() error) error {
	client := systemd.For(h)
	timeout := *s.Health.Timeout
	limited, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("it took too long"))
	defer cancel()
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := s.Health.check(limited, h)
		if err == nil {
			return nil
		}
		if last == nil || limited.Err() == nil { // a try that the deadline cut short says less
			last = err
		}
		if err := stillUp(); err != nil {
			return err
		}
		if errors.Is(last, cri.ErrNotServed) { // waiting will not load the plugin
			return fmt.Errorf("%s is not healthy: %w%s", unit, last, client.Journal(ctx, unit, since))
		}
		if host.Sleep(limited, pause) != nil {
			if ctx.Err() != nil {
				return fmt.Errorf("%w, and %s is not healthy: %w%s", context.Cause(ctx), unit, last, client.Journal(ctx, unit, since))
			}
			return fmt.Errorf("%s is not healthy after %s: %w%s", unit, timeout, last, client.Journal(ctx, unit, since))
		}
	}
}
