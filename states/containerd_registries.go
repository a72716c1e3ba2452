package states

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"

	"trueup/internal/clients/containerd"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// The `hosts.toml` files of containerd: the mirrors of registries, and the certificates for reaching them.
//
// A file that was there is merged, with the declared mirrors first, and comes back once its registry is no longer declared. Certificates
// in a registry's directory stay in effect. A change needs no restart. `builtin/containerd` has it, and [its page](container-runtimes.md#registries) says more.
//
//	containerd_registries "all" {
//	  mirrors = [{ registry = "docker.io", url = "https://mirror.example.com" }]
//	}
type containerdRegistries struct {
	// The mirrors, in the order in which they are tried.
	Mirrors []registryMirror `arg:"mirrors"`
	// How to reach each registry, by its host. That also holds where it is the mirror of another.
	Registries map[string]registryAccess `arg:"registries"`
	// Keep no `hosts.toml` that was there, whether or not its registry is declared.
	Purge bool `arg:"purge" default:"false"`

	resource.Secrecy
	declared resource.Declared
}

type registryMirror struct {
	// The host of the registry that it stands for, or `"*"` for any that has no mirrors or `*.crt` of its own.
	Registry string `arg:"registry"`
	// Where it is.
	URL string `arg:"url"`
	registryTLS
	// Any of `"pull"`, `"resolve"` and `"push"`, if not the first two.
	Capabilities []string `arg:"capabilities"`
	// Whether the URL has the whole path of the API, without `/v2` being added.
	OverridePath *bool `arg:"override_path"`
	// Headers for every request.
	Headers map[string]resource.Strings `arg:"headers"`
}

type registryAccess struct {
	registryTLS
	// The PEM text of a certificate to trust, which is written beside `hosts.toml`.
	CAText string `arg:"ca_text"`
	// Its URL, if that is not `https://` and its host.
	Server string `arg:"server"`
	// Whether it is asked itself when its mirrors fail.
	Fallback *bool `arg:"fallback" default:"true"`
}

type registryTLS struct {
	// The paths of certificates to trust.
	CA resource.Strings `arg:"ca"`
	// The path of a client's certificate.
	ClientCert string `arg:"client_cert"`
	// The path of its key, if that is not in the same file.
	ClientKey string `arg:"client_key"`
	// Whether any certificate is accepted.
	SkipVerify *bool `arg:"skip_verify"`
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Implier
} = (*containerdRegistries)(nil)

var registryHost = lazy.Regexp(`^(\*|\w[\w.:-]*)$`)

func (r *containerdRegistries) Validate(known resource.Known) error {
	var errs []error
	check := func(arg, registry, address string, hasAddress bool) {
		mayBeLate := known.IsLate(arg)
		if !registryHost().MatchString(registry) && (registry != "" || !mayBeLate) {
			errs = append(errs, resource.BadArg(arg, `%q is not a host with an optional port, such as "docker.io", or "*"`, registry))
		}
		if checkURL(address) != nil && (address != "" || (hasAddress && !mayBeLate)) {
			errs = append(errs, resource.BadArg(arg, "for %s, the URL must have a host and start with https:// or http://", registry))
		}
	}
	for _, m := range r.Mirrors {
		check("mirrors", m.Registry, m.URL, true)
		if slices.ContainsFunc(m.Capabilities, allBut("pull", "resolve", "push")) {
			errs = append(errs, resource.BadArg("mirrors", "a mirror's capabilities are pull, resolve and push"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Registries)) {
		check("registries", name, r.Registries[name].Server, false)
	}
	return errors.Join(errs...)
}

func (r *containerdRegistries) Relations(resource.Known) resource.Relations {
	return resource.Relations{
		Claims: []resource.Claim{{Thing: resource.Kind("registries of").Named("containerd")}},
		Offers: []resource.Thing{resource.Path.Named(containerd.DefaultHosts)},
		Needs:  []resource.Need{{Thing: resource.Path.Named(containerd.DefaultConfig), Why: "containerd's config"}},
	}
}

func (r *containerdRegistries) SetDeclared(declared resource.Declared) { r.declared = declared }

func (r *containerdRegistries) Manages(context.Context, *host.Reader) []resource.Managed {
	return []resource.Managed{{Path: containerd.DefaultHosts, Own: resource.Presence, Below: resource.Presence}}
}

func (r *containerdRegistries) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	d, err := containerd.Find(ctx, h)
	if err != nil {
		return nil, err
	}
	tree := &hostsTree{containerdRegistries: r, host: h, roots: d.Effective(ctx).HostsDirs()}
	tree.others = newOthers(ctx, h, r.declared, tree.roots[0])
	return tree.plan()
}

// needingFiles names the registries that have something to say in a hosts.toml.
func (r *containerdRegistries) needingFiles() []string {
	var names []string
	for _, m := range r.Mirrors {
		names = append(names, m.Registry)
	}
	for name, access := range r.Registries {
		if len(access.settings()) > 0 || access.CAText != "" || access.Server != "" || !access.fallsBack() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (a registryAccess) fallsBack() bool { return a.Fallback == nil || *a.Fallback }

// hostName returns the name that Registries would have for the mirror itself.
func (m registryMirror) hostName() string {
	address, _ := url.Parse(m.URL) // Validate has checked it
	return address.Host
}

func (m registryMirror) settings() containerd.Settings {
	s := m.registryTLS.settings()
	if m.Capabilities != nil {
		s["capabilities"] = containerd.ValueOf(m.Capabilities)
	}
	if m.OverridePath != nil {
		s["override_path"] = containerd.ValueOf(*m.OverridePath)
	}
	for name, values := range m.Headers {
		s[containerd.KeyOf("header", name)] = oneOrMany(values)
	}
	return s
}

func (t registryTLS) settings() containerd.Settings {
	s := containerd.Settings{}
	if len(t.CA) > 0 {
		s["ca"] = oneOrMany(t.CA)
	}
	if t.ClientCert != "" {
		s["client"] = containerd.ValueOf([][]string{{t.ClientCert, t.ClientKey}})
	}
	if t.SkipVerify != nil {
		s["skip_verify"] = containerd.ValueOf(*t.SkipVerify)
	}
	return s
}

func oneOrMany(values []string) containerd.Value {
	if len(values) == 1 {
		return containerd.ValueOf(values[0])
	}
	return containerd.ValueOf(values)
}
