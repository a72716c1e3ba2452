package cloudconfig

import (
	"cmp"
	"slices"
	"strings"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

var hostKeyTypes = []string{"rsa", "ecdsa", "ed25519"}

// Settings are what only a boot carries out.
type Settings struct {
	HostKeys struct {
		// Given means that a step installs them, so none is made.
		Delete, Given bool
		Types         []string
	}
	PhoneHome struct {
		URL    string
		Fields []string
		Tries  int
	}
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
	// Condition is shell that must succeed.
	Condition string
}

// PhoneHomeFields are all that can be posted.
var PhoneHomeFields = []string{"pub_key_rsa", "pub_key_ecdsa", "pub_key_ed25519", "instance_id", "hostname", "fqdn"}

func (t *translator) settings() {
	get := func(key string) *yaml11.Node {
		n := t.config.Get(key)
		if n.Given() && !t.Booting && strings.HasPrefix(n.File, t.stock.File) {
			n.Note(diag.Warning, key+" is carried out only by a boot", "")
		}
		return n
	}
	t.HostKeys.Delete = get("ssh_deletekeys").Flag(true)
	t.HostKeys.Types = hostKeyTypes
	if types := get("ssh_genkeytypes"); types.Given() {
		t.HostKeys.Types = slices.DeleteFunc(types.Strs(), func(kind string) bool {
			if !slices.Contains(hostKeyTypes, kind) {
				types.Note(diag.Warning, "No "+kind+" host key is made", "The types are "+strings.Join(hostKeyTypes, ", ")+".")
			}
			return !slices.Contains(hostKeyTypes, kind)
		})
	}
	t.Hostname, t.FQDN, _ = t.hostnames()
	t.FinalMessage = get("final_message").Str()

	phone := get("phone_home")
	t.PhoneHome.URL = strings.ReplaceAll(phone.Get("url").Str(), "$INSTANCE_ID", t.InstanceID)
	t.PhoneHome.Tries = phone.Get("tries").Number(10)
	t.PhoneHome.Fields = phone.Get("post").Strs()
	if !phone.Get("post").Is(yaml11.List) {
		t.PhoneHome.Fields = PhoneHomeFields
	}
	if phone.Given() && t.PhoneHome.URL == "" {
		phone.Errorf("It needs a url.")
	}
	if power := get("power_state"); power.Given() {
		t.Power = readPower(power)
	}
}

func readPower(n *yaml11.Node) Power {
	p := Power{Mode: n.Get("mode").Str(), Message: n.Get("message").Str(), Condition: "true"}
	n.Get("timeout") // is how long cloud-init waits for itself to end
	if delay := n.Get("delay"); cmp.Or(delay.Str(), "now") != "now" {
		p.Minutes = max(delay.Number(0), 0)
	}
	condition := n.Get("condition")
	if holds, isFlag := condition.AsFlag(); condition.Is(yaml11.List) {
		p.Condition = ""
		for _, word := range condition.Strs() {
			p.Condition += host.ShellQuote(word) + " "
		}
	} else if condition.Given() && !isFlag {
		p.Condition = condition.Str()
	} else if isFlag && !holds {
		p.Condition = "false"
	}
	if !slices.Contains([]string{"reboot", "poweroff", "halt"}, p.Mode) {
		n.Errorf("Its mode must be reboot, poweroff or halt.")
		return Power{}
	}
	return p
}
