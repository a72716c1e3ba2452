package job

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"trueup/engine"
	"trueup/internal/event"
	"trueup/internal/input/inventory"
	"trueup/internal/lang"
	"trueup/internal/statedir"
)

func entries(pairs ...string) (all []lang.Entry) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, lang.Entry{Name: pair[0], Value: cty.StringVal(pair[1])})
	}
	return all
}

func TestOnlyWhatAllHostsShareIsKnown(t *testing.T) {
	shared := common([]*checkedHost{
		{Host: inventory.Host{Exports: cty.EmptyObjectVal}, inputs: engine.Inputs{Inventory: entries("same", "a", "differs", "a", "partial", "a")}},
		{Host: inventory.Host{Exports: cty.EmptyObjectVal}, inputs: engine.Inputs{Inventory: entries("differs", "b", "same", "a")}},
	})
	known := map[string]bool{}
	for _, entry := range shared.Inventory {
		known[entry.Name] = entry.Value.IsKnown()
	}
	if want := (map[string]bool{"same": true, "differs": false, "partial": false}); !maps.Equal(known, want) {
		t.Errorf("these are known: %v", known)
	}
}

func TestWithoutLeavesNoTraceOfASecret(t *testing.T) {
	parcel := Parcel{Inputs: engine.Inputs{
		Inventory: entries("token", "hunter2", "port", "80"),
		Values:    entries("token", "hunter2"),
		Environ:   []string{"TRUEUP_VAR_token=hunter2"},
		Pairs:     []string{"token=hunter2", "token_file=kept"},
	}}
	stored, err := json.Marshal(parcel.Without([]string{"token"}))
	if text := string(stored); err != nil || strings.Contains(text, "hunter2") || !strings.Contains(text, "token_file=kept") || !strings.Contains(text, `"port"`) {
		t.Errorf("it is stored as %s, %v", stored, err)
	}
}

// The metrics and the pause follow a state directory that the states name.
func TestRunReturnsItsReportAndWritesMetrics(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(statedir.Variable, "")
	states := "trueup {\n  state_dir = \"state\"\n}\nfile \"made\" {}\n"
	_, err := statedir.Dir(filepath.Join(dir, "state")).SetPause(&event.Pause{Reason: "held"})
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "main.hcl"), []byte(states), 0o644)); err != nil {
		t.Fatal(err)
	}
	settings := engine.Settings{Plan: true, MetricsFile: filepath.Join(dir, "metrics")}
	report := Run(t.Context(), Spec{Path: dir}, settings, engine.Hooks{Events: func(e event.Event) {
		if e.Type == event.RunFinished {
			t.Error("the report was sent, and not left to the caller")
		}
	}})
	metrics, _ := os.ReadFile(settings.MetricsFile)
	for _, want := range []string{`trueup_paused{command="plan"} 1`, `status="changed"} 1`, `trueup_run_success{command="plan"} 1`} {
		if !strings.Contains(string(metrics), want) {
			t.Errorf("the metrics of %+v lack %s:\n%s", report, want, metrics)
		}
	}
}
