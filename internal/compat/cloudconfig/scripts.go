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

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// noteFailure defines a shell function that names an entry that has failed. It keeps the exit status, so
// the script's own logic sees no difference. Called as `trueup_note … && :`, it does not trigger set -e.
const noteFailure = `trueup_note() { set -- $? "$1"; [ "$1" = 0 ] || echo "$2 exited with code $1" >&2; return "$1"; }` + "\n"

// oneScript joins the entries of runcmd or bootcmd into one script, since they may share variables or
// be halves of one statement. It returns nil if there is nothing to run.
func oneScript(key string, entries *yaml11.Node) []byte {
	var (
		texts []string
		from  []*yaml11.Node
	)
	for _, entry := range entries.List() {
		words := entry.Strs()
		if entry.Is(yaml11.Map) {
			return nil // Strs has recorded an error, and the other entries may depend on this one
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

// wholeStatements reports for each text whether it completes a statement, so that another can follow it.
func wholeStatements(texts []string) []bool {
	whole := make([]bool, len(texts))
	pending := ""
	for i, text := range texts {
		pending += text
		if count, complete := countStatements(pending); complete {
			whole[i] = count > 0
			pending = ""
		} else if len(pending) > 1<<20 {
			break
		}
	}
	return whole
}

// countStatements counts the statements of a script, and reports whether the last one is complete. An
// incomplete script either does not parse, or swallows a line that is put after it.
func countStatements(script string) (count int, complete bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script+"probe\n"), "")
	if err != nil || len(file.Stmts) == 0 {
		return 0, false
	}
	last := len(file.Stmts) - 1
	return last, file.Stmts[last].Pos().Offset() == uint(len(script))
}

// commands translates runcmd or bootcmd.
func (t *translator) commands(key string, stage Stage, frequency Frequency) {
	entries := t.config.Get(key)
	if body := oneScript(key, entries); body != nil {
		t.script(key, Script{Name: key, Body: body, From: entries.Place, frequency: frequency}, stage).
			Set("warn_on", hcl.Quote(key+` entry \d+ \(line \d+\) exited with code \d+$`))
	}
}

// script adds a step that runs a script. It calls the interpreter itself, since the states may be on a
// file system that is mounted noexec.
func (t *translator) script(name string, s Script, stage Stage) *hcl.Block {
	for slices.ContainsFunc(t.Steps, func(other *Step) bool { return other.Name == name }) {
		name += "+"
	}
	step := t.step(name, stage)
	step.Frequency = s.frequency
	step.Script = true
	body := bytes.TrimLeft(s.Body, " \t\n")
	program, option := interpreter(body)

	var b *hcl.Block
	// A plan shows a script that is inline. A boot's report must not, since it goes to the console.
	if !t.Booting && option == "" && canInline(program, body) {
		b = t.command(step, name, s.From, hcl.Script(string(body)))
		b.Set("shell", hcl.When(program != "/bin/sh", hcl.Quote(program)))
	} else {
		argv := []hcl.Expr{hcl.Quote(program)}
		if option != "" {
			argv = append(argv, hcl.Quote(option))
		}
		argv = append(argv, hcl.Expr(`"${path.module}/`+t.Asset(name, body, 0o700)+`"`))
		b = t.command(step, name, s.From, hcl.List(argv...))
	}
	if t.Booting {
		b.Set("env", hcl.Object(hcl.Field{Name: "INSTANCE_ID", Value: hcl.Quote(t.InstanceID)}))
		b.Set("timeout", hcl.When(stage != Final, `"10m"`))
	}
	return b
}

// interpreter reads a #! line as the kernel does: all that follows the program is one option.
func interpreter(script []byte) (program, option string) {
	first, _, _ := bytes.Cut(script, []byte("\n"))
	line, found := strings.CutPrefix(string(first), "#!")
	if !found {
		return "/bin/sh", ""
	}
	line = strings.TrimSpace(strings.ReplaceAll(line, "\t", " "))
	program, option, _ = strings.Cut(line, " ")
	return program, strings.TrimSpace(option)
}

// canInline reports whether a script runs the same from an HCL string as from a file of its own.
func canInline(program string, script []byte) bool {
	if program != "/bin/sh" && program != "/bin/bash" {
		return false
	}
	return utf8.Valid(script) && norm.NFC.IsNormal(script) && !bytes.Contains(script, []byte("$0"))
}

func (t *translator) command(step *Step, label string, from diag.Place, run hcl.Expr) *hcl.Block {
	return step.Add("command", label, "", from).
		Set("run", run).
		Set("cwd", `"/"`).
		Set("log", hcl.When(t.Booting, hcl.Quote(OutputLog)))
}

// scripts adds a step for each script that is wanted, in the order of their names.
func (t *translator) scripts(kind string, all []Script, stage Stage, wanted func(Script) bool) {
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b Script) int { return cmp.Compare(a.Name, b.Name) })
	for _, s := range all {
		if wanted(s) {
			t.script(kind+"_"+s.Name, s, stage)
		}
	}
}

func everyScript(Script) bool { return true }

// periodicScripts adds the scripts of the image and of the user-data that run with some frequency.
func (t *translator) periodicScripts(kind string, frequency Frequency, user *parts) {
	all := append(t.imageScripts(kind, frequency), user.scripts...)
	t.scripts(kind, all, Final, func(s Script) bool { return !s.plain && s.frequency == frequency })
}

// allScripts adds the scripts of the final stage. runcmd sorts among the plain scripts by its name, as in cloud-init.
func (t *translator) allScripts(user *parts, vendors []*parts) {
	for _, vendor := range slices.Backward(vendors) {
		t.scripts("vendor", vendor.scripts, Final, everyScript)
	}
	t.periodicScripts("per-once", Once, user)
	t.periodicScripts("per-boot", PerBoot, user)
	t.periodicScripts("per-instance", PerInstance, user)
	t.scripts("script", user.scripts, Final, func(s Script) bool { return s.plain && s.Name <= "runcmd" })
	t.commands("runcmd", Final, PerInstance)
	t.scripts("script", user.scripts, Final, func(s Script) bool { return s.plain && s.Name > "runcmd" })
}

// imageScripts returns the scripts that the image, or write_files, has put below /var/lib/cloud/scripts.
func (t *translator) imageScripts(kind string, frequency Frequency) (found []Script) {
	if !t.Booting {
		return nil
	}
	names, _ := fs.Glob(t.Root, "var/lib/cloud/scripts/"+kind+"/*") // the pattern is valid
	for _, name := range names {
		info, err := fs.Stat(t.Root, name)
		if err != nil || !info.Mode().IsRegular() || info.Mode()&0o100 == 0 {
			continue
		}
		found = append(found, Script{
			Name:      path.Base(name),
			Body:      []byte("exec " + host.ShellQuote("/"+name) + "\n"),
			From:      diag.Place{File: "/" + name, Line: 1},
			frequency: frequency,
		})
	}
	return found
}
