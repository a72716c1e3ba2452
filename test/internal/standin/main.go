// Command standin replaces programs that the tests cannot get. The name that it is started by decides
// which. It accepts their documented flags and no others, and forwards CRI calls to a real runtime:
//
//	criproxy      to the first socket of -connect; like the real one, it has no CRI v1
//	cri-dockerd   to the socket that /etc/standin/upstream names
//	kubelet       likewise for its dockershim. It runs no pods, and is for tests that need many moves.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"trueup/internal/clients/cri"
)

func main() {
	switch name := filepath.Base(os.Args[0]); name {
	case "criproxy":
		log.Fatal(criproxy())
	case "cri-dockerd":
		log.Fatal(criDockerd())
	default:
		log.Fatal(kubelet(name))
	}
}

func setting(name string) string {
	text, err := os.ReadFile("/etc/standin/" + name)
	if err != nil {
		log.Fatal(err)
	}
	return strings.TrimSpace(string(text))
}

// accept declares flags that take a value and have no effect.
func accept(names ...string) {
	for _, name := range names {
		flag.String(name, "", "")
	}
}

func criproxy() error {
	listen := flag.String("listen", "/run/criproxy.sock", "")
	connect := flag.String("connect", "/var/run/dockershim.sock", "")
	flag.Int("streamPort", 11250, "")
	flag.Int("v", 0, "")
	flag.Bool("logtostderr", false, "")
	flag.Bool("alsologtostderr", false, "")
	accept("streamUrl", "apiserver")
	flag.Parse()
	entries := strings.Split(*connect, ",")
	for i, entry := range entries {
		id, path, hasID := strings.Cut(entry, ":")
		if hasID != (i > 0) || id == "unix" || strings.Contains(path, ":") || flag.NArg() > 0 {
			return fmt.Errorf("bad entry %q in -connect", entry)
		}
	}
	return forward(listenAt(*listen), entries[0], "/runtime.v1.")
}

func criDockerd() error {
	endpoint := flag.String("container-runtime-endpoint", "unix:///var/run/cri-dockerd.sock", "")
	version := flag.Bool("version", false, "")
	flag.Bool("ipv6-dual-stack", false, "")
	accept("network-plugin", "cni-bin-dir", "cni-conf-dir", "cni-cache-dir", "pod-infra-container-image", "docker-endpoint",
		"cri-dockerd-root-directory", "streaming-bind-addr", "pod-cidr", "runtime-cgroups", "runtime-request-timeout",
		"image-pull-progress-deadline", "network-plugin-mtu", "hairpin-mode", "log-level")
	flag.Parse()
	if *version {
		fmt.Println("cri-dockerd 0.3.21 (stand-in)")
		os.Exit(0)
	}
	if *endpoint != "fd://" {
		return forward(listenAt(*endpoint), setting("upstream"), "none")
	}
	listeners, err := activation.Listeners()
	if err != nil || len(listeners) != 1 {
		return errors.Join(err, errors.New("systemd passed no socket"))
	}
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		return err
	}
	return forward(listeners[0], setting("upstream"), "none")
}

// kubelet acts as a kubelet of the version that is written in /etc/standin/NAME.
func kubelet(name string) error {
	value := func(flag string) (found string) {
		for _, argument := range os.Args {
			if rest, ok := strings.CutPrefix(argument, "--"+flag+"="); ok {
				found = rest
			}
		}
		return found
	}
	switch {
	case slices.Contains(os.Args, "--version"):
		fmt.Println("Kubernetes v" + setting(name))
		os.Exit(0)
	case slices.Contains(os.Args, "--experimental-dockershim"):
		return forward(listenAt(value("container-runtime-endpoint")), setting("upstream"), "/runtime.v1.")
	case value("container-runtime-endpoint") == "":
		listener := listenAt("/var/run/dockershim.sock")
		go func() { log.Fatal(forward(listener, setting("upstream"), "/runtime.v1.")) }()
	default:
		if _, err := cri.Dial(context.Background(), value("container-runtime-endpoint")); err != nil {
			return err
		}
	}
	return http.ListenAndServe("127.0.0.1:10248", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
}

func listenAt(endpoint string) net.Listener {
	path := strings.TrimPrefix(endpoint, "unix://")
	_ = os.Remove(path) // The real programs also remove it, even if another process listens on it.
	listener, err := net.Listen("unix", path)
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

// forward passes each call on, unless its name starts with refused. It needs no message types, since
// an Empty keeps every field that it reads as an unknown one.
func forward(listener net.Listener, socket, refused string) error {
	return grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		if strings.HasPrefix(method, refused) {
			return status.Error(codes.Unimplemented, "unknown service")
		}
		conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		var request, answer emptypb.Empty
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		if err := conn.Invoke(stream.Context(), method, &request, &answer); err != nil {
			return err
		}
		return stream.SendMsg(&answer)
	})).Serve(listener)
}
