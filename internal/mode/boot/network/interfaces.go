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

// synthetic is the driver of Hyper-V's own cards.
const synthetic = "hv_netvsc"

// Interface is a network card.
type Interface struct {
	Name, MAC, Driver string
	Carrier           bool
}

// Interfaces lists the cards below a sysfs, in the order of their names.
func Interfaces(sysfs string) (found []Interface) {
	dirs, _ := filepath.Glob(sysfs + "/class/net/*") // the pattern is valid
	var all []Interface
	for _, dir := range dirs {
		if card, isCard := readInterface(dir); isCard {
			all = append(all, card)
		}
	}
	for _, card := range all {
		if !card.isHyperVCompanion(all) {
			found = append(found, card)
		}
	}
	// Shorter names come first, so that eth2 is before eth10.
	slices.SortFunc(found, func(a, b Interface) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return found
}

// readInterface reads a link's directory in sysfs, and reports whether the link is a wired card.
func readInterface(dir string) (Interface, bool) {
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name)) // a link that is down has no carrier to read
		return strings.TrimSpace(string(text))
	}
	const typeEthernet = "1"
	driver, _ := os.Readlink(dir + "/device/driver") // a virtual link has no driver
	uevent := read("uevent")
	// Bonds, bridges and VLANs borrow a card's address. They have a DEVTYPE and no driver.
	isVirtual := driver == "" && strings.Contains(uevent, "DEVTYPE=")
	if read("type") != typeEthernet || isVirtual || strings.Contains(uevent, "DEVTYPE=wlan") {
		return Interface{}, false
	}
	return Interface{
		Name:    filepath.Base(dir),
		MAC:     cmp.Or(read("bonding_slave/perm_hwaddr"), read("address")),
		Driver:  filepath.Base(driver),
		Carrier: read("carrier") == "1",
	}, true
}

// isHyperVCompanion reports whether a card is passed through by Hyper-V. It then shares its address with
// a synthetic card, which is the one to configure.
func (i Interface) isHyperVCompanion(all []Interface) bool {
	return i.Driver != synthetic &&
		slices.ContainsFunc(all, func(other Interface) bool { return other.Driver == synthetic && other.MAC == i.MAC })
}

// Fallback is DHCP on the first card that has a carrier, or else on the first. With linkLocal it is
// only an address from which a metadata service can be asked. It is nil without a card.
func Fallback(cards []Interface, linkLocal bool) *Config {
	if cards == nil {
		return nil
	}
	card := FirstCard(cards)
	l := &link{
		kind:      ethernet,
		id:        card.Name,
		name:      card.Name,
		dhcp4:     !linkLocal,
		dhcp6:     !linkLocal,
		linkLocal: linkLocal,
		guessed:   true,
		mac:       card.MAC,
	}
	return &Config{links: []*link{l}}
}

// FirstCard returns the first card that has a carrier, or else the first. Without a card, its name is "".
func FirstCard(cards []Interface) Interface {
	if i := slices.IndexFunc(cards, func(i Interface) bool { return i.Carrier }); i >= 0 {
		return cards[i]
	}
	if len(cards) == 0 {
		return Interface{}
	}
	return cards[0]
}

// HasNameServers reports whether the configuration names any.
func (c *Config) HasNameServers() bool {
	return slices.ContainsFunc(c.links, func(l *link) bool { return l.dns != nil })
}

// HasAllCards reports whether every card that is named by its address is there.
func (c *Config) HasAllCards(cards []Interface) bool {
	for _, l := range c.links {
		if l.kind == ethernet && l.mac != "" && !slices.ContainsFunc(cards, l.matches) {
			return false
		}
	}
	return true
}

func (l *link) matches(card Interface) bool {
	byName, _ := path.Match(cmp.Or(l.pattern, "*"), card.Name) // a bad pattern matches nothing
	byDriver, _ := path.Match(cmp.Or(l.driver, "*"), card.Driver)
	return (byName || card.Name == l.name) && byDriver && (l.mac == "" || l.mac == card.MAC)
}

// Resolve gives each link the name that the kernel has for it. A card that is to have another is
// handed to rename, and keeps its own if that fails.
func (c *Config) Resolve(cards []Interface, rename func(old, name string) error) {
	cards = slices.Clone(cards)
	for _, l := range slices.Clone(c.links) {
		hasMatch := l.mac != "" || l.pattern != "" || l.driver != ""
		if l.kind == ethernet && !l.guessed && (hasMatch || l.name == "") {
			c.resolveLink(l, cards, rename)
		}
	}
	for _, l := range c.links {
		l.absent = l.kind == ethernet && !slices.ContainsFunc(cards, func(card Interface) bool { return card.Name == l.name })
		if l.name == "" { // only one of OpenStack's VLANs can still lack a name
			l.name = fmt.Sprintf("%.10s.%d", c.find(l.parent).name, l.tag)
		}
	}
}

// resolveLink names a link after the first card that matches it, and records a renaming in cards. A link
// that has no name of its own is repeated for every further card.
func (c *Config) resolveLink(l *link, cards []Interface, rename func(old, name string) error) {
	wanted := l.name
	found := 0
	for i, card := range cards {
		if !l.matches(card) {
			continue
		}
		found++
		switch {
		case found == 1:
			if wanted != "" && wanted != card.Name {
				c.renameCard(cards, i, wanted, rename)
			}
			l.name = cards[i].Name
			l.resolved = true
			if l.name == wanted {
				l.card = new(cards[i])
			}
		case wanted == "":
			c.repeatLink(l, fmt.Sprint(l.id, "-", found), card.Name)
		}
	}
	if found == 0 {
		l.from.Note(diag.Warning, "No network card matches "+l.id, "It is configured by its name, if it has one.")
		l.name = cmp.Or(l.name, fmt.Sprint("missing", slices.Index(c.links, l)))
	}
}

// renameCard gives a card a name. Another card that has that name is moved aside first, so two can swap theirs.
func (c *Config) renameCard(cards []Interface, i int, name string, rename func(old, name string) error) {
	if holder := slices.IndexFunc(cards, func(card Interface) bool { return card.Name == name }); holder >= 0 {
		aside := fmt.Sprint("cirename", holder)
		if rename(name, aside) != nil {
			return
		}
		cards[holder].Name = aside
		for _, l := range c.links {
			if l.resolved && l.name == name {
				l.name = aside
				l.card = nil
			}
		}
	}
	if rename(cards[i].Name, name) == nil {
		cards[i].Name = name
	}
}

// NamesPath is the file that NameRules are written to.
const NamesPath = "/etc/udev/rules.d/70-trueup-net.rules"

// NameRules returns udev's rules for the names that a resolved Config has given, or "". With them the
// cards keep their names in a boot in which trueup does not run.
func (c *Config) NameRules() string {
	rules := ""
	for _, l := range c.links {
		if l.card == nil || l.mac == "" {
			continue
		}
		driver := "?*"
		if l.card.Driver == synthetic { // its companion has the same address
			driver = synthetic
		}
		rules += fmt.Sprintf(`SUBSYSTEM=="net", ACTION=="add", DRIVERS==%q, ATTR{address}==%q, NAME=%q`+"\n", driver, l.mac, l.name)
	}
	return when(rules != "", header+rules)
}

// repeatLink adds a copy of a link for another card, in the same bond or bridge.
func (c *Config) repeatLink(l *link, id, name string) {
	copied := *l
	copied.id = id
	copied.name = name
	c.links = append(c.links, &copied)
	if master := c.master(l); master != nil {
		master.members = append(master.members, id)
	}
}
