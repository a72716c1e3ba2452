package cloudconfig

import (
	"slices"
	"strings"
	"sync"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// moduleList is one of cloud-init's three lists of modules, by the middle word of its key.
type moduleList string

const (
	initList   moduleList = "init"
	configList moduleList = "config"
	finalList  moduleList = "final"
)

var moduleLists = []moduleList{initList, configList, finalList}

func (l moduleList) key() string { return "cloud_" + string(l) + "_modules" }

func (l moduleList) stage() Stage {
	switch l {
	case initList:
		return Network
	case configList:
		return Config
	default:
		return Final
	}
}

// module is what one of cloud-init's modules does.
type module struct {
	name string
	// list is where it usually is.
	list moduleList
	// keys, with spaces between them, are those that have no effect without it.
	keys string
	// add adds its steps. It is nil if they are part of another module's.
	add func()
}

// modules returns all modules in their usual order.
func (t *translator) modules() []module {
	return []module{
		{name: "seed_random", list: initList, keys: "random_seed", add: t.randomSeed},
		{name: "bootcmd", list: initList, keys: "bootcmd", add: t.bootCommands},
		{name: "write_files", list: initList, add: func() { t.files("write_files", Network, early) }},
		{name: "growpart", list: initList, keys: "growpart", add: t.grow},
		{name: "resizefs", list: initList, keys: "resize_rootfs", add: t.without(t.grow, "growpart")},
		{name: "disk_setup", list: initList, keys: "disk_setup fs_setup", add: t.disks},
		{name: "mounts", list: initList, keys: "mounts swap mount_default_fields", add: t.mounts},
		{name: "set_hostname", list: initList},
		{name: "update_hostname", list: initList},
		{name: "update_etc_hosts", list: initList, keys: "manage_etc_hosts", add: t.etcHosts},
		{name: "resolv_conf", list: initList, keys: "manage_resolv_conf resolv_conf", add: t.resolvConf},
		{name: "ca_certs", list: initList, keys: "ca_certs", add: t.caCerts},
		{name: "rsyslog", list: initList, keys: "rsyslog", add: t.rsyslog},
		{name: "users_groups", list: initList, keys: "users groups", add: t.accountsAndTheirFiles},
		{name: "ssh", list: initList, keys: sshKeys, add: t.sshModule},
		{name: "set_passwords", list: configList, keys: "password chpasswd ssh_pwauth", add: t.without(t.sshModule, "ssh")},
		{name: "wireguard", list: configList, keys: "wireguard", add: t.wireguard},
		{name: "snap", list: configList, keys: "snap", add: t.snap},
		{name: "ssh_import_id", list: configList, keys: "ssh_import_id", add: t.importKeys},
		{name: "keyboard", list: configList, keys: "keyboard", add: t.keyboard},
		{name: "locale", list: configList, keys: "locale locale_configfile", add: t.localeAndZone},
		{name: "grub_dpkg", list: configList, keys: "grub_dpkg", add: t.grubDevices},
		{name: "apt_pipelining", list: configList, keys: "apt_pipelining", add: t.aptPipelining},
		{name: "apt_configure", list: configList, keys: "apt " + strings.Join(oldAptKeys, " "), add: t.apt},
		{name: "yum_add_repo", list: configList, keys: "yum_repos yum_repo_dir", add: t.yumRepos},
		{name: "zypper_add_repo", list: configList, keys: "zypper", add: t.zypper},
		{name: "raspberry_pi", list: configList, keys: "rpi", add: t.raspberryPi},
		{name: "ntp", list: configList, keys: "ntp", add: t.ntp},
		{name: "timezone", list: configList, keys: "timezone", add: t.without(t.localeAndZone, "locale")},
		{name: "disable_ec2_metadata", list: configList, keys: "disable_ec2_metadata", add: t.blockMetadata},
		{name: "runcmd", list: configList, keys: "runcmd"},
		{name: "byobu", list: configList, keys: "byobu_by_default", add: t.byobu},
		{name: "package_update_upgrade_install", list: finalList, keys: packageKeys, add: t.packages},
		{name: "fan", list: finalList, keys: "fan", add: t.fan},
		{name: "ubuntu_drivers", list: finalList, keys: "drivers", add: t.drivers},
		{name: "write_files_deferred", list: finalList, add: func() { t.files("write_files_deferred", Final, deferred) }},
		{name: "salt_minion", list: finalList, keys: "salt_minion", add: t.saltMinion},
		{name: "scripts_vendor", list: finalList, add: t.vendorScripts},
		{name: "scripts_per_once", list: finalList, add: func() { t.periodicScripts("per-once", Once) }},
		{name: "scripts_per_boot", list: finalList, add: func() { t.periodicScripts("per-boot", PerBoot) }},
		{name: "scripts_per_instance", list: finalList, add: func() { t.periodicScripts("per-instance", PerInstance) }},
		{name: "scripts_user", list: finalList, keys: "runcmd", add: t.userScripts},
		{name: "ssh_authkey_fingerprints", list: finalList},
		{name: "keys_to_console", list: finalList},
		{name: "install_hotplug", list: finalList},
		{name: "phone_home", list: finalList, keys: "phone_home"},
		{name: "final_message", list: finalList, keys: "final_message"},
		{name: "power_state_change", list: finalList, keys: "power_state"},
	}
}

const (
	sshKeys     = "ssh_keys ssh_authorized_keys ssh_deletekeys ssh_genkeytypes disable_root disable_root_opts ssh_publish_hostkeys"
	packageKeys = "packages package_update package_upgrade package_reboot_if_required apt_update apt_upgrade apt_reboot_if_required"
)

// idleModules are those of cloud-init's that trueup lacks, and that do nothing unless a key asks for it. Such a key gets a warning.
var idleModules = []string{
	"ansible", "apk_configure", "chef", "emit_upstart", "landscape", "lxd", "mcollective", "migrator", "puppet",
	"refresh_rmc_and_interface", "reset_rmc", "rh_subscription", "rightscale_userdata", "spacewalk", "ubuntu_advantage",
	"ubuntu_autoinstall", "ubuntu_pro",
}

// without returns a function that calls add only if the module that would otherwise do so does not run.
func (t *translator) without(add func(), other string) func() {
	return func() {
		if !t.runs(other) {
			add()
		}
	}
}

// listing is an entry of a module list. frequency is cloud-init's word for it, or "" for the usual one.
type listing struct {
	name, frequency string
	from            *yaml11.Node
}

// frequencies are by the words that a module list has for them.
var frequencies = map[string]Frequency{"always": PerBoot, "once-per-instance": PerInstance, "once": Once}

func readListing(entry *yaml11.Node) listing {
	name := itemAt(entry.List(), 0)
	frequency := itemAt(entry.List(), 1)
	arguments := itemAt(entry.List(), 2)
	if entry.Is(yaml11.Map) {
		name = entry.Get("name")
		frequency = entry.Get("frequency")
		arguments = entry.Get("args")
	}
	if arguments.List() != nil {
		entry.Take().Note(diag.Warning, "The arguments in "+entry.Path+" are not carried out", "Give the module's own keys instead.")
	}
	bare := strings.TrimSuffix(strings.ReplaceAll(strings.TrimSpace(name.Str()), "-", "_"), ".py")
	return listing{name: strings.TrimPrefix(bare, "cc_"), frequency: frequency.Str(), from: entry}
}

// readModuleLists reads the lists, and takes the keys of the modules that they leave out from the config.
func (t *translator) readModuleLists() {
	t.listed = map[moduleList][]listing{}
	for _, list := range moduleLists {
		given := t.config.Get(list.key())
		if given == nil {
			continue
		}
		t.listed[list] = []listing{}
		for _, entry := range given.List() {
			if entry.Given() {
				t.listed[list] = append(t.listed[list], readListing(entry))
			}
		}
	}
	for _, m := range t.modules() {
		if !t.runs(m.name) {
			t.dropKeys(m)
		}
	}
}

func (t *translator) dropKeys(m module) {
	for key := range strings.FieldsSeq(m.keys) {
		n := t.config.Get(key)
		if n == nil {
			continue
		}
		if !t.isImages(n) { // an image that has both means the list
			t.noteUnlisted(n.Place, key, m.name)
		}
		t.config.Pairs = slices.DeleteFunc(t.config.Pairs, func(pair yaml11.Pair) bool { return pair.Value == n })
	}
}

func (t *translator) noteUnlisted(at diag.Place, what, module string) {
	t.Add(diag.Warning, at, what+" is not carried out", "The module lists, as in /etc/cloud/cloud.cfg, leave out "+module+".")
}

// listingOf returns the first entry that any list has for a module.
func (t *translator) listingOf(name string) (listing, bool) {
	for _, list := range moduleLists {
		if i := slices.IndexFunc(t.listed[list], func(entry listing) bool { return entry.name == name }); i >= 0 {
			return t.listed[list][i], true
		}
	}
	return listing{}, false
}

// runs reports whether a module is in a list, or else belongs in one that is not given.
func (t *translator) runs(name string) bool {
	if _, isListed := t.listingOf(name); isListed || len(t.listed) == 0 {
		return true
	}
	return slices.ContainsFunc(t.modules(), func(m module) bool { return m.name == name && t.listed[m.list] == nil })
}

// modulesOf returns the modules of a list in its order. Those of a list that is not given are the usual ones.
func (t *translator) modulesOf(list moduleList) (found []module) {
	all := t.modules()
	if t.listed[list] == nil {
		return slices.DeleteFunc(all, func(m module) bool {
			_, isListed := t.listingOf(m.name)
			return m.list != list || isListed
		})
	}
	for _, entry := range t.listed[list] {
		first, _ := t.listingOf(entry.name)
		i := slices.IndexFunc(all, func(m module) bool { return m.name == entry.name })
		if i >= 0 && first == entry {
			found = append(found, all[i])
		}
	}
	return found
}

// addModules adds the steps of all modules that run. trueup's own states come before the first scripts.
func (t *translator) addModules() {
	addStates := sync.OnceFunc(t.ownStates)
	for _, list := range moduleLists {
		t.list = list
		for _, m := range t.modulesOf(list) {
			if list == finalList && strings.HasPrefix(m.name, "scripts_") {
				addStates()
			}
			if m.add != nil {
				t.addModule(m)
			}
		}
	}
	addStates()
	t.noteUnlistedScripts()
}

// addModule adds a module's steps, with the stage and the frequency that its place in the lists gives them.
func (t *translator) addModule(m module) {
	first := len(t.Steps)
	m.add()
	entry, _ := t.listingOf(m.name)
	frequency, isGiven := frequencies[entry.frequency]
	for _, step := range t.Steps[first:] {
		if t.list != m.list {
			step.Stage = t.list.stage()
		}
		if isGiven {
			step.Frequency = frequency
		}
	}
}

// ownStates adds the states that are baked into the image, and those of the #trueup parts.
func (t *translator) ownStates() {
	t.step(BakedStep, Final)
	for _, source := range slices.Concat(t.vendors, []*parts{t.userParts}) {
		for _, part := range source.trueup {
			t.trueupPart(part)
		}
	}
}
