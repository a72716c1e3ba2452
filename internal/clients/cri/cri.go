// Package cri talks to a container runtime over Kubernetes' Container Runtime Interface.
//
// The calls that we make have the same fields in all three versions of the API, so v1's messages
// serve for each, and only the name of the service differs.
package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// services are the API's versions, newest first. The oldest has no version in its name.
var services = []struct{ version, name string }{
	{version: "v1", name: "runtime.v1.RuntimeService"},
	{version: "v1alpha2", name: "runtime.v1alpha2.RuntimeService"},
	{version: "v1alpha1", name: "runtime.RuntimeService"},
}

// ErrNotServed means that a server answers on the socket, but not CRI.
var ErrNotServed = errors.New("it does not serve CRI, so that plugin is off or has failed to load")

// Client is a connection to a runtime.
type Client struct {
	// Name and Version are the runtime's, and API the newest version of CRI that it serves.
	Name, Version, API string

	conn    *grpc.ClientConn
	service string
}

// Dial connects to a socket, given as a path or a unix:// URL, and asks the runtime for its version.
func Dial(ctx context.Context, endpoint string) (*Client, error) {
	socket := strings.TrimPrefix(endpoint, "unix://")
	dialSocket := func(ctx context.Context, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", socket)
	}
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithContextDialer(dialSocket))
	if err != nil {
		return nil, err
	}
	client, err := negotiate(ctx, conn)
	if err != nil {
		_ = conn.Close() // it never worked
		return nil, fmt.Errorf("ask %s for its version: %w", socket, err)
	}
	return client, nil
}

// negotiate returns a client of the newest version of the API that the runtime serves.
func negotiate(ctx context.Context, conn *grpc.ClientConn) (*Client, error) {
	for _, service := range services {
		var runtime api.VersionResponse
		err := conn.Invoke(ctx, "/"+service.name+"/Version", &api.VersionRequest{}, &runtime)
		if status.Code(err) == codes.Unimplemented {
			continue
		}
		if err != nil {
			return nil, messageOf(err)
		}
		return &Client{Name: runtime.RuntimeName, Version: runtime.RuntimeVersion, API: service.version, conn: conn, service: service.name}, nil
	}
	return nil, ErrNotServed
}

// messageOf returns an error of gRPC without its code, which tells a user nothing.
func messageOf(err error) error { return errors.New(status.Convert(err).Message()) }

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

// call makes one call. It is generic only so that it can make the answer.
func call[Answer any](ctx context.Context, c *Client, method string, request any) (*Answer, error) {
	answer := new(Answer)
	if err := c.conn.Invoke(ctx, "/"+c.service+"/"+method, request, answer); err != nil {
		return nil, messageOf(err)
	}
	return answer, nil
}

// Served lists the versions of CRI that the runtime answers, newest first.
func (c *Client) Served(ctx context.Context) []string {
	var versions []string
	for _, service := range services {
		if c.conn.Invoke(ctx, "/"+service.name+"/Version", &api.VersionRequest{}, &api.VersionResponse{}) == nil {
			versions = append(versions, service.version)
		}
	}
	return versions
}
