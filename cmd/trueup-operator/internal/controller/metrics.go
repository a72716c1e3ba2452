package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	registry "sigs.k8s.io/controller-runtime/pkg/metrics"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/rollout"
)

// metrics have no label for a node, so their number does not grow with the fleet.
type metrics struct {
	nodes, conditions *prometheus.GaugeVec
	turns             *prometheus.CounterVec
	shown             map[string]bool
}

func newMetrics() *metrics {
	with := promauto.With(registry.Registry)
	return &metrics{
		nodes:      with.NewGaugeVec(prometheus.GaugeOpts{Name: "trueup_nodestate_nodes", Help: "Nodes by their status."}, []string{"nodestate", "status"}),
		conditions: with.NewGaugeVec(prometheus.GaugeOpts{Name: "trueup_nodestate_condition", Help: "1 if a condition is true."}, []string{"nodestate", "condition"}),
		turns:      with.NewCounterVec(prometheus.CounterOpts{Name: "trueup_nodestate_turns_total", Help: "Turns by how they have ended."}, []string{"nodestate", "phase"}),
	}
}

func (m *metrics) show(states []*rollout.State) {
	shown := map[string]bool{}
	for _, s := range states {
		shown[s.Name] = true
		for status, count := range map[string]int{"up_to_date": s.Status.UpToDate, "pending": s.Status.Pending, "failed": s.Status.Failed} {
			m.nodes.WithLabelValues(s.Name, status).Set(float64(count))
		}
		for _, condition := range []string{api.ConditionValid, api.ConditionPlanned, api.ConditionReady, api.ConditionFailed} {
			value := 0.0
			if meta.IsStatusConditionTrue(s.Status.Conditions, condition) {
				value = 1
			}
			m.conditions.WithLabelValues(s.Name, condition).Set(value)
		}
	}
	for name := range m.shown {
		if gone := (prometheus.Labels{"nodestate": name}); !shown[name] {
			m.nodes.DeletePartialMatch(gone)
			m.conditions.DeletePartialMatch(gone)
			m.turns.DeletePartialMatch(gone)
		}
	}
	m.shown = shown
}
