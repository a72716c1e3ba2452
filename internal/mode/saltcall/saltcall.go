// Package saltcall carries out a command line that was written for salt-call.
package saltcall

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"trueup/engine"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt"
	"trueup/internal/compat/salt/render"
	"trueup/internal/diag"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/lang"
	"trueup/internal/ui/report"
)

// The exit codes of --retcode-passthrough.
const (
	notCompiled  = 1
	stateFailed  = 2
	pillarFailed = 5
)

// Call is a function with its arguments.
type Call struct {
	Tree     salt.Tree
	Function string
	Words    []string
	// Reporter, if set, is shown a run, whose Answer then has no value.
	Reporter report.Reporter
	Timeout  time.Duration

	test bool
}

// Answer is how a call has ended. Its Diagnostics have not been shown.
type Answer struct {
	Value       jinja.Value
	Diagnostics []diag.Diagnostic
	Code        int
}

// Text returns its value as one of Salt's outputters has it. For any but these three, that is YAML.
func (a Answer) Text(outputter string) string {
	document := (&jinja.Dict{}).Put("local", a.Value)
	switch list, isList := a.Value.(*jinja.List); {
	case outputter == "json":
		return jinja.JSON(document, jinja.JSONStyle{Indent: 4})
	case outputter == "txt":
		return "local: " + strings.ReplaceAll(jinja.Text(a.Value), "\n", "\nlocal: ")
	case outputter == "newline_values_only" && isList:
		return strings.Join(jinja.Texts(list), "\n")
	case outputter == "newline_values_only":
		return jinja.Text(a.Value)
	}
	return render.Dump(document, false, true)
}

// Do makes the call. An error is one in the command line, or in printing.
func (c Call) Do(ctx context.Context) (Answer, error) {
	ctx = host.WithTimeLimit(ctx, c.Timeout)
	var (
		answer Answer
		err    error
	)
	if !host.Await(host.Overrun(ctx), func() { answer, err = c.do(ctx) }) {
		return c.failure(host.NoteOverdue(ctx, nil), notCompiled), nil
	}
	if answer.Code != 0 && answer.Diagnostics != nil {
		answer.Diagnostics = host.NoteOverdue(ctx, answer.Diagnostics)
	}
	return answer, err
}

func (c Call) do(ctx context.Context) (Answer, error) {
	args := arguments(c.Words)
	runs := slices.Contains([]string{"state.apply", "state.highstate", "state.sls", "state.test", "state.single", "state.sls_id"}, c.Function)
	shows := slices.Contains([]string{"state.show_sls", "state.show_highstate", "state.show_top"}, c.Function)
	h := host.NewReader()
	defer h.Close()
	if runs || shows || strings.HasPrefix(c.Function, "pillar.") {
		c.Tree.SaltEnv = args.Text(len(args.List), "saltenv", "")
		c.Tree.PillarEnv = args.Text(len(args.List), "pillarenv", "")
	}
	m := c.Tree.Minion(ctx, h)
	c.test = c.Function == "state.test" || jinja.Truth(render.Traverse(m.Config, "test", ":", jinja.None))
	if runs || shows {
		if err := c.takeOptions(args); err != nil {
			return Answer{}, err
		}
	}
	m.Config.Put("test", jinja.Bool(c.test))
	if !strings.HasPrefix(c.Function, "grains.") && !c.Tree.LoadPillar(m) {
		return c.failure(m.Diagnostics, pillarFailed), nil
	}
	var value jinja.Value
	switch {
	case runs:
		return c.run(ctx, m)
	case c.Function == "state.show_top":
		value = showTop(m)
	case shows:
		value = c.Tree.Show(m)
	default:
		if strings.HasPrefix(c.Function, "cmd.") { // only on the command line is a shell the default
			args.Named = (&jinja.Dict{}).Put("python_shell", jinja.Bool(true)).Update(args.Named)
		}
		value = m.Call(c.Function, args)
	}
	if diag.HasErrors(m.Diagnostics) {
		return c.failure(m.Diagnostics, notCompiled), nil
	}
	return Answer{Value: value, Diagnostics: m.Diagnostics}, nil
}

