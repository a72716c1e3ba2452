package network

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/diag"
)

// Interface is a network card.
type Interface struct {
	Name, MAC, Driver string
	Carrier           bool
}

// Interfaces lists the cards below a sysfs, in the order of their names.
func Interfaces(sysfs string) (found []Interface) {
	dirs, _ := filepath.Glob(sysfs + "/class/net/*") // the pattern is ours
	for _, dir := range dirs {
		read := func(name string) string {
			text, _ := os.ReadFile(filepath.Join(dir, name)) // a link that is down has no carrier to read
			return strings.TrimSpace(string(text))
		}
		driver, _ := os.Readlink(dir + "/device/driver") // likewise
		// Bonds, bridges and VLANs borrow a card's address.
		if kind := read("uevent"); read("type") == "1" && (!strings.Contains(kind, "DEVTYPE=") || (driver != "" && !strings.Contains(kind, "DEVTYPE=wlan"))) {
			found = append(found, Interface{filepath.Base(dir), cmp.Or(read("bonding_slave/perm_hwaddr"), read("address")), filepath.Base(driver), read("carrier") == "1"})
		}
	}
	// On Hyper-V a passed-through card shares the address of the one that is to be configured.
	all := slices.Clone(found)
	found = slices.DeleteFunc(found, func(i Interface) bool {
		return i.Driver != "hv_netvsc" && slices.ContainsFunc(all, func(other Interface) bool { return other.Driver == "hv_netvsc" && other.MAC == i.MAC })
	})
	slices.SortFunc(found, func(a, b Interface) int { return cmp.Or(len(a.Name)-len(b.Name), strings.Compare(a.Name, b.Name)) })
	return found
}

// Fallback is DHCP on the first card that has a carrier, or else on the first. With linkLocal it is
// only an address from which a metadata service can be asked. It is nil without a card.
func Fallback(cards []Interface, linkLocal bool) *Config {
	if cards == nil {
		return nil
	}
	card := cards[max(slices.IndexFunc(cards, func(i Interface) bool { return i.Carrier }), 0)]
	return &Config{links: []*link{{kind: ethernet, id: card.Name, name: card.Name, dhcp4: !linkLocal, dhcp6: !linkLocal, linkLocal: linkLocal}}}
}

// Fits reports whether every card that is named by its address is there.
func (c *Config) Fits(cards []Interface) bool {
	return !slices.ContainsFunc(c.links, func(l *link) bool {
		return l.kind == ethernet && l.mac != "" && !slices.ContainsFunc(cards, l.matches)
	})
}

func (l *link) matches(card Interface) bool {
	byName, _ := path.Match(cmp.Or(l.pattern, "*"), card.Name) // a bad pattern matches nothing
	byDriver, _ := path.Match(cmp.Or(l.driver, "*"), card.Driver)
	return (byName || card.Name == l.name) && byDriver && (l.mac == "" || l.mac == card.MAC)
}

// Resolve gives each link the name that the kernel has for it. A card that is to have another is
// handed to rename, and keeps its own if that fails, as it does for one that is up.
func (c *Config) Resolve(cards []Interface, rename func(old, name string) error) {
	cards = slices.Clone(cards)
	for _, l := range slices.Clone(c.links) {
		if l.kind != ethernet || (l.mac+l.pattern+l.driver == "" && l.name != "") {
			continue
		}
		wanted := l.name
		found := 0
		for i, card := range cards {
			if !l.matches(card) {
				continue
			}
			found++
			if found > 1 && wanted == "" {
				twin := *l
				twin.id = fmt.Sprint(l.id, "-", found)
				twin.name = card.Name
				c.links = append(c.links, &twin)
				if c.master(l) != nil {
					c.master(l).members = append(c.master(l).members, twin.id)
				}
			} else if found == 1 {
				if wanted != "" && wanted != card.Name && rename(card.Name, wanted) == nil {
					cards[i].Name = wanted
				}
				l.name = cards[i].Name
			}
		}
		if found == 0 {
			l.from.Note(diag.Warning, "No network card matches "+l.id, "It is configured by its name, if it has one.")
			l.name = cmp.Or(l.name, fmt.Sprint("missing", slices.Index(c.links, l)))
		}
	}
	for _, l := range c.links {
		if l.name == "" {
			parent := c.find(l.parent).name
			l.name = fmt.Sprintf("%.10s.%d", parent, l.tag)
		}
	}
}
