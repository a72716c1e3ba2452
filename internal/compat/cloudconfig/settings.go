package cloudconfig

import (
	"slices"
	"strconv"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

var hostKeyTypes = []string{"rsa", "ecdsa", "ed25519"}

// Settings are what only a boot carries out.
type Settings struct {
	HostKeys struct {
		// Delete means that the image's keys are removed. Given means that a step installs keys, so none is made.
		Delete, Given bool
		Types         []string
		// Quiet keeps the new keys' fingerprints out of the report.
		Quiet bool
		// Published are the types whose public keys the platform is told.
		Published []string
	}
	PhoneHome struct {
		URL    string
		Fields []string
		Tries  int
		// EveryBoot means that it is done not only for a new instance.
		EveryBoot bool
	}
	// Updates says when the network's files are written, besides for a new instance and a new configuration.
	Updates struct{ EveryBoot, Hotplug bool }
	// Console is what the console is told of the SSH keys, once for each instance.
	Console      string
	Power        Power
	FinalMessage string
	// Hostname and FQDN are the names that the machine is to have.
	Hostname, FQDN string
}

// Power is what to do once all is done.
type Power struct {
	// Mode is "reboot", "poweroff", "halt", or "" for nothing.
	Mode, Message string
	Minutes       int
	// Condition is a shell command that must succeed for anything to be done.
	Condition string
}

// PhoneHomeFields are the fields that phone_home can post.
var PhoneHomeFields = []string{"pub_key_rsa", "pub_key_ecdsa", "pub_key_ed25519", "instance_id", "hostname", "fqdn"}

func (t *translator) settings() {
	t.HostKeys.Delete = t.bootOnly("ssh_deletekeys").Flag(true)
	t.HostKeys.Types = readHostKeyTypes(t.bootOnly("ssh_genkeytypes"))
	t.HostKeys.Quiet = t.bootOnly("ssh_quiet_keygen").Flag(false)
	if t.runs("ssh") {
		t.HostKeys.Published = readPublishedTypes(t.bootOnly("ssh_publish_hostkeys"))
	}
	t.Console = t.authorizedFingerprints() + t.hostKeysForConsole()
	t.readUpdates(t.bootOnly("updates").Get("network").Get("when"))
	t.bootOnly("output").Take()
	t.config.Get("version") // ignored: it names the schema, of which there is one
	t.config.Get("migrate") // ignored: it is about the files of releases of cloud-init from before 2013
	t.config.Get("vendor_data").Get("enabled", "prefix").Take()
	t.Hostname, t.FQDN, _ = t.hostnames()
	t.FinalMessage = t.bootOnly("final_message").Str()
	t.readPhoneHome(t.bootOnly("phone_home"))
	if power := t.bootOnly("power_state"); power.Given() {
		t.readPowerState(power)
	}
}

// readPowerState leaves the power alone if any value is invalid, so that a bad delay is not taken for none.
func (t *translator) readPowerState(n *yaml11.Node) {
	if !t.isValid(func() { t.Power = readPower(n) }) {
		t.Power = Power{}
	}
	if entry, _ := t.listingOf("power_state_change"); entry.frequency == "always" {
		entry.from.Note(diag.Warning, "power_state is carried out only once for each instance", "Otherwise the machine would never stay up.")
	}
}

func readPublishedTypes(n *yaml11.Node) []string {
	withheld := n.Get("blacklist").Strs()
	if !n.Get("enabled").Flag(true) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(hostKeyTypes), func(kind string) bool { return slices.Contains(withheld, kind) })
}

func (t *translator) readUpdates(when *yaml11.Node) {
	for _, event := range when.List() {
		switch event.Str() {
		case "boot-new-instance":
		case "boot", "boot-legacy":
			t.Updates.EveryBoot = true
		case "hotplug":
			t.Updates.Hotplug = t.runs("install_hotplug")
		default:
			event.Errorf("It must be boot-new-instance, boot, boot-legacy or hotplug.")
		}
	}
}

// bootOnly returns the value of a key that only a boot carries out, and warns if user-data has it at another time.
func (t *translator) bootOnly(key string) *yaml11.Node {
	n := t.config.Get(key)
	if n.Given() && !t.Booting && strings.HasPrefix(n.File, t.start.File) {
		n.Note(diag.Warning, key+" is carried out only by a boot", "")
	}
	return n
}

func readHostKeyTypes(n *yaml11.Node) []string {
	if !n.Given() {
		return hostKeyTypes
	}
	var types []string
	for _, kind := range n.Strs() {
		if slices.Contains(hostKeyTypes, kind) {
			types = append(types, kind)
		} else {
			n.Note(diag.Warning, "No "+kind+" host key is made", "The types are "+strings.Join(hostKeyTypes, ", ")+".")
		}
	}
	return types
}

func (t *translator) readPhoneHome(n *yaml11.Node) {
	t.PhoneHome.URL = strings.ReplaceAll(n.Get("url").Str(), "$INSTANCE_ID", t.InstanceID)
	entry, _ := t.listingOf("phone_home")
	t.PhoneHome.EveryBoot = entry.frequency == "always"
	t.PhoneHome.Tries = n.Get("tries").Number(10)
	t.PhoneHome.Fields = n.Get("post").Strs()
	if !n.Get("post").Is(yaml11.List) {
		t.PhoneHome.Fields = PhoneHomeFields
	}
	if n.Given() && t.PhoneHome.URL == "" {
		n.Errorf("It needs a url.")
	}
}

func readPower(n *yaml11.Node) Power {
	p := Power{Mode: n.Get("mode").Str(), Message: n.Get("message").Str()}
	n.Get("timeout") // ignored: it is how long cloud-init waits for its own process to end
	if delay := n.Get("delay"); delay.Str() != "" && delay.Str() != "now" {
		p.Minutes = max(delay.Number(0), 0)
	}
	p.Condition = readCondition(n.Get("condition"))
	if !slices.Contains([]string{"reboot", "poweroff", "halt"}, p.Mode) {
		n.Errorf("Its mode must be reboot, poweroff or halt.")
		return Power{}
	}
	return p
}

// readCondition returns the shell command for a condition, which is a boolean, a command or a list of words.
func readCondition(n *yaml11.Node) string {
	holds, isFlag := n.AsFlag()
	switch {
	case !n.Given():
		return "true"
	case isFlag:
		return strconv.FormatBool(holds)
	case !n.Is(yaml11.List):
		return n.Str()
	}
	return shellLine(n.Strs())
}
