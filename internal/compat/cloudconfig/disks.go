package cloudconfig

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

func (t *translator) grow() {
	step := t.step("growpart", Network)
	growpart := t.config.Get("growpart")
	resize := t.config.Get("resize_rootfs")
	enabled, isFlag := growpart.Get("mode").AsFlag()
	disabledByImage := !growpart.Get("ignore_growroot_disabled").Flag(false) && t.exists("/etc/growroot-disabled")
	devices := growpart.Get("devices").Strs()
	mode := growpart.Get("mode")
	isInvalid := !isFlag && !slices.Contains([]string{"", "auto", "growpart", "gpart"}, mode.Str())
	if isInvalid {
		mode.Errorf("It must be auto, growpart, gpart or off.")
	}
	if (isFlag && !enabled) || disabledByImage || isInvalid || !t.runs("growpart") {
		devices = nil
	} else if !growpart.Get("devices").Given() {
		devices = []string{"/"}
	}
	step.Frequency = PerBoot
	if !t.Booting && growpart == nil && resize == nil {
		return
	}
	resizeRoot := t.runs("resizefs") && (resize.Str() == "noblock" || resize.Flag(!resize.Given()))
	from := t.at(cmp.Or(growpart, resize))
	for _, device := range devices {
		step.Add("grow", device, "path", from).Set("filesystem", hcl.When(device != "/" || !resizeRoot, "false"))
	}
	if resizeRoot && !slices.Contains(devices, "/") {
		step.Add("grow", "/", "path", from).Set("partition", "false")
	}
}

// device spells out what cloud-init lets people shorten: sdb, an alias, and alias.1 for a partition.
// It is "", with a warning, for an alias that neither the config nor the platform explains.
func (t *translator) device(name string, from *yaml11.Node) string {
	base, partition, _ := strings.Cut(name, ".")
	if alias := t.aliasedDevice(base); alias != "" {
		if number, err := strconv.Atoi(partition); err == nil && number > 0 {
			return host.Partition(alias, number)
		}
		return alias
	}
	if shortDevice().MatchString(name) {
		return "/dev/" + name
	}
	if platformDevice().MatchString(base) {
		from.Take().Note(diag.Warning, from.Path+" is not carried out", "Say which device "+base+" is, in device_aliases.")
		return ""
	}
	return name
}

var (
	shortDevice    = lazy.Regexp(`^((x?v|s|h)d[a-z]+\d*|sr\d+|nvme\d+n\d+(p\d+)?)$`)
	platformDevice = lazy.Regexp(`^(ephemeral\d*|swap|ami|root|ebs\d*)$`)
)

// azureScratchDisk is the link that udev makes to the temporary disk of a machine on Azure.
const azureScratchDisk = "/dev/disk/cloud/azure_resource"

// aliasedDevice returns the device that device_aliases or the platform has under a name, or "".
func (t *translator) aliasedDevice(name string) string {
	if name == "ephemeral" {
		name = "ephemeral0"
	}
	for _, alias := range t.config.Get("device_aliases").Entries() {
		if alias.Key.Text == name && shortDevice().MatchString(alias.Value.Str()) {
			return "/dev/" + alias.Value.Text
		}
		if alias.Key.Text == name {
			return alias.Value.Str()
		}
	}
	if !platformDevice().MatchString(name) {
		return ""
	}
	if name == "ephemeral0" && t.exists(azureScratchDisk) {
		return azureScratchDisk
	}
	if !bytes.Contains(t.MetaData, []byte("mapping")) {
		return ""
	}
	// A platform calls a disk sdb that Xen's and virtio's drivers call xvdb and vdb.
	mapped := strings.TrimPrefix(t.metaNode().Get("block-device-mapping").Get(name).Str(), "/dev/")
	for _, prefix := range []string{"sd", "xvd", "vd"} {
		if device := "/dev/" + strings.Replace(mapped, "sd", prefix, 1); mapped != "" && t.exists(device) {
			return device
		}
	}
	return ""
}

