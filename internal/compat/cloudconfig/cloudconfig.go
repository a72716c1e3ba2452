// Package cloudconfig translates cloud-init's user-data to HCL, in steps that have cloud-init's order.
// It changes nothing: what only a boot can do is handed back as settings.
package cloudconfig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/statedir"
)

// Instance is what a platform gives a machine. Its JSON is a stored format.
type Instance struct {
	host.Cloud
	Keys []string `json:"keys"`
	// MetaData is in the platform's own shape, for templates.
	MetaData    json.RawMessage `json:"meta_data"`
	UserData    []byte          `json:"user_data"`
	VendorData  []byte          `json:"vendor_data"`
	VendorData2 []byte          `json:"vendor_data2"`
	// Defaults is cloud-config from the platform, which user-data and vendor-data override.
	Defaults []byte `json:"defaults"`
}

// Input is what to translate, and for what machine.
type Input struct {
	Instance
	// Name is what messages call the user-data.
	Name string
	OS   host.OS
	// Root holds the machine's files, or is nil for one that cannot be seen.
	Root fs.FS
	// Fetch gets what an #include names.
	Fetch func(url string, once bool) ([]byte, error)
	// Booting adds what a boot does by default, and makes scripts write to OutputLog.
	Booting bool
}

// LocalInput returns the Input for user-data that is applied to this machine by hand.
func LocalInput(name string, userData []byte) (Input, error) {
	h := host.NewReader()
	defer h.Close()
	in := Input{Name: name, Root: os.DirFS("/"), Instance: Instance{UserData: userData}}
	in.Cloud, _ = statedir.ReadCloud() // only templates read it, and they warn of what is missing
	if in.Hostname == "" {
		in.Hostname, _ = os.Hostname() // a template warns if this is missing too
	}
	var err error
	in.OS, err = h.OS()
	return in, err
}

// OutputLog gets the output of the scripts of a boot.
const OutputLog = "/var/log/cloud-init-output.log"

// Stage is a part of the boot.
type Stage string

// The stages, which run before the network, before ordinary services, beside them, and after all else.
const (
	Local   Stage = "local"
	Network Stage = "network"
	Config  Stage = "config"
	Final   Stage = "final"
)

// Frequency is how often a step runs.
type Frequency uint8

// The frequencies.
const (
	PerInstance Frequency = iota
	PerBoot
	Once
)

// Step is work that counts as done as a whole, and whose failure stops no other.
type Step struct {
	// Name is stored, to know the step again in a later boot.
	Name      string
	Stage     Stage
	Frequency Frequency
	// Revision makes the step run again whenever it changes. Unless names a step that makes this one needless.
	Revision, Unless string
	// Script means that the step is not safe to repeat after an interruption.
	Script bool
	// Announce is text for the console. It may hold a password, so it must not be logged.
	Announce string
	*hclgen.File
}

// These steps have no states. They mark where in the order a boot does something itself.
const (
	// BakedStep applies the states in the image, with the Values.
	BakedStep = "baked"
	// HostKeysStep makes the machine's SSH host keys.
	HostKeysStep = "host_keys"
)

// Plan is translated user-data.
type Plan struct {
	hclgen.States
	yaml11.Findings
	Steps []*Step
	// Broken means that the user-data cannot be read, so the steps only let someone in.
	Broken bool
	// Values are the attributes of #trueup parts, for the states in the image.
	Values []lang.Entry
	Settings
}

type translator struct {
	Input
	*Plan
	config *yaml11.Node
	// start is the first line of the user-data, which stands as the place of whatever is done by default.
	start diag.Place
	users []*account
	// hasScripts means that the user-data has a script or states of its own.
	hasScripts bool
}

// Translate never fails as a whole: it records problems in the plan's findings, and translates the rest.
func Translate(in Input) *Plan {
	t := &translator{Input: in, Plan: &Plan{}, start: diag.Place{File: cmp.Or(in.Name, "user-data"), Line: 1}}
	user, vendors := t.readSources()
	t.readUsers()
	if t.Broken {
		t.rescueSteps()
	} else {
		t.steps(user, vendors)
	}
	t.settings()
	t.config.Unread(func(n *yaml11.Node, suggestion string) {
		n.Note(diag.Warning, n.Path+" is not carried out", strings.TrimSpace(cmp.Or(hints[n.Path], suggestion)))
	})
	return t.Plan
}

