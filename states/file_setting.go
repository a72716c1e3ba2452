package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/settings"
)

// Keys of a configuration file that something else owns.
//
// It knows TOML, JSON, YAML, INI and shell variables, and the files of sshd, PostgreSQL, MySQL, PHP, Samba, systemd and
// `/etc/environment`; see [Editing config files](config-files.md). Values are compared, not their spelling, so a file
// that has them is never rewritten. Every other line keeps its bytes. Give values as the program is to see them:
// they are quoted as it needs. A key that another line or file would override is moved to where it wins, or else
// the resource fails and names the winner. What cannot be changed without loss is an error.
//
//	file_setting "/etc/systemd/journald.conf" {
//	  set = { Journal = { SystemMaxUse = "500M" } }
//	}
type fileSetting struct {
	editArgs
	createArg
	// With `"absent"`, the keys of `set` are removed, and so are the words that `words` adds.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The file's format. Without this, its path tells. `"ini"` and `"env"` give way to a dialect that the path tells.
	Format string `arg:"format,early" enum:"toml,json,yaml,ini,env,environment,mysql,php,postgresql,samba,sshd,systemd"`
	// The values, nested as the file is: a section is an object, and a dot in a name is only a dot.
	// A list is set as a whole, and a null is left alone.
	Set *settingValues `arg:"set"`
	// Keys to remove, each a dotted path such as `"log.level"`, or a list of names if one has a dot.
	Remove *settingKeys `arg:"remove"`
	// Words to change within values, nested as `set` is: `{ KEY = { add = ["a"], remove = ["b"] } }`. `"NAME=*"` removes
	// `NAME` with any value. A `separator` says what stands between words, where the format does not.
	Words *settingWords `arg:"words"`

	declared resource.Declared
	// awaitsOthers means that a file which overrides it is another block's, and may yet change in this run.
	awaitsOthers atomic.Bool
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Implier
	resource.SecretWriter
	resource.Overridable
} = (*fileSetting)(nil)

func (f *fileSetting) Validate(known resource.Known) error {
	if f.file().Format == "" {
		return resource.BadArg("format", "the file's name does not tell its format; say which it has")
	}
	if f.Set == nil && f.Remove == nil && f.Words == nil && !known.IsLate("set", "remove", "words") {
		return errors.New("it needs set, remove or words")
	}
	if err := f.file().Check(f.wantedKeys()); err != nil {
		if f.Set == nil {
			return resource.BadArg(blame(known, "set", "remove"), "%v", err)
		}
		return resource.BadArg("set", "%v", err)
	}
	if err := f.file().Check(f.wanted()); err != nil {
		return resource.BadArg("words", "%v", err)
	}
	return nil
}

func (f *fileSetting) Relations(resource.Known) resource.Relations {
	r := resource.Relations{Edits: []resource.Thing{resource.Path.Named(f.Path)}, Removal: f.Ensure == absent}
	if f.Set != nil {
		r.Wants = f.wantLines(f.Ensure)
	}
	if unit, _, isUnit := systemd.UnitOf(f.Path); isUnit {
		r.Offers = []resource.Thing{unitDropIn.Named(unit)}
	}
	file := f.file()
	for _, setting := range f.wanted() {
		key := resource.Kind("key").Named(file.Identity(setting)).In(f.Path)
		claim := resource.Claim{Thing: key}
		switch {
		case setting.Words != nil:
			for _, word := range setting.Words.Add {
				r.Wants = append(r.Wants, resource.Part{Of: key, Name: word})
			}
			r.Bans = append(r.Bans, resource.Ban{Of: key, Covers: setting.Words.Removes, Remedy: "Make the two agree."})
			continue
		case !setting.IsKnown():
			claim.TermsLate = true
		case setting.Value == nil:
			claim.Terms = "removed"
		default:
			claim.Terms = fmt.Sprint("set to ", setting.Value)
		}
		if !claim.TermsLate {
			lacks := func(word string) bool { return setting.Value == nil || !strings.Contains(claim.Terms, word) }
			r.Bans = append(r.Bans, resource.Ban{Of: key, Covers: lacks, Remedy: "Put the word in the value, or use words in both."})
		}
		r.Claims = append(r.Claims, claim)
	}
	return r
}

func (f *fileSetting) SetDeclared(declared resource.Declared) { f.declared = declared }

func (f *fileSetting) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	file := f.file()
	file.Machine = h
	rewrite := func(text string) (string, error) {
		result, err := file.Edit(text, f.wanted())
		errs := []error{err}
		for _, override := range result.Overrides {
			if f.isAnothers(override.File) {
				f.awaitsOthers.Store(true)
			} else {
				errs = append(errs, override)
			}
		}
		return result.Text, errors.Join(errs...)
	}
	e := f.edit("change settings", f.Create, cmp.Or(f.whyAdded(f.Ensure, "set"), f.whyAdded(f.Ensure, "words")), rewrite)
	changes, err := e.judgedBy(file.Format).plan(h)
	if _, _, isUnit := systemd.UnitOf(f.Path); isUnit && len(changes) == 1 && changes[0].Apply != nil {
		changes[0].Apply = thenReload(f.Path, changes[0].Apply)
	}
	return changes, err
}

// isAnothers reports whether another block declares or edits a file.
func (f *fileSetting) isAnothers(path string) bool {
	if f.declared == nil || path == "" {
		return false
	}
	_, isClaimed := f.declared.Claimant(resource.Path.Named(path))
	return isClaimed || f.declared.Editor(path) != ""
}

func (f *fileSetting) CheckInEffect(h *host.Reader, mayHaveChanged bool) error {
	file := f.file()
	file.Machine = h
	if !f.awaitsOthers.Load() && (!mayHaveChanged || !file.HasNeighbours()) {
		return nil
	}
	text, err := readText(h, f.Path)
	if err != nil {
		return err
	}
	overrides, err := file.Overrides(text, f.wanted())
	errs := []error{err}
	for _, override := range overrides {
		errs = append(errs, override)
	}
	return errors.Join(errs...)
}

// thenReload has systemd read a unit's file once it is written.
func thenReload(path string, write applyFunc) applyFunc {
	return func(ctx context.Context, w *host.Writer) error {
		if running, err := systemd.Running(w.Reader); err != nil || !running {
			return errors.Join(err, write(ctx, w))
		}
		return systemdWrite{}.Run(ctx, w, []resource.Batch{systemdWrite{apply: write, path: path}})[0]
	}
}

// file returns the file with its format, which is "" if that is not known. Under "ini", a value has always
// had to bring its own quotes.
func (f *fileSetting) file() settings.File {
	asINI := f.Format == "ini" || (f.Format == "" && filepath.Ext(f.Path) == ".ini")
	return settings.File{Path: f.Path, Format: settings.FormatOf(f.Path, f.Format), OwnQuotes: asINI}
}

// wantedKeys returns every key, with a nil value for those to remove. A late value stays late even if
// its key is to be removed, since a null or an object there would name other keys.
func (f *fileSetting) wantedKeys() []settings.Setting {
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

// wanted is wantedKeys, and then the words.
func (f *fileSetting) wanted() []settings.Setting {
	all := f.wantedKeys()
	if f.Words == nil {
		return all
	}
	for _, setting := range *f.Words {
		if f.Ensure == absent {
			setting.Words = &settings.Words{Remove: setting.Words.Add, Separator: setting.Words.Separator}
		}
		all = append(all, setting)
	}
	return all
}
