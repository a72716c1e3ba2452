package report

import (
	"strings"
	"testing"
	"time"
)

func TestEachDistinctOutputIsShownOnce(t *testing.T) {
	answers := NewAnswers("exec", []string{"a", "b", "c", "d", "e", "f"})
	answers.Add("a", Answer{Status: HostOK, CommandOutput: &CommandOutput{ExitCode: new(0), Stdout: "up"}})
	answers.Add("c", Answer{Status: HostOK, CommandOutput: &CommandOutput{ExitCode: new(0), Stdout: "up"}})
	answers.Add("b", Answer{Status: HostFailed, CommandOutput: &CommandOutput{ExitCode: new(2), Stdout: "up"}})
	answers.Add("d", Answer{Status: HostOK, CommandOutput: &CommandOutput{ExitCode: new(0)}})
	answers.Add("e", Answer{Status: HostOK, CommandOutput: &CommandOutput{ExitCode: new(0), Stderr: "\x1b]0;x\a\x9b\u009bé\n", StderrCut: true}})
	answers.Add("f", Answer{Status: HostUnreachable, Error: "no route\nclosed", CommandOutput: &CommandOutput{}})
	answers.Conclude(time.Second)
	var out strings.Builder
	if err := answers.WriteOutput(&out); err != nil || answers.Success {
		t.Fatalf("success is %t, with the error %v", answers.Success, err)
	}
	same(t, out.String(), `a, c:
  up

b:
  up
  Failed: exit code 2

d:
  (no output)

e:
  stderr: (cut: the earlier output is left out)
  stderr: \x1b]0;x\x07\x9b\x9bé

f:
  Unreachable: no route
    closed

Hosts: 1 failed, 1 unreachable, 4 ok (1s)
`)
}

func TestEveryHostHasARow(t *testing.T) {
	answers := NewAnswers("facts", []string{"web1", "db", "empty"})
	answers.Add("web1", Answer{Status: HostOK, Facts: []byte("a\tb\n\x1b")})
	answers.Add("db", Answer{Status: HostUnreachable, Error: "a long reason\nof two lines"})
	answers.Add("empty", Answer{Status: HostOK})
	rows := func(a Answer) [][]string {
		if a.Facts == nil {
			return nil
		}
		return [][]string{{"os.id", string(a.Facts)}, {"cpus", "2"}}
	}
	var out strings.Builder
	if err := answers.WriteTable(&out, Table{Columns: []string{"FACT", "VALUE"}, Rows: rows}); err != nil {
		t.Fatal(err)
	}
	same(t, out.String(), `HOST   STATUS       FACT   VALUE
web1   ok           os.id  a b; \x1b
web1   ok           cpus   2
db     unreachable  a long reason; of two lines
empty  ok           -
`)
}
