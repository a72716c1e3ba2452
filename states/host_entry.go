package states

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

// A name in /etc/hosts.
//
// The name and its aliases are taken off lines for other addresses of the same family. Other names
// on those lines stay.
//
//	host_entry "db.internal" {
//	  ip      = "192.0.2.10"
//	  aliases = ["db"]
//	}
type hostEntry struct {
	// The host's name.
	Name string `arg:"name,label"`
	// With `"absent"`, the name, and the `aliases` that are given, are taken off every line.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its address, or several.
	IP resource.Strings `arg:"ip"`
	// Its other names.
	Aliases []string `arg:"aliases"`

	resource.Secrecy
	addresses []netip.Addr
}

var _ interface {
	resource.Validator
	resource.Related
} = (*hostEntry)(nil)

func (e *hostEntry) Validate(known resource.Known) error {
	for _, text := range e.IP {
		address, err := netip.ParseAddr(text)
		if err != nil || oneWord("ip", text) != nil {
			return resource.BadArg("ip", "%q is not an IP address", text)
		}
		e.addresses = append(e.addresses, address)
	}
	return errors.Join(oneWord("name", e.Name), oneWord("aliases", e.Aliases...), needed(known, e.Ensure, given{"ip", len(e.IP) > 0}))
}

func (e *hostEntry) Relations(resource.Known) resource.Relations {
	r := editRelations(hostsPath, e.Ensure, resource.Kind("host").Named(strings.ToLower(e.Name)))
	for _, alias := range e.Aliases {
		r.Claims = append(r.Claims, resource.Claim{Thing: resource.Kind("host").Named(strings.ToLower(alias)), Terms: "as an alias of " + e.Name})
	}
	return r
}

func (e *hostEntry) MayExposeSecret() bool { return e.HasSecret() }

func (e *hostEntry) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	planned := edit{path: hostsPath, summary: setOrRemove(e.Ensure, "the entry"), create: true, rewrite: byLine(e.rewrite)}
	if e.Ensure == present {
		planned.secret = secret{why: e.WhySecret("ip", "aliases"), advice: "if that is no secret, wrap it in nonsensitive()"}
	}
	return planned.plan(h)
}

const hostsPath = "/etc/hosts"

func (e *hostEntry) rewrite(t *lines.Text) error {
	ours := append([]string{e.Name}, e.Aliases...)
	among := func(names []string) func(string) bool {
		return func(name string) bool {
			return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
		}
	}
	placed := map[netip.Addr]bool{}
	for i := 0; i < len(t.Lines); i++ {
		data, comment, commented := strings.Cut(t.Lines[i], "#")
		fields := strings.Fields(data)
		if len(fields) < 2 || !slices.ContainsFunc(fields[1:], among(ours)) {
			continue
		}
		address, _ := netip.ParseAddr(fields[0]) // an invalid address equals none of ours
		names := slices.DeleteFunc(slices.Clone(fields[1:]), among(ours))
		switch {
		case e.Ensure == absent:
		case slices.Contains(e.addresses, address) && !placed[address]:
			placed[address] = true
			names = slices.Concat(fields[1:], slices.DeleteFunc(slices.Clone(ours), among(fields[1:])))
		case !slices.ContainsFunc(e.addresses, func(a netip.Addr) bool { return a.Is4() == address.Is4() }):
			continue
		}
		if len(names) == 0 {
			t.Replace(i, i+1)
			i--
		} else if !slices.Equal(names, fields[1:]) {
			t.Lines[i] = fields[0] + "\t" + strings.Join(names, " ")
			if commented {
				t.Lines[i] += " #" + comment
			}
		}
	}
	for _, address := range e.addresses {
		if e.Ensure == present && !placed[address] {
			placed[address] = true
			t.Append(address.String() + "\t" + strings.Join(ours, " "))
		}
	}
	return nil
}
