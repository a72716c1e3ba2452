//go:build nodes

package nodes

import (
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/zclconf/go-cty/cty"

	"trueup/internal/ui/reference"
	"trueup/states"
)

// TestSecrets gives its script a case for each argument of each type: the type's example, with a secret there.
func TestSecrets(t *testing.T) {
	t.Parallel()
	archive, err := txtar.ParseFile("testdata/secrets.txtar")
	if err != nil {
		t.Fatal(err)
	}
	pages, err := reference.Pages()
	if err != nil {
		t.Fatal(err)
	}
	for i, kind := range states.Types() {
		// What would reach the kernel that this node shares is only planned.
		ending := ".hcl"
		if text, _ := os.ReadFile("testdata/conformance/" + kind.Name + ".txtar"); header(string(text), "machine") == "vm" {
			ending = ".plan.hcl"
		}
		for _, arg := range pages[i].Args {
			value := "var.secret"
			switch {
			case strings.HasPrefix(arg.Type, "list"):
				value = "[var.secret]"
			case strings.HasPrefix(arg.Type, "map") || arg.Type == "object":
				value = "{ key = var.secret }"
			case arg.Type == "bool" || arg.Type == "number":
				continue
			}
			name, inner, nested := strings.Cut(arg.Name, ".")
			if nested {
				value = "{ " + inner + " = " + value + " }"
			}
			file, _ := hclwrite.ParseConfig([]byte(pages[i].Example), "", hcl.InitialPos) // the conformance test runs it
			for _, block := range file.Body().Blocks() {
				if block.Type() == kind.Name {
					block.Body().SetAttributeRaw(name, hclwrite.TokensForIdentifier(value))
					block.Body().SetAttributeValue("timeout", cty.StringVal("3s"))
				}
			}
			text := string(file.Bytes()) + "\nvariable \"secret\" { sensitive = true }\n"
			archive.Files = append(archive.Files, txtar.File{Name: "cases/" + kind.Name + "-" + arg.Name + ending, Data: []byte(text)})
		}
	}
	runScript(t, "secrets", archive)
}
