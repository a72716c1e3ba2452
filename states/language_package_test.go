package states

import (
	"testing"

	"trueup/internal/clients/langpkg"
)

func TestSummarizeWant(t *testing.T) {
	named := langpkg.Want{Name: "a", Version: "==2"}
	for _, c := range []struct {
		want    langpkg.Want
		status  langpkg.Status
		summary string
	}{
		{named, langpkg.Status{}, "install a 2"},
		{named, langpkg.Status{Ignored: true}, ""},
		{named, langpkg.Status{Installed: "2", Matches: true}, ""},
		{named, langpkg.Status{Installed: "1"}, "install a 2 (was 1)"},
		{named, langpkg.Status{Installed: "2", Matches: true, Faults: []string{"b is missing"}}, "repair a 2 (b is missing)"},
		{langpkg.Want{Name: "a"}, langpkg.Status{Installed: "1", Matches: true, Unreachable: "it is down"}, "upgrade a"},
		{langpkg.Want{Name: "a", From: "https://a.test/a?key=b"}, langpkg.Status{}, "install a from https://a.test/a"},
		{langpkg.Want{Name: "a", Absent: true}, langpkg.Status{}, ""},
		{langpkg.Want{Name: "a", Absent: true}, langpkg.Status{Installed: "1", Unwanted: []string{"a 1"}}, "remove a 1"},
		{langpkg.Want{List: "/r.txt"}, langpkg.Status{Matches: true}, ""},
	} {
		if got := summarizeWant(c.want, c.status); got != c.summary {
			t.Errorf("%v with %+v gives %q, want %q", c.want, c.status, got, c.summary)
		}
	}
}
