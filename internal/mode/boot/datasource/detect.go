package datasource

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/compat/yaml11"
)

// candidate is a source that a machine may have.
type candidate struct {
	// name is cloud-init's, in lower case.
	name string
	// found looks for signs of it, without using the network.
	found  func() bool
	source func() *Source
	// medium means that its signs are its data, so it cannot be used without them.
	medium bool
}

// candidates returns the sources in the order in which they are looked for, unless the image has its own.
func (m *Machine) candidates(ctx context.Context, previous string) []candidate {
	vendorIs := func(names ...string) func() bool {
		return func() bool { return slices.Contains(names, m.dmi("sys_vendor")) }
	}
	return []candidate{
		{name: "nocloud", found: m.hasNoCloud, source: m.noCloud, medium: true},
		{name: "configdrive", found: func() bool { return m.volume("config-2") != "" }, source: m.configDrive, medium: true},
		{name: "lxd", found: m.isLXD, source: m.lxd, medium: true},
		{name: "azure", found: m.isAzure, source: m.azure},
		{name: "gce", found: m.isGCE, source: m.gce},
		{name: "hetzner", found: vendorIs("Hetzner"), source: m.hetzner},
		{name: "digitalocean", found: vendorIs("DigitalOcean"), source: m.digitalOcean},
		{name: "oracle", found: m.isOracle, source: m.oracle},
		{name: "vultr", found: m.isVultr, source: m.vultr},
		{name: "akamai", found: vendorIs("Linode", "Akamai"), source: m.akamai},
		{name: "scaleway", found: m.isScaleway, source: m.scaleway},
		{name: "cloudstack", found: m.isCloudStack, source: m.cloudStack},
		{name: "openstack", found: m.isOpenStack, source: m.openStack},
		{name: "ec2", found: m.isEC2, source: m.ec2},
		{name: "vmware", found: func() bool { return m.hasGuestInfo(ctx, previous) }, source: m.vmware, medium: true},
		{name: "ovf", found: func() bool { return m.hasOVF(ctx) }, source: func() *Source { return m.ovf(ctx) }, medium: true},
		{name: "none", found: func() bool { return false }, source: m.none},
	}
}

// Detect returns the source that the kernel's command line names, or else the first of the image's
// datasource_list that the machine shows signs of, or nil. previous names the source that has last answered.
func (m *Machine) Detect(ctx context.Context, previous string) *Source {
	m.settings = cloudconfig.ImageConfig(os.DirFS(m.Root), &m.findings)
	m.findings.Diagnostics = nil // a file that cannot be read is reported with the user-data
	all := m.candidates(ctx, previous)
	named, _, _ := strings.Cut(cmp.Or(m.Argument("ds"), m.Argument("ci.ds"), m.Argument("ci.datasource")), ";")
	if named != "" {
		return m.open(lookUp(all, named))
	}
	listed := m.settings.Get("datasource_list").Strs()
	if listed == nil {
		return m.firstFound(all)
	}
	var wanted []candidate
	for _, name := range listed {
		if c := lookUp(all, name); c.name != "none" {
			wanted = append(wanted, c)
		}
	}
	none := m.open(lookUp(all, "none"))
	if wanted == nil {
		return none
	}
	source := m.firstFound(wanted)
	if source == nil && len(wanted) == 1 && !wanted[0].medium { // an image for one platform is taken at its word
		source = m.open(wanted[0])
	}
	// A machine whose seed has been taken out must not become another instance.
	mayBeNone := len(wanted) < len(listed) && (previous == "" || previous == "none")
	hasSettings := m.setting("None").Given()
	switch {
	case mayBeNone && source == nil && (len(wanted) == 1 || hasSettings):
		return none
	case mayBeNone && source != nil && hasSettings:
		source.Fallback = none
	}
	return source
}

func (m *Machine) firstFound(candidates []candidate) *Source {
	for _, c := range candidates {
		if c.found() {
			return m.open(c)
		}
	}
	return nil
}

// lookUp returns the candidate of a name. For one that is not known, it is never found and always fails.
func lookUp(all []candidate, name string) candidate {
	plain := strings.TrimSuffix(strings.ToLower(name), "-net")
	if i := slices.IndexFunc(all, func(c candidate) bool { return c.name == plain }); i >= 0 {
		return all[i]
	}
	unknown := &Source{Fetch: func(context.Context, *Data) (*Data, error) {
		return nil, fmt.Errorf("trueup cannot read %s, and no other source is allowed", name)
	}}
	return candidate{name: plain, found: func() bool { return false }, source: func() *Source { return unknown }}
}

// open returns a candidate's source, whose data also warns of the settings that it could not use.
func (m *Machine) open(c candidate) *Source {
	source := c.source()
	source.Name = c.name
	fetch := source.Fetch
	source.Fetch = func(ctx context.Context, last *Data) (*Data, error) {
		data, err := fetch(ctx, last)
		if err != nil {
			return nil, err
		}
		for _, d := range m.findings.Diagnostics {
			data.Warnings = append(data.Warnings, fmt.Sprintf("%s:%d: %s: %s", d.File, d.Line, d.Summary, d.Detail))
		}
		return data, nil
	}
	return source
}

// setting returns what the image has for a source below "datasource", or nil. name is spelled as cloud-init does.
func (m *Machine) setting(name string) *yaml11.Node { return m.settings.Get("datasource").Get(name) }
