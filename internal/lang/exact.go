package lang

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"golang.org/x/text/unicode/norm"

	"trueup/internal/lang/lazy"
)

// cty normalises every string to Unicode NFC. So that a file's text keeps its bytes, the characters that
// this would change travel in a code that it leaves alone: each byte is two of the noncharacters that
// Unicode sets aside for a program's own use. Text that is in NFC already is not touched.
const (
	highNibbles = '\ufdd0'
	lowNibbles  = '\ufde0'
	// nibbleStart is how all of them start in UTF-8.
	nibbleStart = "\xef\xb7"
)

func isNibble(c, of rune) bool { return c >= of && c < of+16 }

// protect returns valid UTF-8 in the form that survives as a cty string. Exact undoes it.
func protect(text string) string {
	// In a template, an accent after a } would merge with the last letter of the value.
	if !strings.ContainsFunc(text, func(c rune) bool { return c >= '\u0300' }) {
		return text
	}
	var out strings.Builder
	for text != "" {
		segment := text[:max(norm.NFC.NextBoundaryInString(text, true), 1)]
		text = text[len(segment):]
		isStable := norm.NFC.IsNormalString(segment) && segment[0] != '}' && !strings.Contains(segment, nibbleStart)
		if isStable {
			out.WriteString(segment)
		} else {
			writeNibbles(&out, segment)
		}
	}
	return out.String()
}

func writeNibbles(out *strings.Builder, text string) {
	for _, b := range []byte(text) {
		if b < utf8.RuneSelf {
			out.WriteByte(b)
			continue
		}
		out.WriteRune(highNibbles + rune(b>>4))
		out.WriteRune(lowNibbles + rune(b&0xf))
	}
}

// protectTemplate also keeps a leading byte order mark, which HCL's scanner would drop.
func protectTemplate(text string) string {
	rest, isMarked := strings.CutPrefix(text, "\ufeff")
	if !isMarked {
		return protect(text)
	}
	var mark strings.Builder
	writeNibbles(&mark, "\ufeff")
	return mark.String() + protect(rest)
}

// Exact returns a cty string's text with the bytes that it had in the file that it came from.
func Exact(text string) string {
	if !strings.Contains(text, nibbleStart) {
		return text
	}
	var out strings.Builder
	for text != "" {
		high, size := utf8.DecodeRuneInString(text)
		low, lowSize := utf8.DecodeRuneInString(text[size:])
		if isNibble(high, highNibbles) && isNibble(low, lowNibbles) {
			out.WriteByte(byte(high-highNibbles)<<4 | byte(low-lowNibbles))
			size += lowSize
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// Text returns a known string as it must reach the machine.
func Text(v cty.Value) string { return Exact(v.AsString()) }

// ExactString makes a string that keeps its bytes.
func ExactString(text string) cty.Value { return cty.StringVal(protect(text)) }

var escapedNibble = lazy.Regexp(`\\\\|\\uFD[DE][0-9A-F]`)

// keepingBytes wraps an encoder that may write the code's characters as escapes, which Exact would not see.
func keepingBytes(encode function.Function) function.Function {
	return ofKnown(encode.Params(), nil, func(args []cty.Value) (cty.Value, error) {
		encoded, err := encode.Call(args)
		if err != nil || !encoded.IsKnown() {
			return encoded, err
		}
		return cty.StringVal(escapedNibble().ReplaceAllStringFunc(encoded.AsString(), func(escape string) string {
			if code, err := strconv.ParseUint(escape[2:], 16, 16); err == nil {
				return string(rune(code))
			}
			return escape
		})), nil
	})
}
