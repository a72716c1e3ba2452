package cloudconfig

import (
	"bytes"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"trueup/internal/diag"
	"trueup/internal/lang"
)

// own takes a #trueup part apart. Its blocks are states, and its attributes are values for those that
// were baked into the image. Each half keeps its lines where they were.
func (t *translator) own(part Script) {
	files := lang.NewFiles(os.DirFS("/"), lang.NewSecrets())
	parsed, diags := lang.ParseData(part.From.File, part.Body, false)
	body, isHCL := parsed.(*hclsyntax.Body)
	if diags.HasErrors() || !isHCL {
		t.Diagnostics = append(t.Diagnostics, files.Export(diags)...)
		return
	}
	states := bytes.Clone(part.Body)
	values := bytes.Clone(part.Body)
	blank := func(text []byte, stretch hcl.Range) {
		for i := stretch.Start.Byte; i < stretch.End.Byte; i++ {
			if text[i] != '\n' {
				text[i] = ' '
			}
		}
	}
	for _, attribute := range body.Attributes {
		blank(states, attribute.Range())
	}
	for _, block := range body.Blocks {
		blank(values, block.Range())
	}
	entries, diags := files.ReadData(strings.ReplaceAll(part.From.File, ".", "_"), values)
	t.Diagnostics = append(t.Diagnostics, files.Export(diags)...)
	if !diags.HasErrors() {
		t.Values = append(t.Values, entries...)
	}
	if entries != nil && !t.Booting {
		t.Add(diag.Warning, part.From, "The values of #trueup are used only by a boot", "They are for states that were baked in with --first-boot.")
	}
	if body.Blocks != nil {
		step := t.step("trueup_"+part.Name, Final)
		step.Raw = states
		step.RawFrom = part.From.File
	}
}
