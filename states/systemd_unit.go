package states

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/clients/systemd"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// managedUnit is what a systemd_unit offers, and the service of that name watches.
const managedUnit resource.Kind = "systemd_unit"

// A unit file or a drop-in, in /etc/systemd/system.
//
// systemd is reloaded after a change, unless it finds a new unit by itself. A `service` of that name watches it
// without being told, and so does each instance of a template. It does not start or enable the unit; a `service` does.
// If the unit is enabled, its links follow a change of its own file's `[Install]` section, unless that has a
// `%` specifier. A key that systemd does not know gets a warning, if the unit is new or in use.
// To retire a unit, make this absent and its `service` stopped: it is stopped first, and the links that enabled it go.
//
//	systemd_unit "worker" {
//	  sections = {
//	    Unit    = { Description = "A worker" }
//	    Service = { ExecStart = "/bin/sleep infinity", Environment = ["A=1", "B=2"] }
//	    Install = { WantedBy = "multi-user.target" }
//	  }
//	}
//
//	service "worker" {}
type systemdUnit struct {
	// The unit. `.service` is added if it has no type; a template is `name@`.
	Name string `arg:"name,label"`
	// Whether the file exists.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Make it the drop-in of this name, such as `"limits"`, rather than the unit's own file.
	DropIn string `arg:"drop_in,early"`
	// The file's text.
	Content *string `arg:"content"`
	// Its sections, each an object of settings. A list gives a line for each item, so `["", "/bin/new"]`
	// clears a setting first. Values are in systemd's syntax, where `%` starts a specifier and `%%` is
	// a percent sign. One that would run over its line is refused.
	Sections *unitSections `arg:"sections"`
	// The file's permissions. Without this they are "0644", or "0600" if it holds a sensitive value. systemd
	// still shows any user a unit's command lines and `Environment`, so keep a secret in an `EnvironmentFile`.
	Mode *resource.Mode `arg:"mode"`

	resource.Secrecy
	provesPaths
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Preparer
	resource.Holder
	resource.Prover
} = (*systemdUnit)(nil)

func (u *systemdUnit) Validate(known resource.Known) error {
	if err := systemd.CheckName(systemd.FullName(u.Name)); err != nil {
		return resource.BadArg("name", "%v", err)
	}
	if u.DropIn != "" && fileStem(u.DropIn, ".") != nil {
		return resource.BadArg("drop_in", "it becomes the name of a file, so it can hold only letters, digits and _-.")
	}
	return errors.Join(
		atMostOne(given{"content", u.Content != nil}, given{"sections", u.Sections != nil}),
		needed(known, u.Ensure, given{"content", u.Content != nil || u.Sections != nil || known.IsLate("sections")}),
	)
}

func (u *systemdUnit) Relations(resource.Known) resource.Relations {
	r := pathRelations(u.path(), u.Ensure, ownership{})
	r.Offers = append(r.Offers, managedUnit.Named(systemd.FullName(u.Name)))
	r.Lane = resource.UnitFiles
	return r
}

func (u *systemdUnit) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return holdPaths(u.Ensure, u.path())
}

// Prepare reloads systemd if an earlier run died between the write and the reload.
func (u *systemdUnit) Prepare(ctx context.Context, w *host.Writer) error {
	if running, err := systemd.Running(w.Reader); err != nil || !running || systemd.IsTemplate(systemd.FullName(u.Name)) {
		return err
	}
	err := systemd.For(w.Reader).ReloadIfStale(ctx, systemd.FullName(u.Name))
	if errors.Is(err, systemd.ErrHidden) { // the file is ours to write all the same
		event.Warn(ctx, err.Error(), "")
		return nil
	}
	return err
}

