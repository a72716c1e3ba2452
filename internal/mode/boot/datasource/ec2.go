package datasource

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/host"
	"trueup/internal/mode/boot/network"
)

func (m *Machine) isEC2() bool {
	if m.dmi("sys_vendor") == "Amazon EC2" || strings.HasPrefix(m.hardware("/sys/hypervisor/uuid"), "ec2") {
		return true
	}
	// One UUID in 4,096 starts with ec2 by chance, but on Amazon the serial does too.
	uuid := strings.ToLower(m.dmi("product_uuid"))
	serial := strings.ToLower(m.dmi("product_serial"))
	return strings.HasPrefix(serial, "ec2") && (strings.HasPrefix(uuid, "ec2") || strings.HasPrefix(swapUUID(uuid), "ec2"))
}

func (m *Machine) ec2() *Source { return &Source{Remote: true, Fetch: m.fetchEC2} }

// renewEC2Token gets the token that IMDSv2 wants with every request. On Amazon there is no fallback to IMDSv1.
// A 403 means that the service has been turned off.
func (s *service) renewEC2Token(ctx context.Context) error {
	s.headers = map[string]string{"X-aws-ec2-metadata-token-ttl-seconds": "21600"}
	token, err := s.ask(ctx, http.MethodPut, "/latest/api/token", "")
	s.headers = map[string]string{"X-aws-ec2-metadata-token": string(token)}
	if err != nil {
		if statusOf(err) != 0 && !s.isEC2() { // other clouds copy the service, but not its tokens
			s.headers = map[string]string{}
			return nil
		}
		return fmt.Errorf("get a token: %v", err) //nolint:errorlint // its 404 must not pass for that of a file
	}
	return nil
}

func (m *Machine) fetchEC2(ctx context.Context, last *Data) (*Data, error) {
	s := &service{
		Machine:  m,
		bases:    []string{linkLocal, "http://[fd00:ec2::254]"},
		timeout:  50,
		pause:    1,
		patience: 240,
	}
	s.configure(m.setting("Ec2"))
	s.denied = s.renewEC2Token
	version := "/2021-03-23/"
	f := &files{read: s.reader(ctx, version)}
	f.err = s.renewEC2Token(ctx)
	if !m.isEC2() && f.optional("meta-data/instance-id") == nil {
		version = "/2009-04-04/"
		f.read = s.reader(ctx, version)
	}
	meta := &jinja.Dict{}
	placement := &jinja.Dict{}
	// get reads a value, and also keeps it for templates.
	get := func(into *jinja.Dict, path string) string {
		value := f.text("meta-data/" + path)
		if value != "" {
			into.Put(strings.TrimPrefix(path, "placement/"), jinja.Str(value))
		}
		return value
	}
	data := newData(host.Cloud{
		Provider:     "aws",
		InstanceID:   f.identity(get(meta, "instance-id")),
		InstanceType: get(meta, "instance-type"),
		Hostname:     get(meta, "local-hostname"),
		Region:       get(placement, "placement/region"),
		Zone:         get(placement, "placement/availability-zone"),
	})
	for _, path := range []string{"hostname", "local-ipv4", "public-ipv4", "public-hostname", "ami-id", "ami-launch-index", "mac"} {
		get(meta, path)
	}
	if disks := blockDevices(f, "meta-data/"); disks != nil {
		meta.Put("block-device-mapping", disks)
	}
	for line := range strings.Lines(f.text("meta-data/public-keys/")) {
		index, _, _ := strings.Cut(line, "=")
		key := f.required("meta-data/public-keys/" + strings.Trim(index, "/\r\n") + "/openssh-key")
		data.Keys = append(data.Keys, string(key))
	}
	data.UserData = perhapsBase64(f.optional("user-data"))
	data.MetaData = []byte(jinja.JSON(meta.Put("placement", placement), jinja.JSONStyle{}))
	if f.err != nil {
		return nil, f.err
	}
	if !m.setting("Ec2").Get("apply_full_imds_network_config").Flag(true) {
		return data, nil
	}
	brief := s.briefly()
	brief.denied = brief.renewEC2Token
	f = &files{read: brief.reader(ctx, version+"meta-data/network/interfaces/macs/")}
	if cards := m.ec2Cards(f); f.err != nil {
		data.keepNetwork(last, f.err)
	} else if !needsOnlyDHCP(cards) {
		data.Network = versionTwo(cards)
	}
	return data, nil
}

