package salt

import (
	"cmp"
	"path"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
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
// Only an import relies on it.
const saysChanged = `(?i)\bchanged"?\s*[=:]\s*["']?(yes|true|1)\b`

// program is what a cmd state runs.
type program struct {
	script string
	// file, unless nil, is a script of the tree's, which comes in base64 as the first line of the input.
	file     []byte
	fileName string
}

func (s *state) command() {
	defer s.refuseOnly("root")
	s.ignore("output_loglevel output_encoding use_vt python_shell quiet password ignore_retcode rstrip redirect_stderr")
	if user := s.text("user"); user != "" && user != cmp.Or(s.text("runas"), "root") {
		s.warn("user does nothing for "+s.fullName()+", as in Salt", "To run "+s.id+" as "+user+", write runas.")
	}
	s.waitIfAsked()
	text := s.name
	if name := s.arg("name"); name != nil && !s.fromNames {
		text = commandText(name)
	}
	p := s.program(text)
	if p == nil {
		return
	}
	s.listener = func(s *state) *hcl.Block { return s.addCommand(p) }
	s.listener(s)
	if s.needsOwnRun() {
		s.act(func() answer { return s.runCommand(p) })
	}
}

// program returns what is to run for the state's name. It is nil if that is a script which is missing.
func (s *state) program(name string) *program {
	if strings.HasSuffix(s.function, "script") {
		return s.script(name)
	}
	if s.text("template") != "" {
		name = s.rendered(name)
	}
	if s.flag("bg", false) {
		name = render.InBackground(name)
	}
	return &program{script: s.preamble() + name}
}

func (s *state) addCommand(p *program) *hcl.Block {
	user := s.text("runas")
	codes := []hcl.Expr{"0"}
	for _, code := range s.words("success_retcodes") {
		codes = append(codes, hcl.Int(s.arg("success_retcodes").Like(yaml11.String, code).Number(0)))
	}
	b := s.add("command", "").
		Set("run", hcl.Script(p.script)).
		Set("stdin", s.inputOf(p)).
		Set("shell", hcl.Text(s.shell())).
		Set("user", hcl.Text(user)).
		Set("login", hcl.When(user != "", "true"))
	cwd := s.text("cwd")
	if cwd == "" && user == "" {
		cwd = s.home("")
	}
	b.Set("cwd", hcl.Text(cwd))
	b.Set("env", s.environment())
	if len(codes) > 1 {
		b.Set("success_codes", hcl.List(distinct(codes)...))
	}
	if s.isStateful() {
		b.Set("changed_on", hcl.Quote(saysChanged))
	}
	if s.hidesOutput() {
		b.Set("sensitive", "true")
	} else {
		b.Set("show_output", "true")
	}
	if timeout := s.arg("timeout").Number(0); timeout > 0 {
		b.Set("timeout", seconds(timeout))
	}
	return b
}

func (s *state) hidesOutput() bool {
	return s.flag("hide_output", false) || s.text("output_loglevel") == "quiet"
}

// input returns the state's stdin, in which Salt takes \n for a newline.
func (s *state) input() string {
	if s.flag("stdin_raw_newlines", false) {
		return s.text("stdin")
	}
	return strings.ReplaceAll(s.text("stdin"), `\n`, "\n")
}

func (s *state) inputOf(p *program) hcl.Expr {
	if p.file == nil {
		return hcl.Text(s.input())
	}
	encoded := "filebase64(" + hcl.Quote(s.Asset(p.fileName, p.file, 0o644)) + ")"
	if s.input() == "" {
		return encoded
	}
	return `join("\n", [` + encoded + ", " + hcl.Quote(s.input()) + "])"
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

// environment returns the state's env. A run also has Salt's locale, with which an import is not cluttered.
func (s *state) environment() hcl.Expr {
	var fields []hcl.Field
	set := func(name, value string) {
		fields = slices.DeleteFunc(fields, func(f hcl.Field) bool { return f.Name == name })
		fields = append(fields, hcl.Field{Name: name, Value: hcl.Quote(value)})
	}
	if s.flag("reset_system_locale", true) && s.here {
		for _, name := range render.LocaleVariables {
			set(name, "C")
		}
	}
	// Salt sets these for the rest of its run when it first turns to apt.
	if s.here && s.hasPackages && s.Grains.Get(jinja.Str("os_family")) == jinja.Str("Debian") {
		set("DEBIAN_FRONTEND", "noninteractive")
		set("APT_LISTBUGS_FRONTEND", "none")
		set("APT_LISTCHANGES_FRONTEND", "none")
		set("UCF_FORCE_CONFFOLD", "1")
	}
	for _, item := range s.arg("env").List() {
		for _, pair := range item.Entries() {
			set(pair.Key.Text, pythonText(pair.Value))
		}
	}
	return hcl.Object(fields...)
}

// pythonText returns a scalar as Python prints it, such as True for yes. A null is "".
func pythonText(n *yaml11.Node) string {
	if n.Is(yaml11.Bool) {
		return jinja.Text(jinja.FromYAML(n, true))
	}
	return n.Str()
}

// script returns the program for a script, which it copies from its input, since another user cannot read the states' files.
func (s *state) script(name string) *program {
	url, args, _ := strings.Cut(name, " ")
	list := s.arg("source")
	if list == nil {
		list = s.args.Like(yaml11.String, url)
	}
	src := s.source(list)
	args = cmp.Or(s.text("args"), args)
	if src == nil {
		return nil
	}
	p := &program{fileName: cmp.Or(src.inRoots, path.Base(src.given)), file: append([]byte{}, s.scriptText(src)...)}
	create := "mktemp"
	if s.text("cwd") != "" { // a script may look for files beside itself
		create = `mktemp "$PWD/.script.XXXXXX" 2> /dev/null || mktemp`
	}
	decode := "base64 -d"
	if s.input() != "" {
		decode = `{ read -r line; printf %s "$line" | base64 -d; }`
	}
	const cleanUp = `trap 'rm -f "$script"' EXIT` + "\n"
	call := strings.TrimSpace(`"$script" ` + args)
	if s.flag("bg", false) {
		call = "trap - EXIT && { " + render.InBackground(cleanUp+call) + " }"
	}
	p.script = s.preamble() + "script=$(" + create + ") || exit\n" + cleanUp + decode + ` > "$script" && chmod 700 "$script" && ` + call + "\n"
	return p
}

// scriptText returns a script's content. One on a server is fetched only when it is about to run.
func (s *state) scriptText(src *source) []byte {
	if src.url == "" || !s.here {
		return s.content(src, s.name)
	}
	s.dependsOnMachine()
	s.templated()
	if s.turn == nil || s.turn.IsDry() {
		return nil
	}
	data, err := download(s.Context(), s.turn.Host(), src.url)
	if err != nil {
		jinja.Fail("%v", err)
	}
	return []byte(s.rendered(string(data)))
}
