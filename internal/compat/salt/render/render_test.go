package render

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trueup/internal/compat/jinja"
	"trueup/test/golden"
)

const (
	testGrains = `{id: web1, os: Debian, os_family: Debian, roles: [web, db], ipv4: [127.0.0.1, 192.0.2.7], disks: {sda: 1}}`
	testConfig = `{nodegroups: {listed: [web1, web2], mixed: "G@os:Debian and web*"}, app: {level: config}}`
)

// testMinion returns a minion that has the states and the pillar of testdata/tree.txtar.
func testMinion(t *testing.T, tree string) *Minion {
	grains := jinja.AsDict(Load(testGrains))
	config := jinja.AsDict(Load(testConfig))
	m := NewMinion(t.Context(), []string{filepath.Join(tree, "salt")}, grains, config, nil)
	m.LoadPillar([]string{filepath.Join(tree, "pillar")}, nil, "", jinja.AsDict(Load("{given: 1}")))
	return m
}

// Each line of a case is an expression, which is printed with its value or its findings.
func TestExpressions(t *testing.T) {
	tree := golden.Unpack(t, "testdata/tree.txtar")
	golden.Run(t, "testdata/expressions.txtar", func(t *testing.T, _, input string) string {
		m := testMinion(t, tree)
		var got strings.Builder
		for line := range strings.Lines(input) {
			m.Diagnostics = nil
			got.WriteString(line + "    ")
			sls := SLS{Name: "app.sub.conf", File: "app/sub/conf.sls"}
			if out := m.Text(sls.File, "{{ "+line+" }}\n", sls.Variables()); out != nil {
				got.WriteString(out.String())
			}
			got.WriteString(golden.Findings(m.Diagnostics))
		}
		return got.String()
	})
}

func TestMatch(t *testing.T) {
	m := testMinion(t, golden.Unpack(t, "testdata/tree.txtar"))
	for target, want := range map[string]bool{
		"web*":                     true,
		"web[!1]":                  false,
		`E@web\d`:                  true,
		"E@eb":                     false,
		"L@db1,web1":               true,
		"G@os:debian":              true,
		"G@roles:db":               true,
		"G@disks:sda":              true,
		"G@os:Ubuntu":              false,
		"P@os:(Debian|Ubuntu)":     true,
		"I@app:port:80*":           true,
		"J@app:port:9":             false,
		"S@192.0.2.0/24":           true,
		"S@192.0.2.8":              false,
		"N@listed and N@mixed":     true,
		"web* not G@roles:db":      false,
		"web* or db* and mail*":    true,
		"( web* or db* ) and mail": false,
	} {
		if got := m.Match("compound", target, m.ID()); got != want {
			t.Errorf("%s: got %t, want %t", target, got, want)
		}
	}
}

func TestTopNamesTheStatesOfTheMinion(t *testing.T) {
	m := testMinion(t, golden.Unpack(t, "testdata/tree.txtar"))
	nodes, _ := m.Top()
	var got []string
	for _, node := range nodes {
		got = append(got, node.Name.Text)
	}
	if want := []string{"app", "app.sub.conf"}; !slices.Equal(got, want) || m.Diagnostics != nil {
		t.Errorf("got %v and %v, want %v", got, m.Diagnostics, want)
	}
}

func TestExpand(t *testing.T) {
	roots := Roots{Dirs: []string{filepath.Join(golden.Unpack(t, "testdata/tree.txtar"), "salt")}}
	within := SLS{Name: "app.sub.conf", File: "app/sub/conf.sls"}
	for name, want := range map[string][]string{
		"app":     {"app/init.sls"},
		"app*":    {"app/init.sls", "app/sub/conf.sls"},
		".conf":   {"app/sub/conf.sls"},
		"...app":  {"app/init.sls"},
		"missing": nil,
	} {
		var got []string
		for _, sls := range roots.Expand(name, within) {
			got = append(got, sls.File)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestLaterConfigurationFilesWin(t *testing.T) {
	var m Minion
	config := ReadConfig(&m.Findings, filepath.Join(golden.Unpack(t, "testdata/tree.txtar"), "config"))
	got := config.ID + " " + jinja.Repr(config.Grains)
	if want := "second {'rack': 2, 'room': 'a'}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
