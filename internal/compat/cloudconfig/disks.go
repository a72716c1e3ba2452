package cloudconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	tr "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

func (t *translator) grow() {
	step := t.step("growpart", Network)
	growpart := t.config.Get("growpart")
	resize := t.config.Get("resize_rootfs")
	enabled, isFlag := growpart.Get("mode").AsFlag()
	vetoed := !growpart.Get("ignore_growroot_disabled").Flag(false) && t.has("/etc/growroot-disabled")
	devices := growpart.Get("devices").Strs()
	if (isFlag && !enabled) || vetoed {
		devices = nil
	} else if !growpart.Get("devices").Given() {
		devices = []string{"/"}
	}
	step.Frequency = PerBoot
	if !t.Booting && growpart == nil && resize == nil {
		return
	}
	root := resize.Str() == "noblock" || resize.Flag(true)
	from := t.at(cmp.Or(growpart, resize))
	for _, device := range devices {
		step.Add("grow", device, "path", from).Set("filesystem", tr.When(device != "/" || !root, "false"))
	}
	if root && !slices.Contains(devices, "/") {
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
		layout := pair.Value.Get("layout")
		table := cmp.Or(pair.Value.Get("table_type").Str(), "mbr")
		force := pair.Value.Get("overwrite").Flag(false)
		if device == "" || (!layout.Is(yaml11.List) && !layout.Flag(false)) {
			continue
		}
		var sizes, types []tr.Expr
		for i := 0; i < len(layout.Items); i++ {
			fields := append(layout.List()[i].List(), nil, nil)
			kind := fields[1].Str()
			// These are sgdisk's codes, which are MBR's with two more digits.
			if table == "gpt" || len(kind) == 4 {
				kind = cmp.Or(map[string]string{"82": "swap", "83": "linux", "8e": "lvm", "fd": "raid", "ef": "uefi"}[strings.TrimSuffix(strings.ToLower(kind), "00")], kind)
			}
			sizes = append(sizes, tr.Int(fields[0].Number(0)))
			types = append(types, tr.Quote(cmp.Or(kind, "linux")))
		}
		partitioned[device] = true
		step.Add("partition_table", device, "device", pair.Value.Place).Set("table", tr.Quote(table)).
			Set("sizes", tr.List(sizes...)).Set("types", tr.List(types...)).Set("force", tr.When(force, "true"))
	}
	for _, entry := range t.config.Get("fs_setup").List() {
		device := t.device(entry.Get("device").Str(), entry)
		partition := entry.Get("partition").Str()
		number, err := strconv.Atoi(partition)
		if device == "" {
			continue
		}
		if err == nil && number > 0 {
			device = host.Partition(device, number)
		} else if (partition == "auto" || partition == "any") && (partitioned[device] || t.has(host.Partition(device, 1))) {
			device = host.Partition(device, 1)
		}
		t.filesystem(step, entry, device, partition == "any")
	}
}

func (t *translator) filesystem(step *Step, entry *yaml11.Node, device string, anyLabel bool) {
	kind := entry.Get("filesystem").Str()
	label := entry.Get("label").Str()
	force := entry.Get("overwrite").Flag(false)
	if label == "None" {
		label = ""
	}
	holds := func(kind string) tr.Expr {
		return tr.Quote(fmt.Sprintf("test \"$(blkid -p -o value -s TYPE %s)\" = %s", host.ShellQuote(device), host.ShellQuote(kind)))
	}
	if replace := entry.Get("replace_fs"); replace.Str() != "" && !force {
		t.command(step, "replace_"+replace.Str(), replace.Place, tr.Texts("wipefs", "--all", device)).
			Set("onlyif", tr.When(replace.Str() != kind, holds(replace.Str()))).Set("when", tr.When(replace.Str() == kind, "false"))
	}
	run := strings.Join(entry.Get("cmd").Strs(), " ")
	if kind == "swap" && run == "" {
		run = "mkswap " + map[bool]string{true: "-L " + host.ShellQuote(label) + " "}[label != ""] + host.ShellQuote(device)
	}
	if run != "" {
		// blkid exits with 2 for a blank device.
		run = strings.NewReplacer("%(device)s", device, "%(label)s", label, "%(filesystem)s", kind).Replace(run)
		t.command(step, "format_"+device, entry.Place, tr.Quote(run)).Set("unless", holds(kind)).
			Set("onlyif", tr.When(!force, tr.Quote("blkid -p "+host.ShellQuote(device)+"; test $? = 2")))
		return
	}
	step.Add("filesystem", device, "device", entry.Place).Set("type", tr.Quote(kind)).Set("label", tr.Text(label)).
		Set("options", tr.Texts(strings.Fields(strings.Join(entry.Get("extra_opts").Strs(), " "))...)).Set("force", tr.When(force, "true")).Set("unless", tr.When(anyLabel, holds(kind)))
}

func (t *translator) mounts() {
	step := t.step("mounts", Network)
	defaults := t.config.Get("mount_default_fields").List()
	for _, row := range t.config.Get("mounts").List() {
		fields := row.List()
		field := func(i int) string {
			for _, from := range [][]*yaml11.Node{fields, defaults} {
				if i < len(from) && from[i].Given() && from[i].Str() != "None" {
					return from[i].Str()
				}
			}
			return []string{"", "", "auto", "defaults,nofail", "0", "2"}[i]
		}
		if !row.Is(yaml11.List) || len(fields) > 6 {
			row.Errorf("It must be a list of up to six fields of fstab.")
			continue
		}
		if field(1) == "" {
			continue // that drops a mount of the platform's, and we make none
		}
		switch device := t.device(field(0), row); {
		case device == "":
		case field(2) == "swap":
			step.Add("swap", device, "device", row.Place)
		default:
			number := func(i int) tr.Expr { return tr.Int(row.Like(yaml11.String, field(i)).Number(0)) }
			step.Add("mount", field(1), "path", row.Place).Set("device", tr.Quote(device)).Set("type", tr.Quote(field(2))).Set("options", tr.Quote(field(3))).
				Set("dump", number(4)).Set("pass", number(5)).Set("ensure", tr.When(slices.Contains(strings.Split(field(3), ","), "noauto"), `"unmounted"`))
		}
	}
	swap := t.config.Get("swap")
	name := cmp.Or(swap.Get("filename").Str(), "/swap.img")
	size := swap.Get("size")
	most := mebibytes(swap.Get("maxsize"))
	if size.Str() == "auto" {
		// As much as the memory, up to 4 GiB.
		step.Add("swap", name, "device", swap.Place).Set("size", tr.Expr(fmt.Sprintf(`"${min(%d, floor(fact.memory.total_bytes / 1048576))}M"`, min(cmp.Or(most, 4096), 4096))))
	} else if mebibytes(size) > 0 {
		step.Add("swap", name, "device", swap.Place).Set("size", tr.Quote(fmt.Sprint(mebibytes(size), "M")))
	}
}

func mebibytes(n *yaml11.Node) int {
	match := regexp.MustCompile(`^(\d+\.?\d*)\s*([KMGT]?)I?B?$`).FindStringSubmatch(strings.ToUpper(cmp.Or(n.Str(), "0")))
	if match == nil {
		n.Errorf("It must be a number of bytes, or a size such as 2G.")
		return 0
	}
	number, _ := strconv.ParseFloat(match[1], 64) // it has that form
	return int(number * float64(int64(1)<<(10*strings.Index(" KMGT", match[2]))) / (1 << 20))
}
