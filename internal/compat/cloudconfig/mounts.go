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
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// The fields of fstab, in their order.
const (
	fstabDevice = iota
	fstabPath
	fstabType
	fstabOptions
	fstabDump
	fstabPass
	fstabFields
)

// fstabDefaults are cloud-init's values for the fields that neither a row nor mount_default_fields has.
var fstabDefaults = [fstabFields]string{
	fstabType:    "auto",
	fstabOptions: "defaults,nofail",
	fstabDump:    "0",
	fstabPass:    "2",
}

// mountRow is a row of mounts, with its defaults filled in and its device spelt out.
type mountRow struct {
	fields [fstabFields]string
	from   *yaml11.Node
}

func (t *translator) mounts() {
	step := t.step("mounts", Network)
	defaults := t.config.Get("mount_default_fields").List()
	var rows []mountRow
	for _, entry := range t.config.Get("mounts").List() {
		var row mountRow
		if t.isValid(func() { row = t.readMountRow(entry, defaults) }) && row.fields[fstabDevice] != "" {
			rows = append(rows, row)
		}
	}
	for i, row := range rows {
		// A row without a mount point cancels those before it for the same device.
		isCancelled := slices.ContainsFunc(rows[i:], func(other mountRow) bool {
			return other.fields[fstabDevice] == row.fields[fstabDevice] && other.fields[fstabPath] == ""
		})
		if !isCancelled {
			t.unlessInvalid(step, func() { t.mount(step, row) })
		}
	}
	t.platformMounts(step, rows)
	t.unlessInvalid(step, func() { addSwapFile(step, t.config.Get("swap")) })
}

func (t *translator) readMountRow(entry *yaml11.Node, defaults []*yaml11.Node) mountRow {
	row := mountRow{fields: fstabDefaults, from: entry}
	given := entry.List()
	if !entry.Is(yaml11.List) || len(given) > fstabFields {
		entry.Errorf("It must be a list of up to six fields of fstab.")
		return mountRow{}
	}
	for i := range fstabFields {
		for _, n := range []*yaml11.Node{itemAt(defaults, i), itemAt(given, i)} {
			if n.Given() && n.Str() != "None" {
				row.fields[i] = n.Str()
			}
		}
	}
	name := row.fields[fstabDevice]
	if row.fields[fstabPath] == "" && platformDevice().MatchString(name) && t.aliasedDevice(name) == "" {
		return mountRow{} // it cancels a mount that this machine does not have
	}
	row.fields[fstabDevice] = t.orFirstPartition(t.device(name, entry))
	return row
}

// orFirstPartition returns a disk's first partition if it has one, since the disk itself then has no file system.
func (t *translator) orFirstPartition(device string) string {
	if !t.Booting || !strings.HasPrefix(device, "/dev/") || isPartition().MatchString(device) {
		return device
	}
	if first := host.Partition(device, 1); t.exists(first) {
		return first
	}
	return device
}

// isPartition matches the name of a partition that another's could be mistaken to extend, as sdb11 does sdb1.
var isPartition = lazy.Regexp(`(d[a-z]+|\dp|-part)\d+$`)

// platformMounts adds what cloud-init mounts without being asked: the platform's scratch disk and its swap disk.
func (t *translator) platformMounts(step *Step, rows []mountRow) {
	unclaimed := func(name, path string) string {
		device := t.orFirstPartition(t.aliasedDevice(name))
		isClaimed := slices.ContainsFunc(rows, func(row mountRow) bool {
			return row.fields[fstabDevice] == device || row.fields[fstabPath] == path
		})
		fstab := strings.Fields(t.readFile("/etc/fstab"))
		if !t.Booting || device == "" || !t.exists(device) || isClaimed || slices.Contains(fstab, device) || slices.Contains(fstab, path) {
			return ""
		}
		return device
	}
	if device := unclaimed("ephemeral0", "/mnt"); device != "" {
		// Azure hands out its disk with NTFS, which is of no use as it is.
		isUsable := `case $(blkid -p -o value -s TYPE ` + host.ShellQuote(device) + `) in "" | ntfs | swap) exit 1 ;; esac`
		step.Add("mount", "/mnt", "path", t.start).
			Set("device", hcl.Quote(device)).
			Set("options", hcl.Quote(fstabDefaults[fstabOptions])).
			Set("pass", "2").
			Set("onlyif", hcl.Quote(isUsable))
	}
	if device := unclaimed("swap", "/nonexistent"); device != "" {
		step.Add("swap", device, "device", t.start).Set("onlyif", hasFilesystem(device, "swap"))
	}
}