// blockDevices returns the device of each disk that the platform has a name for, such as ephemeral0, or nil.
func blockDevices(f *files, dir string) *jinja.Dict {
	disks := &jinja.Dict{}
	for name := range strings.FieldsSeq(f.text(dir + "block-device-mapping/")) {
		disks.Put(name, jinja.Str(f.text(dir+"block-device-mapping/"+name)))
	}
	if disks.Len() == 0 {
		return nil
	}
	return disks
}

// ec2Card is what the service tells of a card.
type ec2Card struct {
	network.Interface
	slot, device                   int
	ipv4, ipv6, subnets4, subnets6 []string
}

// ec2Cards configures the cards that both the service and the machine have, the primary one first.
func (m *Machine) ec2Cards(f *files) (cards []*ethernet) {
	var all []ec2Card
	for entry := range strings.FieldsSeq(f.text("")) {
		mac := strings.TrimSuffix(entry, "/")
		card, found := m.card(mac)
		if !found {
			continue
		}
		list := func(name string) []string { return strings.Fields(f.text(mac + "/" + name)) }
		slot, _ := strconv.Atoi(f.text(mac + "/network-card")) // most instances have only the one, and do not say so
		device, _ := strconv.Atoi(f.text(mac + "/device-number"))
		all = append(all, ec2Card{
			Interface: card,
			slot:      slot,
			device:    device,
			ipv4:      list("local-ipv4s"),
			ipv6:      list("ipv6s"),
			subnets4:  list("subnet-ipv4-cidr-block"),
			subnets6:  list("subnet-ipv6-cidr-blocks"),
		})
	}
	slices.SortStableFunc(all, func(a, b ec2Card) int { return cmp.Or(a.slot-b.slot, a.device-b.device) })
	for i, card := range all {
		e := newEthernet(card.Interface)
		e.DHCP4 = len(card.ipv4) > 0 || len(card.ipv6) == 0
		e.DHCP6 = len(card.ipv6) > 0
		e.addSecondary(card.ipv4, prefixLength(card.subnets4, "24"))
		e.addSecondary(card.ipv6, "128")
		if len(all) > 1 {
			e.rank(i)
		}
		if i > 0 {
			e.routeBySource(100+i, card.ipv4, card.subnets4)
			e.routeBySource(100+i, card.ipv6, card.subnets6)
		}
		cards = append(cards, e)
	}
	return cards
}

// prefixLength returns the length of the first of some subnets, or else the default.
func prefixLength(subnets []string, otherwise string) string {
	if len(subnets) == 0 {
		return otherwise
	}
	_, length, _ := strings.Cut(subnets[0], "/")
	return cmp.Or(length, otherwise)
}

// routeBySource makes the answers from a card's addresses leave by that card, since EC2 drops them on any other.
func (e *ethernet) routeBySource(table int, addresses, subnets []string) {
	if len(addresses) == 0 || len(subnets) == 0 {
		return
	}
	for _, text := range subnets {
		e.Routes = append(e.Routes, cardRoute{To: text, Scope: "link", Table: table})
		if prefix, err := netip.ParsePrefix(text); err == nil && prefix.Addr().Is4() {
			// A subnet's router has its first address.
			e.Routes = append(e.Routes, cardRoute{To: "0.0.0.0/0", Via: prefix.Masked().Addr().Next().String(), Table: table})
		}
	}
	for _, address := range addresses {
		e.Rules = append(e.Rules, cardRule{From: address, Table: table})
	}
}
