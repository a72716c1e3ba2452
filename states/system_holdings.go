package states

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
	"trueup/states/internal/settings"
)

// reclaimsItself is a type that takes back what it holds.
type reclaimsItself interface {
	resource.Holder
	resource.Reclaimer
}

var (
	_ = []reclaimsItself{(*sysctl)(nil), (*kernelModule)(nil), (*hostname)(nil), (*locale)(nil)}
	_ = []resource.Prover{(*sysctl)(nil), (*kernelModule)(nil), (*hostname)(nil), (*locale)(nil), (*timezone)(nil)}
)

// noteOnce returns a Note that keeps what look sees at the first sight, unless trueup may have changed that before.
func noteOnce[T any](look func(*host.Reader) (T, error)) func(context.Context, *host.Reader, resource.Sight) (json.RawMessage, error) {
	return func(_ context.Context, h *host.Reader, sight resource.Sight) (json.RawMessage, error) {
		if !sight.IsNew || sight.Provenance == resource.Unproven {
			return sight.Was, nil
		}
		found, err := look(h)
		return resource.Encode(found), err
	}
}

// decodeHeld returns the Terms and the Was of a thing whose original is needed.
func decodeHeld[Terms, Was any](held resource.Held) (Terms, Was, error) {
	terms, errTerms := resource.Decoded[Terms](held.Terms)
	was, errWas := resource.Decoded[Was](held.Was)
	if held.Was == nil && held.Provenance != resource.Made {
		errWas = resource.StaysForGood("it is not known how it was before")
	}
	return terms, was, cmp.Or(errTerms, errWas)
}

// naming adds what they are about to the summaries of some changes.
func naming(what string, changes []resource.Change, err error) ([]resource.Change, error) {
	for i := range changes {
		changes[i].Summary = what + ": " + changes[i].Summary
	}
	return changes, err
}

// provePathsIn is Prove for the files that a type writes whole, which lie in the given directories.
func provePathsIn(deed resource.Deed, dirs ...string) (proofs []resource.Proof) {
	for _, holding := range holdPaths(present, deed.Paths...) {
		if slices.Contains(dirs, filepath.Dir(holding.Thing.Name)) {
			proofs = append(proofs, resource.Proof{Holding: holding})
		}
	}
	return proofs
}

// proveBySummary says that a block has made its thing, if one of its changes has this summary.
func proveBySummary(deed resource.Deed, summary string, kind resource.Kind) []resource.Proof {
	if !slices.Contains(deed.Summaries, summary) {
		return nil
	}
	return []resource.Proof{{Holding: resource.Holding{Thing: kind.Named("")}, Provenance: resource.Made}}
}

const runningSysctl resource.Kind = "sysctl"

func (s *sysctl) Holdings(_ context.Context, h *host.Reader, known resource.Known) []resource.Holding {
	name := cmp.Or(sysctlAliases[s.dotted()], s.dotted())
	running := resource.Holding{Thing: runningSysctl.Named(name), Way: resource.PutBack, Ends: s.Ensure == absent}
	if s.HasSecret() {
		running.Way = resource.Leave
		running.Why = "its value is a secret"
	} else {
		running.Terms = resource.Encode(s.Value)
		running.Note = noteOnce(func(h *host.Reader) (string, error) { return readSysctl(h, name) })
	}
	atBoot := presentIf(s.Ensure == present && (s.Persist || known.IsLate("persist")))
	comment := editPart{Kind: freeEdit, IsDivisible: true, name: "for the sysctl " + name, ends: s.Ensure == absent}
	return slices.Concat([]resource.Holding{running}, holdPaths(atBoot, s.file(), s.lateFile()), holdParts(h, s, sysctlConf, nil, comment))
}

func readSysctl(h *host.Reader, name string) (string, error) {
	text, err := readText(h, "/proc/sys/"+swapSeparators(name))
	return strings.TrimSuffix(text, "\n"), err
}

func (*sysctl) Prove(deed resource.Deed) []resource.Proof { return provePathsIn(deed, "/etc/sysctl.d") }

