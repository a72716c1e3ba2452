package states

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/pgpkeys"
	"trueup/internal/clients/pkgmgr"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A source of packages for apt, and the key that it alone is trusted with.
//
// It owns `/etc/apt/sources.list.d/NAME.sources` and `/etc/apt/keyrings/NAME.gpg`, and removes a
// `NAME.list` beside the former. It needs neither apt-key nor gpg. Every package comes after every
// repository, and has the indexes refreshed if one has changed. Only then is the repository contacted.
// With no key, apt's own keys are used.
//
// apt reads none of its sources if two entries for one repository differ in their key or options. So if another file lists
// this repository with a keyring that holds the same keys, that keyring is named here too. Any other difference is an error.
//
//	apt_repository "internal" {
//	  url        = "https://apt.example.com/debian"
//	  components = ["main"]
//	  key_url    = "file:///usr/share/keyrings/debian-archive-keyring.gpg"
//	}
type aptRepository struct {
	// The name of its files.
	Name string `arg:"name,label"`
	// Whether it is listed.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Where it is. A user and password in it go in `/etc/apt/auth.conf.d/trueup-NAME.conf`, which only root
	// may read. With any other secret in it, only root may read the `.sources` file.
	URL string `arg:"url"`
	// Its suites; without this, the machine's codename. A flat repository has a path that ends in `/`, such as `"./"`.
	Suites resource.Strings `arg:"suites"`
	// Its components; without this, `main`, or none for a flat repository.
	Components resource.Strings `arg:"components"`
	// The architectures to take from it, if not all of the machine's.
	Architectures resource.Strings `arg:"architectures"`
	// Also list its source packages.
	Sources bool `arg:"sources" default:"false"`
	// More fields of sources.list(5), such as `{ Check-Valid-Until = "no" }`.
	Options map[string]string `arg:"options"`
	signing

	resource.Secrecy
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Overridable
} = (*aptRepository)(nil)

func (a *aptRepository) Validate(known resource.Known) error {
	if a.URL != "" && (oneWord("url", a.URL) != nil || !strings.Contains(a.URL, ":/")) {
		return resource.BadArg("url", "it must be one URL, with no spaces or #; the rest of a deb line goes in suites and components")
	}
	if a.isFlat() && len(a.Components) > 0 {
		return resource.BadArg("components", "a flat repository has none")
	}
	return errors.Join(
		fileStem(a.Name, "."),
		needed(known, a.Ensure, given{"url", a.URL != ""}),
		a.validate(known),
		oneWord("suites", a.Suites...),
		oneWord("components", a.Components...),
		oneWord("architectures", a.Architectures...),
		checkOptions(a.Options, "types", "uris", "suites", "components", "architectures", "signed-by", "trusted"),
	)
}

func (a *aptRepository) Relations(resource.Known) resource.Relations {
	sources, keyring, legacy := a.paths()
	return a.relations(a.Ensure, sources, keyring, legacy, a.loginPath())
}

func (a *aptRepository) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	sources, keyring, legacy := a.paths()
	address, login := pkgmgr.SplitAptLogin(a.URL)
	var (
		s    steps
		text string
	)
	keyChanges, err := a.planKeyring(ctx, h, keyring, a.Ensure, pgpkeys.Binary)
	if err == nil && a.Ensure == present {
		text, err = a.renderAmongOthers(h, address)
	}
	if err != nil {
		return nil, err
	}
	whySecret := cmp.Or(a.WhySecret("suites", "components", "architectures", "options"), whyLogin(text))
	if login == "" {
		whySecret = cmp.Or(a.WhySecret("url"), whySecret)
	}
	hasLogin := a.Ensure == present && login != ""
	s.add(ownedFile{path: a.loginPath(), ensure: presentIf(hasLogin), text: managedNotice + login, whySecret: holdsLogin}.plan(h))
	s.add(keyChanges, nil)
	s.add(planLegacyRemoval(h, legacy))
	s.add(ownedFile{path: sources, ensure: a.Ensure, text: text, whySecret: whySecret}.plan(h))
	return s.result()
}

func (a *aptRepository) loginPath() string { return pkgmgr.AptAuthDir + "trueup-" + a.Name + ".conf" }

func (a *aptRepository) paths() (sources, keyring, legacy string) {
	stem := "/etc/apt/sources.list.d/" + a.Name
	return stem + ".sources", "/etc/apt/keyrings/" + a.Name + ".gpg", stem + ".list"
}

func (a *aptRepository) isFlat() bool {
	return slices.ContainsFunc(a.Suites, func(suite string) bool { return strings.HasSuffix(suite, "/") })
}

func (a *aptRepository) render(h *host.Reader, address, keyring string) (string, error) {
	suites := a.Suites
	components := a.Components
	if len(suites) == 0 {
		system, err := h.OS()
		if err != nil || system.Codename == "" {
			return "", errors.Join(err, errors.New("this system has no codename, so suites is required"))
		}
		suites = []string{system.Codename}
	}
	if len(components) == 0 && !a.isFlat() {
		components = []string{"main"}
	}
	text := managedNotice
	field := func(name string, values ...string) {
		if len(values) > 0 {
			text += name + ": " + strings.Join(values, " ") + "\n"
		}
	}
	types := []string{"deb"}
	if a.Sources {
		types = append(types, "deb-src")
	}
	field("Types", types...)
	field("URIs", address)
	field("Suites", suites...)
	field("Components", components...)
	field("Architectures", a.Architectures...)
	if a.hasKey() {
		field("Signed-By", keyring)
	}
	if a.Unsigned {
		field("Trusted", "yes")
	}
	for _, name := range slices.Sorted(maps.Keys(a.Options)) {
		field(name, a.Options[name])
	}
	return text, nil
}

// planLegacyRemoval names what the file lists, without any login, since that may be more than this repository.
func planLegacyRemoval(h *host.Reader, path string) ([]resource.Change, error) {
	changes, err := planOwned(h, path, absent, "", 0)
	if changes == nil {
		return nil, err
	}
	text, _ := readText(h, path) // it goes, whatever it holds
	for _, source := range pkgmgr.ParseAptSources(path, text) {
		address, suite, _ := strings.Cut(source.Release, " ")
		server, _, _ := strings.Cut(address, "/") // a path may hold a token
		changes[0].Summary += ", which lists " + suite + " at " + server
	}
	return changes, err
}
