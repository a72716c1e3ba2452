package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// A kernel setting, now and at every boot.
//
// It is kept in `/etc/sysctl.d/99-trueup-NAME.conf`, once the kernel has taken it. If a later file has another value,
// the name is `zzzz-trueup-NAME.conf` instead, and one that comes even after that is an error. Another value in
// `/etc/sysctl.conf` is commented out, since `sysctl --system` reads that last. Numbers are
// compared as numbers, however they are spaced; text is compared and written exactly. `net.bridge.*`
// comes after a declared `br_netfilter` module, and `net.netfilter.*` after `nf_conntrack`.
//
//	sysctl "vm.swappiness" {
//	  value = 10
//	}
type sysctl struct {
	// Its name, with dots or slashes. As for the sysctl command, a dotted name has `/` for a dot in an interface's name.
	Name string `arg:"name,label"`
	// With `"absent"`, it is no longer set at boot. The running kernel keeps its value.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its value.
	Value *string `arg:"value"`
	// Whether it is also set at boot.
	Persist bool `arg:"persist" default:"true"`

	resource.Secrecy
	declared resource.Declared
	// awaits is the block that declares /etc/sysctl.conf, if one does.
	awaits string
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Overridable
} = (*sysctl)(nil)

func (s *sysctl) Validate(known resource.Known) error {
	switch {
	case !sysctlName().MatchString(s.Name):
		return resource.BadArg("name", `it must be a setting's name, such as "net.ipv4.ip_forward"`)
	case s.Value == nil:
		return needed(known, s.Ensure, given{"value", false})
	case *s.Value == "true" || *s.Value == "false":
		return resource.BadArg("value", "the kernel has no true or false; write 1 or 0")
	case *s.Value != strings.TrimSpace(*s.Value):
		return resource.BadArg("value", "space at its start or end would be lost at boot")
	}
	return plainText("value", *s.Value, "")
}

func (s *sysctl) Relations(resource.Known) resource.Relations {
	r := ownedRelations(s.Ensure, s.file(), s.lateFile())
	r.Needs = []resource.Need{{Thing: moduleKind.Named(s.module()), Why: "module that provides it"}}
	return r
}

func (s *sysctl) SetDeclared(declared resource.Declared) { s.declared = declared }

func (s *sysctl) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	if s.Ensure == absent {
		return s.planBoot(h)
	}
	live := "/proc/sys/" + swapSeparators(s.dotted())
	change := resource.Change{
		Summary: "set", NeedsRunningMachine: true, Text: *s.Value,
		Apply: func(context.Context, *host.Writer) error {
			if err := writeSetting(live, *s.Value); err != nil {
				return fmt.Errorf("the kernel refuses the value: %w", err)
			}
			return nil
		},
	}
	var all steps
	switch data, err := h.ReadFile(live); {
	case h.IsImage():
		change.Summary = "set it"
		all.then(change)
	case errors.Is(err, fs.ErrNotExist):
		missing := missingPath(live, "this kernel has no setting "+s.dotted())
		if module := s.module(); module != "" {
			missing.Thing = moduleKind.Named(module)
			missing.Problem += "; declare the kernel_module " + module
		}
		change.Missing = []resource.Requirement{missing}
		all.then(change)
	case err != nil:
		return nil, err
	case !s.isInEffect(strings.TrimSuffix(string(data), "\n")):
		change.Text = strings.Join(strings.Fields(string(data)), " ") + " -> " + *s.Value
		all.then(change)
	}
	all.add(s.planBoot(h))
	return all.result()
}

var sysctlName = lazy.Regexp(`^[a-z]+([./][\w@:-]+)+$`)

// swapSeparators turns one spelling of a name into the other.
var swapSeparators = strings.NewReplacer(".", "/", "/", ".").Replace

func (s *sysctl) dotted() string {
	if i := strings.IndexAny(s.Name, "./"); i >= 0 && s.Name[i] == '/' {
		return swapSeparators(s.Name)
	}
	return s.Name
}

func (s *sysctl) file() string {
	return "/etc/sysctl.d/99-trueup-" + strings.ReplaceAll(s.dotted(), "/", "+") + ".conf"
}

func (s *sysctl) lateFile() string { return strings.Replace(s.file(), "/99-", "/zzzz-", 1) }

func (s *sysctl) module() string {
	switch name := s.dotted(); {
	case strings.HasPrefix(name, "net.bridge."):
		return "br_netfilter"
	case strings.HasPrefix(name, "net.netfilter."), name == "net.nf_conntrack_max":
		return "nf_conntrack"
	}
	return ""
}

// isInEffect reports whether the kernel's answer is the declared value. It merges a list of ports into
// ranges, and keeps the rest of a row of numbers of which only the first are given.
func (s *sysctl) isInEffect(have string) bool {
	if strings.HasSuffix(s.dotted(), "_reserved_ports") {
		return maps.Equal(portsIn(have), portsIn(*s.Value))
	}
	given := len(strings.Fields(*s.Value))
	if numbers := strings.Fields(have); given > 0 && given < len(numbers) && strings.Trim(have, "0123456789\t") == "" {
		have = strings.Join(numbers[:given], " ")
	}
	return sameSetting(have, *s.Value)
}

func portsIn(list string) map[uint64]bool {
	ports := map[uint64]bool{}
	for item := range strings.SplitSeq(list, ",") {
		first, last, _ := strings.Cut(strings.TrimSpace(item), "-")
		low, _ := strconv.ParseUint(first, 10, 16) // the kernel refuses what is no number
		high, _ := strconv.ParseUint(cmp.Or(last, first), 10, 16)
		for port := low; port <= high; port++ {
			ports[port] = true
		}
	}
	return ports
}

// sameSetting compares numbers by value, however they are spaced or spelled, and text exactly.
func sameSetting(have, want string) bool {
	return have == want || slices.EqualFunc(strings.Fields(have), strings.Fields(want), func(a, b string) bool {
		x, errX := strconv.ParseInt(a, 0, 64)
		y, errY := strconv.ParseInt(b, 0, 64)
		return (errX == nil && errY == nil && x == y) || (a == b && strings.Trim(a, "0123456789") == "")
	})
}

func writeSetting(path, value string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(value + "\n")
	return err
}
