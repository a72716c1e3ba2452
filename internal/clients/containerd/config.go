package containerd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Want is what the states say of the config. All of its settings are canonical.
type Want struct {
	// Defaults count where nothing was found, and Settings and then Additions over what was.
	Defaults, Settings, Additions Settings
	// Handlers are the declared ones, which get runc's shim unless they have another.
	Handlers []string
	// Driver is the cgroup driver.
	Driver string
	// UsesHosts means that hosts.toml files are declared.
	UsesHosts bool
	// Override, if set, is the whole text.
	Override *string
}

// Config is a config for one release.
type Config struct {
	Text string
	// Settings are all that it has, and Declared those that must be seen to be in effect. Both are canonical.
	Settings, Declared Settings

	release Release
	found   Found
}

// names returns canonical keys as the config spells them.
func (c Config) names(keys []Key) []Key {
	names := make([]Key, len(keys))
	for i, key := range keys {
		names[i] = key.For(c.release)
	}
	return names
}

// Compose returns the config for a release: the defaults, then what was found, then what is declared.
func (w Want) Compose(r Release, found Found) (Config, error) {
	if w.Override != nil {
		written, err := Parse(*w.Override)
		return Config{Text: *w.Override, Settings: written.Canonical(), release: r}, errors.Join(err, checkSchema(written, r))
	}
	defaults := Merged(w.Defaults)
	declared := Merged(w.Settings)
	if !r.AtLeast("1.7") {
		if declared[NRIDisabled] == "false" {
			return Config{}, errors.New("nri needs containerd 1.7.0 or later")
		}
		defaults.Drop(nri)
		declared.Drop(nri)
	}
	maps.Copy(declared, w.Additions)
	all := Merged(defaults, found.Settings, declared)
	w.completeHandlers(all, found.Settings, r)
	switch _, isDeclared := declared[HostsDirs]; {
	case all.hasOldRegistries() && w.UsesHosts:
		return Config{}, fmt.Errorf("it has %s and tls settings of the old kind, which containerd refuses beside hosts.toml files; declare those as "+
			"registry_mirrors and registries, and take them out of %s", registry.In("mirrors").For(r), cmp.Or(found.place(), "config_additions"))
	case all.hasOldRegistries() && !isDeclared:
		all[HostsDirs] = ValueOf("")
	case w.UsesHosts && all[HostsDirs].IsEmpty():
		all[HostsDirs] = ValueOf(DefaultHosts)
	}
	if dirs := all.List(CNIBinDirs); len(dirs) > 1 && !r.AtLeast("2.1") {
		return Config{}, fmt.Errorf("it takes one directory of CNI plugins, and there are %s; declare cni.bin_dir", strings.Join(dirs, " and "))
	}
	return Config{Text: Notice + "\n" + all.For(r).Text(), Settings: all, Declared: declared, release: r, found: found}, nil
}

// place names the file that holds what was found, if anything was.
func (f Found) place() string {
	switch {
	case f.Settings == nil:
		return ""
	case f.Record != "":
		return "the config"
	}
	return FoundPath
}

func (s Settings) hasOldRegistries() bool {
	hasTLS := func(name string) bool { return s.Has(registry.In("configs", name, "tls")) }
	return s.Has(registry.In("mirrors")) || slices.ContainsFunc(s.Tables(registry.In("configs")), hasTLS)
}

// Driver returns the cgroup driver that the settings give runc, or "" if they do not say.
func (s Settings) Driver() string {
	for _, name := range []string{s.Get(DefaultHandler), "runc"} {
		switch s[Handlers.In(name, "options", "SystemdCgroup")] {
		case "true":
			return "systemd"
		case "false":
			return "cgroupfs"
		}
	}
	return ""
}

