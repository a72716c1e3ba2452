package network

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"trueup/internal/compat/yaml11"
)

var cards = []Interface{{Name: "ens3", MAC: "52:54:00:00:00:01"}, {Name: "ens4", MAC: "52:54:00:00:00:02", Carrier: true}}

func render(text string) string {
	var findings yaml11.Findings
	c := Parse(&findings, "config", []byte(text), Systemd)
	if c == nil {
		return fmt.Sprint(findings.Diagnostics)
	}
	c.Resolve(cards, func(string, string) error { return errors.New("it is up") })
	return fmt.Sprint(Systemd.Render(c), findings.Diagnostics)
}

func TestFormats(t *testing.T) {
	for text, wants := range map[string][]string{
		`{"links": [{"id": "a", "type": "phy", "ethernet_mac_address": "52:54:00:00:00:01"}, {"id": "b", "type": "bond", "bond_links": ["a"], "bond_mode": "802.3ad", "bond_miimon": 100},
		  {"id": "v", "type": "vlan", "vlan_link": "b", "vlan_id": 9}],
		  "networks": [{"link": "v", "type": "ipv4", "ip_address": "192.0.2.5", "netmask": "255.255.255.128", "routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "192.0.2.1"}]},
		  {"link": "b", "type": "ipv6_slaac"}], "services": [{"type": "dns", "address": "192.0.2.53"}]}`: {
			"Name=ens3\n", "Bond=bond0", "MIIMonitorSec=100ms", "VLAN=bond0.9", "Address=192.0.2.5/25\nDNS=192.0.2.53", "Destination=0.0.0.0/0\nGateway=192.0.2.1\n]", "IPv6AcceptRA=true",
		},
		"version: 1\nconfig:\n- {type: physical, name: eth0, mac_address: 52:54:00:00:00:02, subnets: [{type: dhcp}]}": {"Name=ens4\n", "DHCP=ipv4"},
		"version: 2\nethernets: {all: {match: {name: en*}, dhcp6: on, wakeonlan: true}}":                               {"Name=ens3\n", "Name=ens4\n", "wakeonlan is not carried out"},
		"version: 2\nethernets:\n  eth0:\n    addresses: [192.0.2.5]":                                                  {"with its length", "config 4"},
		"version: 2\nethernets: {eth0: {nameservers: {search: ['a\"b']}}}":                                             {"one word"},
		"version: 2\nbridges: {../x: {}}":                                                                              {"An interface's name"},
		"ethernets: {}":                                                                                                {"version: 1 or version: 2"},
	} {
		for _, want := range wants {
			if got := render(strings.ReplaceAll(text, "\t", " ")); !strings.Contains(strings.ReplaceAll(got, "\n /", "\n]"), want) {
				t.Errorf("%s\ngives\n%s\nwhich lacks %q", text, got, want)
			}
		}
	}
}

func TestFallbackTakesTheCardThatHasACarrier(t *testing.T) {
	if got := fmt.Sprint(Systemd.Render(Fallback(cards, false))); !strings.Contains(got, "Name=ens4\n") || !strings.Contains(got, "DHCP=yes") {
		t.Error(got)
	}
}

func TestCardsSwapTheirNames(t *testing.T) {
	const text = `{version: 1, config: [{type: physical, name: ens4, mac_address: "52:54:00:00:00:01"}, {type: physical, name: ens3, mac_address: "52:54:00:00:00:02"}]}`
	c := Parse(&yaml11.Findings{}, "config", []byte(text), Systemd)
	got := ""
	c.Resolve(cards, func(old, name string) error {
		got += old + ">" + name + " "
		return nil
	})
	if want := "ens4>cirename1 ens3>ens4 cirename1>ens3 "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if rules := c.NameRules(); !strings.Contains(rules, `ATTR{address}=="52:54:00:00:00:02", NAME="ens3"`) {
		t.Errorf("the rules are %s", rules)
	}
}
