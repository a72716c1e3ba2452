package push

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trueup/internal/input/inventory"
	"trueup/internal/ui/report"
)

const tiers = `
group "db" { match = ["db1"] }
group "app" {
  match = ["app1", "app2", "app3", "app4"]
  after = ["db"]
  batch = "50%"
}
group "lb" {
  match = ["lb1"]
  after = ["app"]
}
group "cache" { match = ["c1", "c2"] }
group "rack" {
  match = ["c2", "r*"]
  batch = 1
}
`

// rounds follows a schedule in which all running hosts end together, and spells out what happens.
func rounds(r rules, failing []string) string {
	s := newSchedule(r)
	var told []string
	for {
		begin, skips := s.next("")
		for _, skip := range skips {
			told = append(told, fmt.Sprintf("(%s: %s)", r.names[skip.host], skip.why))
		}
		if begin == nil {
			return strings.Join(told, " ")
		}
		var names []string
		for _, i := range begin {
			names = append(names, r.names[i])
			if slices.Contains(failing, r.names[i]) {
				s.finish(i, report.HostFailed)
			} else {
				s.finish(i, report.HostChanged)
			}
		}
		told = append(told, strings.Join(names, "+"))
	}
}

func TestTheOrderOfHosts(t *testing.T) {
	path := filepath.Join(t.TempDir(), inventory.DefaultName)
	if err := os.WriteFile(path, []byte(tiers), 0o600); err != nil {
		t.Fatal(err)
	}
	inv := inventory.NewReader(nil).Inventory(path)
	const halted = "more hosts of the group app, which goes in batches, had failed than --max-failures "
	for _, c := range []struct {
		hosts, batch, maxFailures, failing string
		parallel                           int
		pace                               pace
		want                               string
	}{
		{pace: inOrder, want: "db1+c1+c2 app1+app2 app3+app4 lb1"},
		{pace: inBatches, want: "db1+app1+app2+lb1+c1+c2 app3+app4"},
		{pace: atOnce, failing: "db1 app1", want: "db1+app1+app2+app3+app4+lb1+c1+c2"},
		{pace: inOrder, parallel: 1, want: "db1 app1 app2 app3 app4 lb1 c1 c2"},
		{pace: inOrder, hosts: "lb1 db1", want: "db1 lb1"},
		{pace: inOrder, hosts: "app1 app2", want: "app1+app2"},
		{pace: inOrder, hosts: "r1 c1 c2 r2", want: "r1+c1 c2 r2"},
		{pace: inOrder, hosts: "lb1 app1 db1 c1", batch: "2", want: "db1+c1 app1 lb1"},
		{pace: inOrder, hosts: "app1 app2 c1", batch: "1%", want: "app1 app2 c1"},
		{
			pace: inOrder, hosts: "lb1 app1 db1 c1", failing: "db1", maxFailures: "100%",
			want: "db1+c1 (app1: it comes after db1, which has failed) (lb1: it comes after db1, which has failed)",
		},
		{
			pace: inOrder, hosts: "app1 app2 app3 lb1 c2 r1", failing: "app2",
			want: "app1+app2+c2 (app3: " + halted + "0 allows) (lb1: it comes after app2, which has failed) r1",
		},
		{
			pace: inOrder, hosts: "app1 app2 app3 lb1", failing: "app2", maxFailures: "1",
			want: "app1+app2 app3 (lb1: it comes after app2, which has failed)",
		},
		{
			pace: inBatches, failing: "app1 app2", maxFailures: "25%",
			want: "db1+app1+app2+lb1+c1+c2 (app3: " + halted + "25% allows) (app4: " + halted + "25% allows)",
		},
		{pace: atOnce, hosts: "c1 c2", batch: "1", failing: "c1", want: "c1 (c2: more hosts had failed than --max-failures 0 allows)"},
	} {
		opts := Options{Parallel: cmp.Or(c.parallel, 20)}
		if c.batch != "" {
			_ = opts.Batch.Set(c.batch)
		}
		if c.maxFailures != "" {
			_ = opts.MaxFailures.Set(c.maxFailures)
		}
		hosts, err := inv.Select(strings.Fields(c.hosts), nil)
		if err != nil {
			t.Fatal(err)
		}
		r, err := opts.rulesFor(inv, hosts, c.pace)
		if got := rounds(r, strings.Fields(c.failing)); err != nil || got != c.want {
			t.Errorf("%+v\ngives %s, and the error %v", c, got, err)
		}
	}
}

