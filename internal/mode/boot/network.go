package boot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/mode/boot/datasource"
	"trueup/internal/mode/boot/network"
)

func (b *booter) enabled(unit string) bool {
	links, _ := filepath.Glob("/etc/systemd/system/*.wants/" + unit) // the pattern is ours
	return links != nil
}

// networkChange is one stage's work on the network.
type networkChange struct {
	*booter
	findings *yaml11.Findings
	image    network.Image
	renderer *network.Renderer
	// early means that the source is still to be asked, if it is remote.
	early bool
	// released means that the running network has been disturbed, so it must be activated again.
	released bool
}

// rejectedError means that the network's program does not take the files.
type rejectedError struct{ error }

func (b *booter) configureNetwork(ctx context.Context, stage cloudconfig.Stage) error {
	if b.source == nil && b.instance == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 150*time.Second)
	defer cancel()
	findings := &yaml11.Findings{}
	defer func() { b.note(findings.Diagnostics...) }()
	settings := cloudconfig.ImageConfig(b.root, findings)
	n := &networkChange{booter: b, findings: findings, early: stage == cloudconfig.Local}
	n.image = network.Image{
		Has:       b.host.Has,
		Enabled:   b.enabled,
		Preferred: settings.Get("system_info").Get("network").Get("renderers").Strs(),
	}
	n.renderer = n.image.Renderer()
	config := n.wanted(settings.Get("network"))
	switch {
	case config == nil:
		return n.install(ctx, n.fallback())
	case config.Disabled:
		return nil
	case n.renderer == nil:
		findings.Add(diag.Warning, diag.Place{}, "The network's configuration is not carried out",
			"The image has none of netplan, systemd-networkd, NetworkManager and ifupdown, so its network is left as it is.")
		return nil
	}
	err := n.install(ctx, config)
	if errors.As(err, &rejectedError{}) {
		return errors.Join(err, n.install(ctx, n.fallback()))
	}
	return err
}

// wanted returns the configuration of the kernel's command line, else the image's, else the source's, or nil.
// Before a remote source has been asked, its last answer counts if the cards are the same.
func (n *networkChange) wanted(ofImage *yaml11.Node) *network.Config {
	argument := n.machine.Argument("network-config")
	if argument == "disabled" {
		return &network.Config{Disabled: true}
	}
	if text, err := base64.StdEncoding.DecodeString(argument); err == nil && argument != "" {
		return network.Parse(n.findings, "network-config on the kernel's command line", datasource.PerhapsGzip(text), n.renderer)
	}
	if config := network.FromNode(n.findings, ofImage, n.renderer); config != nil {
		return config
	}
	if n.instance == nil {
		return nil
	}
	config := network.Parse(n.findings, "network-config", n.instance.Network, n.renderer)
	if config != nil && n.early && n.source != nil && n.source.Remote && !config.HasAllCards(network.Interfaces("/sys")) {
		return nil
	}
	return config
}

// fallback returns DHCP on one card, or nil where the network is to stay as the image has it.
func (n *networkChange) fallback() *network.Config {
	if n.Stage == "" || !n.image.WantsFallback() {
		return nil
	}
	cards := network.Interfaces("/sys")
	if n.renderer == network.Ifupdown && network.ReadImageInterfaces(n.root).Configures(cards) {
		return nil
	}
	return network.Fallback(cards, n.source != nil && n.source.LinkLocal)
}

// install writes files only if they differ from those that it last wrote, so edits by hand last.
func (n *networkChange) install(ctx context.Context, config *network.Config) error {
	if config == nil {
		return nil
	}
	routed, _ := network.DefaultRoute("/proc")
	config.Resolve(network.Interfaces("/sys"), func(old, name string) error { return n.rename(ctx, old, name) })
	n.check("Cannot keep the cards' names", keepNames(config))
	files := n.renderer.Render(config)
	digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, files)))
	changed := n.progress.Network != digest
	if !changed && !n.status.NewInstance && !n.released {
		return nil
	}
	if changed {
		n.release(ctx)
	}
	if err := n.write(config, files); err != nil {
		return err
	}
	if changed || n.early || n.released {
		// If this fails, the files are no longer those of the digest.
		n.recordNetwork("")
		if err := n.activate(ctx); err != nil {
			return err
		}
	}
	n.recordNetwork(digest)
	n.saveProgress()
	if n.released && routed != "" {
		awaitRoute(ctx)
	}
	return nil
}

