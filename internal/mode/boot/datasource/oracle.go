package datasource

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"trueup/internal/host"
)

type oracleInstance struct {
	ID, Hostname, DisplayName, Shape string
	Region                           string `json:"canonicalRegionName"`
	Zone                             string `json:"ociAdName"`
	Metadata                         struct {
		UserData string `json:"user_data"`
		Keys     string `json:"ssh_authorized_keys"`
	}
}

type oracleCard struct {
	MACAddr, PrivateIP, SubnetCIDRBlock, IPv6SubnetCIDRBlock string
	IPv6Addresses                                            []string
	// NICIndex is there only on bare metal, where further cards are VLANs.
	NICIndex *int
}

func (m *Machine) isOracle() bool { return m.dmi("chassis_asset_tag") == "OracleCloud.com" }

func (m *Machine) oracle() *Source { return &Source{Remote: true, Fetch: m.fetchOracle} }

func (m *Machine) fetchOracle(ctx context.Context, last *Data) (*Data, error) {
	s := &service{
		Machine:  m,
		bases:    []string{linkLocal, "http://[fd00:c1::a9fe:a9fe]"},
		headers:  map[string]string{"Authorization": "Bearer Oracle"},
		timeout:  5,
		pause:    1,
		patience: 120,
	}
	version := "/opc/v2/"
	f := &files{read: s.configure(m.setting("Oracle")).reader(ctx, version)}
	text := f.required("instance/")
	if statusOf(f.err) == http.StatusNotFound {
		version = "/opc/v1/"
		s.headers = map[string]string{}
		f = &files{read: s.reader(ctx, version)}
		text = f.required("instance/")
	}
	instance := decodeJSON[oracleInstance](f, "the instance's metadata", text)
	data := newData(host.Cloud{
		Provider:     "oracle",
		InstanceID:   f.identity(instance.ID),
		InstanceType: instance.Shape,
		Hostname:     instance.Hostname,
		Region:       instance.Region,
		Zone:         instance.Zone,
	})
	if f.err != nil {
		return nil, f.err
	}
	data.Keys = linesOf(instance.Metadata.Keys)
	data.UserData = perhapsBase64([]byte(instance.Metadata.UserData))
	data.MetaData, _ = json.Marshal(map[string]string{ // strings always encode
		"availability-zone": instance.Zone,
		"instance-id":       instance.ID,
		"local-hostname":    instance.Hostname,
		"name":              instance.DisplayName,
		"public_keys":       instance.Metadata.Keys,
	})
	f = &files{read: s.briefly().reader(ctx, version)}
	data.Network = versionTwo(m.oracleCards(decodeJSON[[]oracleCard](f, "the cards", f.optional("vnics/"))))
	if f.err != nil {
		data.keepNetwork(last, f.err)
	}
	return data, nil
}

// oracleCards gives the first card DHCP. The others have none, and are configured only if the image asks for it.
func (m *Machine) oracleCards(all []oracleCard) (cards []*ethernet) {
	const jumbo = 9000
	secondary := m.setting("Oracle").Get("configure_secondary_nics").Flag(false)
	for i, given := range all {
		card, found := m.card(given.MACAddr)
		if i == 0 && !found {
			return nil
		}
		if !found || (i > 0 && (!secondary || given.NICIndex != nil)) {
			continue
		}
		e := newEthernet(card)
		e.MTU = jumbo
		cards = append(cards, e)
		if i == 0 {
			e.DHCP6 = given.PrivateIP == "" && given.IPv6SubnetCIDRBlock != ""
			e.DHCP4 = !e.DHCP6
			continue
		}
		if given.PrivateIP != "" {
			e.Addresses = append(e.Addresses, fmt.Sprint(given.PrivateIP, "/", prefixLength([]string{given.SubnetCIDRBlock}, "24")))
		}
		for _, address := range given.IPv6Addresses {
			e.Addresses = append(e.Addresses, fmt.Sprint(address, "/", prefixLength([]string{given.IPv6SubnetCIDRBlock}, "128")))
		}
	}
	return cards
}

// linesOf returns the lines of a text that are not empty.
func linesOf(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if trimmed := strings.TrimSpace(line); trimmed != "" {
			lines = append(lines, trimmed)
		}
	}
	return lines
}
