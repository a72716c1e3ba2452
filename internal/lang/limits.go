package lang

import (
	"bytes"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const (
	// maxDepth bounds nesting, since the parser recurses and a stack overflow cannot be caught.
	maxDepth = 1000
	// maxOperators bounds a chain of operators, which nests just the same.
	maxOperators = 10000
	// maxLiterals bounds the pieces of one template, since joining them takes quadratic time.
	maxLiterals = 10000
)

// checkLimits refuses text that would crash or stall the parser. Lexing doubles the cost of a
// parse, so text that is too small to break a limit is spared it.
func checkLimits(text []byte, lex func() hclsyntax.Tokens) hcl.Diagnostics {
	count := func(chars string) (n int) {
		for i := range len(chars) {
			n += bytes.Count(text, []byte{chars[i]})
		}
		return n
	}
	brackets := count("([{")
	operators := count("!-+*/%?<>=&|.")
	literalEnds := count("\n$%")
	if brackets <= maxDepth && operators <= maxOperators && literalEnds <= maxLiterals/2 {
		return nil
	}
	return checkTokens(lex())
}

// checkTokens holds lexed text to the limits.
func checkTokens(tokens hclsyntax.Tokens) hcl.Diagnostics {
	// A level is one open bracket, quote or template sequence. operators sums those of all levels.
	type level struct{ operators, literals int }
	var (
		levels     = []level{{}}
		operators  int
		directives int
	)
	for i, token := range tokens {
		top := &levels[len(levels)-1]
		directives += directiveStep(tokens, i)
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenOQuote,
			hclsyntax.TokenOHeredoc, hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			levels = append(levels, level{})
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenCQuote,
			hclsyntax.TokenCHeredoc, hclsyntax.TokenTemplateSeqEnd:
			if len(levels) > 1 {
				operators -= top.operators
				levels = levels[:len(levels)-1]
			}
		case hclsyntax.TokenComma, hclsyntax.TokenEqual: // a new expression begins
			operators -= top.operators
			top.operators = 0
		case hclsyntax.TokenStringLit, hclsyntax.TokenQuotedLit:
			top.literals++
			if top.literals > maxLiterals {
				return Errorf(token.Range, "Text too long",
					"One heredoc, or one if or for in a template, can hold %d lines. Put the text in a file, and use source or templatefile.", maxLiterals)
			}
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash,
			hclsyntax.TokenPercent, hclsyntax.TokenQuestion, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenDot,
			hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
			hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
			top.operators++
			operators++
		}
		if len(levels)+directives > maxDepth || operators > maxOperators {
			return Errorf(token.Range, "Nested too deeply",
				"An expression can nest %d levels deep and chain %d operators.", maxDepth, maxOperators)
		}
	}
	return nil
}

// directiveStep is 1 where tokens[i] opens a template's if or for, and -1 where it closes one.
func directiveStep(tokens hclsyntax.Tokens, i int) int {
	if tokens[i].Type != hclsyntax.TokenTemplateControl {
		return 0
	}
	for _, next := range tokens[i+1:] {
		if next.Type == hclsyntax.TokenNewline || next.Type == hclsyntax.TokenComment {
			continue
		}
		switch string(next.Bytes) {
		case "if", "for":
			return 1
		case "endif", "endfor":
			return -1
		}
		break
	}
	return 0
}
