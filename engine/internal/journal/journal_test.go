package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/internal/statedir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Journal {
	t.Helper()
	j, err := Open(t.Context(), statedir.Dir(dir), host.NewReader(), "test")
	must(t, err)
	return j
}

// A run can die after any byte of its journal. Whatever was written whole must count, and the next
// run must be able to add to it.
func TestOpensWhereverItWasCut(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir)
	_, err := j.Begin(Intent{Debts: []Debt{{Key: "unit a", Cause: "file.a"}}})
	must(t, err)
	owing, err := os.Stat(j.dir.Path(statedir.Journal))
	must(t, err)
	owedFrom := int(owing.Size())
	must(t, j.End(1))
	full, err := os.ReadFile(filepath.Join(dir, string(statedir.Journal)))
	must(t, err)
	must(t, j.Close())

	for cut := range len(full) + 1 {
		must(t, os.WriteFile(filepath.Join(dir, string(statedir.Journal)), full[:cut], 0o600))
		j := open(t, dir)
		if debts := j.Debts("unit a"); len(debts) == 1 != (cut >= owedFrom) || (len(debts) == 1 && debts[0].Done == nil) {
			t.Fatalf("cut at %d of %d: the debts are %+v", cut, len(full), debts)
		}
		_, err := j.Begin(Intent{Debts: []Debt{{Key: "unit b"}}})
		must(t, err)
		must(t, j.lock.Close()) // as a kill would
		peeked, err := Peek(statedir.Dir(dir), host.NewReader())
		must(t, err)
		if len(peeked.Debts("unit b")) != 1 {
			t.Fatalf("cut at %d: a later entry was lost", cut)
		}
	}
}

// testdata/v1 is a state directory in format 1, which every later release must read.
func TestReadsFormat1(t *testing.T) {
	j, err := Peek("testdata/v1", host.NewReader())
	must(t, err)
	debts := j.Debts("unit app.service")
	if len(debts) != 1 || debts[0].Watcher != "service.app" || debts[0].Via != "watch" || debts[0].Done.Uptime != 5000 {
		t.Fatalf("the debts are %+v", debts)
	}
	want := Snapshot{Path: "/etc/app.conf", Kind: host.File, Mode: 0o640, GID: 4, Digest: "healthy"}
	if got := j.LastHealthy("unit app.service", debts); !reflect.DeepEqual(got, []Snapshot{want}) {
		t.Errorf("the files to roll back to are %+v", got)
	}
	if !j.HoldsSecret("/etc/app.key") || !j.state.temporary["/etc/.trueup-X"] || j.state.inPlace["/etc/hosts"].Digest != "hosts" || len(j.Keys()) != 1 {
		t.Errorf("the state is %+v", j.state)
	}
}

func TestOldRunsGoWithTheirBackups(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(t.TempDir(), "file")
	var owed Snapshot
	for run := range keptRuns + 5 {
		must(t, os.WriteFile(file, fmt.Append(nil, run), 0o600))
		j := open(t, dir)
		before, err := j.Keep("file.f", []Target{{Path: file}})
		must(t, err)
		if run == 0 {
			owed = before[0]
			_, err := j.Begin(Intent{Debts: []Debt{{Key: "unit a", Before: before}}})
			must(t, err)
		}
		must(t, j.Finish("/states", event.Report{Success: true, Summary: event.Summary{Changed: 1}}))
		must(t, j.Close())

		j = open(t, dir) // and a quiet run, which must not count against the others
		must(t, j.Finish("/states", event.Report{Success: true}))
		must(t, j.Close())
	}
	runs, _ := os.ReadDir(filepath.Join(dir, "runs"))
	backups, _ := os.ReadDir(filepath.Join(dir, "backups/v1"))
	if len(runs) != 2*keptRuns || len(backups) != keptRuns+1 {
		t.Errorf("%d records and %d backups are left", len(runs), len(backups))
	}
	if _, err := os.Stat(filepath.Join(dir, "backups/v1", owed.Digest)); err != nil {
		t.Errorf("the backup that a rollback needs is gone: %v", err)
	}
}

func TestLargeBackupsPushOutOldRuns(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	path := filepath.Join(t.TempDir(), "file")
	var backups []string
	for i := range 3 {
		j, err := Open(t.Context(), statedir.Dir(dir), host.NewReader(), "test")
		if err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(path, []byte{byte(i)}, 0o600); err != nil {
			t.Fatal(err)
		}
		before, err := j.Keep("file.f", []Target{{Path: path}})
		if err != nil {
			t.Fatal(err)
		}
		backups = append(backups, j.backupPath(before[0].Digest))
		// It is made large without taking any room.
		if err := errors.Join(os.Truncate(backups[i], keptBytes/2), j.Finish("states", *event.NewReport("apply")), j.Close()); err != nil {
			t.Fatal(err)
		}
	}
	left, _ := filepath.Glob(filepath.Join(dir, "backups/v1", "*"))
	records, _ := filepath.Glob(filepath.Join(dir, "runs", "*"))
	if len(records) != 2 || len(left) != 2 || slices.Contains(left, backups[0]) {
		t.Errorf("of %v, %v are left, with the records %v", backups, left, records)
	}
}

func TestMigratesTheWatchersOfFormat1(t *testing.T) {
	j, err := Peek("testdata/v1", host.NewReader())
	must(t, err)
	if thing := j.Debts("unit app.service")[0].Thing; thing == nil || *thing != resource.Unit.Named("app.service") {
		t.Errorf("the debt's thing is %v", thing)
	}
	runs, err := j.Runs()
	must(t, err)
	watchers := runs[0].Steps[0].Watchers
	service := watchers[0].Standalone
	if service == nil || service.Type != "service" || service.Label != "app.service" || service.Args["reload"].False() || watchers[0].Block != "" {
		t.Errorf("the service is %+v", watchers[0])
	}
	if command := watchers[1]; command.Standalone != nil || command.Thing != nil {
		t.Errorf("the command is %+v", command)
	}
}
