package boot

import (
	"context"
	"os"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/mode/boot/datasource"
	"trueup/internal/mode/boot/network"
)

// UnusedSettings returns a warning for each of the settings in /etc/cloud that a boot of this image will not
// carry out. There are none unless trueup has taken cloud-init's place in it.
func UnusedSettings(ctx context.Context) []diag.Diagnostic {
	b := &booter{host: host.NewReader(), root: os.DirFS("/")}
	defer b.host.Close()
	system, err := b.host.OS()
	if err != nil || !b.enabled("trueup-boot-network.service") {
		return nil
	}
	return cloudconfig.UnusedImageSettings(system, b.root, func(config *yaml11.Node, findings *yaml11.Findings) {
		datasource.ReadSettings(ctx, config)
		b.readNetworkSettings(config, findings)
	})
}

// readNetworkSettings goes through the image's network as a boot would, but writes nothing.
func (b *booter) readNetworkSettings(config *yaml11.Node, findings *yaml11.Findings) {
	preferences := config.Get("system_info").Get("network")
	preferences.Get("activators").Take() // the program that gets the files is the one that is told
	renderer := network.Image{Has: b.host.Has, Enabled: b.enabled, Preferred: preferences.Get("renderers").Strs()}.Renderer()
	given := config.Get("network")
	wanted := network.FromNode(findings, given, renderer)
	switch {
	case wanted == nil || wanted.Disabled:
	case renderer == nil:
		given.Note(diag.Warning, "network is not carried out", "The image has none of netplan, systemd-networkd, NetworkManager and ifupdown.")
	default:
		renderer.Render(wanted)
	}
	given.Take()
}