// completeHandlers gives the handlers their shim and the cgroup driver. Those that were found stay as they are unless that changes.
func (w Want) completeHandlers(all, kept Settings, r Release) {
	found := kept.Tables(Handlers)
	_, wasInUse := kept[DefaultHandler]
	keepsDriver := wasInUse && w.Driver == cmp.Or(kept.Driver(), "cgroupfs")
	names := slices.Concat(w.Handlers, found)
	// On 1.x, naming any handler erases the built-in runc.
	isErased := r.Schema() == 2 && len(found) > 0 && !slices.Contains(found, "runc") && all.Get(DefaultHandler) != "runc"
	isBuiltIn := keepsDriver && len(names) == 0 && len(all.Tables(Handlers)) == 0
	if !isErased && !isBuiltIn {
		names = append(names, "runc")
	}
	for _, name := range names {
		shim := Handlers.In(name, "runtime_type")
		if all[shim].IsEmpty() && (name == "runc" || slices.Contains(w.Handlers, name)) {
			all[shim] = ValueOf(runcShim)
		}
		driver := Handlers.In(name, "options", "SystemdCgroup")
		isDeclared := w.Settings[driver] != "" || w.Additions[driver] != ""
		staysAsFound := keepsDriver && slices.Contains(found, name)
		if all.Get(shim) == runcShim && !isDeclared && !staysAsFound {
			all[driver] = ValueOf(w.Driver == "systemd")
		}
	}
}

// checkSchema finds what containerd takes without a word in a config that is written by hand, to run on other settings.
func checkSchema(written Settings, r Release) error {
	schema := written.Schema()
	if schema > r.Schema() {
		return fmt.Errorf("the config has version = %d, but this containerd takes at most %d", schema, r.Schema())
	}
	i := slices.IndexFunc(written.Keys(), func(key Key) bool { return key.isMisplaced(schema) })
	switch {
	case i < 0:
		return nil
	case schema == 1:
		return fmt.Errorf("the config has long plugin names but no version, so they would be ignored; add version = %d", r.Schema())
	case schema == 2:
		return fmt.Errorf("the config has %s, which version 2 ignores; CRI's settings are under io.containerd.grpc.v1.cri there", written.Keys()[i])
	}
	return fmt.Errorf("the config has %s, which version %d ignores; move it to %s", written.Keys()[i], schema, written.Keys()[i].canonical())
}

// CheckFlags refuses a declared value that the unit's command line would override.
func (d *Daemon) CheckFlags(c Config) error {
	for _, key := range d.Flags.Keys() {
		if value, isDeclared := c.Declared[key]; isDeclared && value != d.Flags[key] {
			return fmt.Errorf("%s is declared as %s, but a flag in %s says %s, and that wins; take the flag out", key, value, Unit, d.Flags[key])
		}
	}
	return nil
}

// CheckWritable refuses a config on a read-only file system, where a distribution such as Flatcar has it.
func (d *Daemon) CheckWritable() error {
	if errors.Is(unix.Access(d.ConfigPath, unix.W_OK), unix.EROFS) {
		return fmt.Errorf("its unit reads %s, which is on a read-only file system; copy that to %s, and name the copy in a drop-in of %s",
			d.ConfigPath, DefaultConfig, Unit)
	}
	return nil
}

// IsCurrent reports whether the daemon's file already says all that a config does, and nothing else.
func (d *Daemon) IsCurrent(c Config) bool {
	has, err := Parse(d.Text)
	wants, _ := Parse(c.Text) // Compose has made or read it
	return d.Text == c.Text || (err == nil && d.IsManaged() && strings.HasPrefix(c.Text, Notice) && maps.Equal(has, wants))
}

// Dropped returns the settings of the present config that are not a default and that c lacks, as the file spells them.
func (d *Daemon) Dropped(c Config, defaults Settings) (keys []Key) {
	written, _ := Parse(d.Text) // one that is not TOML has none
	for _, key := range written.Keys() {
		name := key.canonical()
		value := written[key]
		if name == CNIBinDirs {
			value = written.Canonical()[name]
		}
		isDefault := value.Means(defaults[name]) || (value.IsZero() && defaults[name].IsZero())
		if key != Version && !isDefault && !value.Means(c.Settings[name]) {
			keys = append(keys, key)
		}
	}
	return keys
}
