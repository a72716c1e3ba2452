package resource

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/host"
)

// Debts are filed under these words, so they must stay as the first release had them.
func TestThingsKeepTheirWording(t *testing.T) {
	for want, thing := range map[string]Thing{
		"unit nginx.service":              Unit.Named("nginx.service"),
		"reboot":                          Reboot.Named(""),
		"key log.level in /etc/app.json":  Kind("key").Named("log.level").In("/etc/app.json"),
		`archive named "tool" in /opt`:    Archive.Named("tool").In("/opt"),
		`block "# BEGIN x" in /etc/hosts`: Block.Named("# BEGIN x").In("/etc/hosts"),
		"alternative pager":               Alternative.Named("pager"),
		"alternative pager /bin/more":     Alternative.Named("pager").In("/bin/more"),
		"key AAAA of root/etc/keys":       {Kind: AuthorizedKey, Name: "AAAA", User: "root", Path: "/etc/keys"},
	} {
		if got := thing.String(); got != want {
			t.Errorf("%#v is worded %q, not %q", thing, got, want)
		}
	}
}

type sample struct {
	Env    map[string]string `arg:"env"`
	Codes  []int             `arg:"codes"`
	Names  Strings           `arg:"names"`
	Run    *Program          `arg:"run"`
	Health *struct {
		URL     string        `arg:"url" default:"none"`
		Timeout time.Duration `arg:"timeout" default:"1s"`
	} `arg:"health"`
}

func (*sample) Plan(context.Context, *host.Reader) ([]Change, error) { return nil, nil }

func TestPartlyLateValuesKeepWhatIsKnown(t *testing.T) {
	late := cty.UnknownVal(cty.String)
	binding := Define[sample]("sample").New()
	for name, v := range map[string]cty.Value{
		"env":    cty.ObjectVal(map[string]cty.Value{"A": cty.StringVal("a"), "B": late}),
		"codes":  cty.TupleVal([]cty.Value{late, cty.NumberIntVal(2)}),
		"names":  cty.TupleVal([]cty.Value{cty.StringVal("n"), late}),
		"run":    cty.TupleVal([]cty.Value{cty.StringVal("echo"), late}),
		"health": cty.ObjectVal(map[string]cty.Value{"url": late}),
	} {
		if err := binding.Set(name, Argument{Value: v}); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	s := binding.Resource().(*sample)
	const want = "map[A:a B:] [2] [n] true { 1s}"
	if got := fmt.Sprint(s.Env, s.Codes, s.Names, s.Run == nil, *s.Health); got != want {
		t.Errorf("it has %s, not %s", got, want)
	}
	err := binding.Set("codes", Argument{Value: cty.TupleVal([]cty.Value{late, cty.StringVal("two")})})
	if !strings.HasPrefix(fmt.Sprint(err), "item 2: it must be a number") {
		t.Errorf("a wrong item beside a late one gives %v", err)
	}
}
