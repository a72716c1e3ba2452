package kubeadm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"trueup/internal/clients/kubelet"
	"trueup/internal/host"
)

// Server is the API server, as kubelet reaches it. It takes no kubectl, which a worker need not have.
type Server struct {
	url    string
	client http.Client
}

type kubeconfig struct {
	Clusters []struct{ Cluster map[string]yaml.Node }
	Users    []struct{ User map[string]yaml.Node }
}

// Connect reads kubelet's credentials.
func Connect(h *host.Reader) (*Server, error) {
	data, err := h.ReadFile(KubeletConfig)
	if err != nil {
		return nil, err
	}
	var config kubeconfig
	if yaml.Unmarshal(data, &config) != nil || len(config.Clusters) == 0 || len(config.Users) == 0 {
		return nil, errors.New(KubeletConfig + " names no cluster and no user")
	}
	var errs []error
	read := func(entry map[string]yaml.Node, key string) []byte {
		content, err := base64.StdEncoding.DecodeString(entry[key+"-data"].Value)
		if path := entry[key].Value; path != "" {
			content, err = h.ReadFile(path)
		}
		errs = append(errs, err)
		return content
	}
	cluster := config.Clusters[0].Cluster
	user := config.Users[0].User
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(read(cluster, "certificate-authority"))
	pair, err := tls.X509KeyPair(read(user, "client-certificate"), read(user, "client-key"))
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, fmt.Errorf("read the credentials in %s: %w", KubeletConfig, err)
	}
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}}
	return &Server{url: cluster["server"].Value, client: http.Client{Timeout: 30 * time.Second, Transport: transport}}, nil
}

func (s *Server) do(ctx context.Context, method, path, patch string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(patch))
	if err != nil {
		return nil, err
	}
	if patch != "" {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("ask the API server: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the API server answered %s for %s", response.Status, path)
	}
	return io.ReadAll(response.Body)
}

func get[Answer any](ctx context.Context, s *Server, path string) (answer Answer, _ error) {
	body, err := s.do(ctx, http.MethodGet, path, "")
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

// CheckNode fails unless the server is ready, and has heard from a node's kubelet of the given release.
func (s *Server) CheckNode(ctx context.Context, name, release string) error {
	if _, err := s.do(ctx, http.MethodGet, "/readyz", ""); err != nil {
		return err
	}
	type node struct {
		Status struct {
			NodeInfo struct{ KubeletVersion string }
		}
	}
	answer, err := get[node](ctx, s, "/api/v1/nodes/"+name)
	if has := kubelet.Release(answer.Status.NodeInfo.KubeletVersion); err == nil && has != release {
		return fmt.Errorf("the cluster still has kubelet %s for %s", has, name)
	}
	return err
}

// Release returns that of the API server that answers.
func (s *Server) Release(ctx context.Context) (string, error) {
	answer, err := get[struct{ GitVersion string }](ctx, s, "/version")
	return kubelet.Release(answer.GitVersion), err
}

// ClusterRelease returns the release that kubeadm has last brought the cluster to.
func (s *Server) ClusterRelease(ctx context.Context) (string, error) {
	answer, err := get[struct{ Data map[string]string }](ctx, s, "/api/v1/namespaces/kube-system/configmaps/kubeadm-config")
	if err != nil {
		return "", err
	}
	var cluster struct {
		Release string `yaml:"kubernetesVersion"`
	}
	err = yaml.Unmarshal([]byte(answer.Data[ClusterKind]), &cluster)
	return kubelet.Release(cluster.Release), err
}

// NoteSocket records a node's runtime, as the last step of a join does before 1.34.
func (s *Server) NoteSocket(ctx context.Context, node, endpoint string) error {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, kubelet.SocketAnnotation, endpoint)
	_, err := s.do(ctx, http.MethodPatch, "/api/v1/nodes/"+node, patch)
	return err
}
