package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"trueup/engine"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/input/inventory"
)

const smallFleet = `
group "db" { match = ["db*"] }
group "app" {
  match   = ["app*"]
  exports = { port = 8000, note = "unread" }
}
group "cache" {}
host "db1" { address = "10.0.0.1" }
host "app1" {
  address = "10.0.0.2"
  values  = { peer = "db1", on = true }
}
host "app2" {
  address = "10.0.0.3"
  values  = { peer = "app1" }
}
`

const smallVariables = `
variable "peer" { default = "app2" }
variable "on" { default = false }
`

func writeStates(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// packAll packs states for all hosts of their inventory, and returns the cargoes by the host.
func packAll(t *testing.T, dir string, ask AskFacts) map[string]Cargo {
	t.Helper()
	store := NewStore("", true)
	defer store.Close()
	tree, diags := Open(t.Context(), Spec{Path: dir}, store, nil)
	if tree == nil {
		t.Fatal(diags)
	}
	hosts := tree.Inventory.All()
	packed, diags := tree.Pack(t.Context(), store, Packing{Hosts: hosts, AskFacts: ask})
	if packed == nil {
		t.Fatal(diags)
	}
	cargoes := map[string]Cargo{}
	for i, h := range hosts {
		cargoes[h.Name] = packed.Cargoes[i]
	}
	return cargoes
}

// othersIn spells what a host is sent of other hosts.
func othersIn(t *testing.T, c Cargo) string {
	t.Helper()
	parts := map[string]json.RawMessage{}
	if excerpt := c.Parcel.Inputs.Excerpt; excerpt != nil {
		for name, data := range excerpt.Parts {
			if name != "self" {
				parts[name] = data
			}
		}
	}
	text, err := json.Marshal(parts)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), `"`, "")
}

// planSent plans a cargo after its way through JSON, and returns the report's outputs and errors.
func planSent(t *testing.T, dir string, c Cargo) string {
	t.Helper()
	data, err := json.Marshal(c.Parcel.Inputs)
	if err != nil {
		t.Fatal(err)
	}
	src := NewSource(dir)
	src.NotStates = []string{filepath.Join(dir, inventory.DefaultName)}
	if err := json.Unmarshal(data, &src.Inputs); err != nil {
		t.Fatal(err)
	}
	return plan(t, src)
}

func plan(t *testing.T, src engine.Source) string {
	t.Helper()
	report := engine.Run(t.Context(), src, engine.Settings{Plan: true, StateDir: t.TempDir()}, engine.Hooks{Events: func(event.Event) {}}).Report
	text := strings.ReplaceAll(string(report.Outputs["x"]), `"`, "")
	for _, d := range report.Diagnostics {
		if d.Severity == diag.Error {
			text += d.Summary + ": " + d.Detail
		}
	}
	return text
}

