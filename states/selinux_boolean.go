package states

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// A switch of the SELinux policy, now and at every boot.
//
// Every service comes after it. It needs `setsebool`. On a machine where SELinux is set up but turned off, and in an
// image, it is only stored.
//
//	selinux_boolean "httpd_can_network_connect" {
//	  value = true
//	}
type selinuxBoolean struct {
	// Its name, as `getsebool -a` lists it.
	Name string `arg:"name,label"`
	// Whether it is on.
	Value bool `arg:"value" default:"true"`
	// Whether it also has this value after a boot.
	Persist bool `arg:"persist" default:"true"`
}

var _ interface {
	resource.Validator
	resource.Related
} = (*selinuxBoolean)(nil)

func (b *selinuxBoolean) Validate(resource.Known) error { return checkSELinuxName("name", b.Name) }

func (b *selinuxBoolean) Relations(resource.Known) resource.Relations {
	return selinuxRelations(present, resource.Kind("SELinux boolean").Named(b.Name))
}

func (b *selinuxBoolean) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	value := "0"
	summary := "turn off"
	if b.Value {
		value = "1"
		summary = "turn on"
	}
	stored, err := localSELinux(h, "booleans.local")
	if err != nil {
		return nil, err
	}
	isLive := h.SELinux().Mode != "disabled" && !h.IsImage()
	state := ""
	if isLive {
		state, err = readText(h, "/sys/fs/selinux/booleans/"+b.Name)
	}
	isRightNow := strings.HasPrefix(state, value)
	isStored := slices.Contains(stored, b.Name+"="+value)
	change := policyChange(h, summary, "policycoreutils", "setsebool", "-P", b.Name, value)
	switch {
	case err != nil:
		return nil, err
	case isLive && state == "":
		problem := fmt.Sprintf("the policy has no boolean %s; getsebool -a lists them", b.Name)
		change.Missing = append(change.Missing, resource.Requirement{Thing: resource.Kind("the boolean").Named(b.Name), Problem: problem})
	case b.Persist && !isStored && isRightNow:
		change.Summary = "keep its value at boot"
		change.Inert = true
	case b.Persist && !isStored:
	case isRightNow || (b.Persist && !isLive):
		return nil, nil
	case !isLive && !h.IsImage():
		return nil, errors.New("SELinux is turned off, so nothing can be set without persist")
	default:
		change = liveChange(summary+" for now", "setsebool", b.Name, value)
	}
	return []resource.Change{change}, nil
}