func (*sysctl) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	if h.IsImage() {
		return false, nil
	}
	return h.Exists("/proc/sys/" + swapSeparators(held.Thing.Name))
}

// TakeBack gives the running kernel the value that it had.
func (*sysctl) TakeBack(_ context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	declared, was, errHeld := decodeHeld[string, string](held)
	now, err := readSysctl(h, held.Thing.Name)
	ours := &sysctl{Name: held.Thing.Name, Value: &declared}
	switch {
	case errHeld != nil || err != nil || sameSetting(now, was):
		return nil, cmp.Or(errHeld, err)
	case !ours.isInEffect(now):
		return nil, changedSince()
	}
	if path := ours.otherSetter(h); path != "" {
		return nil, resource.StaysForGood("%s gives it the same value", path)
	}
	return []resource.Change{{
		Summary: "put " + held.Thing.Name + " back", Text: declared + " -> " + strings.Join(strings.Fields(was), " "), NeedsRunningMachine: true,
		Apply: func(context.Context, *host.Writer) error {
			return writeSetting("/proc/sys/"+swapSeparators(held.Thing.Name), was)
		},
	}}, nil
}

// otherSetter returns the file that has the last word on the setting at boot, if that gives it the declared value.
func (s *sysctl) otherSetter(h *host.Reader) (setter string) {
	var paths []string
	for _, dir := range slices.Backward(sysctlDirs) {
		names, _ := h.List(dir) // most are missing
		for _, name := range names {
			if strings.HasSuffix(name, ".conf") && !strings.Contains(name, "-trueup-") {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) })
	anyValue := &sysctl{Name: s.Name, Value: new("\x00")}
	for _, path := range append(paths, sysctlConf) {
		text, _ := readText(h, path) // one that cannot be read sets nothing
		for _, line := range lines.Split(text).Lines {
			if s.isContradictedBy(line) {
				setter = ""
			} else if anyValue.isContradictedBy(line) {
				setter = path
			}
		}
	}
	return setter
}

func (k *kernelModule) Holdings(_ context.Context, _ *host.Reader, known resource.Known) []resource.Holding {
	load, options := k.files()
	hasOptions := k.Blacklist || (k.Ensure == present && len(k.Options) > 0) || known.IsLate("blacklist", "options")
	loaded := resource.Holding{Thing: moduleKind.Named(k.name()), Way: resource.Remove, Ends: k.Ensure == absent}
	atBoot := k.Ensure == present && (k.Persist || known.IsLate("persist"))
	return slices.Concat(holdPaths(presentIf(hasOptions), options), []resource.Holding{loaded}, holdPaths(presentIf(atBoot), load))
}

func (*kernelModule) Prove(deed resource.Deed) []resource.Proof {
	return append(provePathsIn(deed, "/etc/modules-load.d", "/etc/modprobe.d"), proveBySummary(deed, "load", moduleKind)...)
}

func (*kernelModule) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	loaded, _, err := (&kernelModule{Name: held.Thing.Name}).state(h)
	return loaded, err
}

// TakeBack unloads a module that nothing uses. The kernel does not count a network's links and filters as uses.
func (*kernelModule) TakeBack(_ context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	name := held.Thing.Name
	release, errRelease := h.KernelRelease()
	uses, errUses := readText(h, "/sys/module/"+name+"/refcnt")
	list, errList := readText(h, "/lib/modules/"+release+"/modules.dep")
	if err := errors.Join(errRelease, errUses, errList); err != nil {
		return nil, err
	}
	if strings.TrimSpace(uses) != "0" {
		return nil, resource.StaysForGood("it is in use; the next boot does not load it")
	}
	for line := range strings.Lines(list) {
		path, _, _ := strings.Cut(line, ".ko")
		isDevice := strings.Contains(path, "/drivers/") || strings.Contains(path, "/net/")
		if strings.ReplaceAll(filepath.Base(path), "-", "_") == name && isDevice {
			return nil, resource.StaysForGood("a device or the network may depend on it; the next boot does not load it")
		}
	}
	return []resource.Change{liveChange("unload "+name, "modprobe", "--remove", name)}, nil
}

