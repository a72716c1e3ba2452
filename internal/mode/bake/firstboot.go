package bake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/engine"
	"trueup/internal/clients/systemd"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
	"trueup/internal/mode/push"
	"trueup/internal/resource"
)

const (
	// FirstBootCommand is the hidden command that the unit runs.
	FirstBootCommand = "first-boot"

	// ValuesFollowPath keeps the unit from running, in a boot that has values from user-data and calls FirstBoot itself.
	ValuesFollowPath = "/run/trueup-boot/has-values"

	installedPath = "/usr/local/bin/trueup"
	firstBootName = "trueup-first-boot.service"
	// A unit that is held starts only once begunPath is there, which no boot begins with.
	begunPath = "/run/trueup-first-boot"
	holdText  = "# It is started by " + firstBootName + ", which then removes this.\n[Unit]\nConditionPathExists=" + begunPath + "\n"
)

// The unit comes after those that it holds, so that the boot has passed them over before it lets them
// start. It holds up no target, since a service that it starts may wait for one.
const firstBootUnit = `[Unit]
Description=Finish what baking this image has left to the machine
DefaultDependencies=no
Wants=network-online.target
After=basic.target network-online.target cloud-init.service trueup-boot-network.service %s
ConditionPathExists=!` + ValuesFollowPath + `
Conflicts=shutdown.target
Before=shutdown.target

[Service]
Environment=HOME=/root
ExecStart=` + installedPath + ` ` + FirstBootCommand + ` %s
KillMode=process
`

// neverHeld are the units without which the first boot would not get as far as us. They are restarted instead.
var neverHeld = lazy.Regexp(`^(systemd-|dbus|NetworkManager|networking\.|network\.|wicked|cloud-)|\.(target|mount|swap)$`)

// firstBoot is what an image keeps for its clones. It is a stored format.
type firstBoot struct {
	FormatVersion int `json:"format_version"`
	push.Parcel
	Targets []string `json:"targets"`
	Tags    []string `json:"tags"`
	Held    []string `json:"held"`
	// Stranded are the resources that the bake could not make, and that need a value which was left out.
	Stranded []string `json:"stranded"`
}

func holdPath(unit string) string { return "/etc/systemd/system/" + unit + ".d/trueup-first-boot.conf" }

func (o *oven) planInstall() ([]step, error) {
	self, err := os.ReadFile("/proc/self/exe")
	return write(installedPath, self, 0o755), err
}

func (o *oven) planFirstBoot(report *event.Report) ([]step, error) {
	stateDir, err := engine.StateDir(o.Settings.StateDir)
	if err != nil {
		return nil, err
	}
	for _, address := range o.image.Stranded {
		report.Diagnostics = append(report.Diagnostics, diag.Diagnostic{
			Severity: diag.Warning, Summary: "The first boot needs a secret for " + address,
			Detail: "It reads a fact of the machine and a secret, and secrets stay out of the image. Unless #trueup user-data gives that value, " +
				"it fails and keeps back what depends on this. A file for the secret alone would be baked.",
		})
	}
	slices.Sort(o.image.Unready)
	kept := firstBoot{1, o.parcel.Without(o.states.Sensitive()), o.Settings.Targets, o.Settings.Tags, slices.DeleteFunc(slices.Compact(o.image.Unready), neverHeld().MatchString), o.image.Stranded}
	settings, err := json.Marshal(kept)
	dir := filepath.Join(stateDir, "first-boot")
	steps := []step{{"leave the states in " + dir + o.besideStates(), func() error {
		if err := errors.Join(engine.MakeStateDir(stateDir), os.RemoveAll(dir)); err != nil {
			return err
		}
		if err := os.CopyFS(dir, os.DirFS(o.tree)); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "run.json"), settings, 0o600)
	}}}
	// An earlier bake's holds would otherwise never be lifted.
	old, _ := filepath.Glob(holdPath("*")) // the pattern is ours
	for _, path := range old {
		if !slices.ContainsFunc(kept.Held, func(unit string) bool { return holdPath(unit) == path }) {
			steps = append(steps, remove(path))
		}
	}
	for _, unit := range kept.Held {
		steps = append(steps, write(holdPath(unit), []byte(holdText), 0o644)...)
	}
	unit := fmt.Sprintf(firstBootUnit, strings.Join(kept.Held, " "), strings.ReplaceAll(systemd.Quote(stateDir), "$", "$$"))
	return append(steps, installUnit(firstBootName, unit)...), err
}

// besideStates names the other files that lie among the states, any of which may hold a secret.
func (o *oven) besideStates() string {
	entries, _ := os.ReadDir(filepath.Join(o.tree, o.parcel.Path)) // one file has nothing beside it
	var names []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".hcl" {
			names = append(names, entry.Name())
		}
	}
	if names == nil {
		return ""
	}
	return ", with " + strings.Join(names, ", ")
}

// FirstBoot applies the states that were left in an image, with any further values. Until that has
// succeeded, every boot tries again.
func FirstBoot(ctx context.Context, stateDir string, values []lang.Entry, c job.Controls) (*event.Report, error) {
	dir := filepath.Join(stateDir, "first-boot")
	var kept firstBoot
	data, err := os.ReadFile(filepath.Join(dir, "run.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("the image has no states; bake leaves them with --first-boot")
	}
	err = errors.Join(err, json.Unmarshal(data, &kept), os.WriteFile(begunPath, nil, 0o644))
	if err != nil {
		return nil, err
	}
	for _, value := range values {
		if i := slices.Index(kept.Inputs.Withheld, value.Name); i >= 0 {
			kept.Inputs.Withheld = slices.Delete(kept.Inputs.Withheld, i, i+1)
			kept.Inputs.Secret = append(kept.Inputs.Secret, value.Name)
		}
		kept.Inputs.Values = append(kept.Inputs.Values, value)
		kept.Inputs.Pairs = slices.DeleteFunc(kept.Inputs.Pairs, func(pair string) bool { return strings.HasPrefix(pair, value.Name+"=") })
	}
	c.Image = &resource.Image{Stranded: kept.Stranded}
	report := job.RunSource(ctx, kept.Source(dir), job.Settings{StateDir: stateDir, Targets: kept.Targets, Tags: kept.Tags}, c, func(*event.Report) {})

	h := host.NewReader()
	defer h.Close()
	var starts []systemd.Job
	for _, unit := range kept.Held {
		// The run may have had to skip one. After a failure, someone must still be able to get in.
		if report.Success || systemd.Stem(unit) == "ssh" || systemd.Stem(unit) == "sshd" {
			starts = append(starts, systemd.Job{Verb: systemd.Start, Unit: unit})
		}
		if report.Success {
			err = errors.Join(err, os.RemoveAll(holdPath(unit)))
			_ = os.Remove(filepath.Dir(holdPath(unit))) // it stays if it holds anything else
		}
	}
	if file, link := unitPaths(firstBootName); report.Success && err == nil {
		err = errors.Join(os.RemoveAll(link), os.RemoveAll(file), systemd.For(h).Reload(ctx))
	}
	return report, errors.Join(append(systemd.For(h).Do(ctx, starts), err)...)
}
