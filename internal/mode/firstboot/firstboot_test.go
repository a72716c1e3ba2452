package firstboot

import (
	"fmt"
	"slices"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/lang"
)

func TestHoldableSparesWhatTheBootNeeds(t *testing.T) {
	got := Holdable([]string{"nginx.service", "systemd-networkd.service", "app.socket", "srv.mount", "NetworkManager.service", "nginx.service"})
	if !slices.Equal(got, []string{"app.socket", "nginx.service"}) {
		t.Errorf("these are held: %v", got)
	}
}

func TestAGivenValueTakesThePlaceOfAWithheldOne(t *testing.T) {
	var kept Kept
	kept.Inputs.Withheld = []string{"token", "other"}
	kept.Inputs.Pairs = []string{"port=80", "ports=[1]"}
	kept.give(lang.Entry{Name: "token", Value: cty.StringVal("t")})
	kept.give(lang.Entry{Name: "port", Value: cty.StringVal("81")})
	in := kept.Inputs
	if got := fmt.Sprint(in.Withheld, in.Secret, in.Pairs, len(in.Values)); got != "[other] [token] [ports=[1]] 2" {
		t.Errorf("the inputs are %s", got)
	}
}
