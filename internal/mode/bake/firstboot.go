package bake

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/diag"
	"trueup/internal/mode/firstboot"
	"trueup/internal/statedir"
)

func (b *baker) planInstall() ([]step, error) {
	self, err := os.ReadFile("/proc/self/exe")
	return write(firstboot.InstalledPath, self, 0o755), err
}

// warnOfStranded tells of the resources that neither the bake nor a clone can make unaided.
func (b *baker) warnOfStranded() {
	for _, address := range b.outcome.Image.Stranded {
		b.outcome.Report.Diagnostics = append(b.outcome.Report.Diagnostics, diag.Diagnostic{
			Severity: diag.Warning,
			Summary:  "The first boot needs a secret for " + address,
			Detail: "It needs both the machine and a secret, and secrets stay out of the image. Unless #trueup user-data gives that value, " +
				"it fails and keeps back what depends on this. A file for the secret alone would be baked.",
		})
	}
}

func (b *baker) planFirstBoot() ([]step, error) {
	dir := b.outcome.Dir
	kept := firstboot.Kept{
		Parcel:   b.parcel.Without(b.states.Sensitive()),
		Targets:  b.Settings.Targets,
		Tags:     b.Settings.Tags,
		Exclude:  b.Settings.Exclude,
		Held:     firstboot.Holdable(b.outcome.Image.Unready),
		Stranded: b.outcome.Image.Stranded,
	}
	steps := []step{{
		summary: "leave the states in " + dir.Path(statedir.FirstBoot) + b.besideStates(),
		do:      func() error { return firstboot.Keep(dir, b.tree, kept) },
	}}
	// An earlier bake's holds would otherwise never be lifted.
	old, _ := filepath.Glob(firstboot.HoldPath("*")) // the pattern is ours
	for _, path := range old {
		if !slices.ContainsFunc(kept.Held, func(unit string) bool { return firstboot.HoldPath(unit) == path }) {
			steps = append(steps, remove(path))
		}
	}
	for _, unit := range kept.Held {
		steps = append(steps, write(firstboot.HoldPath(unit), []byte(firstboot.HoldText), 0o644)...)
	}
	return append(steps, installUnit(firstboot.UnitName, firstboot.Unit(dir, kept.Held))...), nil
}

// besideStates names the other files that lie among the states, any of which may hold a secret.
func (b *baker) besideStates() string {
	entries, _ := os.ReadDir(filepath.Join(b.tree, b.parcel.Path)) // one file has nothing beside it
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
