package engine

import (
	"errors"
	"fmt"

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
		encoded, encodeErr := lang.EncodeJSON(v)
		if encodeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, encodeErr))
			continue
		}
		report.Outputs[name] = encoded
	}
	return err
}
