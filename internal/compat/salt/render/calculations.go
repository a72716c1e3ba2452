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
		return jinja.Str(subnet(strings.TrimSuffix(jinja.Text(a.Need(0, "ip_addr"))+"/"+a.Text(1, "netmask", ""), "/")).String())
	},
	"network.ip_in_subnet": func(a jinja.Args) jinja.Value {
		address, _ := netip.ParseAddr(jinja.Text(a.Need(0, "ip_addr"))) // what is none is in none
		return jinja.Bool(subnet(jinja.Text(a.Need(1, "cidr"))).Contains(address))
	},
	"status.time": func(a jinja.Args) jinja.Value {
		return jinja.Str(strftime(time.Now(), a.Text(0, "format", "%A, %d. %B %Y %I:%M%p")))
	},
}

// addressFilter keeps the addresses and networks of a family. For one that is not, it gives None.
func addressFilter(fits func(netip.Addr) bool) jinja.Func {
	return func(a jinja.Args) jinja.Value {
		if len(a.List) > 1 || a.Named.Len() > 0 {
			jinja.Fail("the options of this filter are not supported")
		}
		kept := slices.DeleteFunc(jinja.Texts(listOf(a.List[0])), func(text string) bool {
			host, _, _ := strings.Cut(text, "/")
			address, _ := netip.ParseAddr(host) // then it fits nothing
			return !fits(address)
		})
		if _, isList := a.List[0].(*jinja.List); isList {
			return jinja.Strs(kept...)
		}
		if len(kept) == 0 {
			return jinja.None
		}
		return a.List[0]
	}
}

// dateFilter formats None as now, seconds since 1970, or a date.
func dateFilter(a jinja.Args) jinja.Value {
	when := time.Now()
	text := a.Text(0, "date", "now")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		when = time.Unix(int64(seconds), 0)
	} else if text != "now" {
		when = must(time.ParseInLocation(time.DateTime[:min(len(text), len(time.DateTime))], strings.ReplaceAll(text, "/", "-"), time.Local))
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

func strftime(t time.Time, format string) string {
	layouts := map[byte]string{
		'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'H': "15", 'I': "03", 'M': "04", 'S': "05", 'p': "PM", 'A': "Monday", 'a': "Mon",
		'B': "January", 'b': "Jan", 'F': time.DateOnly, 'T': time.TimeOnly, 'z': "-0700", 'Z': "MST", '%': "%",
	}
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
