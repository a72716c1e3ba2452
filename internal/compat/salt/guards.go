package salt

import (
	"fmt"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
)

// shell returns a command line in which each word stays one.
func shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		var err error
		quoted[i], err = syntax.Quote(word, syntax.LangPOSIX)
		if err != nil { // a control character, which single quotes hold too
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// joined puts an operator between commands, each in a shell of its own. Empty ones are left out.
func joined(operator string, commands ...string) string {
	var all []string
	only := ""
	for _, command := range commands {
		if command != "" {
			all = append(all, grouped(command))
			only = command
		}
	}
	if len(all) < 2 {
		return only
	}
	return strings.Join(all, " "+operator+" ")
}

func grouped(command string) string {
	command = strings.TrimSpace(command)
	if strings.ContainsAny(command, "#\n") {
		command += "\n"
	}
	return "( " + command + " )"
}

// condition returns a command that succeeds if all of a guard's do, or "".
func (s *state) condition(name string) string {
	var commands []string
	for _, item := range s.arg(name).List() {
		if !item.Is(yaml11.Map) {
			commands = append(commands, commandText(item))
			continue
		}
		function := item.Get("fun").Str()
		test := map[string]string{"file.file_exists": "-f", "file.directory_exists": "-d", "file.is_link": "-L"}[function]
		if paths := item.Get("args", "path").Strs(); test != "" && len(paths) == 1 {
			commands = append(commands, shell("test", test, paths[0]))
		} else {
			s.Refuse(item.Take().Place, "A guard that calls "+function, "Write it as a command.")
		}
	}
	return joined("&&", commands...)
}

// commandText undoes YAML's taking the programs true and false for booleans.
func commandText(n *yaml11.Node) string {
	if n.Is(yaml11.Bool) {
		return fmt.Sprint(n.Flag(false))
	}
	return n.Str()
}

// skipIf gives a block a guard of its own, beside its state's.
func (s *state) skipIf(b *hcl.Block, command string) {
	if s.skips == nil {
		s.skips = map[*hcl.Block]string{}
	}
	s.skips[b] = joined("||", s.skips[b], command)
}

// guard writes the arguments that all states take, but for the edges.
func (s *state) guard() {
	onlyif := s.condition("onlyif")
	unless := s.condition("unless")
	creates := s.arg("creates").Strs()
	// A command lends its guards its shell.
	theirs := func(script string) hcl.Expr {
		if s.module != "cmd" && onlyif+unless != "" && script != "" && s.shell() != "" && !isPOSIX(script) {
			return hcl.Texts(s.shell(), "-c", script)
		}
		return hcl.Script(script)
	}
	if check := s.condition("check_cmd"); check != "" && s.module+"."+s.function != "file.managed" {
		s.part("probe", "check").Set("run", hcl.Script(check))
	}
	// The first of several blocks could satisfy the guards for the others, so they are asked once.
	if len(s.blocks) > 1 && (onlyif+unless != "" || creates != nil) {
		var made []string
		for _, path := range creates {
			made = append(made, shell("test", "-e", path))
		}
		if skip := joined("||", unless, strings.Join(made, " && ")); skip != "" {
			onlyif = joined("&&", onlyif, "! "+grouped(skip))
		}
		s.probe = s.helper("probe", "guards").Set("run", theirs(onlyif)).Set("allow_failure", "true")
		for _, setting := range []string{"shell", "user", "cwd", "env"} {
			s.probe.Set(setting, hcl.When(s.module == "cmd", s.blocks[0].Get(setting)))
		}
		onlyif = ""
		unless = ""
		creates = nil
	}
	retry := s.retry()
	for _, b := range s.blocks {
		if s.probe != nil {
			b.Set("onlyif", s.probe.Ref()+".exit_code == 0")
		}
		b.Set("onlyif", theirs(onlyif)).Set("unless", theirs(joined("||", unless, s.skips[b]))).Set("creates", oneOrMore(creates)).Set("retry", retry)
	}
}

// isPOSIX reports whether a script has none of the words of bash that guards are found to use.
func isPOSIX(script string) bool {
	return !regexp.MustCompile(`\[\[|\(\(|<\(|<<<|&>|\|&|==|\$'|\{[^}]*(,|\.\.|/|:\d)|\b(source|pipefail|declare|let|pushd|echo -\w)\b`).MatchString(script)
}

func oneOrMore(texts []string) hcl.Expr {
	if len(texts) == 1 {
		return hcl.Quote(texts[0])
	}
	return hcl.Texts(texts...)
}

func (s *state) retry() hcl.Expr {
	retry := s.arg("retry")
	if !retry.Is(yaml11.Map) {
		return hcl.When(retry.Flag(false), `{ attempts = 2, interval = "30s" }`)
	}
	retry.Get("splay")
	if !retry.Get("until").Flag(true) {
		s.Refuse(retry.Place, "A retry until failure", "")
	}
	return hcl.Object(hcl.Field{Name: "attempts", Value: hcl.Int(retry.Get("attempts").Number(2))}, hcl.Field{Name: "interval", Value: seconds(retry.Get("interval").Number(30))})
}

func seconds(n int) hcl.Expr { return hcl.Quote(fmt.Sprintf("%ds", n)) }
