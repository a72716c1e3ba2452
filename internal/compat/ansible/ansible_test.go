package ansible

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/input/inventory"
)

func read(path string) (*inventory.Reader, *inventory.Inventory) {
	r := inventory.NewReader(nil)
	r.Format = Format{}
	path, _ = filepath.Abs(path)
	return r, r.Inventory(path)
}

// recorded is a host as testdata/record.py prints it.
type recorded struct {
	Groups []string
	Reach  string
	Values map[string]any
}

func describe(t *testing.T, r *inventory.Reader, h inventory.Host) recorded {
	got := recorded{Groups: slices.Sorted(slices.Values(h.Groups)), Reach: h.User + "@" + h.Address + ":" + h.Port, Values: map[string]any{}}
	for _, entry := range inventory.Merge(r.Layers(h)) {
		plain, _ := entry.Value.UnmarkDeep()
		if entry.Fault != "" {
			plain = cty.StringVal("(fault)")
		}
		encoded, _ := ctyjson.SimpleJSONValue{Value: plain}.MarshalJSON()
		var value any
		if err := json.Unmarshal(encoded, &value); err != nil {
			t.Fatal(entry.Name, err)
		}
		got.Values[entry.Name] = value
	}
	return got
}

func TestEachHostIsAsAnsibleHasIt(t *testing.T) {
	t.Setenv(passwordVariable, "testdata/password")
	records, _ := filepath.Glob("testdata/*.json")
	if len(records) == 0 {
		t.Fatal("there are no records")
	}
	for _, record := range records {
		var want map[string]recorded
		data, _ := os.ReadFile(record)
		if err := json.Unmarshal(data, &want); err != nil {
			t.Fatal(record, err)
		}
		r, inv := read(strings.TrimSuffix(record, ".json"))
		if got := slices.Sorted(slices.Values(inv.Names())); !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
			t.Errorf("%s has the hosts %q", record, got)
		}
		for _, h := range inv.All() {
			got := describe(t, r, h)
			own := want[h.Name]
			if !slices.Equal(got.Groups, own.Groups) || got.Reach != own.Reach || len(got.Values) != len(own.Values) {
				t.Errorf("%s: %s is %v, want %v", record, h.Name, got, own)
			}
			for name, value := range own.Values {
				if !reflect.DeepEqual(got.Values[name], value) {
					t.Errorf("%s: %s of %s is %#v, want %#v", record, name, h.Name, got.Values[name], value)
				}
			}
		}
		if diags := r.Diagnostics(); len(diags) > 0 {
			t.Errorf("%s gives %+v", record, diags)
		}
	}
}

func readText(t *testing.T, text string) (*inventory.Reader, *inventory.Inventory) {
	path := filepath.Join(t.TempDir(), "hosts")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return read(path)
}

func TestFaultsAreReportedAtTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"[a]\nh[3:1]\n":                      "2: Invalid host",
		"[a]\nh[01:3]\n":                     "2: Invalid host",
		"[a]\nh[1:3:0]\n":                    "2: Invalid host",
		"[a]\nh[1:9999][1:9999]\n":           "2: Invalid host",
		"[a]\nh:\n":                          "2: Invalid host",
		"[a]\nh x\n":                         "2: Invalid INI inventory",
		"[a]\nh x='\n":                       "2: Invalid INI inventory",
		"[a]\nx=1\n":                         "2: Invalid INI inventory",
		"[a]\n[a:var]\n":                     "2: Invalid INI inventory",
		"[a]\n[b:vars]\n":                    "2: Unknown group",
		"[a:children]\nb\n":                  "2: Unknown group",
		"[a:children]\nb\n[b:children]\na\n": "2: A group is in itself",
		"[a]\nh\n[a:vars]\ntrueup_after=b\n": "1: Unknown group",
		"[a]\nh\n[a:vars]\ntrueup_batch=0\n": "1: Invalid batch",
		"[a]\nh trueup_after=a\n":            "2: Invalid trueup_after",
		"[a]\nh[1:2] trueup_export=1 trueup_version=1\n":         "2: Unknown setting trueup_export",
		"[a]\n[a:vars]\ntrueup_bacth=1\n":                        "3: Unknown setting trueup_bacth",
		"[a]\nh trueup_exports=1\n":                              "2: Invalid trueup_exports",
		"[a]\nh ansible_password=x\n":                            "2: The inventory's ansible_password is not used",
		"all:\n  hosts: [a]\n":                                   "2: Invalid all.hosts",
		"all:\n  hosts: {a: }\n  var: {x: 1}\n":                  "3: Invalid group",
		"plugin: aws_ec2\n":                                      "1: Cannot read the inventory",
		"a:\n  hosts:\n    h: {trueup_exports: {x: !vault y}}\n": "3: Invalid trueup_exports",
	} {
		r, _ := readText(t, text)
		got := ""
		for _, d := range r.Diagnostics() {
			got += fmt.Sprintf("%d: %s", d.Line, d.Summary)
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestOtherFormatsAreLeftAlone(t *testing.T) {
	for _, text := range []string{
		"a\nops@b:22 # x=1\n[2001:db8::1]:22\n[fe80::1]\n",
		"a: 192.0.2.1\nb:\n  host: b\n  ssh_options:\n    - ProxyJump=x\n",
		"a:\n  host: a\n  vars: {x: 1}\n",
		`{"values": {"hosts": ["a"]}, "group": {"vars": {}}}`,
	} {
		if (Format{}).Claims(inventory.File{Path: "hosts", Text: []byte(text)}) {
			t.Errorf("%q is claimed", text)
		}
	}
}

func TestHowAHostIsReached(t *testing.T) {
	for vars, want := range map[string]string{
		`ansible_ssh_common_args='-o "ProxyCommand=ssh -W %h:%p b" -oControlMaster=auto -q' ansible_ssh_extra_args="-J j -A"`: `["ProxyCommand=ssh -W %h:%p b" "ProxyJump=j" "ForwardAgent=yes"]`,
		`ansible_connection=ansible.builtin.ssh ansible_become=no ansible_become_method=su`:                                   "[]",
		`ansible_ssh_common_args="-F x"`:                           "-F is not taken",
		`ansible_connection=winrm`:                                 "its ansible_connection (hosts:1) is winrm",
		`ansible_become_method=su`:                                 "uses only sudo",
		`ansible_become_user=app`:                                  "runs as root",
		`ansible_become=perhaps`:                                   "must be true or false",
		`ansible_user="{{ lookup('env', 'USER') }}"`:               "lookup is known only in a play",
		`ansible_host=-oProxyCommand=x`:                            "taken for an option",
		`ansible_password=x ansible_user="{{ ansible_password }}"`: "holds a password",
	} {
		_, inv := readText(t, "h "+vars+"\nother\n")
		hosts, err := inv.Select(nil, nil)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%q", hosts[0].SSHOptions)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", vars, got, want)
		}
		if _, err := inv.Select(nil, []string{"all,!h"}); err != nil {
			t.Errorf("%s keeps a push from the other host: %v", vars, err)
		}
	}
}

func TestOnlyWhatComesFromASecretIsSensitive(t *testing.T) {
	t.Setenv(passwordVariable, "testdata/password")
	r, inv := read("testdata/templates")
	var got []string
	for _, leaf := range r.Explain(r.Layers(inv.Named("app1"))) {
		if leaf.Sensitive {
			got = append(got, leaf.Name())
		}
	}
	if fmt.Sprint(got) != "[braces connection password vault_token vault_url]" {
		t.Errorf("those are %v", got)
	}
	t.Setenv(passwordVariable, "")
	r, inv = read("testdata/templates")
	r.NoSecrets = true
	hasFault := func(given inventory.Given) bool { return given.Fault != "" }
	if h := inv.Named("app1"); !r.HasUnopened(h) || slices.ContainsFunc(r.Layers(h), hasFault) || len(r.Diagnostics()) > 0 {
		t.Error("without secrets, the values must be incomplete and have no fault")
	}
}
