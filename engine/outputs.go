package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/event"
	"trueup/internal/lang"
)

// addOutputs reports the root module's outputs. One that is not known, as in a plan, is left out.
func (s *States) addOutputs(report *event.Report) error {
	outputs, err := s.config.Outputs()
	for name, v := range outputs {
		v = s.config.Secrets.Redact(v)
		if !v.IsWhollyKnown() {
			continue
		}
		encoded, encodeErr := toJSON(v)
		if encodeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, encodeErr))
			continue
		}
		report.Outputs[name] = encoded
	}
	return err
}

func toJSON(v cty.Value) (json.RawMessage, error) {
	encoded, err := ctyjson.SimpleJSONValue{Value: v}.MarshalJSON()
	// These are escaped for the sake of HTML, and only get in a reader's way.
	return []byte(strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(lang.Exact(string(encoded)))), err
}
