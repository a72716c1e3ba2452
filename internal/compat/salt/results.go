package salt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/diag"
	"trueup/internal/event"
)

// Outcome is what is known of a run that has ended.
type Outcome struct {
	Report *event.Report
	// Started has the start time of each resource, by its address.
	Started map[string]time.Time
	// Before and After have the versions of the machine's packages before and after the run.
	Before, After map[string]string
}

func (t *Translation) hasPackages() bool {
	return slices.ContainsFunc(t.states, func(s *state) bool { return s.packages != nil })
}

// Results returns a run's states in Salt's shape.
func (t *Translation) Results(o Outcome) *jinja.Dict {
	positions := map[string]int{}
	for i, r := range o.Report.Resources {
		positions[r.Address] = i
	}
	results := &jinja.Dict{}
	isStopped := false
	for i, s := range slices.Concat(t.states, t.listeners) {
		var parts []event.Result
		for _, b := range s.blocks {
			if i, found := positions[string(b.Ref())]; found {
				parts = append(parts, o.Report.Resources[i])
			}
		}
		// Salt has no result for what failhard has kept from running, nor for a listener that has heard nothing.
		isListener := i >= len(t.states)
		if parts == nil || (isStopped && !isListener) || (isListener && parts[0].Status == event.Skipped) {
			continue
		}
		result := s.result(parts, o).Put("__run_num__", jinja.Int(results.Len()))
		results.Put(strings.Join([]string{s.module, s.id, s.shownName(), s.function}, "_|-"), result)
		isStopped = isStopped || (s.stopsRun && result.Get(jinja.Str("result")) == jinja.Bool(false))
	}
	return results
}

// shownName returns the state's name. That of a hidden command is its text, so its label is shown instead.
func (s *state) shownName() string {
	if s.isHidden {
		return s.blocks[0].Label
	}
	return s.name
}

// combinedResult sums up the results of a state's blocks.
type combinedResult struct {
	failed bool
	// pending means that a plan has found something to do.
	pending             bool
	comments, summaries []string
	diff                string
	durationMS          int64
	// output is that of the last block that has any.
	output *event.Output
}

func combine(parts []event.Result, isPlan bool) (c combinedResult) {
	for _, r := range parts {
		if r.Status == event.Failed || r.Blocked {
			c.failed = true
		}
		if isPlan && (r.Status == event.Changed || r.Status == event.Deferred) {
			c.pending = true
		}
		for _, change := range r.Changes {
			c.summaries = append(c.summaries, change.Summary)
			c.diff += change.Diff
		}
		if r.Output != nil {
			c.output = r.Output
		}
		if comment := cmp.Or(r.Error, r.Reason); comment != "" {
			c.comments = append(c.comments, comment)
		}
		c.durationMS += r.DurationMS
	}
	return c
}

// verdict returns Salt's `result`, which is None for a change that a test run would make.
func (c combinedResult) verdict() jinja.Value {
	if c.pending && !c.failed {
		return jinja.None
	}
	return jinja.Bool(!c.failed)
}

func (s *state) result(parts []event.Result, o Outcome) *jinja.Dict {
	c := combine(parts, o.Report.Command == "plan")
	comment := cmp.Or(
		strings.Join(slices.Compact(c.comments), "\n"),
		s.comment,
		strings.Join(c.summaries, "; "),
		"It is as declared.",
	)
	changes := s.changes(c, o)
	if s.answer != nil {
		comment = s.answer.comment
		changes = (&jinja.Dict{}).Update(s.answer.changes)
	}
	return (&jinja.Dict{}).
		Put("name", jinja.Str(s.shownName())).
		Put("result", c.verdict()).
		Put("changes", changes).
		Put("comment", jinja.Str(comment)).
		Put("start_time", jinja.Str(o.Started[parts[0].Address].Local().Format("15:04:05.000000"))).
		Put("duration", jinja.Float(c.durationMS)).
		Put("__id__", jinja.Str(s.id)).
		Put("__sls__", jinja.Str(s.sls.Name))
}

// changes returns Salt's `changes`, whose keys depend on the state's module.
func (s *state) changes(c combinedResult, o Outcome) *jinja.Dict {
	changes := &jinja.Dict{}
	changed := c.summaries != nil
	for _, name := range s.packages {
		if changed && o.Before[name] != o.After[name] {
			changes.Put(name, (&jinja.Dict{}).
				Put("old", jinja.Str(o.Before[name])).
				Put("new", jinja.Str(o.After[name])))
		}
	}
	switch {
	case c.output != nil && (changed || c.failed || (s.usesMachine && s.hasCheck() && c.output.ExitCode != 0)):
		changes.Put("retcode", jinja.Int(c.output.ExitCode))
		changes.Put("stdout", jinja.Str(strings.TrimRight(c.output.Stdout, " \t\r\n")))
		changes.Put("stderr", jinja.Str(strings.TrimRight(c.output.Stderr, " \t\r\n")))
	case !changed || changes.Len() > 0:
	case s.usualChanges() != nil:
		return s.usualChanges()
	case s.module == "service":
		changes.Put(s.name, jinja.Bool(true))
	case s.module == "cmd" && !c.failed && !c.pending:
		changes.Put("retcode", jinja.Int(0))
	case s.module == "file" && c.diff != "":
		changes.Put("diff", jinja.Str(c.diff))
	default:
		changes.Put(s.name, jinja.Str(strings.Join(c.summaries, "; ")))
	}
	return changes
}

// Errors returns what Salt gives in the place of results when states cannot be compiled.
func Errors(diags []diag.Diagnostic) *jinja.List {
	var lines []string
	for _, d := range diags {
		if d.Severity == diag.Error {
			lines = append(lines, errorLine(d))
		}
	}
	return jinja.Strs(lines...)
}

func errorLine(d diag.Diagnostic) string {
	line := strings.TrimSuffix(d.Summary+": "+d.Detail, ": ")
	if d.File == "" {
		return line
	}
	return fmt.Sprintf("%s:%d: %s", d.File, d.Line, line)
}

// Show returns the tree's states as they are rendered and extended, as state.show_sls does.
func (t Tree) Show(m *render.Minion) *jinja.Dict {
	all := &jinja.Dict{}
	for i, d := range t.gather(m).declared {
		args := jinja.NewList()
		for _, arg := range d.args.Pairs {
			args.Items = append(args.Items, (&jinja.Dict{}).Put(arg.Key.Text, jinja.FromYAML(arg.Value, true)))
		}
		args.Items = append(args.Items, jinja.Str(d.function))
		if !d.args.Get("order").Given() {
			args.Items = append(args.Items, (&jinja.Dict{}).Put("order", jinja.Int(firstAutomaticOrder+i)))
		}
		if all.Get(jinja.Str(d.id)) == nil {
			all.Put(d.id, (&jinja.Dict{}).
				Put("__sls__", jinja.Str(d.sls.Name)).
				Put("__env__", jinja.Str(d.sls.Environment)))
		}
		jinja.AsDict(all.Get(jinja.Str(d.id))).Put(d.module, args)
	}
	return all
}
