package network

import (
	"slices"
	"strings"

	"trueup/internal/compat/yaml11"
)

// option is a setting of a bond or a bridge, under each program's name for it. Version 1 and OpenStack
// have the kernel's, behind "bond-" or "bridge_". unit is that of a bare number.
type option struct{ kind, netplan, kernel, networkd, networkManager, unit string }

var options = []option{
	{bond, "mode", "mode", "Mode", "mode", ""},
	{bond, "mii-monitor-interval", "miimon", "MIIMonitorSec", "miimon", "ms"},
	{bond, "up-delay", "updelay", "UpDelaySec", "updelay", "ms"},
	{bond, "down-delay", "downdelay", "DownDelaySec", "downdelay", "ms"},
	{bond, "lacp-rate", "lacp_rate", "LACPTransmitRate", "lacp_rate", ""},
	{bond, "transmit-hash-policy", "xmit_hash_policy", "TransmitHashPolicy", "xmit_hash_policy", ""},
	{bond, "min-links", "min_links", "MinLinks", "min_links", ""},
	{bond, "ad-select", "ad_select", "AdSelect", "ad_select", ""},
	{bond, "arp-interval", "arp_interval", "ARPIntervalSec", "arp_interval", "ms"},
	{bond, "arp-ip-targets", "arp_ip_target", "ARPIPTargets", "arp_ip_target", ""},
	{bond, "fail-over-mac-policy", "fail_over_mac", "FailOverMACPolicy", "fail_over_mac", ""},
	{bond, "primary-reselect-policy", "primary_reselect", "PrimaryReselectPolicy", "primary_reselect", ""},
	{bond, "primary", "primary", "", "primary", ""},
	{bridge, "stp", "stp", "STP", "stp", ""},
	{bridge, "forward-delay", "fd", "ForwardDelaySec", "forward-delay", "s"},
	{bridge, "hello-time", "hello", "HelloTimeSec", "hello-time", "s"},
	{bridge, "max-age", "maxage", "MaxAgeSec", "max-age", "s"},
	{bridge, "ageing-time", "ageing", "AgeingTimeSec", "ageing-time", "s"},
	{bridge, "priority", "bridgeprio", "Priority", "priority", ""},
}

// numbered has the words for which the kernel also takes a number.
var numbered = map[string][]string{
	"mode": {"balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb"}, "lacp_rate": {"slow", "fast"},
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
			value = map[bool]string{true: "true", false: "false"}[n.Flag(false)]
		}
		if value != "" {
			l.options = append(l.options, setting{o, value})
		}
	}
}

func (l *link) option(name string) string {
	if i := slices.IndexFunc(l.options, func(s setting) bool { return s.netplan == name }); i >= 0 {
		return l.options[i].value
	}
	return ""
}
