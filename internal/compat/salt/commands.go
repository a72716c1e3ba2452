package salt

import (
	"cmp"
	"path"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
)

var commandFunctions = stateFunctions{
	"cmd.run":         (*state).command,
	"cmd.wait":        (*state).command,
	"cmd.watch":       (*state).command,
	"cmd.script":      (*state).command,
	"cmd.wait_script": (*state).command,
}

// saysChanged matches what a stateful command prints for a change: as JSON, or as words on its last line.
const saysChanged = `(?i)\bchanged"?\s*[=:]\s*["']?(yes|true|1)\b`

func (s *state) command() {
	s.ignore("output_loglevel use_vt python_shell quiet")
	defer s.refuseOnly("root group clean_env redirect_stderr success_stdout success_stderr")
	s.requireDefault("bg", false)
	s.requireDefault("ignore_timeout", false)
	text := s.name
	if name := s.arg("name"); name != nil && !s.fromNames {
		text = commandText(name)
	}
	run := hcl.Script(s.preamble() + text)
	stdin := s.quoted("stdin")
	if strings.HasSuffix(s.function, "script") {
		run, stdin = s.script()
		if run == "" {
			return
		}
	}
	s.listener = func(s *state) *hcl.Block { return s.addCommand(run, stdin) }
	s.listener(s)
	s.waitIfAsked()
}

func (s *state) addCommand(run, stdin hcl.Expr) *hcl.Block {
	user := s.text("runas", "user")
	codes := []hcl.Expr{"0"}
	for _, code := range s.arg("success_retcodes").List() {
		codes = append(codes, hcl.Int(code.Number(0)))
	}
	stateful := s.arg("stateful").Take()
	hidden := s.flag("hide_output", false) || s.text("output_loglevel") == "quiet"

	b := s.add("command", "").
		Set("run", run).
		Set("stdin", stdin).
		Set("shell", hcl.Text(s.shell())).
		Set("user", hcl.Text(user))
	cwd := s.text("cwd")
	if cwd == "" && user == "" {
		cwd = s.home("")
	}
	b.Set("cwd", hcl.Text(cwd))
	b.Set("env", s.environment())
	if len(codes) > 1 {
		b.Set("success_codes", hcl.List(distinct(codes)...))
	}
	if stateful.Is(yaml11.List) || stateful.Flag(false) {
		b.Set("changed_on", hcl.Quote(saysChanged))
	}
	if hidden {
		b.Set("sensitive", "true")
	} else {
		b.Set("show_output", "true")
	}
	if timeout := s.arg("timeout").Number(0); timeout > 0 {
		b.Set("timeout", seconds(timeout))
	}
	return b
}

// shell returns the shell for a state's commands, or "" for /bin/sh.
func (s *state) shell() string {
	return strings.TrimPrefix(cmp.Or(s.text("shell"), s.Grain("shell")), "/bin/sh")
}

// waitIfAsked makes the functions such as cmd.wait run only when something that they watch has changed.
func (s *state) waitIfAsked() {
	switch s.function {
	case "wait", "watch", "wait_script":
		s.watchAs = "onchanges"
	}
}

// preamble returns the lines of shell that set a command's umask and PATH.
func (s *state) preamble() (text string) {
	if mask := s.text("umask"); mask != "" {
		text += shell("umask", mask) + "\n"
	}
	if dirs := s.text("prepend_path"); dirs != "" {
		text += "PATH=" + shell(dirs) + `:"$PATH"` + "\n"
	}
	return text
}

func (s *state) environment() hcl.Expr {
	var fields []hcl.Field
	for _, item := range s.arg("env").List() {
		for _, pair := range item.Entries() {
			fields = append(fields, hcl.Field{Name: pair.Key.Text, Value: hcl.Quote(pair.Value.Str())})
		}
	}
	return hcl.Object(fields...)
}

// unpackScript copies a script from the standard input, since another user cannot read the states' files.
const unpackScript = `script=$(mktemp) || exit
trap 'rm -f "$script"' EXIT
base64 -d > "$script" && chmod 700 "$script" && `

// script returns a command that runs the state's script, and what that needs on its standard input.
// Both are empty if the script is missing.
func (s *state) script() (run, stdin hcl.Expr) {
	url, args, _ := strings.Cut(s.name, " ")
	list := s.arg("source")
	if list == nil {
		list = s.args.Like(yaml11.String, url)
	}
	src := s.source(list)
	args = cmp.Or(s.text("args"), args)
	if src == nil {
		return "", ""
	}
	asset := s.Asset(cmp.Or(src.inRoots, path.Base(src.local)), s.content(src, s.name), 0o644)
	command := s.preamble() + unpackScript + strings.TrimSpace(`"$script" `+args) + "\n"
	return hcl.Script(command), "filebase64(" + hcl.Quote(asset) + ")"
}
