package lang

import (
	"bytes"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// inventoryArgs are the arguments that only an inventory's groups and hosts have.
var inventoryArgs = []string{"values", "value_files", "hosts"}

// hasOnlyStates reports whether a body is plainly neither a file of values nor an inventory.
func hasOnlyStates(body *hclsyntax.Body) bool {
	return len(body.Attributes) == 0 && !slices.ContainsFunc(body.Blocks, func(b *hclsyntax.Block) bool {
		return b.Type == "host" || b.Type == "group" || (len(b.Labels) == 0 && b.Type != "locals" && b.Type != "types")
	})
}

// LooksLikeStates tells a file of states from a file of values or an inventory, even if its syntax is
// wrong. States have a block, and no argument outside one.
func LooksLikeStates(text []byte) bool {
	tokens, _ := hclsyntax.LexConfig(text, "", hcl.InitialPos) // the parser reports these
	depth := 0
	block := "" // the type of the latest one
	for i, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace:
			depth++
		case hclsyntax.TokenCBrace:
			depth--
		case hclsyntax.TokenIdent:
			name := string(token.Bytes)
			isArgument := tokens[i+1].Type == hclsyntax.TokenEqual // the last token is the end of the file
			switch {
			case depth == 0 && isArgument:
				return false
			case depth == 0 && opensBlock(name, tokens[i+1:]):
				block = name
			case depth == 1 && isArgument && (block == "host" || block == "group") && slices.Contains(inventoryArgs, name):
				return false
			}
		}
	}
	return block != ""
}

// opensBlock reports whether a name and the tokens after it are the first line of a block of states.
func opensBlock(name string, rest hclsyntax.Tokens) bool {
	for i, token := range rest {
		switch token.Type {
		case hclsyntax.TokenOBrace:
			return i > 0 || name == "locals" || name == "trueup" || name == "types"
		case hclsyntax.TokenNewline, hclsyntax.TokenColon:
			return false
		}
	}
	return false
}

// HasOnlyBlocks reports whether all that a file has outside blocks are blocks of one type, even if its syntax is wrong.
func HasOnlyBlocks(text []byte, blockType string) bool {
	tokens, _ := hclsyntax.LexConfig(text, "", hcl.InitialPos) // the parser reports these
	depth := 0
	startsLine := true
	for _, token := range tokens {
		switch {
		case token.Type == hclsyntax.TokenComment:
			startsLine = startsLine || bytes.HasSuffix(token.Bytes, []byte("\n"))
			continue
		case token.Type == hclsyntax.TokenOBrace:
			depth++
		case token.Type == hclsyntax.TokenCBrace:
			depth--
		case token.Type == hclsyntax.TokenIdent && startsLine && depth == 0 && string(token.Bytes) != blockType:
			return false
		}
		startsLine = token.Type == hclsyntax.TokenNewline
	}
	return true
}
