package report

import (
	"fmt"
	"io"
	"strings"

	"trueup/internal/clients/kubelet"
	"trueup/internal/event"
)

// Chain is a node's kubelet and what stands behind it.
type Chain struct {
	FormatVersion int            `json:"format_version"`
	Healthy       bool           `json:"healthy"`
	Parts         []kubelet.Part `json:"chain"`
	Problems      []string       `json:"problems"`
}

// NewChain returns the report of what kubelet.InspectUnit has found.
func NewChain(parts []kubelet.Part, problems []string) Chain {
	return Chain{FormatVersion: event.FormatVersion, Healthy: len(problems) == 0, Parts: parts, Problems: problems}
}

// Write shows the chain as text, or as one JSON document.
func (c Chain) Write(w io.Writer, asJSON bool) error {
	if asJSON {
		return JSON(w, c)
	}
	out := &stickyWriter{w: w}
	style := StyleFor(w)
	for _, p := range c.Parts {
		out.print(style.part(p) + "\n")
	}
	for _, problem := range c.Problems {
		out.print(style.label(red, "Problem:") + " " + Printable(problem) + "\n")
	}
	if c.Healthy {
		out.print("Nothing is wrong.\n")
	}
	return out.Close()
}

func (s Style) part(p kubelet.Part) string {
	text := s.paint(bold, Printable(strings.TrimSpace(p.Name+" "+p.Version))) + "\n"
	row := func(name, value string) {
		if value != "" {
			text += fmt.Sprintf("  %-14s %s\n", Printable(name), Printable(value))
		}
	}
	row("state", p.State)
	row("socket", p.Socket)
	row("CRI", strings.Join(p.APIs, ", "))
	row("cgroup driver", p.CgroupDriver)
	for _, condition := range p.Conditions {
		value := fmt.Sprint(condition.Status)
		if why := strings.Trim(condition.Reason+": "+condition.Message, ": "); why != "" {
			value += " (" + why + ")"
		}
		row(condition.Type, value)
	}
	row("handlers", strings.Join(p.Handlers, ", "))
	if p.Sandboxes != nil {
		row("sandboxes", fmt.Sprintf("%d, of which %d ready", p.Sandboxes.Total, p.Sandboxes.Ready))
	}
	row("error", p.Error)
	return text
}
