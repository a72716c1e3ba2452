package modules

import (
	"io/fs"
	"regexp"
	"testing"
)

// HCL cannot pass an object on as a module's arguments, so kubernetes-node names each.
func TestEveryInputOfContainerdIsPassedOn(t *testing.T) {
	inputs, err := fs.ReadFile(Files(), "containerd/variables.hcl")
	if err != nil {
		t.Fatal(err)
	}
	call, err := fs.ReadFile(Files(), "kubernetes-node/3-containerd.hcl")
	if err != nil {
		t.Fatal(err)
	}
	for _, input := range regexp.MustCompile(`(?m)^variable "(\w+)"`).FindAllSubmatch(inputs, -1) {
		if name := string(input[1]); !regexp.MustCompile(`(?s)"` + name + `",.*module "containerd".*\n  ` + name + ` += `).Match(call) {
			t.Errorf("%s is not listed and passed on", name)
		}
	}
}
