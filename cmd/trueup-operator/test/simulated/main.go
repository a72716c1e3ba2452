// Command simulated makes many nodes, and runs the real agent for each on a machine that only remembers what it has applied.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/agent"
	"trueup/cmd/trueup-operator/internal/report"
)

type machine struct {
	cluster *agent.Cluster
	// applied has the revision of each state.
	applied map[string]string
	fetched map[api.Subject]bool
}

func (*machine) Recipient() string { return "" }

func (*machine) Unfinished() *agent.Job { return nil }

func (*machine) Forget([]api.Subject) error { return nil }

func (m *machine) Run(ctx context.Context, job agent.Job) (*report.Document, error) {
	if !m.fetched[job.Subject] {
		if err := m.cluster.Download(ctx, job.Subject, io.Discard); err != nil {
			return nil, err
		}
		m.fetched[job.Subject] = true
	}
	command := "plan"
	status := "changed"
	if m.applied[job.State] == job.Revision {
		status = "ok"
	}
	if job.Turn != "" {
		command = "apply"
		m.applied[job.State] = job.Revision
	}
	const printed = `{"command": %q, "success": true, "resources": [{"address": "file.motd", "status": %q, "changes": [{"summary": "update", "diff": "%1000s"}]}]}`
	doc := &report.Document{}
	return doc, json.Unmarshal(fmt.Appendf(nil, printed, command, status, "+"), doc)
}

func main() {
	first := flag.Int("first", 0, "the number of the first node")
	count := flag.Int("count", 0, "how many there are")
	flag.Parse()
	slog.SetLogLoggerLevel(slog.LevelError)
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	config.QPS = -1
	nodes := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes()
	ctx := context.Background()
	for i := range *count {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("simulated-", *first+i)}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		for image := range 50 { // a kubelet lists as many
			node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("registry.example.com/app@sha256:%064d", image)}})
		}
		if _, err := nodes.Create(ctx, node, metav1.CreateOptions{}); err != nil {
			log.Fatal(err)
		}
		cluster, err := agent.NewCluster(config, node.Name)
		if err != nil {
			log.Fatal(err)
		}
		own := &machine{cluster: cluster, applied: map[string]string{}, fetched: map[api.Subject]bool{}}
		go (&agent.Agent{Cluster: cluster, Machine: own}).Run(ctx)
	}
	select {}
}
