package network

import (
	"maps"
	"slices"
	"testing"

	"trueup/internal/compat/yaml11"
	"trueup/test/golden"
)

// Each case is a configuration, which is written for every program.
func TestExpectedFiles(t *testing.T) {
	golden.Run(t, "testdata/expected.txtar", func(_ *testing.T, _, input string) string {
		text := ""
		for _, renderer := range []*Renderer{Netplan, Systemd, Manager, Ifupdown} {
			var findings yaml11.Findings
			var files map[string]string
			if c := Parse(&findings, "config", []byte(input), renderer); c != nil {
				c.Resolve(cards, func(string, string) error { return nil })
				files = renderer.Render(c)
			}
			text += golden.Findings(findings.Diagnostics)
			for _, path := range slices.Sorted(maps.Keys(files)) {
				text += "==> " + path + "\n" + files[path]
			}
		}
		return text
	})
}
