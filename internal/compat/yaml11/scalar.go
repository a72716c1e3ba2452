package yaml11

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"

	"trueup/internal/lang/lazy"
)

var (
	intForm   = lazy.Regexp(`^[-+]?(0b[01_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*|0x[\da-fA-F_]+)$`)
	hugeForm  = lazy.Regexp(`^-?[1-9]\d{18,200}$`)
	floatForm = lazy.Regexp(`^([-+]?\d[\d_]*\.[\d_]*([eE][-+]\d+)?|\.\d[\d_]*([eE][-+]\d+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
)

// Resolve returns the kind of a scalar that is written without quotes.
func Resolve(text string) Kind {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return Null
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON",
		"no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return Bool
	}
	if !strings.ContainsAny(text[:1], "0123456789+-.") {
		return String
	}
	if floatForm().MatchString(text) {
		return Float
	}
	if _, fits := parseInt(text); fits && intForm().MatchString(text) {
		return Int
	}
	return String
}

// parseInt reads an integer, also in base 60 as in 1:30, and reports whether it fits in 64 bits.
func parseInt(text string) (int64, bool) {
	parts := strings.Split(strings.ReplaceAll(text, "_", ""), ":")
	n, err := strconv.ParseInt(parts[0], 0, 64)
	for _, part := range parts[1:] {
		digit, _ := strconv.ParseInt(part, 10, 64) // Resolve checks the form
		if text[0] == '-' {
			digit = -digit
		}
		n = 60*n + digit
	}
	return n, err == nil && len(parts) < 10
}

// Int returns the value of a node of the kind Int.
func (n *Node) Int() int64 {
	value, _ := parseInt(n.Text) // Resolve has checked that it fits
	return value
}

// Float returns the value of a node of the kind Float.
func (n *Node) Float() float64 {
	text := strings.NewReplacer("_", "", ".i", "i", ".I", "I").Replace(n.Text) // Go spells .inf without the dot
	if value, err := strconv.ParseFloat(text, 64); err == nil {
		return value
	}
	return math.NaN()
}

// notBase64 matches what Python passes over when it decodes base64, besides space.
var notBase64 = lazy.Regexp(`[^A-Za-z0-9+/=]`)

// DecodeBase64 decodes as Python does, which passes over stray characters if the text is whole without them.
// It reports whether there were any.
func DecodeBase64(text string) (data []byte, hadStrays bool, err error) {
	digits := strings.Join(strings.Fields(text), "")
	whole := notBase64().ReplaceAllString(digits, "")
	hadStrays = whole != digits && whole != "" && len(whole)%4 == 0
	if hadStrays {
		digits = whole
	}
	data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(digits, "="))
	return data, hadStrays, err
}
