package network

import (
	"slices"
	"strconv"
	"strings"

	"trueup/internal/compat/yaml11"
)

// option is a setting of a bond or a bridge, under each program's name for it. Version 1 and OpenStack
// use the kernel's name, after "bond-" or "bridge_". unit is the unit of a value that is a bare number.
type option struct{ kind, netplan, kernel, networkd, networkManager, unit string }

var options = []option{
	{kind: bond, netplan: "mode", kernel: "mode", networkd: "Mode", networkManager: "mode"},
	{kind: bond, netplan: "mii-monitor-interval", kernel: "miimon", networkd: "MIIMonitorSec", networkManager: "miimon", unit: "ms"},
	{kind: bond, netplan: "up-delay", kernel: "updelay", networkd: "UpDelaySec", networkManager: "updelay", unit: "ms"},
	{kind: bond, netplan: "down-delay", kernel: "downdelay", networkd: "DownDelaySec", networkManager: "downdelay", unit: "ms"},
	{kind: bond, netplan: "lacp-rate", kernel: "lacp_rate", networkd: "LACPTransmitRate", networkManager: "lacp_rate"},
	{kind: bond, netplan: "transmit-hash-policy", kernel: "xmit_hash_policy", networkd: "TransmitHashPolicy", networkManager: "xmit_hash_policy"},
	{kind: bond, netplan: "min-links", kernel: "min_links", networkd: "MinLinks", networkManager: "min_links"},
	{kind: bond, netplan: "ad-select", kernel: "ad_select", networkd: "AdSelect", networkManager: "ad_select"},
	{kind: bond, netplan: "arp-interval", kernel: "arp_interval", networkd: "ARPIntervalSec", networkManager: "arp_interval", unit: "ms"},
	{kind: bond, netplan: "arp-ip-targets", kernel: "arp_ip_target", networkd: "ARPIPTargets", networkManager: "arp_ip_target"},
	{kind: bond, netplan: "fail-over-mac-policy", kernel: "fail_over_mac", networkd: "FailOverMACPolicy", networkManager: "fail_over_mac"},
	{kind: bond, netplan: "primary-reselect-policy", kernel: "primary_reselect", networkd: "PrimaryReselectPolicy", networkManager: "primary_reselect"},
	{kind: bond, netplan: "primary", kernel: "primary", networkManager: "primary"},
	{kind: bridge, netplan: "stp", kernel: "stp", networkd: "STP", networkManager: "stp"},
	{kind: bridge, netplan: "forward-delay", kernel: "fd", networkd: "ForwardDelaySec", networkManager: "forward-delay", unit: "s"},
	{kind: bridge, netplan: "hello-time", kernel: "hello", networkd: "HelloTimeSec", networkManager: "hello-time", unit: "s"},
	{kind: bridge, netplan: "max-age", kernel: "maxage", networkd: "MaxAgeSec", networkManager: "max-age", unit: "s"},
	{kind: bridge, netplan: "ageing-time", kernel: "ageing", networkd: "AgeingTimeSec", networkManager: "ageing-time", unit: "s"},
	{kind: bridge, netplan: "priority", kernel: "bridgeprio", networkd: "Priority", networkManager: "priority"},
}

// numbered has the values of the options for which the kernel also takes the value's index.
var numbered = map[string][]string{
	"mode":      {"balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"},
	"lacp_rate": {"slow", "fast"},
}

type setting struct {
	option
	value string
}

func (l *link) readOptions(from *yaml11.Node) {
	for _, o := range options {
		if o.kind != l.kind {
			continue
		}
		n := from.Get(o.netplan, strings.TrimSuffix(o.kind, "s")+"_"+o.kernel)
		value := word(n, strings.TrimSuffix(strings.Join(n.Strs(), ","), o.unit))
		if words := numbered[o.kernel]; len(value) == 1 && value[0] >= '0' && int(value[0]-'0') < len(words) {
			value = words[value[0]-'0']
		} else if o.kernel == "stp" && n.Given() {
			value = strconv.FormatBool(n.Flag(false))
		}
		if value != "" {
			l.options = append(l.options, setting{option: o, value: value})
		}
	}
}

func (l *link) option(name string) string {
	if i := slices.IndexFunc(l.options, func(s setting) bool { return s.netplan == name }); i >= 0 {
		return l.options[i].value
	}
	return ""
}
