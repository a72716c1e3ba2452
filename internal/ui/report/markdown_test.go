package report

import (
	"fmt"
	"strings"
	"testing"

	"trueup/internal/event"
	"trueup/internal/review"
)

func savedChange(address, summary, diff string) event.SavedResult {
	return event.SavedResult{Address: address, Status: event.Changed, Changes: []event.SavedChange{{Summary: summary, Diff: diff}}}
}

func TestMarkdownKeepsTextInCode(t *testing.T) {
	hostile := savedChange("file[\"<b>@team\"]", "run:\n````\n+fake", "+```\n+<img src=x>\r\u202e\n")
	got := SavedMarkdown(review.NewFile(&event.SavedPlan{Host: "`@all\n", Resources: []event.SavedResult{hostile}}))
	want := strings.Join([]string{
		"### trueup plan", "", "- `` `@all\\n ``: 1 to change, 0 ok", "",
		"`````diff", `# change file["<b>@team"]: run:`, "#   ````", "#   +fake", "+```", `+<img src=x>\r\u202e`, "`````", "",
	}, "\n")
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestMarkdownFitsAComment(t *testing.T) {
	for name, c := range map[string]struct {
		hosts, resources int
		diff, want       string
	}{
		"a long diff":    {1, 2, strings.Repeat("+a line of a file\n", 2000), "change file.f0-1"},
		"a long line":    {1, 1, "+" + strings.Repeat("`", 100_000) + "\n", "(cut)"},
		"many resources": {1, 5000, "+a\n", "more entries are left out"},
		"many hosts":     {2000, 2, "+a\n", "and 1990 more: 2 to change"},
	} {
		file := review.NewFile()
		for h := range c.hosts {
			plan := &event.SavedPlan{Host: fmt.Sprint("host", h)}
			for r := range c.resources {
				plan.Resources = append(plan.Resources, savedChange(fmt.Sprintf("file.f%d-%d", h, r), "create", c.diff))
			}
			file.Hosts = append(file.Hosts, plan)
		}
		got := SavedMarkdown(file)
		if len(got) > maxComment || !strings.Contains(got, c.want) || !strings.Contains(got, "shortened to fit") {
			t.Errorf("%s: %d bytes, which end in %q", name, len(got), got[max(len(got)-300, 0):])
		}
	}
}
