package states

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/settings"
)

// Keys of a TOML, JSON, YAML, INI or KEY=value file that something else owns.
//
// Values are compared, not their spelling, so a file that has them is never rewritten. Other keys,
// comments and layout are kept. YAML keeps its comments and order, but a change reformats it,
// and is made in its first document. A value in a KEY=value file is quoted as the shell needs. What
// cannot be changed without loss is an error: a line with more shell on it, an INI key that is repeated
// or runs over several lines, or a plain value in the place of a table.
//
//	file_setting "/etc/systemd/journald.conf" {
//	  format = "ini"
//	  set    = { Journal = { SystemMaxUse = "500M" } }
//	}
type fileSetting struct {
	editArgs
	createArg
	// With `"absent"`, the keys of `set` are removed.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The file's format. Without this, its extension tells; files in /etc/default and /etc/sysconfig are `"env"`.
	Format string `arg:"format,early" enum:"toml,json,yaml,ini,env"`
	// The values, nested as the file is: an INI section is an object, and a dot in a name is only a dot.
	// A list is set as a whole, and a null is left alone.
	Set *settingValues `arg:"set"`
	// Keys to remove, each a dotted path such as `"log.level"`, or a list of names if one has a dot.
	Remove *settingKeys `arg:"remove"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Implier
	resource.SecretWriter
} = (*fileSetting)(nil)

func (f *fileSetting) Validate(known resource.Known) error {
	if f.format() == "" {
		return resource.BadArg("format", "the file's name does not tell its format; say which it has")
	}
	if f.Set == nil && f.Remove == nil && !known.IsLate("set", "remove") {
		return errors.New("it needs set or remove")
	}
	err := settings.Check(f.format(), f.wanted())
	switch {
	case err == nil:
		return nil
	case f.Set == nil:
		return resource.BadArg(blame(known, "set", "remove"), "%v", err)
	}
	return resource.BadArg("set", "%v", err)
}

func (f *fileSetting) Relations(resource.Known) resource.Relations {
	r := resource.Relations{Edits: []resource.Thing{resource.Path.Named(f.Path)}, Removal: f.Ensure == absent}
	if f.Set != nil {
		r.Wants = f.wantLines(f.Ensure)
	}
	for _, setting := range f.wanted() {
		claim := resource.Claim{Thing: resource.Kind("key").Named(setting.Key.String()).In(f.Path)}
		switch {
		case !setting.IsKnown():
			claim.TermsLate = true
		case setting.Value == nil:
			claim.Terms = "removed"
		default:
			claim.Terms = fmt.Sprint("set to ", setting.Value)
		}
		r.Claims = append(r.Claims, claim)
	}
	return r
}

func (f *fileSetting) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	rewrite := func(text string) (string, error) { return settings.Apply(f.format(), text, f.wanted()) }
	return f.edit("change settings", f.Create, f.whyAdded(f.Ensure, "set"), rewrite).plan(h)
}

// settingValues is the leaves of a nested object.
type settingValues []settings.Setting

func (*settingValues) Syntax() string { return "object" }

func (*settingValues) DecodesInPart() {}

func (s *settingValues) Decode(v cty.Value, _ resource.Origin) (err error) {
	*s, err = settings.Leaves(v)
	return err
}

// settingKeys is a list of keys. One that has a late name is left out until that is known.
type settingKeys []settings.Key

func (*settingKeys) Syntax() string { return "list" }

func (*settingKeys) DecodesInPart() {}

func (s *settingKeys) Decode(v cty.Value, from resource.Origin) error {
	if !v.Type().IsTupleType() && !v.Type().IsListType() && !v.Type().IsSetType() {
		return errors.New("it must be a list of keys")
	}
	for _, item := range v.Elements() {
		if item.IsNull() || !item.IsWhollyKnown() {
			continue
		}
		var names resource.Strings
		if err := names.Decode(item, from); err != nil || len(names) == 0 {
			return errors.New("a key is a dotted path, or a list of names")
		}
		if item.Type() == cty.String {
			names = strings.Split(names[0], ".")
		}
		*s = append(*s, settings.Key(names))
	}
	return nil
}

// format returns the declared format, or the one that the path implies, or "".
func (f *fileSetting) format() string {
	if f.Format != "" {
		return f.Format
	}
	if dir := filepath.Dir(f.Path); dir == "/etc/default" || dir == "/etc/sysconfig" || f.Path == "/etc/environment" {
		return "env"
	}
	switch extension := strings.TrimPrefix(filepath.Ext(f.Path), "."); extension {
	case "toml", "json", "yaml", "ini", "env":
		return extension
	case "yml":
		return "yaml"
	}
	return ""
}

// wanted returns every key, with a nil value for those to remove. A late value stays late even if
// its key is to be removed, since a null or an object there would name other keys.
func (f *fileSetting) wanted() []settings.Setting {
	var all []settings.Setting
	if f.Remove != nil {
		for _, key := range *f.Remove {
			all = append(all, settings.Setting{Key: key})
		}
	}
	if f.Set != nil {
		for _, setting := range *f.Set {
			if f.Ensure == absent && !setting.IsLate() {
				setting.Value = nil
			}
			all = append(all, setting)
		}
	}
	return all
}