// readSources takes user-data and vendor-data apart, and merges all cloud-config into t.config.
// The sources are read from the strongest to the weakest.
func (t *translator) readSources() (user *parts, vendors []*parts) {
	user = t.read(t.start.File, t.UserData)
	t.Broken = diag.HasErrors(t.Diagnostics)
	if t.Broken {
		user = &parts{}
	}
	t.config = user.config
	if t.config == nil {
		t.config = t.Parse(yaml11.Source{Name: t.start.File, Text: []byte("{}")})
	}
	if !t.Broken && t.config.Get("vendor_data").Get("enabled").Flag(true) {
		vendors = []*parts{t.read("vendor-data2", t.VendorData2), t.read("vendor-data", t.VendorData)}
	}
	for _, vendor := range vendors {
		fillIn(t.config, vendor.config, true)
	}
	fillIn(t.config, t.read("the platform's defaults", t.Defaults).config.Take(), false)
	fillIn(t.config, ImageConfig(t.Root, &t.Findings), false)
	return user, vendors
}

// rescueSteps adds only what lets someone log in to a machine whose user-data cannot be read.
func (t *translator) rescueSteps() {
	t.hostname()
	rescue := t.step("rescue", Network)
	rescue.Unless = "users"
	t.accounts(rescue)
	t.step(HostKeysStep, Network)
}

// hints explain the best known of the keys that are not carried out.
var hints = map[string]string{
	"network":     "User-data comes too late for that; give it as network-config.",
	"coreos":      "This is CoreOS's dialect, which cloud-init does not know either.",
	"autoinstall": "This is for Ubuntu's installer, and not for a boot.",
	"snap":        "Install snaps from runcmd.",
	"output":      "Scripts write to " + OutputLog + ", and all else goes to the journal.",
}

// steps adds all steps, in cloud-init's order.
func (t *translator) steps(user *parts, vendors []*parts) {
	t.hasScripts = len(user.scripts)+len(user.trueup) > 0
	t.hostname()
	for _, source := range append(vendors, user) {
		t.scripts("boothook", source.boothooks, Network, everyScript)
	}
	t.commands("bootcmd", Network, PerBoot)
	files := t.readFiles()
	t.files("write_files", Network, files, early)
	t.grow()
	t.disks()
	t.mounts()
	t.etcHosts()
	t.caCerts()
	t.accounts(t.step("users", Network))
	t.files("write_files_of_users", Network, files, afterUsers)
	t.step(HostKeysStep, Network)
	t.ssh()

	t.localeAndZone()
	t.apt()
	t.yumRepos()
	t.ntp()
	t.packages()
	t.files("write_files_deferred", Final, files, deferred)
	t.step(BakedStep, Final)
	for _, source := range append(vendors, user) {
		for _, part := range source.trueup {
			t.trueupPart(part)
		}
	}
	t.allScripts(user, vendors)
}

// step adds a step with an empty file, whose name is safe whatever the step is called.
func (t *translator) step(name string, stage Stage) *Step {
	label := strings.Map(func(c rune) rune {
		if c == '/' || c <= ' ' {
			return '_'
		}
		return c
	}, name[:min(len(name), 100)])
	s := &Step{Name: name, Stage: stage, File: t.NewFile(fmt.Sprintf("%03d-%s", len(t.Steps)+1, label))}
	t.Steps = append(t.Steps, s)
	return s
}

func (t *translator) exists(path string) bool {
	if t.Root == nil {
		return false
	}
	_, err := fs.Stat(t.Root, lang.FSName(path))
	return err == nil
}

func (t *translator) readFile(path string) string {
	if t.Root == nil {
		return ""
	}
	data, _ := fs.ReadFile(t.Root, lang.FSName(path)) // a file that cannot be read counts as empty
	return string(data)
}

// at returns a node's place, or the start of the user-data if the node is missing.
func (t *translator) at(n *yaml11.Node) diag.Place {
	if n == nil {
		return t.start
	}
	return n.Place
}
