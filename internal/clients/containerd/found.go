package containerd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/systemd"
)

const (
	// FoundPath holds the settings that a containerd had when it was taken over, as a config of its own.
	FoundPath = DefaultConfig + ".found"
	// Notice heads a config that we have generated.
	Notice      = "# Managed by trueup. Changes here are overwritten.\n"
	foundNotice = "# What containerd had before trueup managed it. These settings stay unless the states declare others.\n" +
		"# To drop one, delete it here and apply.\n\n"
)

// Found is what a containerd had before we managed it.
type Found struct {
	// Settings are canonical, and nil if there was no takeover.
	Settings Settings
	// Text is the config that they come from.
	Text string
	// Record is what FoundPath must be given, if the takeover is yet to happen.
	Record string
}

// IsManaged reports whether we have generated its config.
func (d *Daemon) IsManaged() bool { return strings.HasPrefix(d.Text, Notice) }

// IsNew reports whether the machine has nothing of containerd.
func (d *Daemon) IsNew() bool {
	hosts, _ := d.host.List(DefaultHosts) // mostly there is no such directory
	return d.Program == "" && d.Text == "" && len(hosts) == 0
}

// Recorded returns what an earlier run found.
func (d *Daemon) Recorded() (Found, error) {
	text, exists, err := readOptional(d.host, FoundPath)
	if err != nil || !exists {
		return Found{}, err
	}
	written, err := Parse(text)
	if err != nil {
		return Found{}, fmt.Errorf("read %s: %w", FoundPath, err)
	}
	return Found{Settings: written.Canonical(), Text: text}, nil
}

// Kept returns what stays of the machine's own settings: those that were recorded, or those of a takeover that is due.
func (d *Daemon) Kept(ctx context.Context) (Found, error) {
	found, err := d.Recorded()
	if err != nil || found.Settings != nil || d.IsManaged() {
		return found, err
	}
	return d.Capture(ctx)
}

// NothingFound is the takeover of a config that is replaced as a whole.
func NothingFound() Found { return Found{Settings: Settings{}, Record: foundNotice} }

// Capture returns what a takeover keeps of the config as it is now.
func (d *Daemon) Capture(ctx context.Context) (Found, error) {
	written, err := Parse(d.Text)
	if err != nil {
		return Found{}, fmt.Errorf(`%s cannot be taken over, since %w; mend it, or set adopt = "replace"`, d.ConfigPath, err)
	}
	release, err := d.Release(ctx)
	if err != nil || release == "" {
		kept := written.Canonical()
		enableCRI(kept)
		return Found{Settings: kept, Text: d.Text}, err
	}
	dump, _ := d.Judge().Dump(ctx, d.Text) // a config that the program refuses may yet be mended by what is declared
	for key, value := range written {
		if key.isMisplaced(written.Schema()) && len(dump) > 0 && !value.Means(dump[key.canonical()]) {
			delete(written, key) // it does nothing now, and would under its proper name
		}
	}
	kept := written.Canonical()
	followSocket(kept, written.Schema())
	wasOff := enableCRI(kept)
	k, err := d.Kubelet(ctx)
	if err != nil {
		return Found{}, err
	}
	switch current := d.Current(); {
	case k != nil && k.Chain.Runtime.Socket != kubelet.Socket(current.Socket()): // its pods bring these from their runtime
		for _, key := range []Key{SandboxImage, CNIBinDirs, CNIConfDir} {
			delete(kept, key)
		}
	case !wasOff:
		pinBuiltIn(kept, dump)
		isInUse := current.Tasks(podNamespace) > 0 || dump.Driver() == "systemd"
		if kept.Driver() == "" && k == nil && isInUse {
			kept[RuncDriver] = ValueOf(dump.Driver() == "systemd")
		}
	}
	return Found{Settings: kept, Text: d.Text, Record: foundNotice + kept.For(release).Text()}, nil
}

