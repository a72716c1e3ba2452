package states

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// The flags and limits of a service whose unit file is about to be replaced, so that they can be kept.
//
// It changes nothing. Write `drop_in` as the drop-in `"00-found"` before the unit: from then on, the answers come from there.
// `builtin/containerd` and `builtin/cri-dockerd` use it.
//
//	unit_probe "systemd-journald" {
//	  mark = "as we install it"
//	}
//
//	file "/etc/journald-flags" {
//	  content = unit_probe["systemd-journald"].arguments
//	}
type unitProbe struct {
	resource.HoldsNothing
	// The unit.
	Name string `arg:"name,label"`
	// Text that only your own unit file has.
	Mark string `arg:"mark,required"`

	// The program that it starts now, or "" if there is no such unit.
	Program string `out:"program"`
	// What followed the program in its `ExecStart`, in systemd's syntax.
	Arguments string `out:"arguments"`
	// A drop-in with those, and with its limits, environment and commands before and after; or "" if it had none.
	DropIn string `out:"drop_in"`
	// Whether another's drop-in sets `ExecStart`, so that the one in a unit file does not count.
	Overridden bool `out:"overridden"`
}

const (
	foundDropIn = "00-found.conf"
	// foundArguments is a key that systemd passes over.
	foundArguments  = "X-FoundArguments"
	foundUnitNotice = "# What the unit had before trueup wrote it. To drop a setting, delete it here and apply.\n"
)

// startLines are what gives the found arguments to a unit file that is not ours.
var startLines = lazy.Regexp(`(?m)^ExecStart=.*\n`)

// replacedOptions are the settings that belong to the way in which a unit file runs its program.
var replacedOptions = []string{"ExecStart", "Type", "NotifyAccess", "PIDFile", "KillMode", "Delegate"}

func (p *unitProbe) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	unit := systemd.FullName(p.Name)
	own := systemd.FileOf(h, unit)
	if own == "" {
		return nil, nil
	}
	p.Program = systemd.CommandInFiles(h, unit).Program
	text, err := readText(h, own)
	if err != nil {
		return nil, err
	}
	record := filepath.Join(adminUnitDir, unit+".d", foundDropIn)
	p.DropIn, err = readText(h, record)
	p.DropIn = startLines().ReplaceAllString(p.DropIn, "")
	if p.DropIn == "" && !strings.Contains(text, p.Mark) {
		p.DropIn = keptOf(text)
	}
	for _, option := range systemd.OptionsIn(p.DropIn) {
		if option.Name == foundArguments {
			p.Arguments = option.Value
		}
	}
	for _, path := range systemd.DropInsOf(h, unit) {
		text, _ := readText(h, path) // what cannot be read says nothing
		for _, option := range systemd.OptionsIn(text) {
			if option.Name == "ExecStart" && path != record && !strings.Contains(text, p.Mark) {
				p.Overridden = true
				p.Arguments = afterProgram(option.Value)
			}
		}
	}
	return nil, err
}

// keptOf returns the drop-in that keeps what a unit file has of its own.
func keptOf(text string) string {
	sections := map[string]string{}
	for _, option := range systemd.OptionsIn(text) {
		isOrder := slices.Contains([]string{"After", "RequiresMountsFor"}, option.Name)
		switch {
		case option.Section == "Service" && option.Name == "ExecStart":
			sections["Service"] += foundArguments + "=" + afterProgram(option.Value) + "\n"
		case (option.Section == "Service" && !slices.Contains(replacedOptions, option.Name)) || isOrder:
			sections[option.Section] += option.Name + "=" + option.Value + "\n"
		}
	}
	if len(sections) == 0 {
		return ""
	}
	return foundUnitNotice + "\n[Unit]\n" + sections["Unit"] + "\n[Service]\n" + sections["Service"]
}

// afterProgram returns the arguments on a command line, also from behind env.
func afterProgram(line string) string {
	words := systemd.Words(line)
	if len(words) > 0 && filepath.Base(words[0]) == "env" {
		words = words[1:]
		for len(words) > 0 && strings.Contains(words[0], "=") {
			words = words[1:]
		}
	}
	if len(words) == 0 {
		return ""
	}
	return strings.Join(words[1:], " ")
}