func (n *networkChange) recordNetwork(digest string) {
	n.progress.Network = digest
	n.progress.unsaved = true
}

// rename renames a card also while the network is up, since a remote source can name it only then.
func (n *networkChange) rename(ctx context.Context, old, name string) error {
	if n.Stage == "" || n.machine.HasNetworkRoot() {
		return errors.New("it is in use")
	}
	n.release(ctx)
	err := network.Rename(old, name)
	if err != nil {
		n.findings.Add(diag.Warning, diag.Place{}, "The card "+old+" is not renamed to "+name, diag.Sentence(err))
	}
	return err
}

// release lets go of what the old files have set up, if the network is running and can be spared.
func (n *networkChange) release(ctx context.Context) {
	if n.Stage != cloudconfig.Network || n.released || n.machine.HasNetworkRoot() {
		return
	}
	n.released = true
	if n.renderer.Release != nil {
		_, _ = n.host.Run(ctx, host.Tool(n.renderer.Release...)) // there may be no old files, or no links that are up
	}
}

func keepNames(config *network.Config) error {
	if rules := config.NameRules(); rules != "" {
		return writeWhole(network.NamesPath, []byte(rules), 0o644)
	}
	return os.RemoveAll(network.NamesPath)
}

func (n *networkChange) write(config *network.Config, files map[string]string) error {
	err := n.removeExcept(files)
	for path, text := range files {
		err = errors.Join(err, writeWhole(path, []byte(text), n.renderer.Mode))
	}
	if n.renderer != network.Ifupdown {
		return err
	}
	if config.HasNameServers() && !n.host.Has("resolvconf") && !n.enabled("systemd-resolved.service") {
		n.findings.Add(diag.Warning, diag.Place{}, "The network's name servers are not used",
			"ifupdown hands them to resolvconf or systemd-resolved, and the image has neither.")
	}
	if network.ReadImageInterfaces(n.root).ReadsOurs {
		return err
	}
	text, unread := os.ReadFile(network.InterfacesPath)
	if unread != nil && !errors.Is(unread, fs.ErrNotExist) {
		return errors.Join(err, unread)
	}
	return errors.Join(err, writeWhole(network.InterfacesPath, append(text, "\n"+network.SourceLine...), 0o644))
}

// removeExcept removes the renderer's files that are not among those to keep.
func (n *networkChange) removeExcept(keep map[string]string) (err error) {
	old, _ := filepath.Glob(n.renderer.Glob) // the pattern is ours
	for _, path := range old {
		if keep[path] == "" {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

func (n *networkChange) activate(ctx context.Context) error {
	var commands [][]string
	switch {
	case n.Stage == "":
		n.say("wrote the network's configuration for " + n.renderer.Name + ", which has not been told")
		return n.judge(ctx)
	case n.renderer == network.Systemd && !n.enabled("systemd-networkd.service"):
		commands = [][]string{
			{"systemctl", "--no-reload", "enable", "systemd-networkd"},
			{"systemctl", "--no-block", "start", "systemd-networkd", "systemd-networkd-wait-online"},
		}
	case !n.early:
		commands = [][]string{n.renderer.Activate}
	case n.renderer.Prepare != nil:
		commands = [][]string{n.renderer.Prepare}
	}
	n.say("configuring the network through " + n.renderer.Name)
	for _, argv := range commands {
		if _, err := n.host.Output(ctx, host.Tool(argv...)); err != nil {
			return cmp.Or(n.judge(ctx), err)
		}
	}
	return nil
}

// judge asks the program whether it takes the files, and removes them if it does not, since it would
// then configure nothing at all.
func (n *networkChange) judge(ctx context.Context) error {
	if n.renderer.Check == nil {
		return nil
	}
	_, err := n.host.Output(ctx, host.Tool(n.renderer.Check...))
	if err != nil && strings.Contains(err.Error(), n.renderer.Glob) {
		return rejectedError{errors.Join(err, n.removeExcept(nil))}
	}
	return err
}

// awaitRoute gives the network's program some time to bring the default route back, since the wait for
// the network is over and the user-data may need it.
func awaitRoute(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for host.Sleep(ctx, 100*time.Millisecond) == nil {
		if link, _ := network.DefaultRoute("/proc"); link != "" {
			return
		}
	}
}
