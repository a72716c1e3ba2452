package kubelet

import (
	"fmt"
	"strings"
	"testing"

	"trueup/internal/host"
	"trueup/test/programs"
)

func TestPendingTasks(t *testing.T) {
	const (
		doneNode = `{"metadata": {"labels": {"gvisor": "true"}, "annotations": {"` + SocketAnnotation + `": "/var/run/containerd/containerd.sock"}}}`
		oldNode  = `{"metadata": {"labels": {"old": ""}, "annotations": {"` + SocketAnnotation + `": "/var/run/dockershim.sock"}}}`
		class    = `{"handler": "runsc"}`
	)
	for name, c := range map[string]struct{ node, class, want string }{
		"all done": {doneNode, class, ""},
		"an old node": {
			oldNode, class,
			"kubectl annotate node n1 --overwrite " + SocketAnnotation + "=unix:///run/containerd/containerd.sock\n" +
				"kubectl label node n1 --overwrite gvisor=true old-\n",
		},
		"no class": {
			doneNode, "",
			`echo '{"apiVersion":"node.k8s.io/v1","kind":"RuntimeClass","metadata":{"name":"gvisor"},"handler":"runsc",` +
				`"scheduling":{"nodeSelector":{"gvisor":"true"}}}' | kubectl apply -f -` + "\n",
		},
		"another handler": {
			doneNode, `{"handler": "kata"}`,
			"the cluster's RuntimeClass gvisor has the handler kata, not runsc, and that cannot be changed; delete it first",
		},
		"no node": {"", class, "the cluster of admin.conf has no node n1; if it goes by another name, give that as node_name"},
	} {
		fake := programs.New(t,
			programs.Answer{To: "kubectl get node n1", Stdout: c.node},
			programs.Answer{To: "kubectl get runtimeclass gvisor", Stdout: c.class},
		)
		cluster := Cluster{
			Kubelet:    &Kubelet{Version: "1.30.0", joined: true, host: host.Machine{Programs: fake}.NewReader()},
			Want:       Want{Chain: Chain{Runtime: runtimeAt(DefaultSocket(Containerd))}, Labels: map[string]string{"gvisor": "true"}, RemoveLabels: []string{"old"}},
			Kubeconfig: "admin.conf", Node: "n1", Class: "gvisor", Handler: "runsc",
		}
		tasks, err := cluster.Pending(t.Context())
		var got strings.Builder
		for _, task := range tasks {
			fmt.Fprintln(&got, task)
		}
		if err != nil {
			got.WriteString(err.Error())
		}
		if got.String() != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, &got, c.want)
		}
	}
}
