package saltcall

import (
	"fmt"
	"strings"
	"testing"
)

func TestOptionsOfStateApply(t *testing.T) {
	for words, want := range map[string]string{
		"web,db test=True":      "[web db] [] true",
		"test=0 exclude=a,b":    "[] [a b] false",
		"mods=web test=yes":     "[web] [] true",
		"test=Ture":             "test must be True or False",
		"web db":                "state.apply has too many arguments",
		"pillar=text":           "pillar must be a mapping",
		"state_verbose=False x": "state.apply takes no state_verbose",
	} {
		c := Call{Function: "state.apply"}
		err := c.takeOptions(arguments(strings.Fields(words)))
		got := fmt.Sprint(c.Tree.SLS, c.Tree.Exclude, c.test)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, not %s", words, got, want)
		}
	}
}
