package states

import (
	"context"
	"os"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// The machine's name, now and in /etc/hostname.
//
// It leaves /etc/hosts to `host_entry`. Facts are gathered before anything runs, so in the run that
// sets it `fact.hostname` is still the old name; read this resource's `name` instead.
//
//	hostname "web-1" {}
//
//	host_entry "web-1" {
//	  ip = "127.0.1.1"
//	}
type hostname struct {
	// The name, short or fully qualified.
	Name string `arg:"name,label"`
}

var _ interface {
	resource.Validator
	resource.Related
} = (*hostname)(nil)

func (n *hostname) Validate(resource.Known) error {
	if !validHostname().MatchString(n.Name) || len(n.Name) > 64 {
		return resource.BadArg("name", "a host name has up to 64 letters, digits, hyphens and dots")
	}
	return nil
}

func (n *hostname) Relations(resource.Known) resource.Relations {
	r := ownedRelations(present, hostnamePath)
	r.Claims[0].Terms = "to say " + n.Name
	return r
}

func (n *hostname) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	live, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	var s steps
	if h.IsImage() {
		live = "itself"
	}
	if live != n.Name {
		s.then(resource.Change{
			Summary:             "rename " + live + " to " + n.Name,
			NeedsRunningMachine: true,
			Apply:               func(_ context.Context, w *host.Writer) error { return w.SetHostname(n.Name) },
		})
	}
	s.add(planOwned(h, hostnamePath, present, n.Name+"\n", 0o644))
	return s.result()
}

const hostnamePath = "/etc/hostname"

var validHostname = lazy.Regexp(`^[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)*$`)