func (n *hostname) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	running := resource.Holding{
		Thing: resource.Kind("running host name").Named(""), Way: resource.PutBack, Terms: resource.Encode(n.Name),
		Note: noteOnce(func(*host.Reader) (string, error) { return os.Hostname() }),
	}
	return append([]resource.Holding{running}, holdPaths(present, hostnamePath)...)
}

func (*hostname) Prove(deed resource.Deed) []resource.Proof {
	proofs := provePathsIn(deed, "/etc")
	for _, summary := range deed.Summaries {
		if words := strings.Fields(summary); len(words) == 4 && words[0] == "rename" && words[1] != "itself" {
			holding := resource.Holding{Thing: resource.Kind("running host name").Named("")}
			proofs = append(proofs, resource.Proof{Holding: holding, Provenance: resource.Found, Was: resource.Encode(words[1])})
		}
	}
	return proofs
}

func (*hostname) Exists(_ context.Context, h *host.Reader, _ resource.Held) (bool, error) {
	return !h.IsImage(), nil
}

func (*hostname) TakeBack(_ context.Context, _ *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	declared, was, errHeld := decodeHeld[string, string](held)
	now, err := os.Hostname()
	switch {
	case errHeld != nil || err != nil || now == was:
		return nil, cmp.Or(errHeld, err)
	case now != declared:
		return nil, changedSince()
	}
	return []resource.Change{{
		Summary: "rename " + now + " to " + was, NeedsRunningMachine: true,
		Apply: func(_ context.Context, w *host.Writer) error { return w.SetHostname(was) },
	}}, nil
}

func (*timezone) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	return holdPaths(present, localtimePath, timezonePath)
}

func (*timezone) Prove(deed resource.Deed) []resource.Proof { return provePathsIn(deed, "/etc") }

const compiledLocale resource.Kind = "locale"

func (l *locale) Holdings(_ context.Context, h *host.Reader, _ resource.Known) (holdings []resource.Holding) {
	name := normalLocale(l.Name)
	if !strings.HasPrefix(l.Name, "C.") {
		holdings = append(holdings, resource.Holding{Thing: compiledLocale.Named(name), Way: resource.Remove, Ends: l.Ensure == absent})
		holdings = append(holdings, holdParts(h, l, localeGenPath, nil, editPart{Kind: freeEdit, name: "for the locale " + name, ends: l.Ensure == absent})...)
	}
	path, err := defaultLocalePath(h)
	if err != nil || !l.Default || l.Ensure == absent { // Plan reports the error
		return holdings
	}
	lang := editPart{Kind: settingKey, Format: "env", Key: settings.Key{"LANG"}, name: "LANG"}
	return append(holdings, holdParts(h, l, path, nil, lang)...)
}

func (*locale) Prove(deed resource.Deed) []resource.Proof {
	return proveBySummary(deed, "compile", compiledLocale)
}

func (*locale) Exists(ctx context.Context, h *host.Reader, held resource.Held) (bool, error) {
	if !h.Has("locale") {
		return false, nil
	}
	available, err := h.Output(ctx, host.Tool("locale", "-a"))
	return slices.Contains(strings.Fields(available), held.Thing.Name), err
}

// TakeBack keeps a locale that is still the default, or that a database may have been made with.
func (*locale) TakeBack(_ context.Context, h *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	name := held.Thing.Name
	path, errPath := defaultLocalePath(h)
	text, err := readText(h, path)
	if errPath != nil || err != nil {
		return nil, cmp.Or(errPath, err)
	}
	for _, line := range lines.Split(text).Lines {
		if key, value, _ := strings.Cut(line, "="); !strings.HasPrefix(key, "#") && normalLocale(strings.Trim(value, `"'`)) == name {
			return nil, &resource.StaysError{Why: path + " names it", Quietly: true}
		}
	}
	for _, dir := range []string{"/var/lib/postgresql", "/var/lib/pgsql"} {
		if names, err := h.List(dir); len(names) > 0 || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
			return nil, resource.StaysForGood("a database in %s may need it", dir)
		}
	}
	return []resource.Change{toolChange("remove the locale "+name, "localedef", "--delete-from-archive", name)}, nil
}
