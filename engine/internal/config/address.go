package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// blockAddress spells a block as a reference to it would: file.conf, or file["/etc/x"].
func blockAddress(blockType, label string) string {
	if isIdentifier(label) {
		return blockType + "." + label
	}
	return blockType + index(label)
}

func isIdentifier(name string) bool {
	return !strings.ContainsAny(name, "/. ") && hclsyntax.ValidIdentifier(name) // the first test spares most a lexer
}

func index(key string) string {
	if !strings.ContainsFunc(key, func(c rune) bool { return c < ' ' || c > '~' || strings.ContainsRune(`"\{`, c) }) {
		return `["` + key + `"]`
	}
	return "[" + string(hclwrite.TokensForValue(cty.StringVal(key)).Bytes()) + "]"
}

// ParseAddress splits an address into the pieces that Resource.Steps has.
func ParseAddress(address string) ([]string, error) {
	traversal, diags := hclsyntax.ParseTraversalAbs([]byte(address), "", hcl.InitialPos)
	steps := stepsOf(traversal)
	if diags.HasErrors() || len(steps) < 2 || len(steps) != len(traversal) {
		return nil, fmt.Errorf(`%s is not an address; write one like service.nginx, module.web or 'file["/etc/motd"]'`, address)
	}
	names := make([]string, len(steps))
	for i, s := range steps {
		names[i] = s.name
	}
	return names, nil
}

// Within reports whether the resource is, or lies within, what the steps of an address name.
func (r *Resource) Within(steps []string) bool {
	return len(steps) <= len(r.Steps) && slices.Equal(r.Steps[:len(steps)], steps)
}

// BlockAddress is the resource's address without the keys of for_each, its own or a module call's.
func (r *Resource) BlockAddress() string {
	var blocks []string
	for i := r.instance; i != nil; i = i.scope.call {
		blocks = append(blocks, blockAddress(i.block.Type, i.block.label()))
	}
	slices.Reverse(blocks)
	return strings.Join(blocks, ".")
}

// TypeIn returns the type of the resource at an address, or "".
func TypeIn(address string) string {
	steps, _ := hclsyntax.ParseTraversalAbs([]byte(address), "", hcl.InitialPos) // what is no address has no steps
	isLabel := false
	for _, step := range steps {
		name := ""
		switch step := step.(type) {
		case hcl.TraverseRoot:
			name = step.Name
		case hcl.TraverseAttr:
			name = step.Name
		}
		if !isLabel && name != "" && name != "module" {
			return name
		}
		isLabel = !isLabel && name == "module"
	}
	return ""
}

// IsWithin reports whether an address is the outer one, or that of an instance or a resource within it.
func IsWithin(address, outer string) bool {
	rest, starts := strings.CutPrefix(address, outer)
	return starts && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// OutermostModule returns the address of the root module's call that a resource is within, or "".
func OutermostModule(address string) string {
	steps, _ := hclsyntax.ParseTraversalAbs([]byte(address), "", hcl.InitialPos) // what is no address has no steps
	if len(steps) < 2 || steps.RootName() != "module" {
		return ""
	}
	return address[:steps[1].SourceRange().End.Byte]
}

// LastName returns the key of the resource at an address, or its label if it has none.
func LastName(address string) string {
	steps, _ := hclsyntax.ParseTraversalAbs([]byte(address), "", hcl.InitialPos) // what is no address has no steps
	for _, step := range slices.Backward(steps) {
		switch step := step.(type) {
		case hcl.TraverseAttr:
			return step.Name
		case hcl.TraverseIndex:
			name, _ := keyName(step.Key)
			return name
		}
	}
	return ""
}
