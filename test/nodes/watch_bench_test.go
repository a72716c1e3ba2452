//go:build nodes

package nodes

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"trueup/test/internal/lab"
	"trueup/test/internal/script"
)

// watchedStates are 2,000 resources: a package, a service, and 1,998 files in 100 directories.
func watchedStates() string {
	var text strings.Builder
	text.WriteString("package \"sudo\" {}\nservice \"systemd-tmpfiles-clean.timer\" {}\n")
	for i := range watchedFiles {
		fmt.Fprintf(&text, "file \"/srv/d%d/f%d\" {\n  content = \"setting = %d\\n\"\n  makedirs = true\n}\n", i/20, i, i)
	}
	return text.String()
}

const watchedFiles = 1998

// watchedNode is a node on which a benchmark edits files.
type watchedNode struct {
	*lab.Node
	b *testing.B
}

func bootWatched(b *testing.B) watchedNode {
	b.Helper()
	own := ownKit(b, nil)
	check(b, script.BuildProgram("trueup/test/internal/drifter", filepath.Join(own, "bin", "drifter")))
	writeAll(b, own, map[string]string{"states/main.hcl": watchedStates()})
	return watchedNode{Node: lab.Boot(b, images()["debian"], own+":/lab"), b: b}
}

func (n watchedNode) ask(lines string) string {
	n.b.Helper()
	out, err := n.Command("sh", "-ec", "PATH=/lab/bin:$PATH\n"+lines).CombinedOutput()
	if err != nil {
		n.b.Fatalf("%s: %v\n%s", lines, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (n watchedNode) number(lines string) int {
	n.b.Helper()
	number, err := strconv.Atoi(n.ask(lines))
	check(n.b, err)
	return number
}

func (n watchedNode) startWatch(args string) {
	n.b.Helper()
	n.ask(`systemd-run --quiet --unit watch -p StandardOutput=append:/tmp/watch.log /lab/bin/trueup watch --timeout 1h --metrics-file /tmp/watch.prom ` + args + `
timeout 600 sh -c 'until grep -qs ^watching /tmp/watch.log; do sleep 0.1; done'`)
}

// drift returns the time that each edit has lasted.
func (n watchedNode) drift(args string) (times []time.Duration) {
	n.b.Helper()
	for field := range strings.FieldsSeq(n.ask("drifter " + args)) {
		took, err := time.ParseDuration(field)
		check(n.b, err)
		times = append(times, took)
	}
	return times
}

// idleMegabytes waits for the watch to give back what its runs have taken.
func (n watchedNode) idleMegabytes() float64 {
	n.b.Helper()
	return float64(n.number(`sleep 5; awk '/^VmRSS/ { print $2 }' /proc/$(systemctl show -P MainPID watch)/status`)) / 1000
}

// someFiles returns paths of the files, from one to another, starting again after the last.
func someFiles(from, to int) string {
	var paths []string
	for i := from; i < to; i++ {
		paths = append(paths, fmt.Sprintf("/srv/d%d/f%d", i%watchedFiles/20, i%watchedFiles))
	}
	return strings.Join(paths, " ")
}

// BenchmarkWatchRepair times repairs by trueup watch, and by a path unit that starts trueup apply.
func BenchmarkWatchRepair(b *testing.B) {
	const edits, slowEdits = 101, 11
	n := bootWatched(b)
	n.ask("trueup apply /lab/states; sync")
	n.ask(`properties=; for path in ` + someFiles(0, slowEdits) + `; do properties="$properties --path-property PathChanged=$path"; done
systemd-run --quiet --unit again $properties -p StartLimitIntervalSec=0 /lab/bin/trueup apply /lab/states`)
	byPathUnit := median(n.drift("-pause 3s " + someFiles(0, slowEdits)))
	n.ask("systemctl stop again.path; sleep 2")

	n.startWatch("/lab/states")
	times := n.drift("-pause 100ms " + someFiles(0, edits))
	byWatch := median(times)
	fmt.Printf("watch: median %v, slowest %v; path unit: median %v, %.1f times as long; load %s\n",
		byWatch.Round(100*time.Microsecond), slices.Max(times).Round(100*time.Microsecond), byPathUnit.Round(time.Millisecond),
		float64(byPathUnit)/float64(byWatch), n.ask("cut -d ' ' -f 1 /proc/loadavg"))
	if byWatch > 50*time.Millisecond || byPathUnit < 5*byWatch {
		b.Error("a repair is too slow")
	}
}

// BenchmarkWatchIdle measures the idle watch, before and after 10,000 repairs. No file has more than
// five of them in a row, after which it would count as a fight.
func BenchmarkWatchIdle(b *testing.B) {
	const repairs, batch = 10_000, 1000
	n := bootWatched(b)
	n.startWatch("/lab/states")
	atFirst := n.idleMegabytes()
	const ticks = `awk '{ print $14 + $15 }' /proc/$(systemctl show -P MainPID watch)/stat`
	idleTicks := n.number("from=$(" + ticks + "); sleep 60; echo $(($(" + ticks + ") - from))")
	n.drift(someFiles(0, batch))
	afterBatch := n.idleMegabytes()
	for from := batch; from < repairs; from += batch {
		n.drift(someFiles(from, from+batch))
	}
	atLast := n.idleMegabytes()
	fmt.Printf("idle: %d ms of CPU in a minute; %.1f MB, %.1f after %d repairs, %.1f after %d\n", 10*idleTicks, atFirst, afterBatch, batch, atLast, repairs)
	if idleTicks > 5 || max(atFirst, atLast) > 60 || atLast > 1.1*afterBatch {
		b.Error("the idle watch takes too much")
	}
	counted := n.number(`sed -n 's/^trueup_watch_repairs_total{result="repaired"} //p' /tmp/watch.prom`)
	if applies := n.number("trueup history | grep -c ' apply /lab/states' || true"); counted != repairs || applies != 1 {
		b.Errorf("the metrics have %d repairs, and the history %d applies", counted, applies)
	}
}

// BenchmarkWatchNginx times how long an edit of nginx's config in examples/three-tier lasts, until nginx has new workers.
func BenchmarkWatchNginx(b *testing.B) {
	n := bootWatched(b)
	n.startWatch("--var password=secret --inventory /lab/examples/three-tier/inventories/one-host.hcl --host localhost /lab/examples/three-tier")
	times := n.drift("-pause 2s -new-child-of $(systemctl show -P MainPID nginx)" + strings.Repeat(" /etc/nginx/conf.d/shop.conf", 5))
	fmt.Printf("nginx: median %v, slowest %v\n", median(times).Round(time.Millisecond), slices.Max(times).Round(time.Millisecond))
	if slices.Max(times) > time.Second {
		b.Error("it takes more than a second")
	}
}
