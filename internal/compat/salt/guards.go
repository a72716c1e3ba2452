package salt

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/lazy"
)

// shell returns a command line that a shell splits into exactly these words.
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

// joined puts an operator between commands, each in a subshell. It leaves out empty commands.
func joined(operator string, commands ...string) string {
	commands = slices.DeleteFunc(slices.Clone(commands), func(command string) bool { return command == "" })
	if len(commands) == 1 {
		return commands[0]
	}
	for i, command := range commands {
		commands[i] = grouped(command)
	}
	return strings.Join(commands, " "+operator+" ")
}

// grouped puts a command in a subshell. A newline keeps a comment or a heredoc from swallowing the bracket.
func grouped(command string) string {
	command = strings.TrimSpace(command)
	if strings.ContainsAny(command, "#\n") {
		command += "\n"
	}
	return "( " + command + " )"
}

// fileTests has the flag of test(1) for each Salt function that a guard may call.
var fileTests = map[string]string{"file.file_exists": "-f", "file.directory_exists": "-d", "file.is_link": "-L"}

// condition returns a command that succeeds if all commands of a guard do. It is "" without that guard.
func (s *state) condition(name string) string {
	var commands []string
	for _, item := range s.args.Get(name).List() {
		if !item.Is(yaml11.Map) {
			commands = append(commands, commandText(item))
			continue
		}
		function := item.Get("fun").Str()
		test := fileTests[function]
		if paths := item.Get("args", "path").Strs(); test != "" && len(paths) == 1 {
			commands = append(commands, shell("test", test, paths[0]))
		} else {
			s.Refuse(item.Take().Place, "An import of a guard that calls "+function, "Write it as a command.")
		}
	}
	return joined("&&", commands...)
}

// commandText returns a command's text. YAML reads the programs true and false as booleans.
func commandText(n *yaml11.Node) string {
	if n.Is(yaml11.Bool) {
		return fmt.Sprint(n.Flag(false))
	}
	return n.Str()
}

// skipIf skips one block if a command succeeds, in addition to the guards of its state.
func (s *state) skipIf(b *hcl.Block, command string) {
	if s.skips == nil {
		s.skips = map[*hcl.Block]string{}
	}
	s.skips[b] = joined("||", s.skips[b], command)
}

// guards are the arguments that decide whether a state runs. onlyif and unless are shell commands.
type guards struct {
	onlyif, unless string
	creates        []string
}

func (g guards) hasCommand() bool { return g.onlyif != "" || g.unless != "" }

// asCommand returns one command that succeeds if the guards let the state run.
func (g guards) asCommand() string {
	var created []string
	for _, path := range g.creates {
		created = append(created, shell("test", "-e", path))
	}
	skip := joined("||", g.unless, strings.Join(created, " && "))
	if skip == "" {
		return g.onlyif
	}
	return joined("&&", g.onlyif, "! "+grouped(skip))
}

// guard translates the arguments that every state takes, except the requisites.
func (s *state) guard() {
	g := guards{onlyif: s.condition("onlyif"), unless: s.condition("unless"), creates: s.arg("creates").Strs()}
	if check := s.condition("check_cmd"); s.hasCheck() {
		s.addPart("probe", "check").Set("run", hcl.Script(check))
	}
	// The first of several blocks could satisfy the guards for the others, so a probe runs them once.
	needsSettings := g.hasCommand() && s.module != "cmd" && s.lentSettings().Len() > 0
	if needsSettings || (len(s.blocks) > 1 && (g.hasCommand() || g.creates != nil)) {
		s.addGuardProbe(g.asCommand())
		g = guards{}
	}
	s.finishBlocks(g, s.retry())
}

// finishBlocks gives each block the guards, and those that it has of its own.
func (s *state) finishBlocks(g guards, retry hcl.Expr) {
	for _, b := range s.blocks {
		s.hideDecrypted(b)
		if s.probe != nil {
			b.Set("onlyif", s.probe.Ref()+".exit_code == 0")
		}
		unless := joined("||", g.unless, s.skips[b])
		if g.hasCommand() {
			b.Set("onlyif", s.userScript(g.onlyif))
			b.Set("unless", s.userScript(unless))
		} else {
			b.Set("unless", hcl.Script(unless))
		}
		b.Set("creates", oneOrMore(g.creates))
		b.Set("retry", retry)
	}
}

func (s *state) addGuardProbe(command string) {
	s.probe = s.addHelper("probe", "guards").Set("run", s.userScript(command)).Set("allow_failure", "true")
	if s.module == "cmd" {
		for _, setting := range []string{"shell", "user", "login", "cwd", "env"} {
			s.probe.Set(setting, s.blocks[0].Get(setting))
		}
		return
	}
	s.probe.Set("cwd", s.quoted("cwd")).Set("user", s.quoted("runas")).Set("login", hcl.When(s.text("runas") != "", "true")).Set("env", s.environment())
}

// userScript returns a guard that the user wrote, to be run by the minion's shell if it needs more than
// /bin/sh. A command block needs no such help, since its guards use its own shell.
func (s *state) userScript(script string) hcl.Expr {
	if s.module != "cmd" && script != "" && s.here {
		script = shell("cd", s.home("")) + " 2> /dev/null\n" + script
	}
	if s.module != "cmd" && script != "" && s.shell() != "" && bashSyntax().MatchString(script) {
		return hcl.Texts(s.shell(), "-c", script)
	}
	return hcl.Script(script)
}

// bashSyntax matches the features of bash that guards commonly use and /bin/sh may lack.
var bashSyntax = lazy.Regexp(`\[\[|\(\(|<\(|<<<|&>|\|&|==|\$'|\{[^}]*(,|\.\.|/|:\d)|\b(source|pipefail|declare|let|pushd|echo -\w)\b`)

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
	retry.Get("splay") // accepted and ignored
	if !retry.Get("until").Flag(true) {
		s.Refuse(retry.Place, "A retry until failure", "")
	}
	return hcl.Object(
		hcl.Field{Name: "attempts", Value: hcl.Int(retry.Get("attempts").Number(2))},
		hcl.Field{Name: "interval", Value: seconds(retry.Get("interval").Number(30))},
	)
}

func seconds(n int) hcl.Expr { return hcl.Quote(fmt.Sprintf("%ds", n)) }
