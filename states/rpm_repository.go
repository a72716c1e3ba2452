package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/pgpkeys"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A source of packages for dnf, yum or zypper, and its key.
//
// It owns `NAME.repo` in `/etc/yum.repos.d`, or on SUSE in `/etc/zypp/repos.d`, and
// `/etc/pki/rpm-gpg/RPM-GPG-KEY-NAME`. Every package comes after every repository, and has the
// indexes refreshed if one has changed. rpm trusts a key that it has imported for all repositories,
// and keeps it. Only root may read a `.repo` file that holds a login or a sensitive value.
//
//	rpm_repository "internal" {
//	  url      = "https://rpm.example.com/el/$releasever/$basearch"
//	  unsigned = true
//	}
type rpmRepository struct {
	// Its id, and the name of its files.
	Name string `arg:"name,label"`
	// Whether it is listed.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Where it is.
	URL string `arg:"url"`
	// The URL of a list of mirrors, in place of `url`.
	Mirrorlist string `arg:"mirrorlist"`
	// The URL of a metalink, in place of `url`.
	Metalink string `arg:"metalink"`
	// Its display name.
	Description string `arg:"description"`
	// Whether it is used.
	Enabled bool `arg:"enabled" default:"true"`
	// More settings, such as `{ priority = "10", repo_gpgcheck = "1" }`.
	Options map[string]string `arg:"options"`
	signing

	resource.Secrecy
}

var _ interface {
	resource.Validator
	resource.Related
} = (*rpmRepository)(nil)

func (r *rpmRepository) Validate(known resource.Known) error {
	hasLocation := r.URL != "" || r.Mirrorlist != "" || r.Metalink != "" || known.IsLate("mirrorlist", "metalink")
	return errors.Join(
		fileStem(r.Name, "."),
		r.validate(known),
		plainText("description", r.Description, ""),
		needed(known, r.Ensure, given{"url", hasLocation}),
		plainText("url", r.URL, " \t"),
		plainText("mirrorlist", r.Mirrorlist, " \t"),
		plainText("metalink", r.Metalink, " \t"),
		checkOptions(r.Options, "name", "baseurl", "mirrorlist", "metalink", "enabled", "gpgcheck", "gpgkey"),
	)
}

func (r *rpmRepository) Relations(resource.Known) resource.Relations {
	return r.relations(r.Ensure, yumRepos+r.Name+".repo", zyppRepos+r.Name+".repo", r.keyring())
}

func (r *rpmRepository) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	system, err := h.OS()
	if err != nil {
		return nil, err
	}
	var s steps
	dir := yumRepos
	s.add(r.planKeyring(ctx, h, r.keyring(), r.Ensure, pgpkeys.Armoured))
	if system.Family == "suse" {
		dir = zyppRepos
		s.add(r.planImport(ctx, h))
	}
	s.add(ownedFile{path: dir + r.Name + ".repo", ensure: r.Ensure, text: r.render(), whySecret: r.whySecret()}.plan(h))
	return s.result()
}

func (r *rpmRepository) whySecret() string {
	if r.Options["password"] != "" || r.Options["proxy_password"] != "" {
		return holdsLogin
	}
	return cmp.Or(r.WhySecret("url", "mirrorlist", "metalink", "description", "options"), whyLogin(r.render()))
}

const yumRepos, zyppRepos = "/etc/yum.repos.d/", "/etc/zypp/repos.d/"

func (r *rpmRepository) keyring() string { return "/etc/pki/rpm-gpg/RPM-GPG-KEY-" + r.Name }

func (r *rpmRepository) render() string {
	flag := func(on bool) string {
		if on {
			return "1"
		}
		return "0"
	}
	fields := map[string]string{
		"name": cmp.Or(r.Description, r.Name), "baseurl": r.URL, "mirrorlist": r.Mirrorlist, "metalink": r.Metalink,
		"enabled": flag(r.Enabled), "gpgcheck": flag(!r.Unsigned),
	}
	maps.Copy(fields, r.Options)
	if r.hasKey() {
		fields["gpgkey"] = "file://" + r.keyring()
	}
	text := managedNotice + "[" + r.Name + "]\n"
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fields[name] != "" {
			text += name + "=" + fields[name] + "\n"
		}
	}
	return text
}

// planImport gives the key to rpm. dnf does that itself, but zypper only by trusting any key that
// a repository shows it.
func (r *rpmRepository) planImport(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	if r.Ensure == absent || r.keys == nil {
		return nil, nil
	}
	const database = "--dbpath=/var/lib/rpm"
	ids, err := h.Output(ctx, host.Tool("rpm", database, "--query", "--all", "--queryformat", "%{VERSION}\n", "gpg-pubkey"))
	if err != nil {
		return nil, err
	}
	for _, key := range r.keys {
		imported := func(id string) bool { return strings.HasSuffix(key.Fingerprint, strings.ToUpper(id)) }
		if !slices.ContainsFunc(strings.Fields(ids), imported) {
			return []resource.Change{toolChange(fmt.Sprintf("import the key %s", key.Fingerprint), "rpm", database, "--import", r.keyring())}, nil
		}
	}
	return nil, nil
}
