package lang

import (
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// A host of the inventory has facts only where the text of the states shows that they are read. Where it
// does not, as in a template whose path is computed, try and can must not take that for a fact that is missing.

// lacksFactDetail is what HCL says of such a read.
const lacksFactDetail = `This object does not have an attribute named "fact".`

const lacksFactHint = " A host of the inventory has it only where the states can be seen to read it: in their own expressions, " +
	"and in templates whose paths are written out. Read the fact there, and pass on its value."

// HoldsHosts says that the values to be evaluated include hosts of the inventory.
func (m *Memo) HoldsHosts() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.holdsHosts = true
}

// lacksHostFacts reports whether a diagnostic is for the facts of a host that has come without them.
func (m *Memo) lacksHostFacts(d *hcl.Diagnostic) bool {
	if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](d); ok {
		if inner, ok := errors.AsType[*TemplateError](call.FunctionCallError()); ok {
			return slices.ContainsFunc(inner.Diags, m.lacksHostFacts)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.holdsHosts && d.Detail == lacksFactDetail
}

// ExplainHostFacts adds to a diagnostic for the facts of a host that has come without them why that is.
func (m *Memo) ExplainHostFacts(d *hcl.Diagnostic) {
	if m.lacksHostFacts(d) {
		d.Detail += lacksFactHint
	}
}
