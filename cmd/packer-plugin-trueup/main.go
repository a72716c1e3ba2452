// Command packer-plugin-trueup is the Packer provisioner "trueup". It does not read states itself. The
// workstation's trueup checks and packs them, and a trueup that is uploaded to the guest bakes them.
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
