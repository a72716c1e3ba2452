package kubeadm

import (
	"strings"
	"testing"
)

func TestEachFormOfAConfigGivesTheSameDocuments(t *testing.T) {
	const want = `"apiVersion": "kubeadm.k8s.io/v1beta4"
"kind": "InitConfiguration"
"skipPhases": ["addon","preflight"]
---
"apiVersion": "kubeadm.k8s.io/v1beta4"
"clusterName": "a: b\n---"
"kind": "ClusterConfiguration"
`
	for _, given := range []string{
		`{"skipPhases": ["addon"], "clusterName": "a: b\n---"}`,
		`[{"kind": "ClusterConfiguration", "clusterName": "a: b\n---"}, {"kind": "InitConfiguration", "skipPhases": ["addon"]}]`,
		`{"InitConfiguration": {"skipPhases": ["addon"]}, "ClusterConfiguration": {"clusterName": "a: b\n---"}}`,
	} {
		config, err := ParseConfig([]byte(given), InitKind)
		if err != nil {
			t.Fatal(err)
		}
		if got := config.text("1.34.3", []string{"preflight"}); got != want {
			t.Errorf("%s gives:\n%s", given, got)
		}
	}
}

func TestTheAPIFollowsKubeadmUnlessItIsGiven(t *testing.T) {
	for _, c := range []struct{ given, release, want string }{
		{`{}`, "1.30.1", "kubeadm.k8s.io/v1beta3"},
		{`{"apiVersion": "kubeadm.k8s.io/v1beta3", "clusterName": "a"}`, "1.34.3", "kubeadm.k8s.io/v1beta3"},
		{`[{"kind": "KubeletConfiguration"}]`, "1.34.3", "kubelet.config.k8s.io/v1beta1"},
	} {
		config, err := ParseConfig([]byte(c.given), InitKind)
		if err != nil {
			t.Fatal(err)
		}
		documents := strings.Split(config.text(c.release, nil), "---\n")
		if last := documents[len(documents)-1]; !strings.Contains(last, c.want) {
			t.Errorf("under %s, %s ends with:\n%s", c.release, c.given, last)
		}
	}
}

func TestStepsOfAnUpgrade(t *testing.T) {
	for to, isRefused := range map[string]bool{"1.9.1": false, "1.9.12": false, "1.10.0": false, "1.11.0": true, "1.8.9": true} {
		if err := CheckStep("1.9.3", to); (err != nil) != isRefused {
			t.Errorf("from 1.9.3 to %s: %v", to, err)
		}
	}
}