func (u *systemdUnit) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	var text string
	if u.Content != nil {
		text = *u.Content
	} else if u.Sections != nil {
		text = string(*u.Sections)
	}
	have, err := h.Stat(u.path())
	if err != nil || (u.Ensure == absent && have.Target == "/dev/null") { // only a service block removes a mask
		return nil, err
	}
	var s steps
	if u.Ensure == absent && u.DropIn == "" {
		for _, link := range linksTo(h, u.path()) {
			s.add(planOwned(h, link, absent, "", 0))
		}
	}
	own, err := ownedFile{path: u.path(), ensure: u.Ensure, text: text, mode: u.Mode, whySecret: u.WhySecret("content", "sections")}.plan(h)
	if own != nil && u.Ensure != absent && u.DropIn == "" && have.Kind == host.File {
		s.add(planRelink(h, u.path(), have, text))
	}
	s.add(own, err)
	for i, change := range s.changes {
		write := systemdWrite{apply: change.Apply, adds: u.DropIn == "" && !have.Exists()}
		if u.Ensure != absent {
			write.path = u.path()
		}
		s.changes[i].Batch = write
		s.changes[i].Apply = nil
	}
	return s.result()
}

// unitSections is the text that an object of sections gives.
type unitSections string

var unitKey = lazy.Regexp(`^[A-Za-z][A-Za-z0-9-]*$`)

func (*unitSections) Syntax() string { return "object" }

func (*unitSections) DecodesInPart() {}

// Decode leaves out the sections and values that are late.
func (u *unitSections) Decode(v cty.Value, from resource.Origin) error {
	if !isObject(v) {
		return errors.New("it must be an object of sections, such as { Service = { … } }")
	}
	sections := v.AsValueMap()
	names := slices.Sorted(maps.Keys(sections))
	rank := map[string]int{"Unit": -1, "Install": 1} // the others go between these two
	slices.SortStableFunc(names, func(a, b string) int { return rank[a] - rank[b] })
	text := managedNotice
	for _, name := range names {
		if sections[name].IsNull() || !sections[name].IsKnown() {
			continue
		}
		section, err := renderSection(name, sections[name], from)
		if err != nil {
			return err
		}
		text += section
	}
	*u = unitSections(text)
	return nil
}

func isObject(v cty.Value) bool { return v.Type().IsObjectType() || v.Type().IsMapType() }

func renderSection(name string, section cty.Value, from resource.Origin) (string, error) {
	if !unitKey().MatchString(name) || !isObject(section) {
		return "", fmt.Errorf("%q must be a section's name, with an object of settings", name)
	}
	text := "\n[" + name + "]\n"
	for keyValue, setting := range section.Elements() {
		key := keyValue.AsString()
		var values resource.Strings
		var err error
		if setting.IsKnown() && !setting.IsNull() {
			err = values.Decode(setting, from)
		}
		if err != nil || !unitKey().MatchString(key) {
			return "", fmt.Errorf("%s: %q must be a setting's name, with a value or a list of them", name, key)
		}
		for _, value := range values {
			if plainText("", value, "") != nil || strings.HasSuffix(strings.TrimSpace(value), `\`) {
				return "", fmt.Errorf(`%s.%s: a value cannot hold a newline or end with \`, name, key)
			}
			text += key + "=" + value + "\n"
		}
	}
	return text, nil
}

func (u *systemdUnit) path() string {
	path := adminUnitDir + "/" + systemd.FullName(u.Name)
	if u.DropIn != "" {
		path += ".d/" + strings.TrimSuffix(u.DropIn, ".conf") + ".conf"
	}
	return path
}

// systemdWrite is a change to something that systemd reads. Neighbours share one reload.
type systemdWrite struct {
	apply func(ctx context.Context, w *host.Writer) error
	// path is the unit file or drop-in that it writes, if any. adds means that this is a new unit.
	path string
	adds bool
}

func (systemdWrite) Run(ctx context.Context, w *host.Writer, all []resource.Batch) []error {
	client := systemd.For(w.Reader)
	errs := make([]error, len(all))
	onlyAdds := true
	began := time.Now()
	var paths []string
	for i, member := range all {
		write := member.(systemdWrite)
		errs[i] = write.apply(ctx, w)
		onlyAdds = onlyAdds && write.adds && write.path != ""
		if write.path != "" && !slices.Contains(paths, write.path) {
			paths = append(paths, write.path)
		}
	}
	if !onlyAdds || !client.LoadsWithoutReload(ctx, paths) {
		err := client.Reload(ctx)
		for i := range errs {
			errs[i] = errors.Join(errs[i], err)
		}
	}
	client.WarnOfUnknown(ctx, paths, began)
	return errs
}
