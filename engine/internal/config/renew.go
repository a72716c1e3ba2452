package config

import "trueup/internal/resource"

// Latest returns Early, or the whole resource once a turn has given it its late arguments.
func (r *Resource) Latest() resource.Resource {
	if r.Early == nil {
		return nil
	}
	return r.binding.Resource()
}

// Renew gives a resource that has had a turn a new value with the same arguments, so that nothing which
// it has noted of the machine carries over into another run.
func (r *Resource) Renew() error {
	if r.Off || r.IsLate() { // a late one is decoded in each turn
		return nil
	}
	return r.instance.scope.later(func() {
		if d := r.decode(); d.status == known {
			r.binding = d.binding
			r.Early = d.binding.Resource()
		}
	})
}
