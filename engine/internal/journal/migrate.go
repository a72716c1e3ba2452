package journal

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/resource"
)

// The first release wrote two things as text that are now data. They are converted as they are read,
// so nothing else has to know. testdata/v1 has files that it wrote.

// migrate gives a debt that has only a key the thing that this names, for the kinds that anything asks about.
func (d *Debt) migrate() {
	if d.Thing != nil {
		return
	}
	if unit, ok := strings.CutPrefix(d.Key, "unit "); ok {
		d.Thing = new(resource.Unit.Named(unit))
	} else if d.Key == "reboot" {
		d.Thing = new(resource.Reboot.Named(""))
	}
}

func (m *Made) migrate() {
	for i := range m.Watchers {
		w := &m.Watchers[i]
		w.migrate()
		if w.Block != "" {
			w.Standalone = declarationOf(w.Block)
			w.Block = ""
		}
	}
}

// declarationOf reads one block of HCL with literal arguments. For anything else it returns nil, and
// the refresh stays owed to the states.
func declarationOf(text string) *resource.Declaration {
	file, diags := hclsyntax.ParseConfig([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil
	}
	blocks := file.Body.(*hclsyntax.Body).Blocks
	if len(blocks) != 1 || len(blocks[0].Labels) != 1 {
		return nil
	}
	d := &resource.Declaration{Type: blocks[0].Type, Label: blocks[0].Labels[0], Args: map[string]ctyjson.SimpleJSONValue{}}
	for name, attr := range blocks[0].Body.Attributes {
		value, diags := attr.Expr.Value(nil)
		if diags.HasErrors() {
			return nil
		}
		d.Args[name] = ctyjson.SimpleJSONValue{Value: value}
	}
	return d
}