func showTop(m *render.Minion) jinja.Value {
	top := &jinja.Dict{}
	found, _ := m.Top()
	for _, entry := range found {
		names := jinja.Texts(render.Traverse(top, entry.Environment, "\x00", jinja.NewList()))
		top.Put(entry.Environment, jinja.Strs(append(names, entry.Name.Str())...))
	}
	return top
}

// scrubbed returns a value without the secrets in its keys and texts.
func scrubbed(v jinja.Value, secrets *lang.Secrets) jinja.Value {
	switch v := v.(type) {
	case jinja.Str:
		return jinja.Str(secrets.Scrub(string(v)))
	case *jinja.List:
		list := jinja.NewList()
		for _, item := range v.Items {
			list.Items = append(list.Items, scrubbed(item, secrets))
		}
		return list
	case *jinja.Dict:
		d := &jinja.Dict{}
		for key, item := range v.All() {
			name := scrubbed(key, secrets)
			for d.Get(name) != nil { // two keys may differ only in their secrets
				name = jinja.Str(jinja.Text(name) + "'")
			}
			d.Set(name, scrubbed(item, secrets))
		}
		return d
	}
	return v
}

func (c Call) failure(diags []diag.Diagnostic, code int) Answer {
	if c.Reporter != nil {
		return Answer{Diagnostics: diags, Code: code}
	}
	return Answer{Value: salt.Errors(diags), Diagnostics: diags, Code: code}
}

func (c Call) run(ctx context.Context, m *render.Minion) (answer Answer, err error) {
	translated := c.Tree.Translate(m, true)
	if diag.HasErrors(m.Diagnostics) {
		return c.failure(m.Diagnostics, notCompiled), nil
	}
	store := job.NewStore("", true)
	defer store.Close()
	dir, err := store.Scratch()
	src := job.NewSource(filepath.Join(dir, "translated"))
	if err == nil {
		err = job.WriteForRun(&translated.States, &src)
	}
	if err != nil {
		return answer, fmt.Errorf("write the translation: %w", err)
	}

	ctx, _ = job.Listen(ctx, func() {})
	outcome := salt.Outcome{Started: map[string]time.Time{}}
	if c.Reporter == nil {
		outcome.Before = packages(ctx, translated)
	}
	events := event.NewStream(func(e event.Event) {
		if c.Reporter != nil {
			c.Reporter.Event(e)
		} else if e.Type == event.ResourceStarted {
			outcome.Started[e.Address] = e.Time
		}
	})
	src.Name = "salt-call " + strings.Join(append([]string{c.Function}, c.Tree.SLS...), " ")
	states := job.States{Source: src, Translation: &translated.States}
	outcome.Report = states.Run(ctx, engine.Settings{Plan: c.test}, engine.Hooks{Events: events.Send}).Report
	outcome.Report.Prepend(m.Diagnostics)
	events.Finish(outcome.Report)
	switch {
	case outcome.Report.Success:
	case len(outcome.Report.Resources) == 0:
		answer.Code = notCompiled
	default:
		answer.Code = stateFailed
	}
	if c.Reporter != nil {
		return answer, c.Reporter.Close()
	}
	if answer.Code == notCompiled {
		return c.failure(outcome.Report.Diagnostics, notCompiled), nil
	}
	outcome.After = packages(ctx, translated)
	answer.Value = scrubbed(translated.Results(outcome), m.Secrets.Known)
	answer.Diagnostics = outcome.Report.Diagnostics
	return answer, nil
}

// packages returns the versions that are installed by now.
func packages(ctx context.Context, translated *salt.Translation) map[string]string {
	h := host.NewReader()
	defer h.Close()
	return translated.PackageVersions(ctx, h)
}