// RuncDriver is true if runc has the cgroup driver systemd.
var RuncDriver = Handlers.In("runc", "options", "SystemdCgroup")

// Chosen returns the settings in effect that are not the program's defaults, and those defaults that ours would replace.
func (d *Daemon) Chosen(ctx context.Context) (Settings, error) {
	found, err := d.Capture(ctx)
	if err != nil {
		return nil, err
	}
	dump, err := d.Judge().Dump(ctx, d.Text)
	if err != nil {
		return nil, fmt.Errorf("containerd refuses %s: %w", d.ConfigPath, err)
	}
	defaults, err := d.Judge().Defaults(ctx)
	chosen := Merged(found.Settings)
	for _, key := range ignored(chosen, dump, defaults) {
		delete(chosen, key)
	}
	maps.DeleteFunc(chosen, func(key Key, value Value) bool {
		isDefault := value.Means(defaults[key]) || (value.IsZero() && defaults[key].IsZero())
		return isDefault && !slices.Contains(replaceable, key)
	})
	chosen[RuncDriver] = ValueOf(dump.Driver() == "systemd")
	return Merged(chosen, d.Flags), err
}

// replaceable are the built-in values that our defaults, or the next release's, would replace.
var replaceable = []Key{SandboxImage, CNIBinDirs, CNIConfDir, HostsDirs, DefaultHandler, NRIDisabled}

func pinBuiltIn(kept, dump Settings) {
	for _, key := range replaceable {
		if value, has := dump[key]; has && kept[key].IsEmpty() {
			kept[key] = value
		}
	}
	if kept.hasOldRegistries() {
		kept[HostsDirs] = ValueOf("")
	}
}

// followSocket spells out what older schemas derive from the main socket, and schema 4 does not.
func followSocket(kept Settings, schema int) {
	if schema >= 4 || kept.Get(KeyOf("ttrpc", "address")) != "" {
		return
	}
	if kept.Socket() != DefaultSocket {
		kept[KeyOf("ttrpc", "address")] = ValueOf(kept.Socket() + ".ttrpc")
	}
	for _, id := range []string{"uid", "gid"} {
		if value := kept[KeyOf("grpc", id)]; !value.IsZero() {
			kept[KeyOf("ttrpc", id)] = value
		}
	}
}

// enableCRI takes CRI off the list of disabled plugins, and reports whether it was on it.
func enableCRI(kept Settings) (wasOff bool) {
	for _, key := range []Key{disabledPlugins, requiredPlugins} {
		var names []string
		for _, name := range kept.List(key) {
			table := plugins.In(longName(name))
			if key == disabledPlugins && slices.Contains([]Key{oldCRI, runtimePlugin, imagesPlugin}, table) {
				wasOff = true
			} else {
				names = append(names, longName(name))
			}
		}
		delete(kept, key)
		if names != nil {
			kept[key] = ValueOf(names)
		}
	}
	return wasOff
}

// Kubelet returns the node's kubelet, or nil unless that is set up to run.
func (d *Daemon) Kubelet(ctx context.Context) (*kubelet.Kubelet, error) {
	const unit = "kubelet.service"
	if booted, _ := systemd.Running(d.host); !booted || d.host.IsImage() || systemd.FileOf(d.host, unit) == "" {
		return nil, nil
	}
	k, err := kubelet.Read(ctx, d.host, unit, "")
	if err != nil || !k.Configured {
		return nil, err
	}
	return k, nil
}

// KubeletDriver returns the cgroup driver of a kubelet that is on this containerd, or "", and whether that kubelet runs.
func (d *Daemon) KubeletDriver(ctx context.Context) (driver string, runs bool, err error) {
	k, err := d.Kubelet(ctx)
	if k == nil || k.Chain.Runtime.Socket != kubelet.Socket(d.Current().Socket()) {
		return "", false, err
	}
	return k.DriverInUse(ctx), k.Unit.Active(), nil
}
