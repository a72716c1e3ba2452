package inventory

import (
	"fmt"
	"strings"
	"testing"

	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// groups spells out an inventory in which each line is "NAME: ARGUMENT=A,B …".
func groups(lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		name, arguments, _ := strings.Cut(line, ":")
		fmt.Fprintf(&text, "group %q {\n", name)
		for argument := range strings.FieldsSeq(arguments) {
			key, list, _ := strings.Cut(argument, "=")
			fmt.Fprintf(&text, "  %s = [\"%s\"]\n", key, strings.ReplaceAll(list, ",", `", "`))
		}
		text.WriteString("}\n")
	}
	return text.String()
}

func TestWhoWaitsForWhom(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"a chain":        {groups("db: match=d", "app: match=a after=db", "lb: match=l after=app"), "d[] a[d] l[d a]"},
		"an empty link":  {groups("db: match=d", "app: after=db", "lb: match=l after=app"), "d[] l[d]"},
		"nested":         {groups("data: children=db", "db: match=d", "front: after=data", "app: match=a groups=front"), "d[] a[d]"},
		"in both":        {groups("db: match=d,x,y", "app: match=a,x,y after=db"), "d[] x[d] y[d] a[d x y]"},
		"after a parent": {groups("all: match=a,b", "last: match=z groups=all after=all"), "a[] b[] z[a b]"},
		"after a child":  {groups("all: match=a after=first", "first: match=y,z groups=all"), "a[y z] y[] z[]"},
		"overlapping":    {groups("etcd: match=1,2", "api: match=1 after=etcd", "node: match=2,3 after=api"), "1[] 2[1] 3[1 2]"},
		"itself":         {groups("a: after=a"), "1: a is after itself."},
		"a cycle":        {groups("a: after=b", "b: after=c", "c: after=a"), "1: a is after b, and b is after c, and c is after a."},
		"a nested cycle": {groups("p: children=a", "a: after=b", "b: after=p"), "4: a is after b, and b is after a (in p)."},
		"a cycle of hosts": {
			groups("db: match=x", "app: match=y after=db", "lb: match=x after=app"),
			"8: x (in lb) is after y (in app), and y (in app) is after x (in db).",
		},
		"in itself": {groups("a: groups=b", "b: groups=c", "c: groups=a"), "1: a is in b, which is in c, which is in a."},
		"unknown":   {groups("app: after=bd"), `1: There is no group "bd".`},
	} {
		r, inv := read(t, DefaultName, c.text)
		var got []string
		for _, d := range r.Diagnostics() {
			got = append(got, fmt.Sprintf("%d: %s", d.Line, d.Detail))
		}
		if got == nil {
			for _, h := range inv.All() {
				got = append(got, fmt.Sprint(h.Name, inv.WaitsFor(h)))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s gives %q, want %q", name, got, c.want)
		}
	}
}

func TestHostsThatOnlyAGlobMatchesWaitToo(t *testing.T) {
	_, inv := read(t, DefaultName, groups("db: match=db*", "app: match=app*,app1 after=db", "lb: match=lb* after=app"))
	hosts, _ := inv.Select([]string{"lb1", "db1", "db2", "other"}, nil)
	if waits, err := inv.WaitsAmong(hosts); err != nil || fmt.Sprint(waits) != "[[1 2] [] [] []]" {
		t.Errorf("they wait for %v, with the error %v", waits, err)
	}
}

func TestGroupsNest(t *testing.T) {
	r, inv := read(t, DefaultName, `exports = { app = { port = 80, tls = false } }
group "web" {
  match   = ["w1"]
  groups  = ["prod"]
  batch   = "25%"
  exports = { app = { port = 8000 } }
}
group "prod" {
  children    = ["db"]
  batch       = 2
  login_check = false
  exports     = { app = { port = 1, tls = true } }
}
group "db" {}
host "d1" { groups = ["db"] }
`)
	if diags := r.Diagnostics(); len(diags) > 0 {
		t.Fatal(diags)
	}
	if got := fmt.Sprint(inv.Groups()); got != "[{prod [] 2 [d1 w1]} {web [] 25% [w1]} {db []  [d1]}]" {
		t.Errorf("the groups are %s", got)
	}
	h := inv.Named("w1")
	exports, _ := ctyjson.SimpleJSONValue{Value: h.Exports}.MarshalJSON()
	if got := fmt.Sprintf("%v %s %t", h.Groups, exports, *h.LoginCheck); got != `[prod web] {"app":{"port":8000,"tls":true}} false` {
		t.Errorf("w1 has %s", got)
	}
}
