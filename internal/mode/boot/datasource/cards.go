package datasource

import (
	"encoding/json"
	"slices"
	"strings"

	"trueup/internal/mode/boot/network"
)

// ethernet is a card in version 2 of the network's configuration, for the platforms that describe theirs
// in a form of their own.
type ethernet struct {
	Match      cardMatch      `json:"match"`
	Name       string         `json:"set-name"`
	MTU        int            `json:"mtu,omitempty"`
	DHCP4      bool           `json:"dhcp4,omitempty"`
	DHCP6      bool           `json:"dhcp6,omitempty"`
	Overrides4 *dhcpOverrides `json:"dhcp4-overrides,omitempty"`
	Overrides6 *dhcpOverrides `json:"dhcp6-overrides,omitempty"`
	Addresses  []string       `json:"addresses,omitempty"`
	Routes     []cardRoute    `json:"routes,omitempty"`
	Rules      []cardRule     `json:"routing-policy,omitempty"`
}

type cardMatch struct {
	MAC    string `json:"macaddress"`
	Driver string `json:"driver,omitempty"`
}

type dhcpOverrides struct {
	Metric int   `json:"route-metric"`
	UseDNS *bool `json:"use-dns,omitempty"`
}

type cardRoute struct {
	To     string `json:"to"`
	Via    string `json:"via,omitempty"`
	Scope  string `json:"scope,omitempty"`
	OnLink bool   `json:"on-link,omitempty"`
	Table  int    `json:"table,omitempty"`
}

type cardRule struct {
	From  string `json:"from"`
	Table int    `json:"table"`
}

// card returns the card that has an address, written with or without colons, and reports whether there is one.
func (m *Machine) card(mac string) (network.Interface, bool) {
	bare := strings.NewReplacer(":", "", "-", "").Replace
	cards := m.cards()
	i := slices.IndexFunc(cards, func(card network.Interface) bool { return strings.EqualFold(bare(card.MAC), bare(mac)) })
	if i < 0 {
		return network.Interface{}, false
	}
	return cards[i], true
}

// newEthernet returns the configuration of a card that keeps its name.
func newEthernet(card network.Interface) *ethernet {
	return &ethernet{Match: cardMatch{MAC: card.MAC}, Name: card.Name}
}

// rank gives the routes of each card a higher metric than those of the card before it, so that the first is used.
func (e *ethernet) rank(index int) {
	e.Overrides4 = &dhcpOverrides{Metric: 100 * (index + 1)}
	if e.DHCP6 {
		e.Overrides6 = e.Overrides4 // netplan needs them to be alike
	}
}

// addSecondary adds all addresses but the first, which comes by DHCP.
func (e *ethernet) addSecondary(addresses []string, length string) {
	for _, address := range addresses[min(1, len(addresses)):] {
		e.Addresses = append(e.Addresses, address+"/"+length)
	}
}

// needsOnlyDHCP reports whether cards get all they need without a configuration.
func needsOnlyDHCP(cards []*ethernet) bool { return len(cards) == 1 && cards[0].Addresses == nil }

// versionTwo returns the configuration of some cards, or nil if there are none.
func versionTwo(cards []*ethernet) []byte {
	if cards == nil {
		return nil
	}
	config := struct {
		Version   int                  `json:"version"`
		Ethernets map[string]*ethernet `json:"ethernets"`
	}{Version: 2, Ethernets: map[string]*ethernet{}}
	for _, card := range cards {
		config.Ethernets[card.Name] = card
	}
	text, _ := json.MarshalIndent(config, "", "  ") // it has only plain types
	return append(text, '\n')
}

// physical is a card in version 1.
type physical struct {
	Type     string          `json:"type"`
	Name     string          `json:"name"`
	MAC      string          `json:"mac_address"`
	MTU      json.Number     `json:"mtu,omitempty"`
	AcceptRA json.RawMessage `json:"accept-ra,omitempty"`
	Subnets  []subnet        `json:"subnets"`
}

type subnet struct {
	Type    string          `json:"type"`
	Address string          `json:"address,omitempty"`
	Gateway string          `json:"gateway,omitempty"`
	DNS     []string        `json:"dns_nameservers,omitempty"`
	Routes  json.RawMessage `json:"routes,omitempty"`
}

func versionOne[T any](entries []T) []byte {
	config, _ := json.Marshal(entries) // they have only plain types, and JSON that has been decoded
	return []byte(`{"version": 1, "config": ` + string(config) + "}")
}

func (p physical) encode() json.RawMessage {
	text, _ := json.Marshal(p) // it has only plain types, and JSON that has been decoded
	return text
}
