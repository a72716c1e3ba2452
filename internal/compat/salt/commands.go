package salt

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

var commandFunctions = map[string]func(*state){
	"cmd.run": (*state).command, "cmd.wait": (*state).command, "cmd.watch": (*state).command, "cmd.script": (*state).command, "cmd.wait_script": (*state).command,
	"module.run": (*state).call, "module.wait": (*state).call,
}

// saysChanged fits what a stateful command prints for a change: as JSON, or as words on its last line.
const saysChanged = `(?i)\bchanged"?\s*[=:]\s*["']?(yes|true|1)\b`

func (s *state) command() {
	s.ignore("output_loglevel use_vt python_shell quiet")
	s.only("bg", false)
	s.only("ignore_timeout", false)
	text := s.name
	if name := s.arg("name"); name != nil && !s.named {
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
	s.listener = func(s *state) *hcl.Block {
		user := s.text("runas", "user")
		codes := []hcl.Expr{"0"}
		for _, code := range s.arg("success_retcodes").List() {
			codes = append(codes, hcl.Int(code.Number(0)))
		}
		stateful := s.arg("stateful").Take()
		hidden := s.flag("hide_output", false) || s.text("output_loglevel") == "quiet"
		return s.add("command", "").Set("run", run).Set("stdin", stdin).Set("shell", hcl.Text(s.shell())).Set("user", hcl.Text(user)).
			Set("cwd", cmp.Or(s.quoted("cwd"), hcl.When(user == "", hcl.Quote(s.home(""))))).Set("env", s.environment()).
			Set("success_codes", hcl.When(len(codes) > 1, hcl.List(distinct(codes)...))).
			Set("changed_on", hcl.When(stateful.Is(yaml11.List) || stateful.Flag(false), hcl.Quote(saysChanged))).
			Set("sensitive", hcl.When(hidden, "true")).Set("show_output", hcl.When(!hidden, "true")).
			Set("timeout", hcl.When(s.arg("timeout").Number(0) > 0, seconds(s.arg("timeout").Number(0))))
	}
	s.listener(s)
	s.waitIfAsked()
}

// shell returns the one for a state's commands, or "" for /bin/sh.
func (s *state) shell() string {
	return strings.TrimPrefix(cmp.Or(s.text("shell"), s.Grain("shell")), "/bin/sh")
}

func (s *state) waitIfAsked() {
	if strings.HasPrefix(s.function, "wa") {
		s.onWatch = "onchanges"
	}
}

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

// script returns a command that runs a file, and what it needs on its standard input.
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
	kept := s.Asset(cmp.Or(src.inRoots, path.Base(src.local)), s.content(src, s.name), 0o644)
	// Another user cannot see our files, so it gets a copy of its own.
	return hcl.Script(s.preamble() + "script=$(mktemp) || exit\ntrap 'rm -f \"$script\"' EXIT\nbase64 -d > \"$script\" && chmod 700 \"$script\" && " +
		strings.TrimSpace(`"$script" `+args) + "\n"), "filebase64(" + hcl.Quote(kept) + ")"
}

// call translates those calls of module.run that only tell systemd something.
func (s *state) call() {
	function := s.name
	unit := s.text("m_name")
	for _, verb := range []string{"systemctl_reload", "restart", "reload", "start", "stop"} {
		if args := s.args.Get("service." + verb).Take(); args != nil {
			function = "service." + verb
			for _, arg := range args.List() {
				if arg.Is(yaml11.Map) {
					arg = arg.Get("name", "m_name")
				}
				unit = cmp.Or(arg.Str(), unit)
			}
		}
	}
	if function == "pkg.refresh_db" || s.args.Get("pkg.refresh_db") != nil {
		s.comment = "The indexes are refreshed when a package needs that."
		return
	}
	words := map[string][]string{
		"service.systemctl_reload": {"daemon-reload"}, "service.restart": {"restart", "--", unit}, "service.reload": {"reload", "--", unit},
		"service.start": {"start", "--", unit}, "service.stop": {"stop", "--", unit},
	}[function]
	if words == nil {
		for _, arg := range s.args.Take().Pairs {
			if strings.Contains(arg.Key.Text, ".") {
				function = arg.Key.Text
			}
		}
		s.Refuse(s.at, fmt.Sprintf("module.%s of %s", s.function, function), "")
		return
	}
	if len(words) > 1 && unit == "" {
		jinja.Fail("%s needs the service's name", function)
	}
	s.listener = func(s *state) *hcl.Block {
		return s.add("command", "").Set("run", hcl.Texts(append([]string{"systemctl"}, words...)...)).Set("live", "true")
	}
	s.listener(s)
	s.waitIfAsked()
}
