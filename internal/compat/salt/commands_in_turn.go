package salt

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
)

// A command whose result depends on its output, or that needs more than a command block has, is run by cmd.run_all.

// passedOn are the arguments of a cmd state that mean the same to cmd.run_all.
var passedOn = strings.Fields("cwd runas group shell env clean_env timeout reset_system_locale redirect_stderr " +
	"success_retcodes success_stdout success_stderr")

func (s *state) isStateful() bool {
	stateful := s.arg("stateful").Take()
	return stateful.Is(yaml11.List) || stateful.Flag(false)
}

func (s *state) needsOwnRun() bool {
	ignoresTimeout := s.flag("ignore_timeout", false) && s.arg("timeout") != nil
	hasPatterns := s.arg("success_stdout").Take() != nil
	hasPatterns = s.arg("success_stderr").Take() != nil || hasPatterns
	hasGroup := s.text("group") != "" && s.text("group") != cmp.Or(s.text("runas"), "root")
	return s.flag("clean_env", false) || ignoresTimeout || hasPatterns || hasGroup || (s.here && s.isStateful())
}

// trialName returns the command that a stateful state runs in a plan, or "".
func (s *state) trialName() string {
	if stateful := s.arg("stateful"); stateful.Is(yaml11.List) && len(stateful.Items) > 0 && stateful.Items[0].Is(yaml11.Map) {
		return stateful.Items[0].Get("test_name").Str()
	}
	return ""
}

func (s *state) runCommand(p *program) answer {
	if s.turn.IsDry() {
		if s.trialName() == "" {
			return answer{isPending: true, comment: "run"}
		}
		p = s.program(s.trialName())
	}
	input := s.input()
	if p.file != nil {
		input = base64.StdEncoding.EncodeToString(p.file) + "\n" + input
	}
	settings := (&jinja.Dict{}).Put("python_shell", jinja.Bool(true)).Put("shell", jinja.Str(s.Grain("shell")))
	settings.Put("stdin", jinja.Str(input)).Put("stdin_raw_newlines", jinja.Bool(true))
	for _, name := range passedOn {
		if value := s.arg(name); value != nil {
			settings.Put(name, jinja.FromYAML(value, true))
		}
	}
	outcome := jinja.AsDict(s.Invoke("cmd.run_all", jinja.Args{List: []jinja.Value{jinja.Str(p.script)}, Named: settings}))
	stdout := jinja.Text(outcome.Get(jinja.Str("stdout")))
	if s.flag("ignore_timeout", false) && strings.HasPrefix(stdout, render.TimedOut) {
		outcome.Put("retcode", jinja.Int(0))
	}
	code := jinja.AsInt(outcome.Get(jinja.Str("retcode")))
	said := answer{failed: code != 0, comment: "run", changes: outcome}
	if s.isStateful() {
		said.readState(stdout)
	}
	if s.hidesOutput() && said.changes != nil {
		said.changes = (&jinja.Dict{}).Put("retcode", jinja.Int(code))
	}
	if code != 0 {
		said.comment = fmt.Sprintf("the command exited with code %d", code)
		if !s.hidesOutput() {
			said.comment = strings.TrimSpace(said.comment + "\n" + stdout + "\n" + jinja.Text(outcome.Get(jinja.Str("stderr"))))
		}
	}
	return said
}

// readState replaces the changes with those that a stateful command has printed.
func (a *answer) readState(stdout string) {
	outcome := a.changes
	a.changes = nil
	a.comment = ""
	if stdout == "" {
		return
	}
	state, rest := parseState(stdout)
	if state == nil {
		a.failed = true
		a.comment = "a stateful command must print a JSON object, or end with a line of name=value pairs"
		a.changes = outcome
		return
	}
	if comment := state.Get(jinja.Str("comment")); comment != nil {
		a.comment = jinja.Text(comment)
		state.Delete(jinja.Str("comment"))
	}
	changed := strings.ToLower(jinja.Text(cmp.Or(state.Get(jinja.Str("changed")), jinja.Value(jinja.Str("no")))))
	switch {
	case slices.Contains([]string{"true", "yes", "1"}, changed):
		a.changes = outcome.Update(state).Put("stdout", jinja.Str(rest))
	case !slices.Contains([]string{"false", "no", "0"}, changed):
		a.failed = true
		a.comment = "a stateful command must say changed=yes or changed=no"
	}
}

// parseState returns what a stateful command says of itself, or nil, and the rest of its output.
func parseState(stdout string) (state *jinja.Dict, rest string) {
	if json.Valid([]byte(stdout)) {
		state, _ = render.Load(stdout).(*jinja.Dict)
		return state, ""
	}
	end := strings.LastIndexByte(stdout, '\n')
	words, err := render.SplitWords(stdout[end+1:])
	if err != nil {
		return nil, ""
	}
	state = &jinja.Dict{}
	for _, word := range words {
		if strings.Count(word, "=") != 1 {
			return nil, ""
		}
		name, value, _ := strings.Cut(word, "=")
		state.Put(name, jinja.Str(value))
	}
	return state, stdout[:max(end, 0)]
}
