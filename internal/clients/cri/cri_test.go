package cri

import (
	"errors"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// serve stands in for the runtimes that are too old to be had: it answers under one service's name only.
func serve(t *testing.T, service string, ready bool) string {
	t.Helper()
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		switch method, _ := grpc.MethodFromServerStream(stream); method {
		case "/" + service + "/Version":
			return stream.SendMsg(&api.VersionResponse{RuntimeName: "old", RuntimeVersion: "1.0"})
		case "/" + service + "/Status":
			return stream.SendMsg(&api.StatusResponse{Status: &api.RuntimeStatus{Conditions: []*api.RuntimeCondition{
				{Type: api.NetworkReady}, {Type: api.RuntimeReady, Status: ready, Reason: "Starting", Message: "not yet"},
			}}})
		}
		return status.Error(codes.Unimplemented, "unknown service")
	}))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return socket
}

func TestStepsDownToWhatIsServed(t *testing.T) {
	for version, service := range map[string]string{
		"v1": "runtime.v1.RuntimeService", "v1alpha2": "runtime.v1alpha2.RuntimeService", "v1alpha1": "runtime.RuntimeService",
	} {
		ready := version != "v1"
		client, err := Dial(t.Context(), "unix://"+serve(t, service, ready))
		if err != nil {
			t.Fatal(err)
		}
		if err := client.Ready(t.Context()); client.API != version || (err == nil) != ready || (!ready && !strings.Contains(err.Error(), "Starting: not yet")) {
			t.Errorf("%s: the client speaks %s, and Ready gives %v", version, client.API, err)
		}
		if err := client.Close(); err != nil {
			t.Error(err)
		}
	}
	if _, err := Dial(t.Context(), serve(t, "other", true)); !errors.Is(err, ErrNotServed) {
		t.Errorf("with no CRI, the error is %v", err)
	}
}