func (t *translator) mount(step *Step, row mountRow) {
	device := row.fields[fstabDevice]
	path := row.fields[fstabPath]
	if row.fields[fstabType] == "swap" {
		step.Add("swap", device, "device", row.from.Place)
		return
	}
	number := func(i int) hcl.Expr { return hcl.Int(row.from.Like(yaml11.String, row.fields[i]).Number(0)) }
	add := func(options []string) *hcl.Block {
		return step.Add("mount", path, "path", row.from.Place).
			Set("device", hcl.Quote(device)).
			Set("type", hcl.Quote(row.fields[fstabType])).
			Set("options", hcl.Quote(strings.Join(options, ","))).
			Set("dump", number(fstabDump)).
			Set("pass", number(fstabPass))
	}
	options := strings.Split(row.fields[fstabOptions], ",")
	b := add(options)
	if slices.Contains(options, "noauto") {
		b.Set("ensure", `"unmounted"`)
		return
	}
	if !t.Booting {
		return
	}
	// What cannot be mounted now still goes in fstab, for a disk that is attached later or a client that packages
	// installs. It gets nofail, so that it cannot keep the next boot from ending.
	isPresent := deviceTest(device)
	if !slices.Contains(options, "nofail") {
		options = append(options, "nofail")
		isPresent = ""
	}
	b.Set("onlyif", hcl.Text(isPresent)).Set("shared", "true")
	isMounted := hcl.Texts("mountpoint", "-q", path)
	add(options).Set("ensure", `"unmounted"`).Set("shared", "true").Set("unless", isMounted)
	t.command(step, "unmounted_"+path, row.from.Place, hcl.Texts("sh", "-c", `mkdir -p "$1"; echo "$1 is in fstab, but is not mounted"`, "sh", path)).
		Set("warn_on", `"is not mounted$"`).
		Set("unless", isMounted)
}

// deviceTest returns a command that succeeds if a local device is there, or "" for another kind of source.
func deviceTest(device string) string {
	tag, _, _ := strings.Cut(device, "=")
	switch {
	case strings.HasPrefix(device, "/dev/"):
		return "test -e " + host.ShellQuote(device) + " || { udevadm settle --timeout=10; test -e " + host.ShellQuote(device) + "; }"
	case slices.Contains([]string{"LABEL", "UUID", "PARTLABEL", "PARTUUID"}, tag):
		return "blkid -c /dev/null -l -t " + host.ShellQuote(device)
	}
	return ""
}

// addSwapFile translates the key swap. The size "auto" is that of the memory, up to maxsize and to 4 GiB.
func addSwapFile(step *Step, swap *yaml11.Node) {
	const autoLimit = 4096
	name := cmp.Or(swap.Get("filename").Str(), "/swap.img")
	size := swap.Get("size")
	limit := mebibytes(swap.Get("maxsize"))
	if limit == 0 || limit > autoLimit {
		limit = autoLimit
	}
	if size.Str() == "auto" {
		auto := fmt.Sprintf(`"${min(%d, floor(fact.memory.total_bytes / 1048576))}M"`, limit)
		step.Add("swap", name, "device", swap.Place).Set("size", hcl.Expr(auto))
	} else if fixed := mebibytes(size); fixed > 0 {
		step.Add("swap", name, "device", swap.Place).Set("size", hcl.Quote(fmt.Sprint(fixed, "M")))
	}
}

func mebibytes(n *yaml11.Node) int {
	match := regexp.MustCompile(`^(\d+\.?\d*)\s*([KMGT]?)I?B?$`).FindStringSubmatch(strings.ToUpper(cmp.Or(n.Str(), "0")))
	if match == nil {
		n.Errorf("It must be a number of bytes, or a size such as 2G.")
		return 0
	}
	number, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
	unit := int64(1) << (10 * strings.Index(" KMGT", match[2]))
	return int(number * float64(unit) / (1 << 20))
}
