package inventory

import (
	"fmt"
	"strings"
	"testing"
)

const addressed = `host "db1" { address = "192.0.2.1" }
host "db2" { address = "DB2.example.com" }
host "six" { address = "2001:db8:0::1" }
host "vm1" { address = "198.51.100.1:2201" }
host "vm2" { address = "198.51.100.1:2202" }
host "alice" { address = "alice@shared" }
host "bob" { address = "bob@shared" }
host "nat" { address = "198.51.100.2:2222" }
host "alias" { address = "db1" }
`

func TestAHostIsKnownByItsAddress(t *testing.T) {
	_, inv := read(t, DefaultName, addressed)
	for given, want := range map[string]string{
		"192.0.2.1":                     "db1",
		"root@192.0.2.1:22":             "db1",
		"::ffff:192.0.2.1":              "db1",
		"DB1":                           "db1",
		"db2.EXAMPLE.com.":              "db2",
		"[2001:DB8::0001]:22":           "six",
		"198.51.100.1:2202":             "vm2",
		"198.51.100.2":                  "nat",
		"nat:22":                        "nat",
		"bob@shared":                    "bob",
		"db1 192.0.2.1 root@db1:22 DB1": "db1",
		"new NEW new:22":                "",
		"alice bob alice@db1 bob@db1":   "alice bob db1 db1",
		"198.51.100.1":                  "198.51.100.1 could be vm1 or vm2; give the name of the one that is meant",
		"root@shared":                   "root@shared could be alice or bob; give the name of the one that is meant",
		"198.51.100.2:22":               "198.51.100.2:22 has the address of nat, but another port; if it is that host, write nat:22, and if not, list it in the inventory",
	} {
		hosts, err := inv.Select(strings.Fields(given), nil)
		var got []string
		for _, h := range hosts {
			got = append(got, h.Listing)
		}
		if err != nil {
			got = []string{err.Error()}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, want %q", given, got, want)
		}
	}
	if h, err := inv.Here("db2-short", "db2.example.com"); h.Name != "db2" || err != nil {
		t.Errorf("the machine is %s, %v", h.Name, err)
	}
	if _, err := inv.Here("shared", "shared.example.com"); err == nil {
		t.Error("a machine that may be either of two hosts is given one")
	}
}

func TestACommentListsNoHost(t *testing.T) {
	_, inv := read(t, "hosts", "# a was moved\na:2201 # like a \n")
	if got := describe(inv.Select(nil, nil)); got != "a=@a:2201" {
		t.Errorf("the hosts are %s", got)
	}
}

func TestCostFollowsTheNumberOfHosts(t *testing.T) {
	allocations := func(n int) float64 {
		var text strings.Builder
		var names []string
		for i := range n {
			names = append(names, fmt.Sprint("h", i))
			fmt.Fprintf(&text, "host \"h%d\" { address = \"a%[1]d\" }\n", i)
		}
		text.WriteString(groups("db: match=h0", "app: after=db match="+strings.Join(names[1:], ",")))
		return testing.AllocsPerRun(1, func() {
			_, inv := read(t, DefaultName, text.String())
			hosts, _ := inv.Select(names, names)
			if waits, err := inv.WaitsAmong(hosts); len(waits) != n || err != nil {
				t.Errorf("%d hosts wait, with the error %v", len(waits), err)
			}
		})
	}
	few := allocations(500)
	if many := allocations(5000); many > 12*few {
		t.Errorf("500 hosts take %.0f allocations, and 5,000 take %.0f", few, many)
	}
}
