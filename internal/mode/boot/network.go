package boot

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/mode/boot/network"
)

func (b *booter) enabled(unit string) bool {
	links, _ := filepath.Glob("/etc/systemd/system/*.wants/" + unit) // the pattern is ours
	return links != nil
}

func (b *booter) renderer() *network.Renderer {
	switch {
	case b.host.Has("netplan"):
		return network.Netplan
	case b.enabled("NetworkManager.service") && !b.enabled("systemd-networkd.service"):
		return network.Manager
	case b.host.Has("networkctl"):
		return network.Systemd
	}
	return nil
}

// wantedNetwork returns the configuration of the kernel's command line, else the image's, else the source's, or nil.
// Before a remote source has been asked, its last answer counts if the cards are the same.
func (b *booter) wantedNetwork(findings *yaml11.Findings, stage cloudconfig.Stage, cards []network.Interface) *network.Config {
	argument := b.machine.Argument("network-config")
	if argument == "disabled" {
		return &network.Config{Disabled: true}
	}
	if text, err := base64.StdEncoding.DecodeString(argument); err == nil && argument != "" {
		return network.Parse(findings, "network-config on the kernel's command line", text)
	}
	if config := network.FromNode(cloudconfig.ImageConfig(b.root, findings).Get("network")); config != nil && !diag.HasErrors(findings.Diagnostics) {
		return config
	}
	if b.instance == nil {
		return nil
	}
	config := network.Parse(findings, "network-config", b.instance.Network)
	if config != nil && stage == cloudconfig.Local && b.source != nil && b.source.Remote && !config.HasAllCards(cards) {
		return nil
	}
	return config
}

// configureNetwork writes files only if they differ from those that it last wrote, so edits by hand last.
func (b *booter) configureNetwork(ctx context.Context, stage cloudconfig.Stage) error {
	if b.source == nil && b.instance == nil {
		return nil
	}
	var findings yaml11.Findings
	defer func() { b.note(findings.Diagnostics...) }()
	byHand := b.Stage == ""
	cards := network.Interfaces("/sys")
	renderer := b.renderer()
	config := b.wantedNetwork(&findings, stage, cards)
	if config == nil && !byHand && (!b.enabled("networking.service") || b.enabled("systemd-networkd.service") || renderer != network.Systemd) {
		config = network.Fallback(cards, b.source != nil && b.source.LinkLocal)
	}
	if config == nil || config.Disabled {
		return nil
	}
	if renderer == nil {
		return errors.New("the image has none of netplan, systemd-networkd and NetworkManager")
	}
	config.Resolve(cards, func(old, name string) error {
		if b.Stage != cloudconfig.Local {
			return errors.New("it is in use")
		}
		return network.Rename(old, name)
	})
	files := renderer.Render(config)
	digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, files)))
	if b.progress.Network == digest && !b.status.NewInstance {
		return nil
	}
	var err error
	old, _ := filepath.Glob(renderer.Glob) // the pattern is ours
	for _, path := range slices.DeleteFunc(old, func(path string) bool { return files[path] != "" }) {
		err = errors.Join(err, os.Remove(path))
	}
	for path, text := range files {
		err = errors.Join(err, writeWhole(path, []byte(text), renderer.Mode))
	}
	changed := b.progress.Network != digest
	if err == nil && (changed || stage == cloudconfig.Local) {
		err = b.activate(ctx, renderer, stage)
	}
	if err == nil {
		b.progress.Network = digest
		b.progress.unsaved = true
		b.saveProgress()
	}
	return err
}

func (b *booter) activate(ctx context.Context, renderer *network.Renderer, stage cloudconfig.Stage) error {
	if b.Stage == "" {
		b.say("wrote the network's configuration for " + renderer.Name + ", which has not been told")
		return nil
	}
	b.say("configuring the network through " + renderer.Name)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	commands := [][]string{renderer.Activate}
	if stage == cloudconfig.Local {
		commands = [][]string{renderer.Prepare}
	}
	if renderer == network.Systemd && !b.enabled("systemd-networkd.service") {
		commands = [][]string{
			{"systemctl", "--no-reload", "enable", "systemd-networkd"},
			{"systemctl", "--no-block", "start", "systemd-networkd", "systemd-networkd-wait-online"},
		}
	}
	for _, argv := range commands {
		if argv == nil {
			continue
		}
		if _, err := b.host.Output(ctx, host.Tool(argv...)); err != nil {
			return err
		}
	}
	return nil
}
