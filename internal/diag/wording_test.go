package diag

import (
	"slices"
	"testing"
)

func TestNotAmong(t *testing.T) {
	options := []string{"stopped", "running", "masked"}
	for given, want := range map[string]string{
		"runnnig": `There is no "runnnig". Did you mean "running"?`,
		"MASKED":  `There is no "MASKED". Did you mean "masked"?`,
		"started": `There is no "started". There is: masked, running, stopped.`,
	} {
		if got := NotAmong("There is no", given, slices.Values(options)); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}
