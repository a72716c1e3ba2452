// Command drifter edits files, one at a time, and prints how long each takes to come back.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	pollInterval = 250 * time.Microsecond
	patience     = time.Minute
)

func main() {
	pause := flag.Duration("pause", 0, "wait this long before each edit")
	parent := flag.Int("new-child-of", 0, "also wait until this process has a new child, as nginx has after a reload")
	flag.Parse()
	for _, path := range flag.Args() {
		time.Sleep(*pause)
		took, err := drift(path, *parent)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%dns\n", took.Nanoseconds())
	}
}

func drift(path string, parent int) (time.Duration, error) {
	declared, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	old := childrenOf(parent)
	isNew := func(child string) bool { return !slices.Contains(old, child) }
	began := time.Now()
	if err := os.WriteFile(path, fmt.Appendf(nil, "%s# edited at %d\n", declared, began.UnixNano()), 0o644); err != nil {
		return 0, err
	}
	for ; time.Since(began) < patience; time.Sleep(pollInterval) {
		now, _ := os.ReadFile(path) // it may be missing for a moment
		if bytes.Equal(now, declared) && (parent == 0 || slices.ContainsFunc(childrenOf(parent), isNew)) {
			return time.Since(began), nil
		}
	}
	return 0, fmt.Errorf("%s is not back after %s", path, patience)
}

func childrenOf(pid int) []string {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", pid)) // there is no process 0
	return strings.Fields(string(children))
}
