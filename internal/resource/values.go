package resource

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// Decoder is an argument type that reads itself from a value.
type Decoder interface {
	// Decode is given a value that is wholly known, unmarked and not null.
	Decode(v cty.Value, from Origin) error
	// Syntax names what it takes, for the reference.
	Syntax() string
}

// PartialDecoder is a Decoder that is also given a list or an object of which some items are late.
// It decodes the known ones, so that they are checked at load.
type PartialDecoder interface {
	Decoder
	// DecodesInPart marks the type, and is never called.
	DecodesInPart()
}

// Comparer is a Decoder that holds more than its value, and so must say when two are the same.
type Comparer interface {
	// Same is given another of its own type.
	Same(other Decoder) bool
}

// Origin is where an argument's value comes from.
type Origin struct {
	// Files holds the states and what they refer to, rooted at /.
	Files fs.FS
	// Dir is the directory of the declaring module, and WorkDir where its commands start.
	Dir, WorkDir string
	Sensitive    bool
	// Marked is the whole argument with its marks, if it is sensitive or has a PrivateFile.
	Marked cty.Value
	// PrivateFile is a private file that the value is computed from, if there is one.
	PrivateFile string
	// IsPrivate reports whether a file is private.
	IsPrivate func(path string) bool
	// Travel is set for states that are going to another machine, or have come from one.
	Travel lang.Travel
	// Label is set if the value is the block's label, and has its text before cty normalised it.
	Label string
	// Render evaluates the template file at an absolute path. The result has the marks of what went into it.
	Render func(path string, vars cty.Value) (cty.Value, error)
}

// Abs resolves a path as the module wrote it.
func (o Origin) Abs(path string) string { return lang.Abs(o.Dir, path) }

// Mode is a set of permission bits.
type Mode uint32

// Syntax implements Decoder.
func (*Mode) Syntax() string { return "octal string" }

// Decode implements Decoder.
func (m *Mode) Decode(v cty.Value, _ Origin) error {
	if v.Type() == cty.Number {
		digits := v.AsBigFloat().Text('f', -1)
		return fmt.Errorf(`a mode is an octal string, since a bare number reads as decimal; write "%04s"`, digits)
	}
	if v.Type() == cty.String {
		text := v.AsString()
		if bits, err := strconv.ParseUint(text, 8, 32); err == nil && len(text) >= 3 && bits <= 0o7777 {
			*m = Mode(bits)
			return nil
		}
	}
	return errors.New(`a mode is three or four octal digits in quotes, such as "0644"`)
}

// Signed is a whole number that may be negative, as no other argument's may.
type Signed int

// Size is a number of bytes.
type Size int64

// Syntax implements Decoder.
func (*Size) Syntax() string { return "size" }

// Decode implements Decoder.
func (s *Size) Decode(v cty.Value, _ Origin) error {
	if v.Type() == cty.String {
		if bytes, ok := ParseSize(v.AsString()); ok && bytes > 0 {
			*s = bytes
			return nil
		}
	}
	return errors.New(`a size is a string with a unit, such as "512M" or "2G"`)
}

var sizeSyntax = lazy.Regexp(`(?i)^(\d{1,12}(?:\.\d+)?) ?(?:([KMGT])i?)?B?$`)

// ParseSize reads a number with an optional K, M, G or T, which are powers of 1024.
func ParseSize(text string) (Size, bool) {
	match := sizeSyntax().FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	bytes, err := strconv.ParseFloat(match[1], 64)
	if match[2] != "" {
		bytes *= math.Pow(1024, float64(1+strings.Index("KMGT", strings.ToUpper(match[2]))))
	}
	return Size(bytes), err == nil && bytes < 1<<62
}

func (s Size) String() string {
	amount := float64(s)
	unit := 0
	for ; amount >= 1024 && unit < 4; unit++ {
		amount /= 1024
	}
	units := []string{"bytes", "KiB", "MiB", "GiB", "TiB"}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + " " + units[unit]
}

// Strings is a list of strings, of which a single one needs no brackets.
type Strings []string

// Syntax implements Decoder.
func (*Strings) Syntax() string { return "string or list" }

// DecodesInPart implements PartialDecoder.
func (*Strings) DecodesInPart() {}

// Decode implements Decoder.
func (s *Strings) Decode(v cty.Value, _ Origin) error {
	if v.Type().IsPrimitiveType() {
		v = cty.TupleVal([]cty.Value{v})
	}
	list, err := convert.Convert(v, cty.List(cty.String))
	if err != nil {
		return errors.New("it must be a string, or a list of strings")
	}
	*s = Strings{}
	for _, item := range list.AsValueSlice() {
		if item.IsKnown() && !item.IsNull() {
			*s = append(*s, lang.Text(item))
		}
	}
	return nil
}