func (t *translator) disks() {
	step := t.step("disk_setup", Network)
	step.Outdates = true
	t.config.Get("device_aliases").Entries()
	// partitions has how many each disk gets here, and -1 for one whose entry is invalid.
	partitions := map[string]int{}
	for _, pair := range t.config.Get("disk_setup").Entries() {
		device := t.device(pair.Key.Text, pair.Value)
		faults := t.Faults
		t.unlessInvalid(step, func() { partitions[device] = addPartitionTable(step, device, pair.Value) })
		if t.Faults > faults {
			partitions[device] = -1
		}
	}
	for _, entry := range t.config.Get("fs_setup").List() {
		t.unlessInvalid(step, func() { t.fsSetup(step, entry, partitions) })
	}
}

// fsSetup translates an entry of fs_setup, unless its disk should have been partitioned and is not.
func (t *translator) fsSetup(step *Step, entry *yaml11.Node, partitions map[string]int) {
	device := t.device(entry.Get("device").Str(), entry)
	partition := strings.ToLower(entry.Get("partition").Str())
	number, err := strconv.Atoi(partition)
	switch {
	case !entry.Get("device").Given():
		entry.Errorf("It needs a device.")
	case device == "":
	case partitions[device] < 0:
		entry.Take().Note(diag.Warning, entry.Path+" is not carried out", "The entry of disk_setup for its disk is invalid.")
	case err == nil && number > 0:
		t.filesystem(step, entry, host.Partition(device, number), false)
	case partition == "auto" || partition == "any":
		t.firstBlank(step, entry, t.partitionsOf(device, partitions[device]), partition == "any")
	case slices.Contains([]string{"", "none", "0", "false"}, partition):
		t.filesystem(step, entry, device, false)
	default:
		entry.Get("partition").Errorf("It must be a number, auto, any or none.")
		entry.Take()
	}
}

// partitionsOf returns the partitions that a disk is about to get, or else has. A disk with none stands for itself.
func (t *translator) partitionsOf(disk string, planned int) (all []string) {
	for number := 1; number <= planned || (planned == 0 && t.exists(host.Partition(disk, number))); number++ {
		all = append(all, host.Partition(disk, number))
	}
	return orElse(all, disk)
}

// firstBlank makes a file system on the first of the devices that has none, unless one of them has it already.
func (t *translator) firstBlank(step *Step, entry *yaml11.Node, devices []string, anyLabel bool) {
	if len(devices) == 1 {
		t.filesystem(step, entry, devices[0], anyLabel)
		return
	}
	kind := entry.Get("filesystem").Str()
	label := entry.Get("label").Str()
	probe := func(tag, device string) string { return `"$(blkid -p -o value -s ` + tag + " " + device + `)"` }
	isThere := "test " + probe("TYPE", `"$d"`) + " = " + host.ShellQuote(kind)
	if !anyLabel && label != "" && label != "None" {
		isThere += " && test " + probe("LABEL", `"$d"`) + " = " + host.ShellQuote(label)
	}
	for _, device := range devices {
		first := len(step.Blocks)
		t.filesystem(step, entry, device, false)
		found := probe("TYPE", host.ShellQuote(device))
		isFree := "test -z " + found + " || test " + found + " = " + host.ShellQuote(entry.Get("replace_fs").Str())
		guard := "for d in " + shellLine(devices) + "; do if " + isThere + "; then exit 1; fi; done; " + isFree
		last := step.Blocks[len(step.Blocks)-1]
		last.Set("onlyif", hcl.Quote(guard)).Set("shared", "true")
		if wipe := step.Blocks[first]; wipe != last { // only the partition that is chosen loses what replace_fs names
			wipe.Set("onlyif", hcl.Quote(guard))
		}
	}
}

