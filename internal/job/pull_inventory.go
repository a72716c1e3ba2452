package job

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/input/inventory"
	"trueup/internal/lang"
)

// A run with --inventory gives fact.pull_inventory a path, which builtin/pull keeps in the environment
// of its unit, so that each pull goes on with that inventory.
const (
	pullInventoryVariable = "TRUEUP_PULL_INVENTORY"
	// optionalMark comes before the path of an inventory that has given the host no values and no groups.
	optionalMark = "-"
	// elsewhereMark comes before the name of one that has stayed on the workstation.
	elsewhereMark = "elsewhere:"
)

// keptInventory is what a pull has been left by the run that set it up.
type keptInventory struct {
	// isPull means that the unit has the variable, if only with an empty text.
	isPull bool
	text   string
	// path is "" if the pull has no inventory to go on with.
	path       string
	isOptional bool
}

func (t *Tree) readKeptInventory(spec Spec) (kept keptInventory) {
	if t.Top == "" {
		return kept
	}
	kept.text, kept.isPull = os.LookupEnv(pullInventoryVariable)
	if spec.Inventory == "" {
		kept.path, kept.isOptional = strings.CutPrefix(kept.text, optionalMark)
	}
	return kept
}

// findKeptInventory returns the inventory to read in the place of the states' own, or "".
func (t *Tree) findKeptInventory(own string) string {
	path := t.kept.path
	if path == "" || strings.HasPrefix(path, elsewhereMark) || (t.kept.isOptional && exists(own)) {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(t.dir(), path)
		if !lang.Within(path, t.Top) {
			return ""
		}
	}
	if !exists(path) {
		return ""
	}
	return path
}

// checkKeptInventory refuses a pull that would lose the values or the groups which the host was given.
func (t *Tree) checkKeptInventory(h inventory.Host) []diag.Diagnostic {
	if t.kept.path == "" || t.kept.isOptional {
		return nil
	}
	const remedy = `Commit the inventory, name it in the input inventory of builtin/pull, and push again. With inventory = "", the machine does without it.`
	name := strings.TrimPrefix(t.kept.path, elsewhereMark)
	isFound := t.findKeptInventory("") != ""
	switch {
	case isFound && t.Inventory.Knows(h):
		return nil
	case isFound:
		return diag.Failure("The inventory does not know "+h.Name,
			fmt.Errorf("this machine had its values or groups from %s, and would lose them; list it there, or push builtin/pull with the input host", name))
	case h.Listed || len(h.Groups) > 0:
		return []diag.Diagnostic{{
			Severity: diag.Warning, Summary: inventory.DefaultName + " takes the place of " + name,
			Detail: `This machine was set up with that inventory, which is not among the fetched states. If that is meant, give builtin/pull inventory = "` + inventory.DefaultName + `".`,
		}}
	}
	return []diag.Diagnostic{{
		Severity: diag.Error, Summary: "The inventory " + name + " is not among the fetched states",
		Detail: "This machine has values or groups from it, which this run would lose. " + remedy,
	}}
}

// pullInventory returns fact.pull_inventory for a host with these inputs, which is this machine unless the states travel.
func (t *Tree) pullInventory(inputs engine.Inputs, travels bool) string {
	if t.kept.isPull && !travels {
		return t.kept.text
	}
	path := t.Inventory.Path
	if path == "" || path == filepath.Join(t.dir(), inventory.DefaultName) {
		return ""
	}
	if relative, err := filepath.Rel(t.dir(), path); err == nil && lang.Within(path, t.repositoryTop()) {
		path = filepath.ToSlash(relative)
		if strings.HasPrefix(path, optionalMark) || strings.HasPrefix(path, elsewhereMark) {
			path = "./" + path
		}
	} else if travels {
		path = elsewhereMark + filepath.Base(path)
	}
	if len(inputs.Inventory)+len(inputs.Groups) == 0 {
		return optionalMark + path
	}
	return path
}

// repositoryTop returns the top of the checkout that the states are in, or else their own directory.
func (t *Tree) repositoryTop() string {
	if t.Top != "" {
		return t.Top
	}
	for dir := t.dir(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, ".git")) {
			return dir
		}
	}
	return t.dir()
}
