package states

import (
	"context"

	"trueup/internal/host"
	"trueup/internal/resource"
)

var (
	_ resource.Holder = (*caCertificate)(nil)
	_ resource.Prover = (*caCertificate)(nil)
	_ resource.Holder = (*certificate)(nil)
)

// Holdings has only the file. Follow rebuilds the bundle once that has gone.
func (c *caCertificate) Holdings(_ context.Context, h *host.Reader, _ resource.Known) []resource.Holding {
	system, _ := h.OS() // Plan reports a system that is not known
	store, isKnown := trustStores[system.Family]
	if !isKnown {
		return nil
	}
	return holdPaths(c.Ensure, store.dir+c.Name+".crt")
}

func (*caCertificate) Prove(deed resource.Deed) []resource.Proof { return provesPaths{}.Prove(deed) }

// Holdings brings no earlier certificate back, since that may be for another key.
func (c *certificate) Holdings(context.Context, *host.Reader, resource.Known) []resource.Holding {
	key := resource.Holding{Thing: resource.Path.Named(c.KeyPath), Way: resource.Leave, Why: "it is a private key", AttrsOnly: true, Ends: c.Ensure == absent}
	cert := resource.Holding{Thing: resource.Path.Named(c.Path), Way: resource.Remove, Ends: c.Ensure == absent}
	if c.IsCA {
		cert.Way = resource.Leave
		cert.Why = "what the CA has signed may still be in use"
	}
	return []resource.Holding{key, cert}
}
