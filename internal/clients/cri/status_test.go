package cri

import (
	"slices"
	"testing"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestHandlersAndDriver(t *testing.T) {
	for _, c := range []struct{ config, driver string }{
		{"", ""},
		{`{"containerd": {"runtimes": {"runsc": {}, "runc": {"options": {"SystemdCgroup": false}}}}}`, "cgroupfs"},
		{`{"containerd": {"runtimes": {"runsc": {}, "runc": {"options": {"SystemdCgroup": true}}}}}`, "systemd"},
	} {
		answer := &api.StatusResponse{Info: map[string]string{"config": c.config}}
		if c.config == "" {
			answer.RuntimeHandlers = []*api.RuntimeHandler{{Name: "runsc"}, {}, {Name: "runc"}}
		}
		s := statusFrom(answer)
		if s.CgroupDriver != c.driver || !slices.Equal(s.Handlers, []string{"runc", "runsc"}) {
			t.Errorf("%q gives %+v", c.config, s)
		}
	}
}
