// Package programs is a scripted stand-in for a machine's programs. With it a test can say what
// each command prints, and see which commands ran, without starting a process:
//
//	fake := programs.New(t, programs.Answer{To: "apt-cache policy", Stdout: policy})
//	reader := host.Machine{Programs: fake}.NewReader()
package programs

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"trueup/internal/host"
)

// Answer is how a program responds to the commands that match it.
type Answer struct {
	// To is the program's name, and then arguments that the command must have in that order. The
	// command may have others between them. A script counts as its words.
	To             string
	Stdout, Stderr string
	Code           int
	// Once makes the answer serve one command only, so that a later answer serves the next.
	Once bool
	// Effect, if set, is called as the command runs, to make the change that the program would make.
	Effect func()
}

// Fake implements host.Programs. It is safe for concurrent use.
type Fake struct {
	t testing.TB

	mu        sync.Mutex
	answers   []Answer
	installed map[string]bool
	ran       []host.Command
}

// New returns a Fake that gives each command the first answer that matches it. A command that
// matches none fails the test. A program counts as installed if an answer names it.
func New(t testing.TB, answers ...Answer) *Fake {
	f := &Fake{t: t, installed: map[string]bool{}}
	f.Prefer(answers...)
	return f
}

// Prefer adds answers that are tried before those that the Fake already has.
func (f *Fake) Prefer(answers ...Answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answers = slices.Concat(answers, f.answers)
	for _, answer := range answers {
		program, _, _ := strings.Cut(answer.To, " ")
		f.installed[program] = true
	}
}

// Run implements host.Programs.
func (f *Fake) Run(_ context.Context, c host.Command) (host.Outcome, error) {
	answer, found := f.take(c)
	if !found {
		err := fmt.Errorf("the test has no answer to: %s", line(c))
		f.t.Error(err)
		return host.Outcome{}, err
	}
	if answer.Effect != nil {
		answer.Effect()
	}
	return host.Outcome{Code: answer.Code, Stdout: answer.Stdout, Stderr: answer.Stderr}, nil
}

// take records a command and returns its answer.
func (f *Fake) take(c host.Command) (answer Answer, found bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ran = append(f.ran, c)
	i := slices.IndexFunc(f.answers, func(a Answer) bool { return matches(a.To, c) })
	if i < 0 {
		return Answer{}, false
	}
	answer = f.answers[i]
	if answer.Once {
		f.answers = slices.Delete(f.answers, i, i+1)
	}
	return answer, true
}

// Which implements host.Programs.
func (f *Fake) Which(program string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case strings.Contains(program, "/"):
		return program
	case f.installed[program]:
		return "/usr/bin/" + program
	}
	return ""
}

// Commands returns the commands that have run, in order.
func (f *Fake) Commands() []host.Command {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.ran)
}

// Ran returns the commands that have run, in order, each as its arguments joined by spaces.
func (f *Fake) Ran() []string {
	var lines []string
	for _, c := range f.Commands() {
		lines = append(lines, line(c))
	}
	return lines
}

func line(c host.Command) string {
	if len(c.Argv) == 0 {
		return c.Script
	}
	return strings.Join(c.Argv, " ")
}

func matches(pattern string, c host.Command) bool {
	wanted := strings.Fields(pattern)
	words := strings.Fields(line(c))
	if len(wanted) == 0 || len(words) == 0 || filepath.Base(words[0]) != filepath.Base(wanted[0]) {
		return false
	}
	wanted = wanted[1:]
	for _, word := range words[1:] {
		if len(wanted) > 0 && word == wanted[0] {
			wanted = wanted[1:]
		}
	}
	return len(wanted) == 0
}
