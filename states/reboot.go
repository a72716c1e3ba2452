package states

import (
	"context"
	"errors"
	"slices"

	"trueup/internal/clients/systemd"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// A reboot, when something that it watches has changed, and not otherwise.
//
// It stays owed until the machine has booted again, by whatever means. Without `--allow-reboot` it
// is reported, and what requires it is skipped. With it, the run stops here and the machine reboots;
// then `trueup-resume.service` applies the same states with the same values, once, and its journal
// has the report. The states must not lie under /tmp or /run. One command never reboots twice for
// the same block.
//
//	file "/etc/default/grub.d/cgroups.cfg" {
//	  ensure = "absent"
//	}
//
//	reboot "kernel" {
//	  watch = [file["/etc/default/grub.d/cgroups.cfg"]]
//	}
type reboot struct {
	resource.HoldsNothing
	// Also reboot if a package has asked for it, as `fact.reboot_required` tells, in this run too.
	IfRequired bool `arg:"if_required" default:"false"`
}

var _ interface {
	resource.HasTraits
	resource.Related
	resource.Refresher
} = (*reboot)(nil)

func (*reboot) Traits() resource.Traits {
	return resource.Traits{NeedsRunningMachine: true, MayDisrupt: true}
}

// Relations gives every reboot the same claim, so that several cost one where their edges allow it.
func (r *reboot) Relations(resource.Known) resource.Relations {
	return resource.Relations{Claims: []resource.Claim{{Thing: resource.Reboot.Named(""), Terms: "done"}}}
}

func (r *reboot) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	return r.PlanRefresh(ctx, h, nil)
}

func (r *reboot) PlanRefresh(_ context.Context, h *host.Reader, causes []resource.Cause) ([]resource.Change, error) {
	owed := slices.ContainsFunc(causes, func(c resource.Cause) bool { return c.Done == nil || c.Done.ThisBoot() })
	if !owed && r.IfRequired {
		var err error
		owed, err = h.RebootRequired()
		if err != nil {
			return nil, err
		}
	}
	if !owed {
		return nil, nil
	}
	if running, err := systemd.Running(h); err != nil || !running {
		return nil, errors.Join(err, errors.New("a reboot is owed, but systemd is not running on this machine"))
	}
	return []resource.Change{{Summary: "reboot", Action: true, Disrupts: true, Consent: resource.AllowReboot}}, nil
}
