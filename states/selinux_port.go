package states

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// The SELinux type of a network port, which decides who may listen on it and connect to it.
//
// Every service comes after it. It needs `semanage`.
//
//	selinux_port "2222" {
//	  type = "ssh_port_t"
//	}
type selinuxPort struct {
	// The port, or a range such as `"8000-8010"`.
	Port string `arg:"port,label"`
	// With `"absent"`, this machine's own rule goes, and the port has the policy's type again.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its protocol.
	Protocol string `arg:"protocol,early" default:"tcp" enum:"tcp,udp,sctp,dccp"`
	// Its type, as `semanage port --list` shows them.
	Type string `arg:"type,public"`
}

var _ interface {
	resource.Validator
	resource.Related
} = (*selinuxPort)(nil)

func (p *selinuxPort) Validate(known resource.Known) error {
	first, last, isRange := strings.Cut(p.Port, "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.ParseUint(first, 10, 16)
	high, highErr := strconv.ParseUint(last, 10, 16)
	if lowErr != nil || highErr != nil || first[0] == '0' || last[0] == '0' || (isRange && low >= high) {
		return resource.BadArg("port", `it must be a number from 1 to 65535, or a range such as "8000-8010"`)
	}
	return errors.Join(needed(known, p.Ensure, given{"type", p.Type != ""}), checkSELinuxName("type", p.Type))
}

func (p *selinuxPort) Relations(resource.Known) resource.Relations {
	return selinuxRelations(p.Ensure, resource.Kind("SELinux port").Named(p.Port+"/"+p.Protocol))
}

// storedType returns the type that this machine's own rule gives, or "".
func (p *selinuxPort) storedType(h *host.Reader) (have string, _ error) {
	stored, err := localSELinux(h, "ports.local")
	for _, line := range stored { // such as "portcon tcp 8000 - 8010 system_u:object_r:http_port_t:s0"
		if f := strings.Fields(line); len(f) >= 4 && f[1] == p.Protocol && strings.Join(f[2:len(f)-1], "") == p.Port {
			have = host.LabelType(f[len(f)-1])
		}
	}
	return have, err
}

func (p *selinuxPort) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	have, err := p.storedType(h)
	switch {
	case err != nil || (p.Ensure == absent && have == "") || (p.Ensure == present && have == p.Type):
		return nil, err
	case p.Ensure == absent:
		return []resource.Change{semanageDelete(h, "remove the type "+have, "port", "--proto", p.Protocol, p.Port)}, nil
	}
	return []resource.Change{semanageSet(h, "set the type "+p.Type, "port", "--type", p.Type, "--proto", p.Protocol, p.Port)}, nil
}
