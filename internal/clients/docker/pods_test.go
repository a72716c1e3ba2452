package docker

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"trueup/internal/clients/cri"
)

// daemon stands in for Docker. It answers a GET from its pages, and records every other request.
type daemon struct {
	pages map[string]string
	// refused is a request that fails.
	refused string

	mu      sync.Mutex
	changes []string
}

func (d *daemon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	request := r.Method + " " + r.RequestURI
	page, found := d.pages[r.URL.Path]
	switch {
	case request == d.refused:
		http.Error(w, `{"message": "it is busy"}`, http.StatusConflict)
	case r.Method != http.MethodGet:
		d.changes = append(d.changes, request)
	case r.URL.Path == "/info":
		_, _ = io.WriteString(w, `{"ServerVersion": "20.10.24", "CgroupDriver": "systemd"}`)
	case found:
		_, _ = io.WriteString(w, page)
	default:
		http.NotFound(w, r)
	}
}

func (d *daemon) serve(t *testing.T) Pods {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: d}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	client, err := connect(t.Context(), socket)
	if err != nil {
		t.Fatal(err)
	}
	return Pods{Client: client, Checkpoints: t.TempDir()}
}

const containers = `[
{"Id": "c1", "Names": ["/k8s_etcd_etcd"], "State": "paused", "Labels": {
  "io.kubernetes.docker.type": "container", "io.kubernetes.sandbox.id": "s1",
  "io.kubernetes.pod.namespace": "kube-system", "io.kubernetes.pod.name": "etcd",
  "annotation.io.kubernetes.pod.terminationGracePeriod": "7200"}},
{"Id": "s1", "Names": ["/k8s_POD_etcd"], "State": "running", "Labels": {
  "io.kubernetes.docker.type": "podsandbox", "annotation.kubernetes.io/config.source": "file"}},
{"Id": "c2", "Names": ["/k8s_web_web"], "State": "exited", "Labels": {
  "io.kubernetes.docker.type": "container", "io.kubernetes.sandbox.id": "gone",
  "io.kubernetes.pod.namespace": "default", "io.kubernetes.pod.name": "web"}},
{"Id": "x1", "Names": ["/made-from-a-pod"], "State": "running", "Labels": {"io.kubernetes.docker.type": "container"}},
{"Id": "x2", "Names": ["/k8s_by_name_only"], "State": "running"}
]`

func TestPodsAreToldFromOtherContainers(t *testing.T) {
	pods := (&daemon{pages: map[string]string{"/containers/json": containers}}).serve(t)
	want := []cri.Sandbox{
		{
			ID: "s1", Namespace: "kube-system", Name: "etcd", Static: true, Ready: true,
			Containers: []cri.Container{{ID: "c1", Running: true, Grace: 5 * time.Minute}},
		},
		{ID: "gone", Namespace: "default", Name: "web", Containers: []cri.Container{{ID: "c2", Grace: 30 * time.Second}}},
	}
	if got, err := pods.Sandboxes(t.Context()); !reflect.DeepEqual(got, want) {
		t.Errorf("the sandboxes are %+v, %v", got, err)
	}
	if got, err := pods.OtherContainers(t.Context()); !slices.Equal(got, []string{"made-from-a-pod", "k8s_by_name_only"}) {
		t.Errorf("the other containers are %q, %v", got, err)
	}
}

func webPod() cri.Sandbox {
	return cri.Sandbox{
		ID: "s1", Namespace: "default", Name: "web",
		Containers: []cri.Container{{ID: "c1", Running: true, Grace: 5 * time.Second}, {ID: "c2"}},
	}
}

func TestEndingAPodLeavesNothing(t *testing.T) {
	logLink := filepath.Join(t.TempDir(), "0.log")
	d := &daemon{pages: map[string]string{"/containers/c1/json": `{"Config": {"Labels": {"` + logLabel + `": "` + logLink + `"}}}`}}
	pods := d.serve(t)
	checkpoint := filepath.Join(pods.Checkpoints, "s1")
	if err := os.WriteFile(checkpoint, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("containers/c1/c1-json.log", logLink); err != nil {
		t.Fatal(err)
	}

	if err := pods.End(t.Context(), webPod()); err != nil {
		t.Fatal(err)
	}
	want := []string{
		"POST /containers/c1/stop?t=5",
		"DELETE /containers/c1?force=1&v=1", "DELETE /containers/c2?force=1&v=1", "DELETE /containers/s1?force=1&v=1",
	}
	if !slices.Equal(d.changes, want) {
		t.Errorf("the requests are %q", d.changes)
	}
	for _, path := range []string{logLink, checkpoint} {
		if _, err := os.Lstat(path); err == nil {
			t.Errorf("%s is left", path)
		}
	}
}

func TestAPodThatWillNotStopIsNotRemoved(t *testing.T) {
	d := &daemon{refused: "POST /containers/c1/stop?t=5"}
	err := d.serve(t).End(t.Context(), webPod())
	if err == nil || !strings.HasSuffix(err.Error(), "default/web: the Docker daemon answered 409 Conflict: it is busy") || d.changes != nil {
		t.Errorf("the error is %v, after %q", err, d.changes)
	}
}
