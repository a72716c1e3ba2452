package cloudconfig

import (
	"slices"
	"strconv"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/lazy"
)

// debconfLine has groups for the package, the question, the type and the value.
var debconfLine = lazy.Regexp(`^\s*([^#\s]\S*)\s+(\S+)\s+(\S+)[ \t]*(.*)`)

// comparableTypes are the types of question that a debconf block has.
var comparableTypes = []string{"string", "boolean", "select", "multiselect", "password", "note", "text"}

// debconf translates a text of debconf_selections. A boot hands its lines to debconf as they are, and unseen,
// since any answer may be a password. By hand, each answer that can be compared gets a block.
func (t *translator) debconf(step *Step, text *yaml11.Node) {
	var unseen string
	for line := range strings.Lines(strings.ReplaceAll(text.Str(), "\\\n", "")) {
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
			continue
		}
		match := debconfLine().FindStringSubmatch(line)
		switch {
		case match == nil:
			text.Errorf("Each line has a package, a question, a type and a value.")
		case t.Booting || !isComparable(match[3], match[4]):
			unseen += strings.TrimSuffix(line, "\n") + "\n"
		default:
			step.Add("debconf", match[2], "name", text.Place).
				Set("package", hcl.Quote(match[1])).
				Set("type", hcl.Quote(match[3])).
				Set("value", hcl.Quote(match[4]))
		}
	}
	if unseen != "" {
		t.command(step, "debconf_selections", text.Place, hcl.List(`"debconf-set-selections"`, t.assetPath("debconf_selections", []byte(unseen))))
	}
}

func isComparable(kind, value string) bool {
	if kind == "boolean" {
		return value == "true" || value == "false"
	}
	return slices.Contains(comparableTypes, kind) && value == strings.TrimSpace(value)
}

// answerGrub tells debconf where GRUB is installed. $1 and $2 are the devices for EFI and BIOS, or "auto" for the
// disk that the machine has booted from. $3 says whether the list is meant to be empty, or is "auto".
const answerGrub = `find_device() {
  disk=$(grub-probe -t "$1" "$2" 2>/dev/null) && [ -e "$disk" ] || return 0
  link=$(udevadm info --root --query=symlink "$disk" | tr ' ' '\n' | grep disk/by-id | sort | head -n 1)
  echo "${link:-$disk}"
}
if [ -d /sys/firmware/efi ]; then
  devices=$1
  if [ "$devices" = auto ]; then devices=$(find_device device /boot/efi); fi
  printf 'grub-pc grub-efi/install_devices string %s\n' "$devices" | debconf-set-selections
  exit
fi
devices=$2
empty=$3
if [ "$devices" = auto ]; then devices=$(find_device disk /boot); fi
if [ "$empty" = auto ] && [ -n "$devices" ]; then empty=false; fi
if [ "$empty" = auto ]; then empty=true; fi
printf 'grub-pc grub-pc/install_devices string %s\ngrub-pc grub-pc/install_devices_empty boolean %s\n' "$devices" "$empty" |
  debconf-set-selections
`

func (t *translator) grubDevices() {
	step := t.step("grub_dpkg", Config)
	config := t.config.Get("grub_dpkg")
	if !config.Get("enabled").Flag(false) {
		config.Take()
		return
	}
	if t.OS.Family != "debian" {
		t.noteOtherFamily(config, "debconf")
		return
	}
	devices := func(key string) hcl.Expr {
		if n := config.Get(key); n.Given() {
			return hcl.Quote(oneLine(n.Str()))
		}
		return `"auto"`
	}
	t.unlessInvalid(step, func() {
		empty := "auto"
		if n := config.Get("grub-pc/install_devices_empty"); n.Given() {
			empty = strconv.FormatBool(n.Flag(false))
		}
		t.shell(step, "grub_dpkg", config.Place, answerGrub, devices("grub-efi/install_devices"), devices("grub-pc/install_devices"), hcl.Quote(empty))
	})
}
