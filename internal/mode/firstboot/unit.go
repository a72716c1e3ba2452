package firstboot

import (
	"fmt"
	"slices"
	"strings"

	"trueup/internal/clients/systemd"
	"trueup/internal/lang/lazy"
	"trueup/internal/statedir"
)

const (
	// Command is the hidden command that the unit runs.
	Command = "first-boot"
	// UnitName is the unit that finishes an image on each of its clones.
	UnitName = "trueup-first-boot.service"
	// InstalledPath is where an image has trueup.
	InstalledPath = "/usr/local/bin/trueup"

	// ValuesFollowPath keeps the unit from running, in a boot that has values from user-data and calls Run itself.
	ValuesFollowPath = "/run/trueup-boot/has-values"

	// HoldText is the drop-in that holds a unit back. The unit starts only once begunPath is there,
	// which no boot begins with.
	HoldText  = "# It is started by " + UnitName + ", which then removes this.\n[Unit]\nConditionPathExists=" + begunPath + "\n"
	begunPath = "/run/trueup-first-boot"
)

// The unit comes after those that it holds, so that the boot has passed them over before it lets them
// start. It holds up no target, since a service that it starts may wait for one.
const unitText = `[Unit]
Description=Finish what baking this image has left to the machine
DefaultDependencies=no
Wants=network-online.target
After=basic.target network-online.target cloud-init.service trueup-boot-network.service %s
ConditionPathExists=!` + ValuesFollowPath + `
Conflicts=shutdown.target
Before=shutdown.target

[Service]
Environment=HOME=/root
ExecStart=` + InstalledPath + ` ` + Command + ` %s
KillMode=process
`

// neverHeld are the units without which the first boot would not get as far as us. They are restarted instead.
var neverHeld = lazy.Regexp(`^(systemd-|dbus|NetworkManager|networking\.|network\.|wicked|cloud-)|\.(target|mount|swap)$`)

// Unit returns the text of the unit, for states that are kept in dir.
func Unit(dir statedir.Dir, held []string) string {
	return fmt.Sprintf(unitText, strings.Join(held, " "), strings.ReplaceAll(systemd.Quote(string(dir)), "$", "$$"))
}

// Holdable returns those of the units that can be held back, sorted and each once.
func Holdable(units []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(units))), neverHeld().MatchString)
}

// HoldPath returns the path of the drop-in that holds a unit back.
func HoldPath(unit string) string { return "/etc/systemd/system/" + unit + ".d/trueup-first-boot.conf" }
