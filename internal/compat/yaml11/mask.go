package yaml11

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"trueup/internal/lang/lazy"
)

// The library refuses two things that PyYAML reads: the escape \/, and a ? within a plain text between
// brackets. A text that fails is parsed again with characters for private use in their place.
const (
	slashMask    = "\ue000"
	questionMask = "\ue001"
)

var innerQuestion = lazy.Regexp(`([^\s\[{,])\?`)

func mask(text []byte) []byte {
	masked := strings.NewReplacer(`\\`, `\\`, `\/`, slashMask).Replace(string(text))
	return []byte(innerQuestion().ReplaceAllString(masked, "${1}"+questionMask))
}

func unmask(scalar *yaml.Node) {
	slash := `\/`
	if scalar.Style&yaml.DoubleQuotedStyle != 0 {
		slash = "/"
	}
	scalar.Value = strings.NewReplacer(slashMask, slash, questionMask, "?").Replace(scalar.Value)
}
