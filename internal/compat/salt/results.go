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
	// Started has when each resource's turn began, by its address.
	Started map[string]time.Time
	// Before and After have the versions of the machine's packages.
	Before, After map[string]string
}

// HasPackages reports whether any state is about packages.
func (t *Translation) HasPackages() bool {
	return slices.ContainsFunc(t.states, func(s *state) bool { return s.packages != nil })
}

// Results returns a run's states in Salt's shape.
func (t *Translation) Results(o Outcome) *jinja.Dict {
	positions := map[string]int{}
	for i, r := range o.Report.Resources {
		positions[r.Address] = i
	}
	own := map[*state][]event.Result{}
	all := slices.Concat(t.states, t.listeners)
	for _, s := range all {
		for _, b := range s.blocks {
			if i, ran := positions[string(b.Ref())]; ran {
				own[s] = append(own[s], o.Report.Resources[i])
			}
		}
	}
	all = slices.DeleteFunc(all, func(s *state) bool { return own[s] == nil })
	slices.SortStableFunc(all, func(a, b *state) int {
		return positions[own[a][len(own[a])-1].Address] - positions[own[b][len(own[b])-1].Address]
	})
	results := &jinja.Dict{}
	for i, s := range all {
		name := s.name
		if s.module == "cmd" && s.blocks[0].Get("sensitive") != "" {
			name = s.blocks[0].Label
		}
		results.Put(strings.Join([]string{s.module, s.id, name, s.function}, "_|-"), s.result(own[s], o).Put("name", jinja.Str(name)).Put("__run_num__", jinja.Int(i)))
	}
	return results
}

func (s *state) result(parts []event.Result, o Outcome) *jinja.Dict {
	var (
		result              jinja.Value = jinja.Bool(true)
		comments, summaries []string
		diff                string
		took                int64
		output              *event.Output
	)
	for _, r := range parts {
		if r.Status == event.Failed || r.Blocked {
			result = jinja.Bool(false)
		} else if o.Report.Command == "plan" && (r.Status == event.Changed || r.Status == event.Deferred) && result != jinja.Bool(false) {
			result = jinja.None
		}
		for _, change := range r.Changes {
			summaries = append(summaries, change.Summary)
			diff = diff + change.Diff
		}
		output = cmp.Or(r.Output, output)
		took += r.DurationMS
		if r.Error+r.Reason != "" {
			comments = append(comments, cmp.Or(r.Error, r.Reason))
		}
	}
	changes := &jinja.Dict{}
	for _, name := range s.packages {
		if summaries != nil && o.Before[name] != o.After[name] {
			changes.Put(name, (&jinja.Dict{}).Put("old", jinja.Str(o.Before[name])).Put("new", jinja.Str(o.After[name])))
		}
	}
	switch {
	case output != nil && (summaries != nil || result == jinja.Bool(false)):
		changes.Put("retcode", jinja.Int(output.ExitCode)).
			Put("stdout", jinja.Str(strings.TrimRight(output.Stdout, " \t\r\n"))).Put("stderr", jinja.Str(strings.TrimRight(output.Stderr, " \t\r\n")))
	case summaries == nil || changes.Len() > 0:
	case s.module == "service":
		changes.Put(s.name, jinja.Bool(true))
	case s.module == "cmd" && result == jinja.Bool(true):
		changes.Put("retcode", jinja.Int(0))
	case s.module == "file" && diff != "":
		changes.Put("diff", jinja.Str(diff))
	default:
		changes.Put(s.name, jinja.Str(strings.Join(summaries, "; ")))
	}
	comment := cmp.Or(strings.Join(slices.Compact(comments), "\n"), s.comment, strings.Join(summaries, "; "), "It is as declared.")
	return (&jinja.Dict{}).Put("name", jinja.Str(s.name)).Put("result", result).Put("changes", changes).Put("comment", jinja.Str(comment)).
		Put("start_time", jinja.Str(o.Started[parts[0].Address].Local().Format("15:04:05.000000"))).Put("duration", jinja.Float(took)).
		Put("__id__", jinja.Str(s.id)).Put("__sls__", jinja.Str(s.sls.Name))
}

// Errors returns what Salt gives in the place of results when states cannot be compiled.
func Errors(diags []diag.Diagnostic) *jinja.List {
	var lines []string
	for _, d := range diags {
		if line := strings.TrimSuffix(d.Summary+": "+d.Detail, ": "); d.Severity == diag.Error && d.File != "" {
			lines = append(lines, fmt.Sprintf("%s:%d: %s", d.File, d.Line, line))
		} else if d.Severity == diag.Error {
			lines = append(lines, line)
		}
	}
	return jinja.Strs(lines...)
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
			args.Items = append(args.Items, (&jinja.Dict{}).Put("order", jinja.Int(10000+i)))
		}
		if all.Get(jinja.Str(d.id)) == nil {
			all.Put(d.id, (&jinja.Dict{}).Put("__sls__", jinja.Str(d.sls.Name)).Put("__env__", jinja.Str("base")))
		}
		jinja.AsDict(all.Get(jinja.Str(d.id))).Put(d.module, args)
	}
	return all
}
