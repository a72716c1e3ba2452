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
)

// installFor adds packages, unless the machine has the program that they are wanted for.
func (t *translator) installFor(step *Step, program string, from *yaml11.Node, packages ...string) {
	if t.hasProgram(program) {
		return
	}
	for _, name := range packages {
		step.Add("package", name, "name", from.Place)
	}
}

// configFile writes a text of the user's to a file, whose diff a boot keeps off the console.
func (t *translator) configFile(step *Step, path, text, mode string, from *yaml11.Node) *hcl.Block {
	return step.Add("file", path, "path", from.Place).
		Set("content", cmp.Or(hcl.Script(text), `""`)).
		Set("mode", hcl.Quote(mode)).
		Set("follow", "true").
		Set("makedirs", "true").
		Set("sensitive", hcl.When(t.Booting || mode == "0600", "true"))
}

func (t *translator) wireguard() {
	step := t.step("wireguard", Config)
	config := t.config.Get("wireguard")
	if !config.Given() {
		return
	}
	t.installFor(step, "wg", config, "wireguard-tools")
	for _, entry := range config.Get("interfaces").List() {
		name := entry.Get("name").Str()
		path := entry.Get("config_path").Str()
		content := entry.Get("content").Str()
		if name == "" || path == "" || content == "" {
			entry.Errorf("It needs a name, a config_path and content.")
			continue
		}
		file := t.configFile(step, path, content, "0600", entry)
		step.Add("service", "wg-quick@"+name, "name", entry.Place).Set("enabled", "true").Set("watch", hcl.List(file.Ref()))
	}
	for _, probe := range config.Get("readinessprobe").List() {
		t.runEntry(step, "wireguard_probe", probe, probe.Strs())
	}
}

const debianKeyboard = `# Written at first boot, from the key keyboard.

XKBMODEL="%s"
XKBLAYOUT="%s"
XKBVARIANT="%s"
XKBOPTIONS="%s"

BACKSPACE="guess"
`

// applyKeyboard leaves the file to a later install, on a machine that lacks console-setup.
const applyKeyboard = "if systemctl cat console-setup >/dev/null 2>&1; then systemctl restart console-setup; fi"

func (t *translator) keyboard() {
	step := t.step("keyboard", Config)
	config := t.config.Get("keyboard")
	if !config.Given() {
		return
	}
	t.unlessInvalid(step, func() {
		word := func(key string) string {
			n := config.Get(key)
			if strings.ContainsAny(n.Str(), "\"$`\\\n") {
				n.Errorf("It cannot hold a quote, a $, a backslash or a newline.")
			}
			return n.Str()
		}
		layout := word("layout")
		model := cmp.Or(word("model"), "pc105")
		variant := word("variant")
		options := word("options")
		if layout == "" {
			config.Errorf("It needs a layout.")
		}
		if t.OS.Family != "debian" {
			t.command(step, "keyboard", config.Place, hcl.Texts("localectl", "--", "set-x11-keymap", layout, model, variant, options))
			return
		}
		text := fmt.Sprintf(debianKeyboard, model, layout, variant, options)
		file := t.configFile(step, "/etc/default/keyboard", text, "0644", config)
		t.command(step, "keyboard", config.Place, hcl.Quote(applyKeyboard)).Set("onchanges", hcl.List(file.Ref()))
	})
}

// randomSeed feeds the user's and the platform's seed to the kernel, or to a file, and then runs the key's command.
func (t *translator) randomSeed() {
	step := t.step("random_seed", Network)
	config := t.config.Get("random_seed")
	file := cmp.Or(config.Get("file").Str(), "/dev/urandom")
	t.unlessInvalid(step, func() {
		encoding := config.Get("encoding")
		if encoding.Str() == "raw" {
			encoding = nil
		}
		seed := decode(config.Get("data"), encoding)
		if t.Booting && bytes.Contains(t.MetaData, []byte("random_seed")) {
			seed = append(seed, t.metaNode().Get("random_seed").Str()...)
		}
		if len(seed) > 0 {
			t.shell(step, "random_seed", t.at(config), `mkdir -p "${2%/*}/"; cat "$1" >>"$2"`+"\n", t.assetPath("random_seed", seed), hcl.Quote(file))
		}
	})
	command := config.Get("command")
	words := command.Strs()
	required := config.Get("command_required").Flag(false)
	if words == nil {
		if required {
			config.Errorf("With command_required it needs a command.")
		}
		return
	}
	script := "export RANDOM_SEED_FILE=" + host.ShellQuote(file) + "\n" + shellLine(words) + "\n"
	t.runScript(step, "random_seed_command", Script{Body: []byte(script), From: command.Place}).
		Set("onlyif", hcl.When(!required, hcl.Quote("command -v "+host.ShellQuote(words[0]))))
}

