//go:build nodes

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// rollOut is a script that adds simulated nodes up to a number, and then rolls a change over all of them. It prints
// the requests and the seconds of that, the writes while each node is checked twice more, and the controller's peak kB.
const rollOut = `
PATH=$PATH:/lab/bin:/lab/kubectl
export KUBECONFIG=/etc/kubernetes/admin.conf
requests() { kubectl get --raw /metrics | grep -E '^apiserver_request_total.*resource="(node[a-z]*|pods|events|secrets)"' | grep -E "$1" | awk '{ n += $NF } END { print n + 0 }'; }
roll() {
	echo "{apiVersion: trueup.internal/v1alpha1, kind: NodeState, metadata: {name: motd}, spec: {nodeSelector: {}, interval: 10s,
		rollout: {maxUnavailable: 10%, drain: Always}, source: {inline: {main.hcl: 'file \"/etc/$1\" {}'}}}}" | kubectl apply -f -
	kubectl wait --for=condition=Ready nodestate/motd --timeout=20m
}
systemd-run -E KUBECONFIG=$KUBECONFIG /lab/operator/simulated -first $1 -count $(($2 - $1)) >&2
until [ "$(kubectl get nodes -o name | grep -c simulated)" = $2 ]; do sleep 1; done
roll first-$2 >&2
before=$(requests .) began=$(date +%s)
roll second-$2 >&2
echo $(($(requests .) - before)) $(($(date +%s) - began))
sleep 3
before=$(requests 'POST|PUT|PATCH|DELETE')
sleep 20
echo $(($(requests 'POST|PUT|PATCH|DELETE') - before))
awk '/VmHWM/ { print $2 }' /proc/$(systemctl show --value -p MainPID controller)/status`

// BenchmarkOperator rolls a change over 100 simulated nodes and over 1,000, with a real API server and one real agent.
func BenchmarkOperator(b *testing.B) {
	own := ownKit(b, []string{"kube-apiserver", "kubectl", "helm", "operator", "simulated"})
	check(b, os.WriteFile(filepath.Join(own, "roll-out"), []byte(rollOut), 0o644))
	node := bootFleet(b, images()["kubernetes"], fleet{image: images()["sshd"], size: 1}, own)
	run := func(script string, into ...any) {
		b.Helper()
		var errs strings.Builder
		cmd := node.Command("sh", "-ec", "PATH=$PATH:/lab/bin:/lab/kubectl; export KUBECONFIG=/etc/kubernetes/admin.conf; "+script)
		cmd.Stderr = &errs
		out, err := cmd.Output()
		if err == nil {
			_, err = fmt.Sscan(string(out), into...)
		}
		if err != nil {
			b.Fatalf("%v\n%s%s", err, out, &errs)
		}
	}
	run("mkapiserver; mkagent node1")
	var (
		perNode []float64
		first   int
	)
	for _, size := range []int{100, 1000} {
		var requests, seconds, writes, controller int
		run(fmt.Sprint("sh -e /lab/roll-out ", first, " ", size), &requests, &seconds, &writes, &controller)
		perNode = append(perNode, float64(requests)/float64(size))
		b.Logf("%d nodes: %d s, %d requests, %d writes at rest, the controller at most %d MB", size, seconds, requests, writes, controller>>10)
		if writes > 0 || controller > 200<<10 {
			b.Error("a fleet at rest must write nothing, and the controller must stay under 200 MB")
		}
		first = size
	}
	var agent int
	run(`ssh node1 'cat /proc/$(systemctl show --value -p MainPID agent)/status' | awk '/VmRSS/ { print $2 }'`, &agent)
	b.Logf("an idle agent: %d MB", agent>>10)
	if agent > 40<<10 || perNode[1] > 1.5*perNode[0] {
		b.Error("an idle agent must stay under 40 MB, and the requests must grow linearly")
	}
}
