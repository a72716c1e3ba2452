package cloudconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

func (t *translator) grow() {
	step := t.step("growpart", Network)
	growpart := t.config.Get("growpart")
	resize := t.config.Get("resize_rootfs")
	enabled, isFlag := growpart.Get("mode").AsFlag()
	disabledByImage := !growpart.Get("ignore_growroot_disabled").Flag(false) && t.exists("/etc/growroot-disabled")
	devices := growpart.Get("devices").Strs()
	if (isFlag && !enabled) || disabledByImage {
		devices = nil
	} else if !growpart.Get("devices").Given() {
		devices = []string{"/"}
	}
	step.Frequency = PerBoot
	if !t.Booting && growpart == nil && resize == nil {
		return
	}
	resizeRoot := resize.Str() == "noblock" || resize.Flag(true)
	from := t.at(cmp.Or(growpart, resize))
	for _, device := range devices {
		step.Add("grow", device, "path", from).Set("filesystem", hcl.When(device != "/" || !resizeRoot, "false"))
	}
	if resizeRoot && !slices.Contains(devices, "/") {
		step.Add("grow", "/", "path", from).Set("partition", "false")
	}
}

// device spells out what cloud-init lets people shorten: sdb, an alias, and alias.1 for a partition.
// It is "" for a name that only the platform could explain.
func (t *translator) device(name string, from *yaml11.Node) string {
	base, partition, _ := strings.Cut(name, ".")
	if alias := t.config.Get("device_aliases").Get(base).Str(); alias != "" {
		if number, err := strconv.Atoi(partition); err == nil && number > 0 {
			return host.Partition(alias, number)
		}
		return alias
	}
	if regexp.MustCompile(`^((x?v|s|h)d[a-z]+\d*|sr\d+|nvme\d+n\d+(p\d+)?)$`).MatchString(name) {
		return "/dev/" + name
	}
	if regexp.MustCompile(`^(ephemeral\d+|swap)$`).MatchString(base) {
		from.Take().Note(diag.Warning, from.Path+" is not carried out", "Say which device "+base+" is, in device_aliases.")
		return ""
	}
	return name
}

func (t *translator) disks() {
	step := t.step("disk_setup", Network)
	partitioned := map[string]bool{}
	for _, pair := range t.config.Get("disk_setup").Entries() {
		device := t.device(pair.Key.Text, pair.Value)
		if addPartitionTable(step, device, pair.Value) {
			partitioned[device] = true
		}
	}
	for _, entry := range t.config.Get("fs_setup").List() {
		device := t.device(entry.Get("device").Str(), entry)
		partition := entry.Get("partition").Str()
		if device == "" {
			continue
		}
		if number, err := strconv.Atoi(partition); err == nil && number > 0 {
			device = host.Partition(device, number)
		} else if partition == "auto" || partition == "any" {
			if first := host.Partition(device, 1); partitioned[device] || t.exists(first) {
				device = first
			}
		}
		t.filesystem(step, entry, device, partition == "any")
	}
}

// addPartitionTable translates an entry of disk_setup, and reports whether it partitions the device.
func addPartitionTable(step *Step, device string, entry *yaml11.Node) bool {
	layout := entry.Get("layout")
	table := cmp.Or(entry.Get("table_type").Str(), "mbr")
	force := entry.Get("overwrite").Flag(false)
	if device == "" || (!layout.Is(yaml11.List) && !layout.Flag(false)) {
		return false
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
	return true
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