func TestOnlyWhatIsReadTravels(t *testing.T) {
	const addresses = "{groups.app:[{address:10.0.0.2},{address:10.0.0.3}]}"
	tests := []struct{ expr, sent, value string }{
		{`1`, `{}`, `1`},
		{`try(inventory.self.exports.port, 0)`, `{}`, `8000`},
		{`inventory.groups.app[*].address`, addresses, `[10.0.0.2,10.0.0.3]`},
		{`[for h in local.apps : h.address]`, addresses, `[10.0.0.2,10.0.0.3]`},
		{`[for h in module.pass.hosts : h.address]`, addresses, `[10.0.0.2,10.0.0.3]`},
		{`templatefile("t.tmpl", { hosts = local.apps })`, addresses, `10.0.0.2 10.0.0.3 `},
		{`(var.on ? local.apps : [])[*].address`, addresses, `[10.0.0.2,10.0.0.3]`},
		{`lookup(inventory.groups, "app", [])[*].address`, addresses, `[10.0.0.2,10.0.0.3]`},
		{`{ a = local.apps, b = inventory.groups.db }.a[*].address`, `{groups.app:[{address:10.0.0.2},{address:10.0.0.3}],groups.db:[{}]}`, `[10.0.0.2,10.0.0.3]`},
		{`local.apps[1].exports.port`, `{groups.app:[{},{exports:{port:8000}}]}`, `8000`},
		{`length(inventory.groups.app)`, `{groups.app:[{},{}]}`, `2`},
		{`inventory.groups.cache`, `{groups.cache:[]}`, `[]`},
		{`try(inventory.groups.none, "none")`, `{groups.none:null}`, `none`},
		{`inventory.hosts[var.peer].address`, `{hosts.db1:{address:10.0.0.1}}`, `10.0.0.1`},
		{`inventory.hosts[inventory.self.name].address`, `{hosts.app1:{address:10.0.0.2}}`, `10.0.0.2`},
		{`keys(inventory.hosts)`, `{hosts:{app1:{},app2:{},db1:{}}}`, `[app1,app2,db1]`},
		{`[for name in ["db1"] : inventory.hosts[name].groups]`, `{hosts:{app1:{groups:[app]},app2:{groups:[app]},db1:{groups:[db]}}}`, `[[db]]`},
		{`values(inventory.hosts)[*].name`, `{hosts:{app1:{name:app1},app2:{name:app2},db1:{name:db1}}}`, `[app1,app2,db1]`},
		{`inventory.hosts.db1`, `{hosts.db1:{address:10.0.0.1,exports:{},groups:[db],name:db1}}`, `{address:10.0.0.1,exports:{},groups:[db],name:db1}`},
		{`flatten([inventory.groups.db])[0].name`, `{groups.db:[{address:10.0.0.1,exports:{},groups:[db],name:db1}]}`, `db1`},
		{`[for h in concat(inventory.groups.db, local.apps) : h.name if try(h.exports.port, 0) > 0]`,
			`{groups.app:[{exports:{port:8000},name:app1},{exports:{port:8000},name:app2}],groups.db:[{exports:{},name:db1}]}`, `[app1,app2]`},
		{`{ for h in local.apps : h.exports.port => h... }["8000"][1].name`,
			`{groups.app:[{exports:{port:8000},name:app1},{exports:{port:8000},name:app2}]}`, `app2`},
		{`[for h in inventory.groups.db : h.name if h != inventory.self]`, `{groups.db:[{address:10.0.0.1,exports:{},groups:[db],name:db1}]}`, `[db1]`},
	}
	for _, test := range tests {
		t.Run(test.expr, func(t *testing.T) {
			call := ""
			if strings.Contains(test.expr, "module.") {
				call = "module \"pass\" {\n source = \"./pass\"\n hosts = local.apps\n}\n"
			}
			dir := writeStates(t, map[string]string{
				"inventory.hcl": smallFleet,
				"main.hcl":      smallVariables + call + "locals { apps = inventory.groups.app }\noutput \"x\" { value = " + test.expr + " }\n",
				"pass/main.hcl": "variable \"hosts\" { type = list(any) }\noutput \"hosts\" { value = var.hosts }\n",
				"t.tmpl":        "%{for h in hosts}${h.address} %{endfor}",
			})
			cargo := packAll(t, dir, nil)["app1"]
			if got := othersIn(t, cargo); got != test.sent {
				t.Errorf("it is sent %s, want %s", got, test.sent)
			}
			if got := planSent(t, dir, cargo); got != test.value {
				t.Errorf("pushed, it is %s, want %s", got, test.value)
			}
			here, diags := Here(t.Context(), Spec{Path: dir, Host: "app1"}, NewStore("", true))
			if here == nil {
				t.Fatal(diags)
			}
			if got := plan(t, here.Source); got != test.value {
				t.Errorf("applied, it is %s, want %s", got, test.value)
			}
		})
	}
}

func TestWhatIsOffNamesNothing(t *testing.T) {
	for when, want := range map[string]string{
		`contains(fact.groups, "db")`:                          "db1",
		`var.on`:                                               "app1",
		`fact.inventory_name == "app2"`:                        "app2",
		`inventory.self.name == "app2"`:                        "app2",
		`fact.hostname == "x" && contains(fact.groups, "app")`: "app1 app2",
	} {
		dir := writeStates(t, map[string]string{
			"inventory.hcl": smallFleet,
			"main.hcl":      smallVariables + "locals { all = inventory.groups.app[*].address }\nmodule \"m\" {\n source = \"./m\"\n all = local.all\n when = " + when + "\n}\n",
			"m/main.hcl":    "variable \"all\" {}\n",
		})
		for name, cargo := range packAll(t, dir, nil) {
			if isSent := strings.Contains(othersIn(t, cargo), "10.0.0.3"); isSent != strings.Contains(want, name) {
				t.Errorf("with %s, %s is sent %s", when, name, othersIn(t, cargo))
			}
			if faults := planSent(t, dir, cargo); faults != "" {
				t.Errorf("with %s, %s has %s", when, name, faults)
			}
		}
	}
}

func TestAnImageHasWhatLaterValuesMayRead(t *testing.T) {
	dir := writeStates(t, map[string]string{"inventory.hcl": smallFleet, "main.hcl": smallVariables + `
file "/etc/db" {
  when    = var.on
  content = inventory.hosts.db1.address
}
file "/etc/apps" {
  when    = contains(fact.groups, "db")
  content = inventory.groups.app[0].address
}`})
	store := NewStore("", true)
	defer store.Close()
	tree, diags := Open(t.Context(), Spec{Path: dir}, store, nil)
	if tree == nil {
		t.Fatal(diags)
	}
	packed, diags := tree.Pack(t.Context(), store, Packing{Hosts: []inventory.Host{tree.Inventory.Named("")}, ForImage: true})
	if packed == nil {
		t.Fatal(diags)
	}
	if got := othersIn(t, packed.Cargoes[0]); got != "{hosts.db1:{address:10.0.0.1}}" {
		t.Errorf("the image has %s", got)
	}
}

