// Package cloudconfig translates cloud-init's user-data to HCL, in steps that have cloud-init's order.
// It changes nothing: what only a boot can do is handed back as settings.
package cloudconfig

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"slices"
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
	// Resolves reports whether a mirror's host has an address. Without it, every host counts as having one.
	Resolves func(hostname string) bool
	// Program is the path of trueup itself, if that is not to be looked for on the PATH.
	Program string
	// RunsBoothooks makes the plan end before an #include that follows a boothook which has yet to run.
	RunsBoothooks bool
	// Earlier is the plan that this one replaces within a stage. All of its boothooks have run.
	Earlier *Plan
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
	// Revision makes the step run again whenever it changes.
	Revision string
	// Digest stands for the user-data that the step is made from.
	Digest string
	// Outdates means that the step may change what the later ones are translated from, such as sshd's configuration.
	Outdates bool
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
	// Broken means that some part cannot be read. The steps are those of all the other parts.
	Broken bool
	// Awaits means that the steps end with boothooks, and that the rest can be read only once those have run.
	Awaits bool
	// Values are the attributes of #trueup parts, for the states in the image.
	Values []lang.Entry
	Settings

	// boothooks counts those that have been met.
	boothooks int
	// hadBoothooksToRun means that some of them had not run when the plan was made.
	hadBoothooksToRun bool
	// imageFiles are the files that the image's settings are from.
	imageFiles []yaml11.Source
}

type translator struct {
	Input
	*Plan
	config *yaml11.Node
	// userParts and vendors are the sources. The stronger of the vendors comes first.
	userParts *parts
	vendors   []*parts
	// configTexts has all cloud-config that could be read.
	configTexts []byte
	// start is the first line of the user-data, which stands as the place of whatever is done by default.
	start diag.Place
	users []*account
	// snapUsers are the entries of users that snapd is to make.
	snapUsers []*yaml11.Node
	// mirrorKeys has "primary" and "security" if those mirrors of apt's come with a key.
	mirrorKeys []string
	// writeFiles are the entries of write_files.
	writeFiles []*file
	// listed has the entries of each module list that is given, and list names the one whose steps are being added.
	listed map[moduleList][]listing
	list   moduleList
}

// Translate never fails as a whole: it records problems in the plan's findings, and translates the rest.
func Translate(in Input) *Plan {
	t := translate(in)
	if t.Awaits {
		return t.Plan
	}
	t.noteUnreadKeys(func(n *yaml11.Node) bool { return !t.isImages(n) }) // a bake names the image's
	return t.Plan
}

func translate(in Input) *translator {
	t := &translator{Input: in, Plan: &Plan{}, start: diag.Place{File: cmp.Or(in.Name, "user-data"), Line: 1}}
	t.readSources()
	t.readModuleLists()
	t.readUsers()
	t.hostname()
	t.addBoothooks()
	if !t.Awaits {
		t.writeFiles = t.readFiles()
		t.addModules()
		t.settings()
	}
	return t
}

// noteUnreadKeys warns of the wanted values that nothing has asked for.
func (t *translator) noteUnreadKeys(wanted func(*yaml11.Node) bool) {
	secret := map[*yaml11.Node]string{}
	findPasswordParts(t.config, secret)
	t.config.Unread(func(n *yaml11.Node, suggestion string) {
		within, isSecret := secret[n]
		switch {
		case !wanted(n):
		case isSecret:
			n.Note(diag.Warning, "A key in "+within+" is not carried out",
				"It is not shown, since it may be part of a password. Put a password in quotes.")
		default:
			n.Note(diag.Warning, n.Path+" is not carried out", strings.TrimSpace(cmp.Or(hint(n.Path), suggestion)))
		}
	})
}

// readSources takes user-data and vendor-data apart, and merges all cloud-config into t.config.
// The sources are read from the strongest to the weakest.
func (t *translator) readSources() {
	t.userParts = t.read(t.start.File, t.UserData)
	t.config = t.userParts.config
	if t.config == nil {
		t.config = t.Parse(yaml11.Source{Name: t.start.File, Text: []byte("{}")})
	}
	t.Broken = t.Faults > 0
	t.imageFiles = t.currentImageFiles()
	image := mergeImageFiles(t.imageFiles, &t.Findings, t.renderImageFile)
	faults := t.Faults
	enabled := cmp.Or(t.config.Get("vendor_data").Get("enabled"), image.Get("vendor_data").Get("enabled"))
	if !t.Awaits && enabled.Flag(true) {
		t.vendors = []*parts{t.read("vendor-data2", t.VendorData2), t.read("vendor-data", t.VendorData)}
	}
	t.Broken = t.Broken || t.Faults > faults
	for _, vendor := range t.vendors {
		fillIn(t.config, vendor.config, true)
	}
	fillIn(t.config, t.read("the platform's defaults", t.Defaults).config.Take(), false)
	fillIn(t.config, image, false)
}

// hint explains the best known of the keys that are not carried out, or returns "".
func hint(key string) string {
	switch key {
	case "network":
		return "User-data comes too late for that; give it as network-config."
	case "datasource", "datasource_list":
		return "User-data comes too late for that; put it in the image's /etc/cloud/cloud.cfg.d."
	case "ansible", "chef", "puppet", "mcollective":
		return "trueup sets up no other configuration manager; install and start it with packages and runcmd."
	case "ubuntu_pro", "ubuntu_advantage", "rh_subscription", "landscape", "spacewalk":
		return "trueup registers no subscription; do that from runcmd."
	case "lxd":
		return "Run lxd init from runcmd."
	}
	return ""
}

// step adds a step with an empty file, whose name is safe whatever the step is called.
func (t *translator) step(name string, stage Stage) *Step {
	label := strings.Map(func(c rune) rune {
		if c == '/' || c <= ' ' {
			return '_'
		}
		return c
	}, name[:min(len(name), 100)])
	s := &Step{Name: name, Stage: stage, Digest: digest(t.configTexts), File: t.NewFile(fmt.Sprintf("%03d-%s", len(t.Steps)+1, label))}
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

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// hasProgram reports whether the machine has a program in one of the usual directories.
func (t *translator) hasProgram(name string) bool {
	dirs := []string{"/usr/local/sbin/", "/usr/local/bin/", "/usr/sbin/", "/usr/bin/", "/sbin/", "/bin/", "/snap/bin/"}
	if strings.HasPrefix(name, "/") {
		return t.exists(name)
	}
	return slices.ContainsFunc(dirs, func(dir string) bool { return t.exists(dir + name) })
}

// unlessInvalid calls add, and takes back the blocks that it gives the step if it meets an invalid value.
func (t *translator) unlessInvalid(step *Step, add func()) {
	faults := t.Faults
	count := len(step.Blocks)
	add()
	if t.Faults > faults {
		step.Blocks = step.Blocks[:count]
	}
}

// isValid calls read, and reports whether all the values that it has read are valid.
func (t *translator) isValid(read func()) bool {
	faults := t.Faults
	read()
	return t.Faults == faults
}
