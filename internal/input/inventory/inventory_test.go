package inventory

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"trueup/internal/input/secret"
)

// read writes an inventory into a directory of its own, and reads it.
func read(t *testing.T, name, text string) (*Reader, *Inventory) {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	r := NewReader(&secret.Keyring{})
	return r, r.Inventory(path)
}

// describe spells each host as name=user@address:port.
func describe(hosts []Host, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	var all []string
	for _, h := range hosts {
		all = append(all, fmt.Sprintf("%s=%s@%s:%s", h.Name, h.User, h.Address, h.Port))
	}
	return strings.Join(all, " ")
}

func TestFormats(t *testing.T) {
	const want = "a=ops@192.0.2.1:2222 b=@b:"
	for _, c := range []struct{ text, want string }{
		{"host \"a\" { address = \"ops@192.0.2.1:2222\" }\nhost \"b\" {}\n", want},
		{`{"host": {"a": {"address": "192.0.2.1", "user": "ops", "port": 2222}, "b": {}}}`, want},
		{"a:\n  host: 192.0.2.1\n  user: ops\n  port: 2222\n  thin_dir: /tmp\nb: b\n", want},
		{"# hosts\r\nops@a:2222\r\n[2001:db8::1]:22 # IPv6\r\n", "a=ops@a:2222 2001:db8::1=@2001:db8::1:22"},
		{"a:2201\nops@a:2202\n", "a:2201=@a:2201 a:2202=ops@a:2202"},
	} {
		r, inv := read(t, "hosts", c.text)
		if got := describe(inv.Select(nil, nil)); got != c.want {
			t.Errorf("%q gives %s, want %s", c.text, got, c.want)
		}
		if diags := r.Diagnostics(); len(diags) > 0 {
			t.Errorf("%q gives %+v", c.text, diags)
		}
	}
}

func TestFaultsAreReportedAtTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"host \"a\" {}\nhost \"a\" {}\n":       "2: Declared twice",
		"host \"a\" { groups = \"web\" }\n":    "1: Unknown group",
		"group \"g\" { match = [\"a[\"] }\n":   "1: Invalid match",
		"sudo = \"perhaps\"\n":                 "1: Invalid sudo",
		"exports = { a = [sensitive(1)] }\n":   "1: A secret cannot be exported",
		"group \"g\" { batch = \"0%\" }\n":     "1: Invalid batch",
		"group \"g\" { batch = 1.5 }\n":        "1: Invalid batch",
		"values = [1]\n":                       "1: Invalid values",
		"a\n-b\n":                              "2: Invalid host",
		"[web]\na\n":                           "1: Invalid host",
		"{% for h in hosts %}\na: b\n":         "1: Jinja in a roster",
		"all:\n  hosts: {a: {}}\n":             "1: Invalid roster",
		"a: a\nb:\n  host: b\n  passwd: pwd\n": "2: The roster's passwd is not used",
	} {
		r, _ := read(t, "hosts", text)
		got := ""
		for _, d := range r.Diagnostics() {
			got += fmt.Sprintf("%d: %s", d.Line, d.Summary)
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

const fleet = `user = "ops"
values = { app = { port = 80, workers = 1 } }
group "web" {
  match  = ["WEB*", "web2"]
  port   = 2222
  values = { app = { workers = 4, token = sensitive("hunter2") } }
}
host "web1" {
  address     = "192.0.2.1"
  value_files = "web1.yaml"
}
host "db" { user = "dba" }
`

func TestSelect(t *testing.T) {
	const (
		web1 = "web1=ops@192.0.2.1:2222"
		web2 = "web2=ops@web2:2222"
		db   = "db=dba@db:"
	)
	_, inv := read(t, DefaultName, fleet)
	for _, c := range []struct {
		given, limits []string
		want          string
	}{
		{want: web1 + " " + db + " " + web2},
		{given: []string{"db", "db", "web9"}, want: db + " web9=ops@web9:2222"},
		{given: []string{"me@web1:22"}, want: "me@web1:22=me@192.0.2.1:22"},
		{limits: []string{"web, !web1"}, want: web2},
		{limits: []string{"192.0.2.*", "db"}, want: web1 + " " + db},
		{limits: []string{"!web"}, want: db},
		{limits: []string{"db,!db"}, want: "error: --limit leaves no host"},
		{limits: []string{"!production"}, want: `error: --limit "!production" matches no host, and no group that has one.`},
		{given: []string{"web"}, want: "error: web is a group; to pick its hosts, use --limit web"},
		{given: []string{"db:"}, want: `error: "db:" ends in a colon, but has no port`},
		{given: []string{"db:0"}, want: `error: the host "db:0": its port is "0", not a number from 1 to 65535`},
		{given: []string{"web*"}, want: `error: the host "web*": write it as [user@]host[:port]; to pick hosts of an inventory by a glob, use --limit`},
	} {
		if got := describe(inv.Select(c.given, c.limits)); got != c.want {
			t.Errorf("%q limited to %q:\ngot  %s\nwant %s", c.given, c.limits, got, c.want)
		}
	}
}

func TestAMachineFindsItself(t *testing.T) {
	_, inv := read(t, DefaultName, fleet)
	for names, want := range map[string]string{"web9 db": "db", "other web9": "web9", "other another": "other"} {
		h, _ := inv.Here(strings.Fields(names)...)
		if h.Name != want || inv.Knows(h) == (want == "other") {
			t.Errorf("%s is %s, and Knows gives %t", names, h.Name, inv.Knows(h))
		}
	}
}

func TestEachValueComesFromItsStrongestLayer(t *testing.T) {
	r, inv := read(t, DefaultName, fleet)
	if err := os.WriteFile(filepath.Join(filepath.Dir(inv.Path), "web1.yaml"), []byte("app: {workers: 8, log.level: info}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got := ""
	for _, leaf := range r.Explain(r.Layers(inv.Named("web1"))) {
		got += fmt.Sprintf("%s = %s from %s, %s:%d\n", leaf.Name(), leaf.Value, leaf.Origin, filepath.Base(leaf.File), leaf.Line)
	}
	const want = `app["log.level"] = "info" from the host web1, web1.yaml:1
app.port = 80 from the top level, inventory.hcl:2
app.token = "(sensitive)" from the group web, inventory.hcl:6
app.workers = 8 from the host web1, web1.yaml:1
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestAFaultInASecretFileSaysNothingOfItsText(t *testing.T) {
	r := NewReader(&secret.Keyring{})
	r.Parse("/v.json.age", []byte(`{"password": hunter2}`), true)
	diags := r.Diagnostics()
	if len(diags) != 1 || diags[0].Detail != "More is not said, since the file is secret." || diags[0].File != "/v.json.age" {
		t.Errorf("the diagnostics are %+v", diags)
	}
}

func TestValuesBesideAPlainListDoNotTravel(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{"hosts": {Data: []byte("web1\n")}, "host_vars/db1.yml": {Data: []byte("password: x\n")}}); err != nil {
		t.Fatal(err)
	}
	files := NewReader(nil).Inventory(filepath.Join(dir, "hosts")).Files()
	if !slices.Contains(files, filepath.Join(dir, "host_vars/db1.yml")) {
		t.Errorf("only %q are kept here", files)
	}
}
