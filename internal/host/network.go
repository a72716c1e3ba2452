package host

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// family is IPv4 or IPv6, with the layout of its routing table in /proc.
type family struct {
	name                      string
	routes                    string
	link, mask, metric, radix int // three columns, and the base that the metric is written in
}

var (
	ipv4 = family{name: "ipv4", routes: "/proc/net/route", link: 0, mask: 7, metric: 6, radix: 10}
	ipv6 = family{name: "ipv6", routes: "/proc/net/ipv6_route", link: 9, mask: 1, metric: 5, radix: 16}
)

func (f family) addresses(link net.Interface) ([]net.IP, error) {
	all, err := link.Addrs()
	if err != nil {
		return nil, fmt.Errorf("read the addresses of %s: %w", link.Name, err)
	}
	var found []net.IP
	for _, addr := range all {
		if prefix, ok := addr.(*net.IPNet); ok && (prefix.IP.To4() != nil) == (f == ipv4) {
			found = append(found, prefix.IP)
		}
	}
	return found, nil
}

// defaultLink returns the interface of the cheapest default route, if there is one.
func (f family) defaultLink() (string, error) {
	table, err := readOptional(f.routes)
	link := ""
	best := uint64(0)
	for line := range strings.Lines(table) {
		column := strings.Fields(line)
		if len(column) < 10 || strings.Trim(column[f.mask], "0") != "" || column[f.link] == "lo" {
			continue
		}
		if metric, err := strconv.ParseUint(column[f.metric], f.radix, 64); err == nil && (link == "" || metric < best) {
			link = column[f.link]
			best = metric
		}
	}
	return link, err
}

// primaryAddress is the address that faces the default route, or else the first that is routable.
func primaryAddress(f family) func(*Reader) (cty.Value, error) {
	return func(*Reader) (cty.Value, error) {
		links, err := net.Interfaces()
		if err != nil {
			return cty.NilVal, err
		}
		preferred, err := f.defaultLink()
		if err != nil {
			return cty.NilVal, err
		}
		found := cty.NullVal(cty.String)
		for _, link := range links {
			ips, err := f.addresses(link)
			if err != nil {
				return cty.NilVal, err
			}
			for _, ip := range ips {
				if ip.IsGlobalUnicast() && link.Flags&net.FlagUp != 0 && (found.IsNull() || link.Name == preferred) {
					found = cty.StringVal(ip.String())
					break
				}
			}
		}
		return found, nil
	}
}

func interfacesFact(*Reader) (cty.Value, error) {
	links, err := net.Interfaces()
	if err != nil {
		return cty.NilVal, err
	}
	byName := map[string]cty.Value{}
	for _, link := range links {
		fields := map[string]cty.Value{
			"mac": cty.StringVal(link.HardwareAddr.String()),
			"mtu": cty.NumberIntVal(int64(link.MTU)),
			"up":  cty.BoolVal(link.Flags&net.FlagUp != 0),
		}
		for _, f := range []family{ipv4, ipv6} {
			ips, err := f.addresses(link)
			if err != nil {
				return cty.NilVal, err
			}
			fields[f.name] = cty.ListValEmpty(cty.String)
			var list []cty.Value
			for _, ip := range ips {
				list = append(list, cty.StringVal(ip.String()))
			}
			if len(list) > 0 {
				fields[f.name] = cty.ListVal(list)
			}
		}
		byName[link.Name] = cty.ObjectVal(fields)
	}
	return cty.ObjectVal(byName), nil
}
