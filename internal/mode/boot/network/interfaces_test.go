package network

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestInterfacesAreTheWiredCards(t *testing.T) {
	links := []struct{ name, linkType, mac, uevent, driver string }{
		{name: "eth10", linkType: "1", mac: "a", driver: "virtio_net"},
		{name: "eth2", linkType: "1", mac: "b", driver: "hv_netvsc"},
		{name: "passed", linkType: "1", mac: "b", driver: "mlx5_core"},
		{name: "switch", linkType: "1", mac: "c", driver: "dsa", uevent: "DEVTYPE=dsa"},
		{name: "bond0", linkType: "1", mac: "a", uevent: "DEVTYPE=bond"},
		{name: "wlan0", linkType: "1", mac: "d", driver: "iwlwifi", uevent: "DEVTYPE=wlan"},
		{name: "lo", linkType: "772"},
	}
	sysfs := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, l := range links {
		dir := filepath.Join(sysfs, "class/net", l.name)
		check(os.MkdirAll(dir+"/device", 0o755))
		check(os.WriteFile(dir+"/type", []byte(l.linkType), 0o644))
		check(os.WriteFile(dir+"/address", []byte(l.mac), 0o644))
		check(os.WriteFile(dir+"/uevent", []byte(l.uevent), 0o644))
		if l.driver != "" {
			check(os.Symlink("../drivers/"+l.driver, dir+"/device/driver"))
		}
	}
	var got []string
	for _, card := range Interfaces(sysfs) {
		got = append(got, card.Name)
	}
	if want := []string{"eth2", "eth10", "switch"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
