package containerd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/cri"
	"trueup/internal/clients/systemd"
)

// podNamespace is containerd's namespace for all that comes through CRI.
const podNamespace = "k8s.io"

// processes returns the first process of each container that runs under a daemon with these settings,
// by the container's id. The namespace may be "*".
func (s Settings) processes(namespace string) map[string]string {
	found := map[string]string{}
	paths, _ := filepath.Glob(filepath.Join(cmp.Or(s.Get(State), defaultState), "io.containerd.runtime.v*", namespace, "*", "init.pid"))
	for _, path := range paths {
		text, _ := os.ReadFile(path) // the container may just have gone
		if pid := strings.TrimSpace(string(text)); isAlive(pid) {
			found[filepath.Base(filepath.Dir(path))] = pid
		}
	}
	return found
}

func isAlive(pid string) bool {
	_, err := os.Stat("/proc/" + pid)
	return pid != "" && err == nil
}

// Tasks counts the containers that run under a daemon with these settings: in a namespace, or with "*" in all.
func (s Settings) Tasks(namespace string) int { return len(s.processes(namespace)) }

// Pods are those that ran at some time.
type Pods struct {
	sandboxes []cri.Sandbox
	processes map[string]string
}

// Pods returns those that run now. A daemon that does not answer has none that a restart could lose.
func (d *Daemon) Pods(ctx context.Context, socket string) Pods {
	client, err := cri.Dial(ctx, socket)
	if err != nil {
		return Pods{}
	}
	defer client.Close()
	sandboxes, _ := client.Sandboxes(ctx) // see above
	return Pods{
		sandboxes: slices.DeleteFunc(sandboxes, func(s cri.Sandbox) bool { return !s.Ready }),
		processes: d.Current().processes(podNamespace),
	}
}

// CheckRestart refuses a restart for which systemd would end the pods.
func (d *Daemon) CheckRestart(p Pods) error {
	mode := "control-group"
	for _, option := range systemd.OptionsOf(d.host, Unit) {
		if option.Name == "KillMode" {
			mode = option.Value
		}
	}
	if len(p.sandboxes) > 0 && mode != "process" && mode != "none" {
		return fmt.Errorf("%s has KillMode=%s, so a restart would end its pods; give it KillMode=process in a drop-in", Unit, mode)
	}
	return nil
}

// CheckNoneLost fails if the daemon no longer has one of the pods, unless that has completed or was deleted.
func (p Pods) CheckNoneLost(ctx context.Context, socket string) error {
	if len(p.sandboxes) == 0 {
		return nil
	}
	client, err := cri.Dial(ctx, socket)
	if err != nil {
		return err
	}
	defer client.Close()
	now, err := client.Sandboxes(ctx)
	if err != nil {
		return err
	}
	var lost []string
	for _, was := range p.sandboxes {
		i := slices.IndexFunc(now, func(s cri.Sandbox) bool { return s.ID == was.ID })
		isOutOfSight := i < 0 && isAlive(p.processes[was.ID])
		if isOutOfSight || (i >= 0 && !now[i].Ready && wasCutOff(ctx, client, was)) {
			lost = append(lost, was.Pod())
		}
	}
	if lost != nil {
		return fmt.Errorf("it has lost the pods %s", strings.Join(lost, ", "))
	}
	return nil
}

// wasCutOff reports whether a sandbox that is no longer ready has gone down unseen by the daemon.
func wasCutOff(ctx context.Context, client *cri.Client, was cri.Sandbox) bool {
	return len(was.Containers) == 0 || slices.ContainsFunc(was.Containers, func(c cri.Container) bool {
		return c.Running && client.HasVanished(ctx, c)
	})
}
