package kubelet

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/host"
)

// SocketAnnotation is where kubeadm remembers a node's runtime, unless the node has an InstanceConfig.
const SocketAnnotation = "kubeadm.alpha.kubernetes.io/cri-socket"

// Task is something that only the cluster can do, as a call of kubectl.
type Task struct {
	Summary string
	args    []string
	stdin   string
}

// String returns the task as a line of shell.
func (t Task) String() string {
	line := "kubectl"
	for _, word := range t.args {
		line += " " + quoteArgument(word)
	}
	if t.stdin != "" {
		line = "echo " + host.ShellQuote(t.stdin) + " | " + line
	}
	return line
}

// quoteArgument is host.ShellQuote, but leaves a plain name=value bare, as people would type it.
func quoteArgument(word string) string {
	rest := strings.ReplaceAll(word, "=", "")
	if host.ShellQuote(rest) == rest {
		return word
	}
	return host.ShellQuote(word)
}

// Cluster is what the cluster is to know of this node.
type Cluster struct {
	Kubelet *Kubelet
	Want    Want
	// Kubeconfig is empty if the cluster cannot be asked.
	Kubeconfig, Node string
	// Class and Handler name a RuntimeClass, which selects the nodes that have the wanted labels.
	Class, Handler string
}

// object is the fields that we need of a Node or a RuntimeClass.
type object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Handler    string `json:"handler,omitempty"`
	Scheduling struct {
		NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	} `json:"scheduling,omitzero"`
}

// Assumed returns the tasks that follow from a change of kubelet's settings. It does not ask the
// cluster, but takes that to agree with the settings as they are now.
func (c Cluster) Assumed() []Task {
	k := c.Kubelet
	node := &object{}
	node.Metadata.Labels = k.flags.labels()
	node.Metadata.Annotations = map[string]string{}
	if k.byKubeadm {
		node.Metadata.Annotations[SocketAnnotation] = registered(k.Chain)
	}
	// The label is given together with the class.
	hasClass := len(c.Want.Labels) > 0 && c.labelTasks(node) == nil
	if !k.joined {
		node = nil
	}
	return c.tasks(node, hasClass)
}

// All returns every task, whether or not it has been done.
func (c Cluster) All() []Task {
	if !c.Kubelet.joined {
		return c.tasks(nil, false)
	}
	return c.tasks(&object{}, false)
}

// Pending asks the cluster which tasks are yet to be done. After an error that concerns only the
// RuntimeClass, it still returns them.
func (c Cluster) Pending(ctx context.Context) ([]Task, error) {
	node, err := c.get(ctx, "node", c.Node)
	switch {
	case err != nil:
		return nil, err
	case node == nil && c.Kubelet.joined:
		return nil, fmt.Errorf("the cluster of %s has no node %s; if it goes by another name, give that as node_name", c.Kubeconfig, c.Node)
	case c.Class == "":
		return c.tasks(node, false), nil
	}
	class, err := c.get(ctx, "runtimeclass", c.Class)
	if class != nil && class.Handler != c.Handler {
		err = fmt.Errorf("the cluster's RuntimeClass %s has the handler %s, not %s, and that cannot be changed; delete it first",
			c.Class, class.Handler, c.Handler)
	}
	return c.tasks(node, class != nil), err
}

// registered returns a chain's endpoint as kubeadm records it.
func registered(c Chain) string {
	if c.Runtime.BuiltIn() {
		return "/var/run/dockershim.sock" // kubeadm knows its own shim by exactly this
	}
	return c.Endpoint()
}

// tasks returns what a node still needs. The node is nil if it has yet to join: kubelet will then
// label it itself.
func (c Cluster) tasks(node *object, hasClass bool) []Task {
	var all []Task
	if node != nil {
		all = slices.Concat(c.socketTasks(node), c.labelTasks(node))
	}
	if c.Class != "" && !hasClass {
		all = append(all, c.classTask())
	}
	return all
}

// socketTasks returns the task that updates kubeadm's annotation, if the node needs it.
func (c Cluster) socketTasks(node *object) []Task {
	old := node.Metadata.Annotations[SocketAnnotation]
	wanted := registered(c.Want.Chain)
	usesAnnotation := c.Kubelet.instance == nil && (old != "" || c.Kubelet.byKubeadm)
	if !usesAnnotation || Socket(old) == Socket(wanted) {
		return nil
	}
	args := []string{"annotate", "node", c.Node, "--overwrite", SocketAnnotation + "=" + wanted}
	return []Task{{Summary: "tell kubeadm of the socket", args: args}}
}

func (c Cluster) classTask() Task {
	class := object{APIVersion: "node.k8s.io/v1", Kind: "RuntimeClass", Handler: c.Handler}
	class.Metadata.Name = c.Class
	class.Scheduling.NodeSelector = c.Want.Labels
	if !AtLeast(c.Kubelet.Version, "1.20") {
		class.APIVersion = "node.k8s.io/v1beta1"
	}
	manifest, _ := json.Marshal(class) // it has only strings
	return Task{Summary: "create the RuntimeClass " + c.Class, args: []string{"apply", "-f", "-"}, stdin: string(manifest)}
}

// labelTasks returns the task that sets and removes labels, if the node needs it.
func (c Cluster) labelTasks(node *object) []Task {
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(c.Want.Labels)) {
		if value, has := node.Metadata.Labels[name]; !has || value != c.Want.Labels[name] {
			changes = append(changes, name+"="+c.Want.Labels[name])
		}
	}
	for _, name := range c.Want.RemoveLabels {
		if _, has := node.Metadata.Labels[name]; has {
			changes = append(changes, name+"-")
		}
	}
	if changes == nil {
		return nil
	}
	return []Task{{Summary: "label the node", args: slices.Concat([]string{"label", "node", c.Node, "--overwrite"}, changes)}}
}

// kubectl runs a task. It writes no cache, since a plan calls it too.
func (c Cluster) kubectl(ctx context.Context, t Task) (string, error) {
	cmd := host.Tool(slices.Concat([]string{"kubectl", "--kubeconfig=" + c.Kubeconfig, "--cache-dir=/dev/null", "--request-timeout=20s"}, t.args)...)
	cmd.Stdin = t.stdin
	return c.Kubelet.host.Output(ctx, cmd)
}

// get returns nil if the cluster has no such object.
func (c Cluster) get(ctx context.Context, kind, name string) (found *object, err error) {
	out, err := c.kubectl(ctx, Task{args: []string{"get", kind, "--ignore-not-found", "--output=json", "--", name}})
	if err != nil || strings.TrimSpace(out) == "" {
		return nil, err
	}
	err = json.Unmarshal([]byte(out), &found)
	return found, err
}

// Do carries out a task.
func (c Cluster) Do(ctx context.Context, t Task) error {
	if _, err := c.kubectl(ctx, t); err != nil {
		return fmt.Errorf("%s: %w", t.Summary, err)
	}
	return nil
}
