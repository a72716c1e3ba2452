package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
)

// cluster has the objects, and stands in for the agents.
type cluster struct {
	now     time.Time
	states  []*api.NodeState
	nodes   []*corev1.Node
	reports map[string]*api.NodeReport
	// has is the revision that each node has of each state, and broken those that fail.
	has    map[[2]string]string
	broken map[string]bool
	// applies lists each node and revision that was applied.
	applies []string
}

func newCluster(size int, budgets ...int) *cluster {
	c := &cluster{now: time.Unix(1e9, 0), reports: map[string]*api.NodeReport{}, has: map[[2]string]string{}, broken: map[string]bool{}}
	for range size {
		c.addNode()
	}
	c.now = c.now.Add(time.Hour)
	for i, budget := range budgets {
		s := &api.NodeState{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", i), CreationTimestamp: metav1.NewTime(c.now)}}
		s.Spec.Interval = &metav1.Duration{Duration: time.Minute}
		s.Spec.Rollout = api.Rollout{MaxUnavailable: new(intstr.FromInt(budget)), MaxFailures: new(intstr.FromInt(0)), Drain: api.DrainAlways}
		s.Status.Revision = &api.Revision{ID: "r1"}
		c.states = append(c.states, s)
	}
	return c
}

func (c *cluster) addNode() *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("n%02d", len(c.reports)), CreationTimestamp: metav1.NewTime(c.now)}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	c.nodes = append(c.nodes, node)
	c.reports[node.Name] = &api.NodeReport{}
	return node
}

// decide takes a round, of which isWritten says whether each node's write is made.
func (c *cluster) decide(isWritten func() bool) {
	var (
		states   []*State
		machines []*Machine
	)
	for _, s := range c.states {
		states = append(states, &State{NodeState: s})
	}
	for _, node := range c.nodes {
		machines = append(machines, &Machine{Node: node, Report: c.reports[node.Name], IsDrained: true, IsBack: true})
	}
	c.now = c.now.Add(10 * time.Millisecond)
	Decide(states, machines, c.now)
	for _, m := range machines {
		if isWritten() {
			m.Report.Spec = m.Spec
		}
	}
}

// act has a node's agent take one step.
func (c *cluster) act(node string) {
	r := c.reports[node]
	r.Status.Runs = slices.DeleteFunc(r.Status.Runs, func(run api.Run) bool { return r.Spec.AssignmentOf(run.Subject) == nil })
	if turn := r.Spec.Turn; turn != nil && turn.Cleared {
		c.takeTurn(node, turn, r.Status.RunOf(turn.Subject))
		return
	}
	for _, a := range r.Spec.Assignments {
		if r.Status.RunOf(a.Subject) == nil {
			r.Status.Runs = append(r.Status.Runs, api.Run{Subject: a.Subject})
		}
		run := r.Status.RunOf(a.Subject)
		run.Phase = api.PhasePending
		if c.has[[2]string{node, a.State}] == a.Revision {
			run.Phase = api.PhaseUpToDate
			run.Reached = true
		}
	}
}

func (c *cluster) takeTurn(node string, turn *api.Turn, run *api.Run) {
	switch {
	case run.Turn != turn.ID:
		run.Turn = turn.ID
		run.Phase = api.PhaseApplying
		c.applies = append(c.applies, node+" "+turn.Revision)
	case run.Phase != api.PhaseApplying:
	case c.broken[turn.Revision]:
		run.Phase = api.PhaseFailed
		run.HasFailed = true
	default:
		c.has[[2]string{node, turn.State}] = turn.Revision
		*run = api.Run{Subject: run.Subject, Turn: run.Turn, Phase: api.PhaseUpToDate, Reached: true, Applied: true}
	}
}

// settle runs for long enough, and returns what was applied meanwhile.
func (c *cluster) settle() []string {
	c.applies = nil
	for range 100 {
		c.decide(func() bool { return true })
		for _, node := range c.nodes {
			c.act(node.Name)
		}
	}
	return c.applies
}

