package review

import (
	"strings"
	"testing"

	"trueup/internal/event"
)

func samplePlan() *event.SavedPlan {
	return &event.SavedPlan{
		Resources: []event.SavedResult{
			{
				Address: "file.a", Status: event.Changed, Inputs: map[string]event.Digest{"content": "1", "token": event.Unbound},
				Changes: []event.SavedChange{{Summary: "create", Unshown: event.Unshown{Paths: "2", Content: "3"}}},
			},
			{Address: "command.b", Status: event.Changed, Changes: []event.SavedChange{{Summary: "run"}}},
			{Address: "file.late", Status: event.Deferred, Inputs: map[string]event.Digest{"content": event.Unknown, "mode": "4"}},
		},
		Owed: []event.Owed{{Address: "service.s", Causes: []string{"file.a", "file.late"}}},
	}
}

func TestCompare(t *testing.T) {
	type plan = *event.SavedPlan
	for name, c := range map[string]struct {
		alter func(plan)
		want  string
	}{
		"the same":                {func(plan) {}, ""},
		"an unbound value":        {func(p plan) { p.Resources[0].Inputs["token"] = "9" }, ""},
		"an unbound value gone":   {func(p plan) { delete(p.Resources[0].Inputs, "token") }, "file.a: it differs in token"},
		"an argument more":        {func(p plan) { p.Resources[0].Inputs["owner"] = "9" }, "file.a: it differs in owner"},
		"hidden content":          {func(p plan) { p.Resources[0].Changes[0].Content = "9" }, "file.a: content that the diff does not show"},
		"other paths":             {func(p plan) { p.Resources[0].Changes[0].Paths = "9" }, "file.a: the paths or modes"},
		"another summary":         {func(p plan) { p.Resources[1].Changes[0].Summary = "walk" }, "command.b: its changes differ\n  planned: run\n  now: walk"},
		"a change less":           {func(p plan) { p.Resources = p.Resources[1:] }, "file.a: it is planned, and would not change now"},
		"a change in doubt":       {func(p plan) { p.Resources[1].Status = event.Deferred }, "command.b: it is planned, and is deferred now"},
		"a deferred one more":     {func(p plan) { p.Resources[2].Address = "file.new" }, "file.new: it is not in the plan, and may change"},
		"another order":           {func(p plan) { p.Resources = append(p.Resources[1:], p.Resources[0]) }, "command.b: it is planned after file.a"},
		"deferred, and now not":   {func(p plan) { p.Resources = p.Resources[:2] }, ""},
		"deferred, and now known": {func(p plan) { p.Resources[2].Inputs["content"] = "9" }, ""},
		"deferred, another mode":  {func(p plan) { p.Resources[2].Inputs["mode"] = "9" }, "file.late: it differs in mode"},
		"owed for a deferred one": {func(p plan) { p.Owed[0].Causes = []string{"file.a"} }, ""},
		"no longer owed":          {func(p plan) { p.Owed = nil }, "service.s: a refresh for file.a stays owed in the plan"},
	} {
		now := samplePlan()
		c.alter(now)
		got := strings.Join(Compare(samplePlan(), now), "\n")
		if !strings.HasPrefix(got, c.want) || (c.want == "" && got != "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestContrastShowsWhereLongDiffsPart(t *testing.T) {
	ending := func(last string) []event.SavedChange {
		return []event.SavedChange{{Summary: "create", Diff: strings.Repeat("+same\n", 500) + last}}
	}
	got := Contrast(ending("+one\n"), ending("+two\n"))
	if !strings.Contains(got, "+one") || !strings.Contains(got, "+two") || strings.Count(got, "\n") > maxListed {
		t.Errorf("got %s", got)
	}
}

func TestWithoutSizes(t *testing.T) {
	for diff, want := range map[string]string{
		"@@ -1 +1 @@\n-(binary: 1)\n+b\n":          "@@ -1 +1 @@\n-(binary: 1)\n+b\n",
		"(binary: 16 bytes become 32)\n":           "(binary)\n",
		"(too large to show: 1 bytes become 99)\n": "(too large to show)\n",
		"@@ -0,0 +1,27 @@\n+(sensitive)\n":         "@@\n+(sensitive)\n",
		"@@ -1,9 +1,7 @@\n+a\n(5 more lines)\n(not everyone may read this file; lines hidden: 2 removed)\n": "@@\n+a\n(more lines)\n(not everyone may read this file; some lines are hidden)\n",
	} {
		if got := WithoutSizes(diff); got != want {
			t.Errorf("%q becomes %q, want %q", diff, got, want)
		}
	}
}

func TestDigestsDependOnKeySaltAndBoundaries(t *testing.T) {
	key := NewKey()
	seen := map[event.Digest]bool{}
	for _, digest := range []event.Digest{
		Hasher{Key: key, Salt: "s"}.Of("ab", "c"), Hasher{Key: key, Salt: "s"}.Of("a", "bc"), Hasher{Key: key, Salt: "t"}.Of("ab", "c"),
		Hasher{Salt: "s"}.Of("ab", "c"), Hasher{Key: key.For("a"), Salt: "s"}.Of("ab", "c"), Hasher{Key: key.For("b"), Salt: "s"}.Of("ab", "c"),
	} {
		if seen[digest] {
			t.Errorf("%s comes twice", digest)
		}
		seen[digest] = true
	}
}