// addPartitionTable translates an entry of disk_setup, and returns how many partitions it makes.
func addPartitionTable(step *Step, device string, entry *yaml11.Node) int {
	layout := entry.Get("layout")
	table := cmp.Or(entry.Get("table_type").Str(), "mbr")
	force := entry.Get("overwrite").Flag(false)
	if device == "" || (!layout.Is(yaml11.List) && !layout.Flag(false)) {
		return 0
	}
	var sizes, types []hcl.Expr
	if layout.Is(yaml11.List) {
		for _, partition := range layout.List() {
			fields := partition.List() // a percentage, and perhaps a type
			types = append(types, hcl.Quote(partitionType(table, itemAt(fields, 1).Str())))
			sizes = append(sizes, hcl.Int(itemAt(fields, 0).Number(0)))
		}
	}
	step.Add("partition_table", device, "device", entry.Place).
		Set("table", hcl.Quote(table)).
		Set("sizes", hcl.List(sizes...)).
		Set("types", hcl.List(types...)).
		Set("force", hcl.When(force, "true")).
		Set("overwrite_unknown", overwriteUnknown(force))
	return max(len(sizes), 1)
}

// overwriteUnknown goes by signatures alone, as cloud-init does: a cloud's new encrypted volume is not all zeros.
func overwriteUnknown(force bool) hcl.Expr { return hcl.When(!force, "true") }

// itemAt returns an item of a list, or nil if the list is too short.
func itemAt(items []*yaml11.Node, i int) *yaml11.Node {
	if i < len(items) {
		return items[i]
	}
	return nil
}

// partitionTypes has the names of the common MBR codes. sgdisk's codes are the same with 00 added.
var partitionTypes = map[string]string{"82": "swap", "83": "linux", "8e": "lvm", "fd": "raid", "ef": "uefi"}

func partitionType(table, code string) string {
	if code == "" {
		return "linux"
	}
	name, known := partitionTypes[strings.TrimSuffix(strings.ToLower(code), "00")]
	if known && (table == "gpt" || len(code) == 4) {
		return name
	}
	return code
}

// filesystem translates an entry of fs_setup. With anyLabel, a file system of the right type is kept whatever its label.
func (t *translator) filesystem(step *Step, entry *yaml11.Node, device string, anyLabel bool) {
	kind := entry.Get("filesystem").Str()
	label := entry.Get("label").Str()
	force := entry.Get("overwrite").Flag(false)
	if label == "None" {
		label = ""
	}
	if replace := entry.Get("replace_fs"); replace.Str() != "" && !force {
		wipe := t.command(step, "replace_"+replace.Str(), replace.Place, hcl.Texts("wipefs", "--all", device))
		if replace.Str() == kind {
			wipe.Set("when", "false") // it would wipe the new file system on every run
		} else {
			wipe.Set("onlyif", hasFilesystem(device, replace.Str()))
		}
	}
	if run := formatCommand(entry, device, kind, label); run != "" {
		b := t.command(step, "format_"+device, entry.Place, hcl.Quote(run)).Set("unless", hasFilesystem(device, kind))
		if !force { // blkid exits with 2 for a blank device
			b.Set("onlyif", hcl.Quote("blkid -p "+host.ShellQuote(device)+"; test $? = 2"))
		}
		return
	}
	options := strings.Fields(strings.Join(entry.Get("extra_opts").Strs(), " "))
	step.Add("filesystem", device, "device", entry.Place).
		Set("type", hcl.Quote(kind)).
		Set("label", hcl.Text(label)).
		Set("options", hcl.Texts(options...)).
		Set("force", hcl.When(force, "true")).
		Set("overwrite_unknown", overwriteUnknown(force)).
		Set("unless", hcl.When(anyLabel, hasFilesystem(device, kind)))
}

// hasFilesystem returns a guard that succeeds if a device has a file system of some type.
func hasFilesystem(device, kind string) hcl.Expr {
	return hcl.Quote(fmt.Sprintf(`test "$(blkid -p -o value -s TYPE %s)" = %s`, host.ShellQuote(device), host.ShellQuote(kind)))
}

// formatCommand returns the entry's own command, or mkswap for swap. It is "" where the type filesystem will do.
func formatCommand(entry *yaml11.Node, device, kind, label string) string {
	run := strings.Join(entry.Get("cmd").Strs(), " ")
	if kind == "swap" && run == "" {
		run = "mkswap "
		if label != "" {
			run += "-L " + host.ShellQuote(label) + " "
		}
		run += host.ShellQuote(device)
	}
	return strings.NewReplacer("%(device)s", device, "%(label)s", label, "%(filesystem)s", kind).Replace(run)
}