func (c *cluster) expect(t *testing.T, what string, want ...string) {
	t.Helper()
	if got := c.settle(); !slices.Equal(got, want) {
		t.Errorf("%s: applied %q, not %q", what, got, want)
	}
}

func TestTheBudgetHoldsAcrossStatesWhateverIsLost(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := newCluster(12, 3, 5)
		c.nodes[11].Status.Conditions = nil
		most := 0
		for range 1500 {
			c.decide(func() bool { return random.IntN(4) > 0 })
			c.act(c.nodes[random.IntN(11)].Name)
			turns := map[string]int{}
			for _, r := range c.reports {
				if r.Spec.Turn != nil {
					turns[r.Spec.Turn.State]++
				}
			}
			most = max(most, turns["s0"]+turns["s1"])
			if len(c.has) == 0 && max(turns["s0"], turns["s1"]) > 1 {
				t.Fatalf("seed %d: %v go before the first has succeeded", seed, turns)
			}
		}
		if most != 2 || len(c.has) != 22 {
			t.Fatalf("seed %d: %d were in a turn beside the node that is not Ready, and %d of 22 runs were made", seed, most, len(c.has))
		}
	}
}

func TestAFailureStopsTheRolloutButNeitherRepairsNorNewNodes(t *testing.T) {
	c := newCluster(3, 3)
	s := c.states[0]
	c.expect(t, "the first revision", "n00 r1", "n01 r1", "n02 r1")
	c.broken["r2"] = true
	s.Status.Revision = &api.Revision{ID: "r2"}
	c.expect(t, "a broken revision", "n00 r2")
	if s.Status.Failed != 1 || s.Status.Pending != 2 || s.Status.Complete.ID != "r1" {
		t.Errorf("the status is %+v", s.Status)
	}
	c.nodes = c.nodes[1:]
	c.expect(t, "after the node has gone")
	delete(c.has, [2]string{"n02", "s0"})
	c.expect(t, "drift", "n02 r1")
	c.addNode()
	c.expect(t, "a new node", "n03 r1")
	s.Status.Revision = &api.Revision{ID: "r3"}
	c.expect(t, "the next revision", "n01 r3", "n02 r3", "n03 r3")
}

func TestOnlyANewNodeSkipsTheQueue(t *testing.T) {
	c := newCluster(2, 1)
	c.settle()
	c.nodes[0].Status.Conditions = nil
	c.addNode().CreationTimestamp = metav1.NewTime(c.now.Add(-time.Hour))
	c.addNode()
	c.expect(t, "with no room", "n03 r1")
}

func TestWhatHoldsARollout(t *testing.T) {
	for name, hold := range map[string]func(*api.NodeState){
		"plan":                        func(s *api.NodeState) { s.Spec.Mode = api.ModePlan },
		"suspend":                     func(s *api.NodeState) { s.Spec.Suspend = true },
		"a spec that is not resolved": func(s *api.NodeState) { s.Generation++ },
	} {
		c := newCluster(2, 2)
		hold(c.states[0])
		c.expect(t, name)
	}
}

func TestANodeWithNothingToChangeTakesNoTurn(t *testing.T) {
	c := newCluster(2, 1)
	c.has[[2]string{"n00", "s0"}] = "r1"
	c.expect(t, "one that has it", "n01 r1")
}

func TestTheFirstNodeHoldsTheOthersWhateverBecomesOfIt(t *testing.T) {
	for name, befall := range map[string]func(*cluster){
		"it is no longer selected, and fails": func(c *cluster) {
			c.nodes[0].Labels = map[string]string{"out": ""}
			c.broken["r1"] = true
		},
		"it is no longer Ready": func(c *cluster) { c.nodes[0].Status.Conditions = nil },
	} {
		c := newCluster(3, 3)
		c.states[0].Spec.NodeSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "out", Operator: metav1.LabelSelectorOpDoesNotExist}}
		for c.applies == nil {
			c.decide(func() bool { return true })
			c.act("n00")
		}
		befall(c)
		c.expect(t, name)
	}
}
