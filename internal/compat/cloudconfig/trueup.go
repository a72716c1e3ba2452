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

// trueupPart splits a #trueup part in two. Its blocks are states, and its attributes are values for those that
// were baked into the image. Each half keeps its lines where they were.
func (t *translator) trueupPart(part Script) {
	files := lang.NewFiles(os.DirFS("/"), lang.NewSecrets())
	parsed, diags := lang.ParseData(part.From.File, part.Body, false)
	body, isHCL := parsed.(*hclsyntax.Body)
	if diags.HasErrors() || !isHCL {
		t.Diagnostics = append(t.Diagnostics, files.Export(diags)...)
		return
	}
	states := bytes.Clone(part.Body)
	values := bytes.Clone(part.Body)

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
		t.Add(diag.Warning, part.From, "The values of #trueup are used only by a boot",
			"They are for states that were baked in with --first-boot.")
	}
	if body.Blocks != nil {
		step := t.step("trueup_"+part.Name, Final)
		step.Raw = states
		step.RawFrom = part.From.File
	}
}

// blank overwrites a range with spaces, and keeps its newlines.
func blank(text []byte, r hcl.Range) {
	for i := r.Start.Byte; i < r.End.Byte; i++ {
		if text[i] != '\n' {
			text[i] = ' '
		}
	}
}
