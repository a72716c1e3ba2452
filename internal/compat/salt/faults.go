package salt

import (
	"fmt"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/diag"
)

// What trueup cannot carry out stops a run before it begins. A fault of the tree, which Salt would meet too, fails
// only its own state, as in Salt. An import refuses both.

// fault ends a state's function with a problem for which Salt fails the state.
func (s *state) fault(format string, args ...any) {
	s.hasFault = true
	jinja.Fail("%s", fmt.Sprintf(format, args...))
}

// failAlone turns the faults that have been found since the file had so many blocks, and the minion so many
// findings, into a block that fails.
func (s *state) failAlone(blocks, findings int) {
	var problems []string
	for _, d := range s.Diagnostics[findings:] {
		line := errorLine(d)
		switch {
		case d.Severity != diag.Error:
		case strings.Contains(line, " is not supported"), !s.hasFault && d.Summary != "Cannot render":
			return
		case !slices.Contains(problems, line):
			problems = append(problems, line)
		}
	}
	if problems != nil {
		s.failInstead(blocks, findings, problems)
	}
}

func (s *state) failInstead(blocks, findings int, problems []string) {
	s.dropPreview(blocks, findings)
	s.usesMachine = false
	s.watchAs = ""
	s.failAtRun(strings.Join(problems, "\n"))
}
