// Package docker lists and ends the pods that kubelet's built-in dockershim has put in Docker, which
// nothing else can do once kubelet has stopped. It leaves every other container alone.
package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
)

// DefaultSocket is where Docker listens unless it is told otherwise.
const DefaultSocket = "/run/docker.sock"

// ErrDown means that Docker is not running.
var ErrDown = errors.New("the Docker daemon is not running")

// Client is a connection to the Docker daemon.
type Client struct {
	Info
	http *http.Client
}

// Info is what the daemon says of itself.
type Info struct {
	ServerVersion, CgroupDriver string
	LiveRestoreEnabled          bool
}

// Dial asks the daemon about itself. It never wakes one that systemd would start on demand.
func Dial(ctx context.Context, h *host.Reader, socket string) (*Client, error) {
	unit, err := systemd.For(h).Unit(ctx, "docker.service")
	if err != nil {
		return nil, err
	}
	there, err := h.Exists(socket)
	if err != nil {
		return nil, errors.Join(err, ErrDown)
	}
	if !there || (unit.Exists() && unit.Down()) {
		return nil, ErrDown
	}
	return connect(ctx, socket)
}

// IsStopped reports whether Docker has a unit, which is not up.
func IsStopped(ctx context.Context, h *host.Reader) bool {
	unit, err := systemd.For(h).Unit(ctx, "docker.service")
	return err == nil && unit.Exists() && (unit.Down() || unit.SubState == "auto-restart")
}

// connect returns a client of the daemon at a socket, with its Info.
func connect(ctx context.Context, socket string) (c *Client, err error) {
	c = &Client{http: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", socket)
		},
	}}}
	c.Info, err = get[Info](ctx, c, "/info")
	return c, err
}

// Close is for symmetry with a runtime's client: no connection is kept open.
func (c *Client) Close() error { return nil }

func (c *Client) send(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, body)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("ask Docker: %w", errors.Unwrap(err))
	}
	return response, nil
}

// do makes a request. "Gone already" and "stopped already" are success, with no body.
func (c *Client) do(ctx context.Context, method, path string) ([]byte, error) {
	response, err := c.send(ctx, method, path, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusNotFound && strings.HasPrefix(path, "/containers/") {
		return nil, nil
	}
	if response.StatusCode >= http.StatusBadRequest {
		var problem struct{ Message string }
		_ = json.Unmarshal(body, &problem) // the status alone will do
		return nil, fmt.Errorf("the Docker daemon answered %s: %s", response.Status, problem.Message)
	}
	return body, err
}

// get decodes the answer to a request. For a container that is gone, that is the zero Answer.
func get[Answer any](ctx context.Context, c *Client, path string) (answer Answer, err error) {
	body, err := c.do(ctx, http.MethodGet, path)
	if err != nil || body == nil {
		return answer, err
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}

// CgroupDriver returns the driver that Docker has, or will have when it starts, or "" if it is not installed.
func CgroupDriver(ctx context.Context, h *host.Reader, socket string) (string, error) {
	c, err := Dial(ctx, h, socket)
	switch {
	case err == nil:
		return c.CgroupDriver, nil
	case !errors.Is(err, ErrDown):
		return "", err
	case !h.Has("dockerd"):
		return "", nil
	}
	return configuredDriver(ctx, h)
}

// configuredDriver returns the driver that Docker's file or its flags name, or else its default.
func configuredDriver(ctx context.Context, h *host.Reader) (string, error) {
	config, err := h.ReadFile("/etc/docker/daemon.json")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	command, err := systemd.For(h).Command(ctx, "docker.service")
	if err != nil {
		return "", err
	}
	for _, driver := range []string{"systemd", "cgroupfs"} {
		if strings.Contains(string(config)+strings.Join(command.Args, " "), "native.cgroupdriver="+driver) {
			return driver, nil
		}
	}
	if unified, err := h.Exists("/sys/fs/cgroup/cgroup.controllers"); err != nil || unified {
		return "systemd", err
	}
	return "cgroupfs", nil
}
