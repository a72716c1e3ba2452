// Package python runs a Salt tree's own Python in the machine's python3. The two sides call each other
// over a pair of pipes, with a line of JSON for each call and each answer.
package python

import (
	"bufio"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"trueup/internal/compat/jinja"
)

// The program is one module for each file.
//
//go:embed *.py
var program embed.FS

// bootstrap takes those modules from the first line that it is sent. The working directory is no place to import from.
const bootstrap = `
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, os, types
calls = os.fdopen(3, encoding="utf-8")
sources = json.loads(calls.readline())
for name in "wire", "names", "imports", "tree":
    module = sys.modules["trueup_" + name] = types.ModuleType("trueup_" + name)
    exec(compile(sources[name + ".py"], "<trueup>", "exec"), vars(module))
module.serve(calls, os.fdopen(4, "w", encoding="utf-8"))
`

// Server answers a call from Python. It fails by jinja.Fail.
type Server func(operation string, args *jinja.Dict) jinja.Value

// Interpreter is a running python3. It ends with this process, or at Close.
type Interpreter struct {
	process *exec.Cmd
	calls   *os.File
	answers *bufio.Reader
}

// Start starts the interpreter at a path. What the tree's code prints is dropped.
func Start(path string) (*Interpreter, error) {
	theirCalls, calls, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirCalls.Close()
	answers, theirAnswers, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, calls.Close())
	}
	defer theirAnswers.Close()
	p := &Interpreter{process: exec.Command(path, "-B", "-c", bootstrap), calls: calls, answers: bufio.NewReader(answers)}
	p.process.ExtraFiles = []*os.File{theirCalls, theirAnswers}
	p.process.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := p.process.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start python3: %w", err), calls.Close(), answers.Close())
	}
	sources := &jinja.Dict{}
	names, _ := fs.Glob(program, "*.py") // they are embedded
	for _, name := range names {
		text, _ := program.ReadFile(name)
		sources.Put(name, jinja.Str(text))
	}
	return p, jinja.Try(func() { p.send(sources) })
}

// Close ends the interpreter.
func (p *Interpreter) Close() {
	_ = p.calls.Close()
	p.kill()
	_ = p.process.Wait() // it has been killed
}

func (p *Interpreter) kill() { _ = syscall.Kill(-p.process.Process.Pid, syscall.SIGKILL) }

// Call has Python carry out an operation, and answers its calls meanwhile. It fails by jinja.Fail. If ctx
// ends first, so does the interpreter.
func (p *Interpreter) Call(ctx context.Context, operation string, args *jinja.Dict, serve Server) jinja.Value {
	defer context.AfterFunc(ctx, p.kill)()
	p.send((&jinja.Dict{}).Put("call", jinja.Str(operation)).Put("args", args))
	for {
		message := p.receive(ctx)
		if problem := message.Get(jinja.Str("raise")); problem != nil {
			jinja.Fail("%s", strings.TrimSpace(jinja.Text(problem)))
		}
		if result := message.Get(jinja.Str("return")); result != nil {
			return result
		}
		answer := &jinja.Dict{}
		err := jinja.Try(func() {
			answer.Put("return", serve(jinja.Text(message.Get(jinja.Str("call"))), jinja.AsDict(message.Get(jinja.Str("args")))))
		})
		if err != nil {
			answer.Put("raise", jinja.Str(err.Error()))
		}
		p.send(answer)
	}
}

func (p *Interpreter) send(message *jinja.Dict) {
	if _, err := p.calls.WriteString(encode(message) + "\n"); err != nil {
		jinja.Fail("python3 has ended")
	}
}

func (p *Interpreter) receive(ctx context.Context) *jinja.Dict {
	line, err := p.answers.ReadBytes('\n')
	switch {
	case err != nil && ctx.Err() != nil:
		jinja.Fail("python3 was ended: %v", context.Cause(ctx))
	case err != nil:
		jinja.Fail("python3 has ended without an answer; it must be 3.6 or later")
	}
	return jinja.AsDict(decode(line))
}
