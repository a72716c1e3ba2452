package states

import (
	"context"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
	"trueup/states/internal/settings"
)

// A locale: compiled, and the machine's default.
//
// It is listed in /etc/locale.gen where there is one, so that an upgrade keeps it. The default is
// `LANG` in /etc/default/locale on Debian and its derivatives, and elsewhere in /etc/locale.conf.
//
//	locale "C.UTF-8" {}
type locale struct {
	// Its name with its character set, such as `"en_US.UTF-8"`.
	Name string `arg:"name,label"`
	// With `"absent"`, it is removed, and is no longer the default.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Whether it is the default. Only one can be.
	Default bool `arg:"default,early" default:"true"`
}

var _ interface {
	resource.Validator
	resource.Related
} = (*locale)(nil)

func (l *locale) Validate(resource.Known) error {
	if !localeName().MatchString(l.Name) {
		return resource.BadArg("name", `it must be a locale with its character set, such as "en_US.UTF-8"`)
	}
	return nil
}

func (l *locale) Relations(resource.Known) resource.Relations {
	r := editRelations(localeGenPath, l.Ensure, resource.Kind("locale").Named(normalLocale(l.Name)))
	r.Needs = packageNeed("locales", "glibc-locale-source")
	if l.Default && l.Ensure == present {
		r.Claims = append(r.Claims, resource.Claim{Thing: resource.Kind("default locale").Named(""), Terms: "to be " + l.Name})
		r.Edits = append(r.Edits, resource.Path.Named("/etc/default/locale"), resource.Path.Named("/etc/locale.conf"))
	}
	return r
}

func (l *locale) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	var s steps
	if !strings.HasPrefix(l.Name, "C.") { // libc has that one itself
		s.add(l.planCompiled(ctx, h))
	}
	path, err := defaultLocalePath(h)
	if err != nil {
		return nil, err
	}
	s.add(edit{path: path, summary: setOrRemove(l.Ensure, "the default"), create: true, rewrite: l.rewriteDefault}.plan(h))
	return s.result()
}

func defaultLocalePath(h *host.Reader) (string, error) {
	system, err := h.OS()
	if err == nil && system.Family == "debian" {
		return "/etc/default/locale", nil
	}
	return "/etc/locale.conf", err
}

const localeGenPath = "/etc/locale.gen"

// localeName has a language, a character set and a modifier.
var localeName = lazy.Regexp(`^([A-Za-z]+(?:_[A-Z]+)?)\.([\w-]+)(@\w+)?$`)

// normalLocale spells a name as libc does: en_US.utf8.
func normalLocale(name string) string {
	if part := localeName().FindStringSubmatch(name); part != nil {
		return part[1] + "." + strings.ToLower(strings.ReplaceAll(part[2], "-", "")) + part[3]
	}
	return name
}

// rewriteDefault sets LANG, or for an absent locale removes LANG if it names this one.
func (l *locale) rewriteDefault(text string) (string, error) {
	lang := settings.Key{"LANG"}
	asDefault, err := settings.Apply("env", text, []settings.Setting{{Key: lang, Value: l.Name}})
	switch {
	case err != nil:
		return "", err
	case l.Ensure == absent && asDefault == text:
		return settings.Apply("env", text, []settings.Setting{{Key: lang}})
	case l.Ensure == present && l.Default:
		return asDefault, nil
	}
	return text, nil
}

func (l *locale) planCompiled(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	h.NoticePath("/usr/lib/locale/locale-archive", true)
	part := localeName().FindStringSubmatch(l.Name)
	source := part[1] + part[3]
	charset := strings.Replace(strings.ToUpper(part[2]), "UTF8", "UTF-8", 1)
	available, err := h.Output(ctx, host.Tool("locale", "-a"))
	if err != nil {
		return nil, err
	}
	var s steps
	switch compiled := slices.Contains(strings.Fields(available), normalLocale(l.Name)); {
	case compiled && l.Ensure == absent:
		s.then(toolChange("remove", "localedef", "--delete-from-archive", normalLocale(l.Name)))
	case !compiled && l.Ensure == present:
		change := toolChange("compile", "localedef", "--inputfile", source, "--charmap", charset, l.Name)
		if found, _ := h.Exists("/usr/share/i18n/locales/" + source); !found { // a path that cannot be seen counts as missing
			change.Missing = []resource.Requirement{{
				Thing: resource.Package.Named("locales"), Problem: "there is no definition of " + source + "; check the name, or declare the package locales",
			}}
		}
		s.then(change)
	}
	if found, _ := h.Exists(localeGenPath); !found {
		return s.result()
	}
	rewrite := byLine(func(t *lines.Text) error {
		l.rewriteLocaleGen(t, charset)
		return nil
	})
	s.add(edit{path: localeGenPath, summary: "update " + localeGenPath, rewrite: rewrite}.plan(h))
	return s.result()
}

// rewriteLocaleGen uncomments or adds the locale's line, or for an absent locale comments it out.
func (l *locale) rewriteLocaleGen(t *lines.Text, charset string) {
	for i, line := range t.Lines {
		entry := strings.TrimLeft(line, "# ")
		if fields := strings.Fields(entry); len(fields) != 2 || normalLocale(fields[0]) != normalLocale(l.Name) {
			continue
		}
		if l.Ensure == present {
			t.Lines[i] = entry
			return
		}
		if line[0] != '#' {
			t.Lines[i] = "# " + entry
		}
	}
	if l.Ensure == present {
		t.Append(l.Name + " " + charset)
	}
}
