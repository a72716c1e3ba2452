package boot

import (
	"context"
	"fmt"
	"strings"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/host"
)

// Hotplug is no stage of a boot. It asks the source again and configures the network, after a card has come or gone.
const Hotplug cloudconfig.Stage = "hotplug"

// hotplugRulesPath lasts for one boot, so the cards that the next one starts with do not count as new.
const hotplugRulesPath = "/run/udev/rules.d/90-trueup-hotplug.rules"

// hotplugRules wait a little, since a platform's metadata learns of a card only after the machine has.
const hotplugRules = `ACTION=="add|remove", SUBSYSTEM=="net", DEVPATH!="/devices/virtual/*", ` +
	`RUN+="/usr/bin/systemd-run --no-block --collect --on-active=10 --timer-property=AccuracySec=1 ` +
	`--property=Restart=on-failure --property=RestartSec=10 --property=StartLimitIntervalSec=600 '%s' boot run --stage hotplug"` + "\n"

// arrangeUpdates has the network's files written again on the events that the key updates names.
func (b *booter) arrangeUpdates(ctx context.Context, plan *cloudconfig.Plan) error {
	if plan.Updates.EveryBoot { // the next boot then finds the files out of date
		b.progress.Network = ""
		b.progress.unsaved = true
	}
	if !plan.Updates.Hotplug {
		return nil
	}
	program := b.input().Program
	if program == "" || strings.ContainsAny(program, "'\"%$\\\n") {
		return fmt.Errorf("a rule of udev's cannot name the program %q", program)
	}
	if err := writeWhole(hotplugRulesPath, fmt.Appendf(nil, hotplugRules, program), 0o644); err != nil {
		return err
	}
	_, _ = b.host.Run(ctx, host.Tool("udevadm", "control", "--reload")) // a container has no udev to tell
	return nil
}

// hotplug leaves the boot's status as it is, so its problems are only in the report.
func (b *booter) hotplug(ctx context.Context) {
	b.findSource(ctx)
	if b.source == nil || b.instance == nil {
		return
	}
	b.status = Status{}
	b.ask(ctx)
	b.check("Cannot configure the network", b.configureNetwork(ctx, Hotplug))
}
