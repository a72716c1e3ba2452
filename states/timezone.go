package states

import (
	"context"
	"errors"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// The machine's time zone.
//
// It links /etc/localtime, and keeps /etc/timezone in step where there is one.
//
//	timezone "Etc/UTC" {}
type timezone struct {
	// The zone's name, such as `"Europe/Paris"`.
	Name string `arg:"name,label"`
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Implier
} = (*timezone)(nil)

func (z *timezone) Validate(resource.Known) error {
	if !validZone().MatchString(z.Name) {
		return resource.BadArg("name", `it must be a zone's name, such as "Europe/Paris"`)
	}
	return nil
}

func (z *timezone) Relations(resource.Known) resource.Relations {
	r := ownedRelations(present, localtimePath)
	r.Claims[0].Terms = "to be " + z.Name
	r.Needs = packageNeed("tzdata")
	return r
}

func (z *timezone) Manages(context.Context, *host.Reader) []resource.Managed {
	return wholly(timezonePath)
}

func (z *timezone) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	zone := "/usr/share/zoneinfo/" + z.Name
	have, err := h.Stat(localtimePath)
	if err != nil {
		return nil, err
	}
	var s steps
	if !strings.HasSuffix(have.Target, zone) { // timedatectl makes a relative link
		s.add(one(entry{path: localtimePath, label: localtimePath}.symlink(h, have, zone)))
	}
	old, err := readText(h, timezonePath)
	if errors.Is(err, host.ErrPending) {
		return nil, err
	}
	if err != nil || (old != "" && strings.TrimSpace(old) != z.Name) { // a file that cannot be read is replaced
		s.add(planOwned(h, timezonePath, present, z.Name+"\n", 0o644))
	}
	if data, _ := h.ReadFile(zone); !strings.HasPrefix(string(data), "TZif") && s.changes != nil { // a directory is no zone either
		problem := "there is no time zone " + z.Name + " in /usr/share/zoneinfo; check the name, or declare the package tzdata"
		s.changes[0].Missing = []resource.Requirement{missingPath(zone, problem)}
	}
	return s.result()
}

const localtimePath, timezonePath = "/etc/localtime", "/etc/timezone"

var validZone = lazy.Regexp(`^[A-Z][\w+-]*(/[\w+-]+)*$`)
