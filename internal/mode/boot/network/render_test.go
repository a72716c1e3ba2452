package network

import (
	"maps"
	"slices"
	"testing"

	"trueup/internal/compat/yaml11"
	"trueup/test/golden"
)

// Each case is a configuration, which is written for all three programs.
func TestExpectedFiles(t *testing.T) {
	golden.Run(t, "testdata/expected.txtar", func(_ *testing.T, _, input string) string {
		var findings yaml11.Findings
		c := Parse(&findings, "config", []byte(input))
		if c == nil {
			return golden.Findings(findings.Diagnostics)
		}
		c.Resolve(cards, func(string, string) error { return nil })
		text := ""
		for _, renderer := range []*Renderer{Netplan, Systemd, Manager} {
			files := renderer.Render(c)
			for _, path := range slices.Sorted(maps.Keys(files)) {
				text += "==> " + path + "\n" + files[path]
			}
		}
		return golden.Findings(findings.Diagnostics) + text
	})
}
