package cloudconfig

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"mvdan.cc/sh/v3/syntax"

	tr "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// noteFailure keeps the status, so the script's own logic sees no difference. In `trueup_note … && :`
// it does not end a script that has set -e either.
const noteFailure = `trueup_note() { set -- $? "$1"; [ "$1" = 0 ] || echo "$2 exited with code $1" >&2; return "$1"; }` + "\n"

// oneScript joins the entries, which may share variables or be halves of one statement.
func oneScript(key string, entries *yaml11.Node) []byte {
	var (
		texts []string
		from  []*yaml11.Node
	)
	for _, entry := range entries.List() {
		words := entry.Strs()
		if entry.Is(yaml11.Map) {
			return nil // Strs has said why; the rest may make no sense without it
		}
		if entry.Is(yaml11.List) {
			for i, word := range words {
				words[i] = host.ShellQuote(word)
			}
		}
		if entry.Given() {
			texts = append(texts, strings.Join(words, " ")+"\n")
			from = append(from, entry)
		}
	}
	if texts == nil {
		return nil
	}
	script := "#!/bin/sh\n" + noteFailure
	for i, whole := range wholeStatements(texts) {
		script += texts[i]
		if whole {
			script += fmt.Sprintf("trueup_note '%s entry %d (line %d)' && :\n", key, i+1, from[i].Line)
		}
	}
	return []byte(script)
}

// wholeStatements tells for each text whether a statement ends in it, and none goes on after it.
func wholeStatements(texts []string) []bool {
	whole := make([]bool, len(texts))
	pending := ""
	for i, text := range texts {
		pending += text
		// What is unfinished either does not parse, or swallows a line that follows it.
		file, err := syntax.NewParser().Parse(strings.NewReader(pending+"probe\n"), "")
		if err == nil && len(file.Stmts) > 0 && file.Stmts[len(file.Stmts)-1].Pos().Offset() == uint(len(pending)) {
			whole[i] = len(file.Stmts) > 1
			pending = ""
		} else if len(pending) > 1<<20 {
			break
		}
	}
	return whole
}

func (t *translator) commands(key string, stage Stage, frequency Frequency) {
	entries := t.config.Get(key)
	if body := oneScript(key, entries); body != nil {
		t.script(key, Script{Name: key, Body: body, From: entries.Place, frequency: frequency}, stage).
			Set("warn_on", tr.Quote(key+` entry \d+ \(line \d+\) exited with code \d+$`))
	}
}

// script runs the interpreter itself, since the states may lie where nothing can be executed.
func (t *translator) script(name string, s Script, stage Stage) *tr.Block {
	for slices.ContainsFunc(t.Steps, func(other *Step) bool { return other.Name == name }) {
		name += "+"
	}
	step := t.step(name, stage)
	step.Frequency = s.frequency
	step.Script = true
	s.Body = bytes.TrimLeft(s.Body, " \t\n")
	argv := []tr.Expr{tr.Quote("/bin/sh")}
	if first, _, _ := bytes.Cut(s.Body, []byte("\n")); bytes.HasPrefix(first, []byte("#!")) {
		program, option, _ := strings.Cut(strings.TrimSpace(strings.ReplaceAll(string(first[2:]), "\t", " ")), " ")
		argv[0] = tr.Quote(program)
		if option != "" {
			argv = append(argv, tr.Quote(strings.TrimSpace(option)))
		}
	}
	// A plan shows a script that is written out. A boot's report must not, since it goes to the console.
	var run, shell tr.Expr
	if isShell := len(argv) == 1 && (argv[0] == `"/bin/sh"` || argv[0] == `"/bin/bash"`); isShell && !t.Booting && utf8.Valid(s.Body) && norm.NFC.IsNormal(s.Body) && !bytes.Contains(s.Body, []byte("$0")) {
		run = tr.Script(string(s.Body))
		shell = tr.When(argv[0] != `"/bin/sh"`, argv[0])
	} else {
		run = tr.List(append(argv, tr.Expr(`"${path.module}/`+t.Asset(name, s.Body, 0o700)+`"`))...)
	}
	return t.command(step, name, s.From, run).Set("shell", shell).
		Set("env", tr.Object(tr.Field{Name: "INSTANCE_ID", Value: tr.When(t.Booting, tr.Quote(t.InstanceID))})).
		Set("timeout", tr.When(t.Booting && stage != Final, `"10m"`))
}

func (t *translator) command(step *Step, label string, from diag.Place, run tr.Expr) *tr.Block {
	return step.Add("command", label, "", from).Set("run", run).Set("cwd", `"/"`).Set("log", tr.When(t.Booting, tr.Quote(OutputLog)))
}

func (t *translator) scripts(kind string, all []Script, stage Stage, wanted func(Script) bool) {
	for _, s := range slices.SortedStableFunc(slices.Values(all), func(a, b Script) int { return cmp.Compare(a.Name, b.Name) }) {
		if wanted(s) {
			t.script(kind+"_"+s.Name, s, stage)
		}
	}
}

// allScripts has runcmd among the plain scripts, in the order of their names.
func (t *translator) allScripts(user *parts, vendors []*parts) {
	for _, vendor := range slices.Backward(vendors) {
		t.scripts("vendor", vendor.scripts, Final, func(Script) bool { return true })
	}
	for _, kind := range []struct {
		name      string
		frequency Frequency
	}{{"per-once", Once}, {"per-boot", PerBoot}, {"per-instance", PerInstance}} {
		all := append(t.imageScripts(kind.name, kind.frequency), user.scripts...)
		t.scripts(kind.name, all, Final, func(s Script) bool { return !s.plain && s.frequency == kind.frequency })
	}
	t.scripts("script", user.scripts, Final, func(s Script) bool { return s.plain && s.Name <= "runcmd" })
	t.commands("runcmd", Final, PerInstance)
	t.scripts("script", user.scripts, Final, func(s Script) bool { return s.plain && s.Name > "runcmd" })
}

// imageScripts are those that the image, or write_files, has put below /var/lib/cloud/scripts.
func (t *translator) imageScripts(kind string, frequency Frequency) (found []Script) {
	if !t.Booting {
		return nil
	}
	names, _ := fs.Glob(t.Root, "var/lib/cloud/scripts/"+kind+"/*") // the pattern is ours
	for _, name := range names {
		if info, err := fs.Stat(t.Root, name); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
			found = append(found, Script{Name: path.Base(name), Body: []byte("exec " + host.ShellQuote("/"+name) + "\n"), From: diag.Place{File: "/" + name, Line: 1}, frequency: frequency})
		}
	}
	return found
}
