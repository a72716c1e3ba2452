package render

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"trueup/internal/compat/jinja"
)

// firmwareGrains has the file of /sys/class/dmi/id for each grain.
var firmwareGrains = [][2]string{
	{"biosversion", "bios_version"}, {"biosvendor", "bios_vendor"}, {"biosreleasedate", "bios_date"}, {"boardname", "board_name"},
	{"manufacturer", "sys_vendor"}, {"productname", "product_name"}, {"serialnumber", "product_serial"}, {"uuid", "product_uuid"},
}

// procField returns the first value of a name in a file such as /proc/meminfo.
func procField(text, name string) string {
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func isThere(path string) jinja.Bool {
	_, err := os.Stat(path)
	return err == nil
}

var selinuxModes = map[string]jinja.Str{"1": "Enforcing", "0": "Permissive"}

func (g grainGatherer) addHardware() {
	swap, _ := strconv.Atoi(strings.TrimSuffix(procField(readTrimmed("/proc/meminfo"), "SwapTotal"), " kB")) // without the line, there is none
	g.grains.Put("swap_total", jinja.Int(swap>>10))
	cpu := readTrimmed("/proc/cpuinfo")
	g.put("cpu_model", cmp.Or(procField(cpu, "model name"), "Unknown"))
	g.grains.Put("cpu_flags", jinja.Strs(strings.Fields(cmp.Or(procField(cpu, "flags"), procField(cpu, "Features")))...))
	for _, pair := range firmwareGrains {
		if path := "/sys/class/dmi/id/" + pair[1]; isThere(path) {
			g.put(pair[0], readTrimmed(path))
		}
	}
	g.grains.Put("efi", isThere("/sys/firmware/efi"))
	g.grains.Put("zfs_support", isThere("/sys/module/zfs"))
	if isThere("/sys/fs/selinux/enforce") {
		mode := selinuxModes[readTrimmed("/sys/fs/selinux/enforce")]
		g.grains.Put("selinux", (&jinja.Dict{}).Put("enabled", jinja.Bool(true)).Put("enforced", mode))
	}
	g.addDisks()
	g.addGraphics()
	g.grains.Put("kernelparams", mapItems(jinja.Strs(strings.Fields(readTrimmed("/proc/cmdline"))...), func(word jinja.Value) jinja.Value {
		name, value, hasValue := strings.Cut(jinja.Text(word), "=")
		if !hasValue {
			return &jinja.List{Items: []jinja.Value{word, jinja.None}, Tuple: true}
		}
		return &jinja.List{Items: jinja.Strs(name, strings.Trim(value, `"`)).Items, Tuple: true}
	}))
}

func (g grainGatherer) addDisks() {
	byRotation := map[string][]string{}
	links, _ := filepath.Glob("/sys/block/*") // the pattern is valid
	for _, link := range links {
		if target, _ := os.Readlink(link); !strings.HasPrefix(target, "../devices/virtual/") {
			rotates := readTrimmed(link + "/queue/rotational")
			byRotation[rotates] = append(byRotation[rotates], filepath.Base(link))
		}
	}
	g.grains.Put("disks", jinja.Strs(byRotation["1"]...)).Put("ssds", jinja.Strs(byRotation["0"]...))
}

// graphicsVendors has Salt's name for some vendors' ids on the PCI bus.
var graphicsVendors = map[string]string{"0x10de": "nvidia", "0x1002": "amd", "0x8086": "intel", "0x15ad": "vmware", "0x1013": "cirrus logic", "0x102b": "matrox", "0x1a03": "aspeed"}

func (g grainGatherer) addGraphics() {
	cards := jinja.NewList()
	devices, _ := filepath.Glob("/sys/bus/pci/devices/*") // the pattern is valid
	for _, device := range devices {
		if strings.HasPrefix(readTrimmed(device+"/class"), "0x03") {
			vendor := cmp.Or(graphicsVendors[readTrimmed(device+"/vendor")], "unknown")
			cards.Items = append(cards.Items, (&jinja.Dict{}).Put("vendor", jinja.Str(vendor)).Put("model", jinja.Str("Device "+strings.TrimPrefix(readTrimmed(device+"/device"), "0x"))))
		}
	}
	g.grains.Put("num_gpus", jinja.Int(len(cards.Items))).Put("gpus", cards)
}

var gatewayGrains = map[string]string{"inet": "ip4_gw", "inet6": "ip6_gw"}

// addGateways adds the address of each default route, True for one that has none, or False.
func (g grainGatherer) addGateways() {
	g.grains.Put("ip_gw", jinja.Bool(false)).Put("ip4_gw", jinja.Bool(false)).Put("ip6_gw", jinja.Bool(false))
	for _, route := range keepItems(routes(jinja.Args{}), isDefaultRoute).Items {
		fields := jinja.Args{Named: jinja.AsDict(route)}
		grain := gatewayGrains[fields.Text(0, "addr_family", "")]
		g.grains.Put("ip_gw", jinja.Bool(true)).Put(grain, jinja.Bool(true))
		if strings.Contains(fields.Text(0, "flags", ""), "G") {
			g.grains.Put(grain, fields.Need(0, "gateway"))
		}
	}
}

func localeInfo() *jinja.Dict {
	language, encoding, _ := strings.Cut(cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_CTYPE"), os.Getenv("LANG"), "C.UTF-8"), ".")
	if language == "C" {
		language = "en_US"
	}
	zone, _ := time.Now().Zone()
	return (&jinja.Dict{}).Put("defaultlanguage", jinja.Str(language)).Put("defaultencoding", jinja.Str(cmp.Or(encoding, "UTF-8"))).
		Put("detectedencoding", jinja.Str("utf-8")).Put("timezone", jinja.Str(zone))
}

// systemdInfo tells systemd's version by the name of its library, which saves running it.
func systemdInfo() *jinja.Dict {
	info := &jinja.Dict{}
	for _, dir := range []string{"/usr/lib*/systemd", "/usr/lib/*-linux-gnu*/systemd", "/lib/systemd"} {
		if found, _ := filepath.Glob(dir + "/libsystemd-shared-*.so"); found != nil {
			version, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(found[0]), "libsystemd-shared-"), ".")
			version, _, _ = strings.Cut(version, "-")
			info.Put("version", jinja.Str(version))
			break
		}
	}
	return info.Put("features", jinja.Str(""))
}
