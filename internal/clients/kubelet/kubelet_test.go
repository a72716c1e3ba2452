package kubelet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
)

// flagsAfter returns what one file of flags holds once a kubelet of that release is set to want.
func flagsAfter(t *testing.T, release, before string, want Want) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "flags")
	value := before
	for round := range 2 {
		if err := os.WriteFile(path, []byte(systemd.Environment{}.Set("ARGS", value)), 0o600); err != nil {
			t.Fatal(err)
		}
		k := &Kubelet{Version: release, Configured: true, host: host.NewReader()}
		var err error
		k.start, err = expand(k.host, systemd.Command{Args: []string{"$ARGS"}, EnvironmentFiles: []string{path}}, false)
		if err != nil {
			t.Fatal(err)
		}
		k.Chain.Runtime = runtimeAt(k.endpoint(k.flags))
		edits, err := k.Edits(want)
		if err != nil || (round == 1 && edits != nil) {
			t.Fatalf("kubelet %s, round %d: %v, %v", release, round, edits, err)
		}
		for _, edit := range edits {
			if edit.Path == path {
				values, _ := systemd.Environment{Text: *edit.Text}.Parse()
				value = values["ARGS"]
			}
		}
	}
	return value
}

func TestOneOldFileUnderEachKubelet(t *testing.T) {
	const (
		old      = `--container-runtime=docker --network-plugin cni --cni-bin-dir=/x --pod-infra-container-image=pause --max-pods 42 --note="a b"`
		kept     = `--max-pods 42 --note="a b" --container-runtime-endpoint=unix:///run/cri-dockerd.sock`
		podInfra = "--pod-infra-container-image=pause "
	)
	for release, after := range map[string]string{
		"1.23.6": "--container-runtime=remote " + podInfra + kept, "1.24.0": podInfra + kept, "1.27.0": podInfra + kept, "1.35.0": kept,
	} {
		if got := flagsAfter(t, release, old, Want{Chain: Chain{Runtime: Runtime{Name: CRIDockerd, Socket: DefaultSocket(CRIDockerd)}}}); got != after {
			t.Errorf("kubelet %s gets\n%s, not\n%s", release, got, after)
		}
	}
}

func TestFlagsThatStayOrGo(t *testing.T) {
	const endpoint = "--container-runtime-endpoint=/var/run/containerd/containerd.sock"
	labelled := Want{Labels: map[string]string{"g": "1"}}
	unlabelled := Want{RemoveLabels: []string{"g"}}
	for _, c := range []struct {
		release, before, after string
		want                   Want
	}{
		{"1.26.0", "--container-runtime=remote", "--container-runtime=remote", Want{}},
		{"1.27.0", "--container-runtime=remote", "", Want{}},
		{"1.30.0", "--image-service-endpoint=/run/stargz.sock", "--image-service-endpoint=/run/stargz.sock", Want{}},
		{"1.30.0", "--image-service-endpoint=/run/criproxy.sock", "--image-service-endpoint=unix:///run/containerd/containerd.sock", Want{}},
		{"1.30.0", "--node-labels=a=b,g=0", "--node-labels=a=b,g=1", labelled},
		{"1.30.0", "--node-labels=g=1 --node-labels=a=b", "--node-labels=g=1 --node-labels=a=b", labelled},
		{"1.30.0", "--node-labels=g=1 --node-labels=a=b,g=1", "--node-labels=a=b", unlabelled},
		{"1.30.0", "--node-labels=a=b --v 1", `--node-labels=a=b,c=d --v=2 "--x=$y z"`, Want{ExtraArgs: []string{"--node-labels=c=d", "--v=2", "--x=$y z"}}},
	} {
		c.want.Chain.Runtime = Runtime{Name: Containerd, Socket: DefaultSocket(Containerd)}
		if got := flagsAfter(t, c.release, endpoint+" "+c.before, c.want); got != strings.TrimSpace(endpoint+" "+c.after) {
			t.Errorf("kubelet %s with %s gets %s", c.release, c.before, got)
		}
	}
}

func TestPairs(t *testing.T) {
	link := func(text string) *Link {
		name, release, _ := strings.Cut(text, " ")
		if name == "" {
			return nil
		}
		return &Link{Name: name, Version: release, APIs: Serves(name, release)}
	}
	for _, c := range []struct {
		kubelet, proxy, runtime string
		works                   bool
	}{
		{"1.23.17", "", "", true}, {"1.24.0", "", "", false}, {"", "", "", true},
		{"1.22.0", "", "containerd 1.7.0", true}, {"1.22.0", "", "containerd 2.0.0", false}, {"1.23.0", "", "containerd 2.0.0", true},
		{"1.25.0", "", "containerd 1.5.18", true}, {"1.26.0", "", "containerd 1.5.18", false}, {"1.26.0", "", "containerd", true},
		{"1.26.0", "", "cri-dockerd 0.2.6", false}, {"1.22.0", "", "cri-dockerd 0.4.1", true}, {"1.22.0", "", "cri-dockerd 0.3.22", false},
		{"1.9.0", "", "containerd 1.6.0", false}, {"1.9.0", "criproxy 0.14.0", "containerd 1.6.0", true},
		{"1.9.0", "criproxy 0.10.0", "containerd 1.6.0", false}, {"1.10.0", "criproxy 0.14.0", "dockershim 1.9.0", false},
		{"1.25.0", "criproxy 0.14.0", "containerd 1.7.0", true}, {"1.26.0", "criproxy 0.14.0", "containerd 1.7.0", false},
		{"", "criproxy 0.14.0", "containerd 2.0.0", false},
	} {
		if err := Mismatch(c.kubelet, link(c.proxy), link(c.runtime)); (err == nil) != c.works {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestWhereTheFlagsLead(t *testing.T) {
	const endpoint = "--container-runtime-endpoint=unix:///var/run/cri-dockerd.sock"
	for _, c := range []struct{ release, flags, socket string }{
		{"1.23.0", endpoint, ""},
		{"1.23.0", "--container-runtime remote " + endpoint, "/run/cri-dockerd.sock"},
		{"1.23.0", "--container_runtime=remote", "/run/dockershim.sock"},
		{"1.24.0", endpoint, "/run/cri-dockerd.sock"},
		{"1.26.0", "", ""},
		{"1.27.0", "", "/run/containerd/containerd.sock"},
		{"1.27.0", "--network-plugin=cni", ""},
	} {
		k := &Kubelet{Version: c.release}
		if got := k.endpoint(parseArgv(strings.Fields(c.flags))); got != c.socket {
			t.Errorf("kubelet %s with %q uses %q, not %q", c.release, c.flags, got, c.socket)
		}
	}
}

func TestExtraArgs(t *testing.T) {
	for argument, valid := range map[string]bool{
		"--v=2": true, "--note=a b": true, "-v=2": false, "--v 2": false, "--": false, "--v=2\n": false, "--cgroup_driver=systemd": false,
	} {
		if err := CheckExtraArgs([]string{argument}); (err == nil) != valid {
			t.Errorf("%q gives %v", argument, err)
		}
	}
}
