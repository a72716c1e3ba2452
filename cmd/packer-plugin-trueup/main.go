// Command packer-plugin-trueup is the Packer provisioner "trueup". It knows nothing of states: it has
// the trueup on the workstation check and pack them, and the one that it uploads bake them.
//
// It is a module of its own because Packer's SDK needs a go-cty far older than trueup's.
package main

import (
	"fmt"
	"os"

	"github.com/hashicorp/packer-plugin-sdk/plugin"
	"github.com/hashicorp/packer-plugin-sdk/version"
)

// release is set by the linker. Packer takes only a semantic version.
var release = "0.1.0"

func main() {
	set := plugin.NewSet()
	set.RegisterProvisioner(plugin.DEFAULT_NAME, &provisioner{})
	set.SetVersion(version.InitializePluginVersion(release, ""))
	if err := set.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