// blockMetadata makes the metadata service's address unreachable, until the next boot has asked it.
func (t *translator) blockMetadata() {
	step := t.step("disable_ec2_metadata", Config)
	step.Frequency = PerBoot
	if n := t.config.Get("disable_ec2_metadata"); n.Flag(false) {
		t.command(step, "disable_ec2_metadata", n.Place, hcl.Texts("ip", "route", "replace", "prohibit", "169.254.169.254"))
	}
}

func (t *translator) fan() {
	step := t.step("fan", Final)
	config := t.config.Get("fan")
	path := cmp.Or(config.Get("config_path").Str(), "/etc/network/fan")
	text := config.Get("config").Str()
	if text == "" {
		return
	}
	file := t.configFile(step, path, strings.TrimSuffix(text, "\n")+"\n", "0644", config)
	t.installFor(step, "fanctl", config, "ubuntu-fan")
	step.Add("service", "ubuntu-fan", "name", config.Place).Set("enabled", "true").Set("watch", hcl.List(file.Ref()))
}

// byobu makes that program start at login, or not: for the default user, for everyone or for both.
func (t *translator) byobu() {
	step := t.step("byobu", Config)
	n := t.config.Get("byobu_by_default")
	value := n.Str()
	if value == "user" || value == "system" {
		value = "enable-" + value
	}
	verb, whom, _ := strings.Cut(value, "-")
	if value == "" {
		return
	}
	if (verb != "enable" && verb != "disable") || !slices.Contains([]string{"", "user", "system"}, whom) {
		n.Errorf("It must be enable or disable, perhaps with -user or -system after it.")
		return
	}
	t.installFor(step, "byobu", n, "byobu")
	launcher := "byobu-launcher-install"
	if verb == "disable" {
		launcher = "byobu-launcher-uninstall"
	}
	if a := t.defaultUser(); a != nil && (whom == "user" || value == "disable") {
		t.command(step, "byobu_for_user", n.Place, hcl.Texts(launcher)).Set("user", hcl.Quote(a.name))
	}
	if whom != "user" || verb == "enable" {
		answer := step.Add("debconf", "byobu/launch-by-default", "name", n.Place).
			Set("type", `"boolean"`).
			Set("value", hcl.Quote(strconv.FormatBool(verb == "enable")))
		t.command(step, "byobu_for_all", n.Place, hcl.Texts("dpkg-reconfigure", "--frontend=noninteractive", "byobu")).
			Set("onchanges", hcl.List(answer.Ref()))
	}
}

func (t *translator) drivers() {
	step := t.step("drivers", Final)
	nvidia := t.config.Get("drivers").Get("nvidia")
	driver := strings.TrimSuffix("nvidia:"+nvidia.Get("version").Str(), ":")
	if !nvidia.Get("license-accepted").Flag(false) {
		return
	}
	t.installFor(step, "ubuntu-drivers", nvidia, "ubuntu-drivers-common")
	step.Add("debconf", "linux/nvidia/latelink", "name", nvidia.Place).Set("type", `"boolean"`).Set("value", `"true"`)
	t.command(step, "drivers", nvidia.Place, hcl.Texts("ubuntu-drivers", "install", "--gpgpu", driver))
}

// noteOtherFamily warns of a key that is for the package manager of another distribution.
func (t *translator) noteOtherFamily(n *yaml11.Node, manager string) {
	if n.Given() {
		n.Take().Note(diag.Warning, n.Path+" is not carried out", t.OS.ID+" does not use "+manager+".")
	}
}
