package render

import (
	"math/bits"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"trueup/internal/compat/jinja"
)

// calculations are the functions on addresses and times.
var calculations = map[string]jinja.Func{
	"network.calc_net": func(a jinja.Args) jinja.Value {
		text := jinja.Text(a.Need(0, "ip_addr")) + "/" + a.Text(1, "netmask", "")
		return jinja.Str(subnet(strings.TrimSuffix(text, "/")).String())
	},
	"network.ip_in_subnet": func(a jinja.Args) jinja.Value {
		address, _ := netip.ParseAddr(jinja.Text(a.Need(0, "ip_addr"))) // an invalid address is in no subnet
		return jinja.Bool(subnet(jinja.Text(a.Need(1, "cidr"))).Contains(address))
	},
	"status.time": func(a jinja.Args) jinja.Value {
		return jinja.Str(strftime(time.Now(), a.Text(0, "format", "%A, %d. %B %Y %I:%M%p")))
	},
}

// addressFilter makes a filter that keeps the addresses and networks of a list that fit. A single value
// is returned if it fits, and is otherwise None.
func addressFilter(fits func(netip.Addr) bool) jinja.Func {
	return func(a jinja.Args) jinja.Value {
		if len(a.List) > 1 || a.Named.Len() > 0 {
			jinja.Fail("the options of this filter are not supported")
		}
		kept := slices.DeleteFunc(jinja.Texts(listOf(a.List[0])), func(text string) bool {
			host, _, _ := strings.Cut(text, "/")
			address, _ := netip.ParseAddr(host) // an invalid address fits nothing
			return !fits(address)
		})
		if isList(a.List[0]) {
			return jinja.Strs(kept...)
		}
		if len(kept) == 0 {
			return jinja.None
		}
		return a.List[0]
	}
}

// dateFilter formats a time, which is given as None for now, as seconds since 1970, or as a date.
func dateFilter(a jinja.Args) jinja.Value {
	when := time.Now()
	text := a.Text(0, "date", "now")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		when = time.Unix(int64(seconds), 0)
	} else if text != "now" {
		layout := time.DateTime[:min(len(text), len(time.DateTime))] // the text may stop after any field
		when = must(time.ParseInLocation(layout, strings.ReplaceAll(text, "/", "-"), time.Local))
	}
	return jinja.Str(strftime(when, a.Text(1, "format", "%Y-%m-%d")))
}

// subnet reads an address, alone or with a length or a netmask.
func subnet(text string) netip.Prefix {
	host, length, _ := strings.Cut(text, "/")
	address := must(netip.ParseAddr(host))
	ones := address.BitLen()
	if mask, err := netip.ParseAddr(length); err == nil {
		ones = 0
		for _, part := range mask.AsSlice() {
			ones += bits.OnesCount8(part)
		}
	} else if length != "" {
		ones = must(strconv.Atoi(length))
	}
	return must(address.Prefix(ones))
}

// layouts has Go's layout for each directive of strftime.
var layouts = map[byte]string{
	'Y': "2006",
	'y': "06",
	'm': "01",
	'd': "02",
	'H': "15",
	'I': "03",
	'M': "04",
	'S': "05",
	'p': "PM",
	'A': "Monday",
	'a': "Mon",
	'B': "January",
	'b': "Jan",
	'F': time.DateOnly,
	'T': time.TimeOnly,
	'z': "-0700",
	'Z': "MST",
	'%': "%",
}

func strftime(t time.Time, format string) string {
	return regexp.MustCompile(`%.`).ReplaceAllStringFunc(format, func(directive string) string {
		if directive == "%s" {
			return strconv.FormatInt(t.Unix(), 10)
		}
		if layouts[directive[1]] == "" {
			jinja.Fail("%s is not supported in the format of a time", directive)
		}
		return t.Format(layouts[directive[1]])
	})
}
