package network

import (
	"testing"

	"trueup/internal/compat/yaml11"
	"trueup/test/mutants"
)

// A configuration may be refused, and must never crash a boot.
func FuzzParse(f *testing.F) {
	for _, text := range mutants.Of("version: 2\nethernets: {e: {match: {macaddress: '52:54:00:00:00:01'}, addresses: [192.0.2.2/24], routes: [{to: default, via: 192.0.2.1}]}}\nbonds: {b: {interfaces: [e]}}\n", 300) {
		f.Add(text)
	}
	for _, text := range mutants.Of("version: 1\nconfig: [{type: physical, name: e, subnets: [{type: static, address: 192.0.2.2, netmask: 255.255.255.0}]}, {type: vlan, name: v, vlan_link: e, vlan_id: 5}]\n", 300) {
		f.Add(text)
	}
	for _, text := range mutants.Of(`{"links": [{"id": "a", "type": "phy"}], "networks": [{"link": "a", "type": "ipv4_dhcp"}], "services": []}`, 300) {
		f.Add(text)
	}
	f.Fuzz(func(_ *testing.T, text string) {
		for _, r := range []*Renderer{Netplan, Systemd, Manager, Ifupdown} {
			if c := Parse(&yaml11.Findings{}, "network-config", []byte(text), r); c != nil {
				c.Resolve(cards, func(string, string) error { return nil })
				r.Render(c)
			}
		}
	})
}
