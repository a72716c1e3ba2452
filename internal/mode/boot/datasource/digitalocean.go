package datasource

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"trueup/internal/host"
)

type dropletAddress struct {
	Address          string `json:"ip_address"`
	Netmask, Gateway string
	CIDR             int
}

type dropletLink struct {
	MAC        string
	IPv4, IPv6 *dropletAddress
	Anchor     *dropletAddress `json:"anchor_ipv4"`
}

type droplet struct {
	ID               json.Number `json:"droplet_id"`
	Hostname, Region string
	Keys             []string `json:"public_keys"`
	UserData         string   `json:"user_data"`
	VendorData       string   `json:"vendor_data"`
	Interfaces       struct{ Public, Private []dropletLink }
	DNS              struct{ Nameservers []string }
}

func (m *Machine) digitalOcean() *Source {
	return &Source{Remote: true, LinkLocal: true, Fetch: m.fetchDigitalOcean}
}

func (m *Machine) fetchDigitalOcean(ctx context.Context, _ *Data) (*Data, error) {
	// There is only the one document, so a 404 is a passing fault of the service.
	settings := m.setting("DigitalOcean")
	url := cmp.Or(settings.Get("metadata_url").Str(), linkLocal+"/metadata/v1.json")
	s := &service{Machine: m, bases: []string{url}, timeout: 2, pause: 2, patience: 120, retryOn: []int{404}}
	f := &files{read: s.configure(settings).reader(ctx, "")}
	text := f.required("")
	d := decodeJSON[droplet](f, "v1.json", text)
	data := newData(host.Cloud{
		Provider:   "digitalocean",
		InstanceID: f.identity(d.ID.String()),
		Hostname:   d.Hostname,
		Region:     d.Region,
	})
	data.Keys = d.Keys
	data.MetaData = text
	data.UserData = []byte(d.UserData)
	data.VendorData = []byte(d.VendorData)
	data.Network = d.network()
	return data, f.err
}

// network returns the interfaces in version 1. Only the public ones get a gateway and name servers.
func (d droplet) network() []byte {
	var links []physical
	for i, l := range append(d.Interfaces.Public, d.Interfaces.Private...) {
		link := physical{Type: "physical", Name: fmt.Sprint("eth", i), MAC: l.MAC}
		for _, a := range []*dropletAddress{l.IPv4, l.IPv6, l.Anchor} {
			if a == nil {
				continue
			}
			s := subnet{Type: "static", Address: a.Address + "/" + cmp.Or(a.Netmask, fmt.Sprint(a.CIDR))}
			if i < len(d.Interfaces.Public) && a != l.Anchor {
				s.Gateway = a.Gateway
				s.DNS = d.DNS.Nameservers
			}
			link.Subnets = append(link.Subnets, s)
		}
		links = append(links, link)
	}
	return versionOne(links)
}
