package graph

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// checkSweeps refuses the removals, purges and recursive changes that can be seen at load to reach too far.
func checkSweeps(nodes []*Node) (diags hcl.Diagnostics) {
	for _, n := range nodes {
		if err := n.CheckSweep(n.Sweep); err != nil {
			diags = append(diags, lang.Errorf(n.RangeOf(n.Sweep.Arg), "Invalid "+n.Sweep.Arg, "%s", diag.Sentence(err))...)
		}
	}
	return diags
}

// CheckSweep refuses a sweep of the node that reaches too far on any machine.
func (n *Node) CheckSweep(sweep resource.Sweep) error {
	if sweep.IsPattern && n.HasGap(sweep.Arg) {
		return fmt.Errorf("an empty value has made the %s of %s match every line; give the value, or turn the block off with when",
			sweep.Arg, n.Address)
	}
	if sweep.Arg != "" && !sweep.IsPattern && n.IsCutShort(sweep.Arg) {
		return fmt.Errorf("an empty value has cut the %s of %s down to the directory above, which it would remove or change instead; "+
			"give the value, or turn the block off with when", sweep.Arg, n.Address)
	}
	if sweep.From != "" && n.IsCutShort(sweep.From) {
		return fmt.Errorf("an empty value has cut the %s of %s down to the directory above, so all else would be purged; "+
			"give the value, or turn the block off with when", sweep.From, n.Address)
	}
	return CheckSystemDir(sweep, sweep.Path)
}

// CheckSystemDir refuses a sweep whose path leads to a system directory.
func CheckSystemDir(sweep resource.Sweep, path string) error {
	switch {
	case path == "" || !resource.IsSystemDir(path):
		return nil
	case sweep.Removes:
		return fmt.Errorf("%s is a system directory, and to remove it would wreck the machine; is a variable in the path empty?", path)
	case path == "/":
		return fmt.Errorf("to purge or change all in %s would wreck the machine; is a variable in the path empty?", path)
	case sweep.MayBeSystemDir:
		return nil
	}
	return fmt.Errorf("%s is a system directory, so it is not purged or changed recursively; if that is meant, set allow_system_dir = true", path)
}
