//go:build nodes

package nodes

import (
	"cmp"
	"flag"
	"slices"
	"strings"
	"sync"
	"testing"

	"trueup/test/internal/lab"
)

// Every scenario is in one suite, and may have a longer form in the slow one. Each suite has a target
// in the Makefile, and CI runs the first two.
const (
	nodeSuite = "nodes"
	vmSuite   = "vms"
	slowSuite = "slow"
)

var (
	suites      = flag.String("suites", nodeSuite, "the suites to run, with commas between them: nodes, vms, slow")
	prepareOnly = flag.Bool("prepare", false, "only build the images and programs that the suites need")
)

// scenario says which suite a test is in, and what it needs from the lab.
type scenario struct {
	suite string
	// hasSlowPart means that the slow suite runs it too, and goes on where its own suite stops.
	hasSlowPart bool
	// machines are keys of images(), and programs are the sets that ownKit takes.
	machines, programs []string
}

// machineOf returns the kind of machine that a script asks for.
func machineOf(text string) string { return cmp.Or(header(text, "machine"), "debian") }

func isVM(machine string) bool { return strings.HasPrefix(machine, "vm") }

// slowPart divides a script. Only the slow suite runs what follows it.
const slowPart = "# slow from here\n"

func isSelected(suite string) bool { return slices.Contains(strings.Split(*suites, ","), suite) }

// scenarioOf reads a script's headers. Its machine decides its suite, unless it says "# suite: slow".
func scenarioOf(t *testing.T, text string) scenario {
	t.Helper()
	machine := machineOf(text)
	if _, known := images()[machine]; !known {
		t.Fatalf("there is no machine %q", machine)
	}
	s := scenario{suite: nodeSuite, machines: []string{machine}, programs: strings.Fields(header(text, "programs"))}
	s.hasSlowPart = strings.Contains(text, slowPart)
	if header(text, "fleet") != "" {
		s.machines = append(s.machines, hostsOf(text))
	}
	if neighbour := header(text, "beside"); neighbour != "" {
		s.machines = append(s.machines, neighbour)
	}
	switch suite := header(text, "suite"); {
	case suite == slowSuite:
		s.suite = slowSuite
	case suite != "":
		t.Fatalf("a script can ask only for the suite %q, not for %q", slowSuite, suite)
	case isVM(machine):
		s.suite = vmSuite
	}
	return s
}

// shouldRun reports whether the flags select the scenario. With -prepare, it starts to build what a
// selected scenario needs, and returns false.
func (s scenario) shouldRun(t *testing.T) bool {
	t.Helper()
	for suite := range strings.SplitSeq(*suites, ",") {
		if suite != nodeSuite && suite != vmSuite && suite != slowSuite {
			t.Fatalf("there is no suite %q", suite)
		}
	}
	forSlowPart := s.hasSlowPart && isSelected(slowSuite)
	if !isSelected(s.suite) && !forSlowPart {
		return false
	}
	if *prepareOnly {
		s.prepare(t)
		return false
	}
	return true
}

func (s scenario) prepare(t *testing.T) {
	t.Helper()
	for _, machine := range s.machines {
		image := images()[machine]
		if isVM(machine) {
			image = image.Bootable()
		}
		buildOnce(t, "image-"+machine, image.Root)
	}
	for _, set := range s.programs {
		if _, uncached := fromCheckout[set]; !uncached {
			buildOnce(t, "programs-"+set, func() (string, error) { return lab.Programs(set) })
		}
	}
}

// started holds the names that buildOnce has been given.
var started sync.Map

// buildOnce runs a build as a parallel subtest, unless another scenario has already asked for it.
func buildOnce(t *testing.T, name string, build func() (string, error)) {
	t.Helper()
	if _, already := started.LoadOrStore(name, true); already {
		return
	}
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		_, err := build()
		check(t, err)
	})
}
