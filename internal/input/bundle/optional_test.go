package bundle

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trueup/internal/host"
)

// travelling lists the files of a bundle, with a * after each that is private.
func travelling(b *Bundle) string {
	var names []string
	for _, e := range b.Seal() {
		name := strings.TrimPrefix(e.Path, "states/")
		if e.Private {
			name += "*"
		}
		if e.Kind != host.Directory && !strings.HasSuffix(name, "ignore") {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func chmod(t *testing.T, top string, modes map[string]os.FileMode) {
	t.Helper()
	for name, mode := range modes {
		if err := os.Chmod(filepath.Join(top, name), mode); err != nil {
			t.Fatal(err)
		}
	}
}

func TestOnlyWhatIsNamedTravelsIfItIsPrivateOrIgnored(t *testing.T) {
	for text, want := range map[string]string{
		`# key .env`:                                        "main.hcl",
		`file "key" { content = "see .env" }`:               "main.hcl",
		`file "a" { source = "key" }`:                       "key* main.hcl",
		`file "a" { content = file("closed/a") }`:           "closed/a* main.hcl",
		`file "a" { when = fileexists(".env") }`:            "main.hcl",
		`directory "a" { source = "${path.module}/build" }`: "build/a build/b main.hcl",
		`command "a" { run = ". ./.env; make build" }`:      ".env main.hcl",
		`command "a" { run = ["${path.root}/closed/b"] }`:   "closed/b* main.hcl",
		`command "a" { run = "ls ${path.module}" }`:         "main.hcl",
	} {
		top := makeTree(t, map[string]string{
			"main.hcl": text, ".gitignore": ".env\nbuild/", ".env": "", "key": "", "closed/a": "", "closed/b": "", "build/a": "", "build/b": "",
		})
		chmod(t, top, map[string]os.FileMode{"main.hcl": 0o644, ".env": 0o644, "key": 0o600, "closed": 0o700})
		b := New(nil)
		if err := b.AddStates(top); err != nil {
			t.Fatal(err)
		}
		b.NeedSpelledOut(top)
		if got := travelling(b); got != want {
			t.Errorf("with %s these travel: %s", text, got)
		}
	}
}

func TestWhatGitIgnores(t *testing.T) {
	for _, c := range []struct{ rules, withGit, without string }{
		{rules: "*.out", withGit: "main.hcl sub/a tracked.out", without: "main.hcl sub/a"},
		{rules: "/site/sub/", withGit: "a.out main.hcl tracked.out", without: "a.out main.hcl tracked.out"},
		{rules: "site/", withGit: "", without: "a.out main.hcl sub/a sub/b.out tracked.out"},
	} {
		top := makeTree(t, map[string]string{
			".gitignore": c.rules, "site/main.hcl": "", "site/a.out": "", "site/tracked.out": "", "site/sub/a": "", "site/sub/b.out": "",
		})
		script := "git init -q . && git add -f site/tracked.out"
		if c.withGit == "" { // states that are ignored as a whole are no part of the repository
			script = "git init -q ."
			c.withGit = c.without
		}
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir = top
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		for path, want := range map[string]string{os.Getenv("PATH"): c.withGit, "/nowhere": c.without} {
			t.Run(c.rules, func(t *testing.T) {
				t.Setenv("PATH", path)
				b := New(nil)
				if err := b.AddStates(filepath.Join(top, "site")); err != nil {
					t.Fatal(err)
				}
				if got := travelling(b); got != want {
					t.Errorf("with the PATH %s these travel: %s", path, got)
				}
			})
		}
	}
}

func TestAModuleIsJudgedByItsOwnStates(t *testing.T) {
	top := makeTree(t, map[string]string{"main.hcl": "", "strict/main.hcl": "", "strict/data": "", "strict/.gitignore": ".env", "strict/.env": ""})
	chmod(t, top, map[string]os.FileMode{"main.hcl": 0o644, "strict": 0o700, "strict/main.hcl": 0o600, "strict/data": 0o600})
	b := New(nil)
	if err := b.AddStates(top); err != nil {
		t.Fatal(err)
	}
	if err := b.AddModule(filepath.Join(top, "strict")); err != nil {
		t.Fatal(err)
	}
	if got := travelling(b); got != "main.hcl strict/data strict/main.hcl" {
		t.Errorf("these travel: %s", got)
	}
}

func TestATargetKnowsWhatWasLeft(t *testing.T) {
	top := makeTree(t, map[string]string{"states/main.hcl": "", "states/link": "->.env"})
	left := NewLeft(top, []string{"states/.env", "states/keys/"})
	for name, want := range map[string]bool{".env": true, "link": true, "keys/a": true, "main.hcl": false, "other": false} {
		if got := left.IsLeft(filepath.Join(top, "states", name)); got != want {
			t.Errorf("whether %s was left is %t", name, got)
		}
	}
	for pattern, want := range map[string]bool{".e*": true, "keys/*.pub": true, "*.hcl": false, "**/*.hcl": false} {
		if got := left.LeftMatching(filepath.Join(top, "states"), pattern); (got != "") != want {
			t.Errorf("%s matches %q", pattern, got)
		}
	}
}

func TestWhatAnSLSNames(t *testing.T) {
	for text, want := range map[string]string{
		"- source: salt://tls/key":                "tls/key",
		"- source: 'salt://{{ slspath }}/a.key'":  "/web/a.key",
		`{% from "./map.jinja" import a %}`:       "/web/map.jinja",
		`{% import_yaml "secrets.yaml" as all %}`: "secrets.yaml",
		"include:\n  - db.users":                  "db/users.sls",
		"include: [.local]":                       "/web/local/init.sls",
	} {
		if got := namedBySLS(text, "/web"); !slices.Contains(got, want) {
			t.Errorf("%q names %q", text, got)
		}
	}
	if got := namedBySLS("# salt://key\n{# salt://other #}", "/web"); got != nil {
		t.Errorf("comments name %q", got)
	}
}
