package salt

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/diag"
	"trueup/test/golden"
)

const (
	cases = "testdata/states/*.txtar"

	debianGrains = "{id: web1, os: Debian, os_family: Debian, oscodename: bookworm, shell: /bin/sh}"
	redHatGrains = "{id: web1, os: Rocky, os_family: RedHat, shell: /bin/bash}"
	testPillar   = "{motd: Welcome aboard, port: 80, tls: true, hosts: [a, b], app: {workers: 2}}"
)

// Each case is the SLS "a", beside the files of testdata/roots.txtar. It is translated for Debian,
// or for Red Hat if its name starts with "redhat". The translator looks at some paths that states
// name, so the cases use /t, which no machine has.
func TestExpectedHCL(t *testing.T) {
	root := golden.Unpack(t, "testdata/roots.txtar")
	golden.Run(t, cases, func(t *testing.T, name, sls string) string {
		if err := os.WriteFile(filepath.Join(root, "a.sls"), []byte(sls), 0o644); err != nil {
			t.Fatal(err)
		}
		grains := debianGrains
		if strings.HasPrefix(name, "redhat") {
			grains = redHatGrains
		}
		m := render.NewMinion(t.Context(), []string{root}, jinja.AsDict(render.Load(grains)), nil, nil)
		m.Pillar = jinja.AsDict(render.Load(testPillar))

		translated := Tree{SLS: []string{"a"}}.Translate(m, false)
		findings := strings.ReplaceAll(golden.Findings(m.Diagnostics), root, "ROOT")
		if diag.HasErrors(m.Diagnostics) {
			return findings
		}
		out := t.TempDir()
		if err := translated.Write(out); err != nil {
			t.Fatal(err)
		}
		return findings + golden.Files(t, out)
	})
}

func TestEveryFunctionAndRequisiteHasACase(t *testing.T) {
	inputs := golden.Inputs(t, cases)
	for _, name := range append(Functions(), requisites...) {
		if !strings.Contains(inputs, name+":") {
			t.Errorf("no case in %s uses %s", cases, name)
		}
	}
}