// randomRules has waits in an order that is not the hosts' own, and batches that overlap.
func randomRules(random *rand.Rand) rules {
	count := 1 + random.IntN(15)
	r := rules{parallel: 1 + random.IntN(8), names: make([]string, count), waits: make([][]int, count)}
	order := random.Perm(count)
	for at, i := range order {
		for _, earlier := range order[:at] {
			if random.IntN(5) == 0 {
				r.waits[i] = append(r.waits[i], earlier)
			}
		}
	}
	for range random.IntN(5) {
		members := random.Perm(count)[:1+random.IntN(count)]
		r.batches = append(r.batches, batchRule{hosts: members, size: 1 + random.IntN(4), allowed: random.IntN(3), halt: "halted"})
	}
	return r
}

// referee follows a schedule from the outside.
type referee struct {
	rules
	running []int
	ends    map[int]report.HostStatus
	// begun counts, for each batch, the hosts since the last time that none of its hosts was running.
	begun map[int]int
}

// verdict says whether a host may begin now, and whether it never may.
func (r *referee) verdict(i int) (may, never bool) {
	may = len(r.running) < r.parallel
	for _, other := range r.waits[i] {
		may = may && r.ends[other].Succeeded()
		never = never || (r.ends[other] != "" && !r.ends[other].Succeeded())
	}
	for b, rule := range r.batches {
		if !slices.Contains(rule.hosts, i) {
			continue
		}
		failed := 0
		for _, other := range rule.hosts {
			if r.ends[other] == report.HostFailed {
				failed++
			}
		}
		may = may && r.begun[b] < rule.size
		never = never || failed > rule.allowed
	}
	return may && !never, never
}

// round checks one decision of the schedule.
func (r *referee) round(begin []int, skips []skip) error {
	for _, skip := range skips {
		if _, never := r.verdict(skip.host); !never || r.ends[skip.host] != "" {
			return fmt.Errorf("%d is skipped without cause", skip.host)
		}
		r.ends[skip.host] = report.HostNotRun
	}
	for _, i := range begin {
		if may, _ := r.verdict(i); !may || r.ends[i] != "" || slices.Contains(r.running, i) {
			return fmt.Errorf("%d begins against the rules", i)
		}
		r.running = append(r.running, i)
		for b, rule := range r.batches {
			if slices.Contains(rule.hosts, i) {
				r.begun[b]++
			}
		}
	}
	for i := range r.names {
		if may, _ := r.verdict(i); may && r.ends[i] == "" && !slices.Contains(r.running, i) {
			return fmt.Errorf("%d waits without cause", i)
		}
	}
	return nil
}

func (r *referee) finish(i int, status report.HostStatus) {
	r.ends[i] = status
	r.running = slices.DeleteFunc(r.running, func(other int) bool { return other == i })
	for b, rule := range r.batches {
		if !slices.ContainsFunc(r.running, func(other int) bool { return slices.Contains(rule.hosts, other) }) {
			r.begun[b] = 0
		}
	}
}

func TestAnyScheduleKeepsItsRulesAndEnds(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := &referee{rules: randomRules(random), ends: map[int]report.HostStatus{}, begun: map[int]int{}}
		s := newSchedule(r.rules)
		for {
			if err := r.round(s.next("")); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if len(r.running) == 0 {
				break
			}
			i := r.running[random.IntN(len(r.running))]
			status := report.HostOK
			if random.IntN(8) == 0 {
				status = report.HostFailed
			}
			s.finish(i, status)
			r.finish(i, status)
		}
		if len(r.ends) != len(r.names) {
			t.Fatalf("seed %d: only %d of %d hosts have ended", seed, len(r.ends), len(r.names))
		}
	}
}

func TestAStopSkipsAllThatHaveNotBegun(t *testing.T) {
	s := newSchedule(rules{names: []string{"a", "b", "c"}, parallel: 1, waits: [][]int{nil, {0}, nil}})
	s.next("")
	if begin, skips := s.next("stopped"); begin != nil || fmt.Sprint(skips) != "[{1 stopped} {2 stopped}]" {
		t.Errorf("%v begin, and %v are skipped", begin, skips)
	}
}
