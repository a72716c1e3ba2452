package lang

import (
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang/lazy"
)

// maxString bounds what grows by a small factor at each step. It has room for the largest file in base64.
const maxString = 2 * MaxFileSize

// checkString passes a result on, unless it is too long a string.
func checkString(v cty.Value, diags hcl.Diagnostics, rng hcl.Range) (cty.Value, hcl.Diagnostics) {
	if v.Type() != cty.String || len(textOf(v)) <= maxString {
		return v, diags
	}
	return cty.DynamicVal, append(diags, Errorf(rng, "Too much text", "A string can hold %d MiB. Copy large files with source.", maxString>>20)...)
}

// maxItems bounds a value that is made of the same few parts again and again, which takes no memory until it is used.
const maxItems = 10 * maxRounds

// CheckSize refuses a value that has grown beyond use, as one does that a chain of locals doubles.
func (m *Memo) CheckSize(v cty.Value, rng hcl.Range) hcl.Diagnostics {
	if !v.Type().IsPrimitiveType() && m.measure(v).items > maxItems {
		return Errorf(rng, "Too many items", "A value can hold %d items, at all depths together.", maxItems)
	}
	_, diags := checkString(v, nil, rng)
	return diags
}

// textOf returns "" unless v is a known string.
func textOf(v cty.Value) string {
	v, _ = v.Unmark()
	if v.Type() != cty.String || !v.IsKnown() || v.IsNull() {
		return ""
	}
	return v.AsString()
}

// checkGrowth refuses a call whose result could be far larger than its arguments, before it fills the memory.
func (c *call) checkGrowth(args []cty.Value) hcl.Diagnostics {
	name := c.node.Name
	if c.memo.textMade(name, args) > maxText {
		return Errorf(c.node.Range(), "Too much text", "%s can make %d MiB of text.", name, maxText>>20)
	}
	if c.memo.itemsMade(name, args) > maxRounds {
		return Errorf(c.node.Range(), "Too many items", "%s can make a list of %d items.", name, maxRounds)
	}
	return nil
}

// textMade returns about how long a call's result will be, in bytes. It is a float so that no product overflows.
func (m *Memo) textMade(name string, args []cty.Value) float64 {
	if len(args) == 0 {
		return 0
	}
	text := func(v cty.Value) float64 { return float64(m.measure(v).text) }
	switch {
	case name == "format" || name == "formatlist":
		return m.formatted(textOf(args[0]), args[1:], name == "formatlist")
	case name == "indent" && len(args) == 2:
		// The padding is made even if no line needs it.
		return text(args[1]) + floatOf(args[0])*float64(max(strings.Count(textOf(args[1]), "\n"), 1))
	case name == "join":
		total := -text(args[0])
		for _, list := range args[1:] {
			total += text(list) + float64(lengthOf(list))*text(args[0])
		}
		return total
	case name == "replace" && len(args) == 3:
		return replaced(textOf(args[0]), textOf(args[1]), textOf(args[2]))
	case name == "jsonencode" || name == "yamlencode" || name == "tomlencode":
		s := m.measure(args[0])
		return float64(s.text + s.items)
	case name == "tostring" && args[0].Type() == cty.Number:
		return text(args[0])
	}
	return 0
}

func floatOf(v cty.Value) float64 {
	v, _ = v.Unmark()
	v, err := convert.Convert(v, cty.Number)
	if err != nil || !v.IsKnown() || v.IsNull() {
		return 0
	}
	f, _ := v.AsBigFloat().Float64()
	return f
}

// lengthOf returns 0 unless v is a known sequence.
func lengthOf(v cty.Value) int {
	v, _ = v.Unmark()
	if !v.IsKnown() || !IsSequence(v) {
		return 0
	}
	return v.LengthInt()
}

// formatVerb has a verb's width, precision, argument number and letter.
var formatVerb = lazy.Regexp(`%[0#+ -]*(\d*)(?:\.(\d*))?(?:\[(\d+)\])?([a-zA-Z%])`)

func (m *Memo) formatted(format string, args []cty.Value, eachItem bool) float64 {
	rows := 1.0
	for _, arg := range args {
		if eachItem {
			rows = max(rows, float64(lengthOf(arg)))
		}
	}
	number := func(digits string) float64 {
		n, _ := strconv.ParseFloat(digits, 64) // none are zero, and too many are infinity
		return n
	}
	total := rows * float64(len(format))
	next := 0
	for _, verb := range formatVerb().FindAllStringSubmatch(format, -1) {
		if verb[3] != "" {
			next = int(min(number(verb[3]), maxRounds)) - 1
		}
		if verb[4] == "%" || next < 0 || next >= len(args) {
			continue
		}
		s := m.measure(args[next])
		length := float64(s.text + s.items)
		if !eachItem || !IsSequence(args[next]) {
			length *= rows
		}
		switch precision := rows * number(verb[2]); {
		case verb[4] != "s" && verb[4] != "q":
			length += precision
		case precision > 0:
			length = min(length, precision)
		}
		total += max(length, rows*number(verb[1]))
		next++
	}
	return total
}

// replaced returns at most how long the result of replace is.
func replaced(text, search, with string) float64 {
	pattern, _ := searchPattern(search) // replace reports the error
	if pattern == nil {
		return float64(len(text)) + float64(strings.Count(text, search))*float64(len(with)-len(search))
	}
	references := float64(strings.Count(with, "$"))
	if float64(len(text)+1)*(float64(len(with))+references+1) <= maxText {
		return 0
	}
	total := float64(len(text))
	pattern.ReplaceAllStringFunc(text, func(match string) string {
		total += float64(len(with)) + (references-1)*float64(len(match))
		return ""
	})
	return total
}

// itemsMade returns the length of a call's result, as far as it is within the limit.
func (m *Memo) itemsMade(name string, args []cty.Value) (count int) {
	if name == "split" && len(args) == 2 && args[0].IsKnown() {
		return strings.Count(textOf(args[1]), textOf(args[0]))
	}
	for _, arg := range args {
		if name == "concat" {
			count += lengthOf(arg)
		} else if name == "flatten" && m.measure(arg).items > maxRounds {
			count += flatLength(arg, maxRounds)
		}
	}
	return count
}

// flatLength counts the items of nested sequences, and gives up once there are more than limit. An
// empty sequence counts as one, since it takes as long.
func flatLength(v cty.Value, limit int) (count int) {
	if lengthOf(v) == 0 {
		return 1
	}
	v, _ = v.Unmark()
	for _, item := range v.Elements() {
		count += flatLength(item, limit-count)
		if count > limit {
			break
		}
	}
	return count
}
