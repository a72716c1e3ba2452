package datasource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"

	"trueup/internal/host"
	"trueup/internal/mode/boot/network"
)

type scalewayInstance struct {
	ID, Hostname string
	Type         string                 `json:"commercial_type"`
	MAC          string                 `json:"mac_address"`
	Keys         []struct{ Key string } `json:"ssh_public_keys"`
	Tags         []string
	Location     struct {
		Zone string `json:"zone_id"`
	}
	// An instance behind NAT has PrivateIP and perhaps IPv6. Any other has PublicIPs.
	PrivateIP string `json:"private_ip"`
	IPv6      *scalewayAddress
	PublicIPs []scalewayAddress `json:"public_ips"`
}

type scalewayAddress struct {
	Address, Gateway string
	// Netmask is a length, with or without quotes.
	Netmask json.RawMessage
	Mode    string `json:"provisioning_mode"`
}

func (m *Machine) isScaleway() bool {
	return m.dmi("sys_vendor") == "Scaleway" || m.hasWord("scaleway") || m.exists("/var/run/scaleway")
}

func (m *Machine) scaleway() *Source { return &Source{Remote: true, Fetch: m.fetchScaleway} }

func (m *Machine) fetchScaleway(ctx context.Context, _ *Data) (*Data, error) {
	s := &service{
		Machine:  m,
		bases:    []string{"http://169.254.42.42", "http://[fd00:42::42]"},
		timeout:  10,
		pause:    2,
		patience: 120,
		dial:     dialPrivileged,
	}
	f := &files{read: s.configure(m.setting("Scaleway")).reader(ctx, "/")}
	text := f.required("conf?format=json")
	instance := decodeJSON[scalewayInstance](f, "the instance's metadata", text)
	data := newData(host.Cloud{
		Provider:     "scaleway",
		InstanceID:   f.identity(instance.ID),
		InstanceType: instance.Type,
		Hostname:     instance.Hostname,
		Zone:         instance.Location.Zone,
	})
	for _, key := range instance.Keys {
		data.Keys = append(data.Keys, key.Key)
	}
	for _, tag := range instance.Tags {
		if key, isKey := strings.CutPrefix(tag, "AUTHORIZED_KEY="); isKey { // a tag has no spaces
			data.Keys = append(data.Keys, strings.ReplaceAll(key, "_", " "))
		}
	}
	data.MetaData = text
	data.UserData = f.optional("user_data/cloud-init")
	data.VendorData = f.optional("vendor_data/cloud-init")
	data.Network = m.scalewayNetwork(instance)
	return data, f.err
}

// dialPrivileged connects from a port below 1024, by which the service knows that root is asking. Without
// the right to one, it leaves the refusal to the service.
func dialPrivileged(ctx context.Context, protocol, address string) (conn net.Conn, err error) {
	for port := 1023; port > 512; port-- {
		conn, err = (&net.Dialer{LocalAddr: &net.TCPAddr{Port: port}}).DialContext(ctx, protocol, address)
		if errors.Is(err, syscall.EACCES) {
			return (&net.Dialer{}).DialContext(ctx, protocol, address)
		}
		if !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			break
		}
	}
	return conn, err
}

// scalewayNetwork gives the card DHCP for its first IPv4 address, and all others as static ones.
func (m *Machine) scalewayNetwork(instance scalewayInstance) []byte {
	card, found := m.card(instance.MAC)
	if !found {
		card = network.FirstCard(m.cards())
	}
	e := newEthernet(card)
	addresses := instance.PublicIPs
	if instance.PrivateIP != "" {
		e.DHCP4 = true
		addresses = nil
		if instance.IPv6 != nil {
			addresses = []scalewayAddress{*instance.IPv6}
		}
	}
	for _, a := range addresses {
		is6 := strings.Contains(a.Address, ":")
		if !is6 && !e.DHCP4 && a.Mode != "manual" {
			e.DHCP4 = true
			e.Routes = append(e.Routes, cardRoute{To: "169.254.42.42/32", Via: cmp.Or(a.Gateway, "62.210.0.1"), OnLink: true})
			continue
		}
		e.Addresses = append(e.Addresses, a.Address+"/"+strings.Trim(string(a.Netmask), `"`))
		if route := (cardRoute{To: "::/0", Via: a.Gateway}); is6 && a.Gateway != "" && !slices.Contains(e.Routes, route) {
			e.Routes = append(e.Routes, route)
		}
	}
	if card.Name == "" || (!e.DHCP4 && e.Addresses == nil) {
		return nil
	}
	return versionTwo([]*ethernet{e})
}
