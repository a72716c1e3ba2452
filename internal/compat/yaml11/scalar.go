package yaml11

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

var numbers = sync.OnceValues(func() (whole, fractional *regexp.Regexp) {
	return regexp.MustCompile(`^[-+]?(0b[01_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*|0x[\da-fA-F_]+)$`),
		regexp.MustCompile(`^([-+]?\d[\d_]*\.[\d_]*([eE][-+]\d+)?|\.\d[\d_]*([eE][-+]\d+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
})

// Resolve tells what a scalar is that is written without quotes.
func Resolve(text string) Kind {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return Null
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return Bool
	}
	if !strings.ContainsAny(text[:1], "0123456789+-.") {
		return String
	}
	whole, fractional := numbers()
	if fractional.MatchString(text) {
		return Float
	}
	if _, fits := parseInt(text); fits && whole.MatchString(text) {
		return Int
	}
	return String
}

// parseInt also takes base 60, as in 1:30.
func parseInt(text string) (int64, bool) {
	parts := strings.Split(strings.ReplaceAll(text, "_", ""), ":")
	n, err := strconv.ParseInt(parts[0], 0, 64)
	for _, part := range parts[1:] {
		digit, _ := strconv.ParseInt(part, 10, 64) // Resolve sees to the form
		n = 60*n + digit
		if text[0] == '-' {
			n -= 2 * digit
		}
	}
	return n, err == nil && len(parts) < 10
}

// Int returns the value of a node of that kind.
func (n *Node) Int() int64 {
	value, _ := parseInt(n.Text) // as its kind says
	return value
}

// Float returns the value of a node of that kind.
func (n *Node) Float() float64 {
	if value, err := strconv.ParseFloat(strings.NewReplacer("_", "", ".i", "i", ".I", "I").Replace(n.Text), 64); err == nil {
		return value
	}
	return math.NaN()
}