func TestOnlyNamedFactsAreAskedFor(t *testing.T) {
	const unasked = "Cannot ask for a fact: This reads facts of app2, which could not be asked: it is down"
	tests := []struct{ expr, asked, value string }{
		{`inventory.self.fact.mode`, ``, `live`},
		{`inventory.hosts.db1.fact.groups`, ``, `[db]`},
		{`inventory.hosts.db1.fact.os.id`, `db1[os.id]`, `os.id of db1`},
		{`local.apps[0].fact.arch`, `app1[arch]`, `arch of app1`},
		{`templatefile("t.tmpl", { hosts = inventory.groups.db })`, `db1[fqdn]`, `fqdn of db1`},
		{`flatten([inventory.groups.db])[*].fact.cpu`, `db1[cpu.count]`, `[{count:cpu.count of db1}]`},
		{`local.apps[*].fact.arch`, `app1[arch]app2[arch]`, unasked},
		{`[for h in local.apps : try(h.fact.arch, "") if can(h.fact.arch)]`, `app1[arch]app2[arch]`, unasked},
	}
	for _, test := range tests {
		dir := writeStates(t, map[string]string{
			"inventory.hcl": smallFleet,
			"main.hcl":      smallVariables + "locals { apps = inventory.groups.app }\noutput \"x\" { value = " + test.expr + " }\n",
			"t.tmpl":        "%{for h in hosts}${h.fact.fqdn}%{endfor}",
		})
		asked := ""
		cargo := packAll(t, dir, func(_ context.Context, hosts []inventory.Host, names []string) (answers []engine.Answer) {
			for _, h := range hosts {
				asked += fmt.Sprint(h.Name, names)
				answer := engine.Answer{Facts: map[string]json.RawMessage{}}
				for _, name := range names {
					answer.Facts[name] = fmt.Appendf(nil, `"%s of %s"`, name, h.Name)
				}
				if h.Name == "app2" {
					answer = engine.Answer{Err: errors.New("it is down")}
				}
				answers = append(answers, answer)
			}
			return answers
		})["db1"]
		if got := planSent(t, dir, cargo); asked != test.asked || got != test.value {
			t.Errorf("%s asks %s and is %s, want %s and %s", test.expr, asked, got, test.asked, test.value)
		}
	}
}

func TestAHostIsSentOnlyItsOwnPrivateFiles(t *testing.T) {
	dir := writeStates(t, map[string]string{
		"inventory.hcl": smallFleet,
		"main.hcl": smallVariables + `file "/etc/key" {
  when    = contains(fact.groups, "app")
  content = file(format("%s.key", inventory.self.name))
  mode    = "0600"
}`,
		"app1.key": "1", "app2.key": "2", "db1.key": "3",
	})
	for _, name := range []string{"app1", "app2", "db1"} {
		if err := os.Chmod(filepath.Join(dir, name+".key"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want := map[string]string{"app1": "app1.key", "app2": "app2.key"}
	for name, cargo := range packAll(t, dir, nil) {
		keys := ""
		for _, entry := range cargo.Entries {
			if strings.HasSuffix(entry.Path, ".key") {
				keys += filepath.Base(entry.Path)
			}
		}
		if keys != want[name] {
			t.Errorf("%s is sent %q, want %q", name, keys, want[name])
		}
	}
}

// The bytes that are allocated stand for time and memory alike, and do not depend on the machine's load.
func TestPackingCostFollowsTheHosts(t *testing.T) {
	cost := func(hosts int) uint64 {
		var listing strings.Builder
		listing.WriteString("group \"app\" {\n match = [\"app*\"]\n exports = { port = 8000 }\n}\n")
		for i := range hosts {
			fmt.Fprintf(&listing, "host \"app%d\" {\n address = \"10.0.%d.%d\"\n values = { id = %d }\n}\n", i, i/250, i%250, i)
		}
		dir := writeStates(t, map[string]string{"inventory.hcl": listing.String(), "main.hcl": `
variable "id" { type = number }
file "/etc/peers" {
  content = join("\n", [for h in inventory.groups.app : "${var.id} ${h.address}:${h.exports.port}" if h.name != inventory.self.name])
}
file "peer" {
  for_each = { for h in inventory.groups.app : h.name => h }
  path     = "/etc/peers.d/${each.key}"
  content  = "${var.id} ${each.value.address}"
}
file "/etc/leader" {
  when    = inventory.self.name == inventory.groups.app[0].name
  content = inventory.hosts[inventory.self.name].address
}`})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		cargoes := packAll(t, dir, nil)
		runtime.ReadMemStats(&after)
		if &cargoes["app1"].Parcel.Inputs.Excerpt.Parts["groups.app"][0] != &cargoes["app2"].Parcel.Inputs.Excerpt.Parts["groups.app"][0] {
			t.Error("two hosts have copies of one list")
		}
		return after.TotalAlloc - before.TotalAlloc
	}
	few := cost(100)
	if many := cost(1000); many > 15*few {
		t.Errorf("100 hosts take %d bytes, and 1,000 take %d", few, many)
	}
}
