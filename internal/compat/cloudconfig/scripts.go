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
	body := oneScript(key, entries)
	if body == nil {
		return
	}
	if t.output().wrapper != "" {
		body = bytes.Replace(body, []byte(">&2"), []byte(">&"+ownOutput), 1)
	}
	t.script(key, Script{Name: key, Body: body, From: entries.Place, frequency: frequency}, stage).
		Set("warn_on", hcl.Quote(key+` entry \d+ \(line \d+\) exited with code \d+$`))
}

func (t *translator) bootCommands() {
	first := len(t.Steps)
	t.commands("bootcmd", Network, PerBoot)
	for _, step := range t.Steps[first:] {
		step.Outdates = true
	}
}

// addBoothooks adds the boothooks in the order in which they were met, which has the user's first.
func (t *translator) addBoothooks() {
	t.list = initList
	t.hadBoothooksToRun = t.hasBoothooksToRun()
	for _, source := range slices.Concat([]*parts{t.userParts}, t.vendors) {
		for _, hook := range source.boothooks {
			t.script("boothook_"+hook.Name, hook, Network)
		}
	}
	if t.boothooks > 0 {
		t.Steps[len(t.Steps)-1].Outdates = true
	}
}

// script adds a step that runs a script.
func (t *translator) script(name string, s Script, stage Stage) *hcl.Block {
	for slices.ContainsFunc(t.Steps, func(other *Step) bool { return other.Name == name }) {
		name += "+"
	}
	step := t.step(name, stage)
	step.Frequency = s.frequency
	step.Script = true
	step.Digest = digest(s.Body)
	return t.runScript(step, name, s)
}

// runScript adds the command that runs one of the user's scripts. It calls the interpreter itself, since the
// states may be on a file system that is mounted noexec.
func (t *translator) runScript(step *Step, name string, s Script) *hcl.Block {
	body := bytes.TrimLeft(s.Body, " \t\n")
	program, option := interpreter(body)
	// A plan shows a script that is inline. A boot's report must not, since it goes to the console.
	if !t.Booting && option == "" && s.prefix == nil && canInline(program, body) {
		return t.command(step, name, s.From, hcl.Script(string(body))).Set("shell", hcl.When(program != "/bin/sh", hcl.Quote(program)))
	}
	var argv []hcl.Expr
	if wrapper := t.output().wrapper; wrapper != "" {
		argv = []hcl.Expr{`"/bin/sh"`, t.assetPath("output", []byte(wrapper))}
	}
	for _, word := range slices.Concat(s.prefix, []string{program, option}) {
		if word != "" {
			argv = append(argv, hcl.Quote(word))
		}
	}
	b := t.command(step, name, s.From, hcl.List(append(argv, t.assetPath(name, body))...))
	if t.Booting {
		b.Set("env", hcl.Object(hcl.Field{Name: "INSTANCE_ID", Value: hcl.Quote(t.InstanceID)}))
		b.Set("timeout", hcl.When(step.Stage == Network, `"10m"`))
	}
	return b
}

// runEntry adds a command that the config gives as a line for the shell, or as a list of words.
func (t *translator) runEntry(step *Step, name string, entry *yaml11.Node, words []string) *hcl.Block {
	line := strings.Join(words, " ")
	if entry.Is(yaml11.List) {
		line = shellLine(words)
	}
	return t.runScript(step, name, Script{Body: []byte(line + "\n"), From: entry.Place})
}

// shellLine returns a line that the shell splits into just these words.
func shellLine(words []string) string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, host.ShellQuote(word))
	}
	return strings.Join(quoted, " ")
}

// assetPath keeps bytes beside the states, where only root can read them, and returns the expression for their path.
func (t *translator) assetPath(name string, data []byte) hcl.Expr {
	return hcl.Expr(`"${path.module}/` + t.Asset(name, data, 0o700) + `"`)
}

// shell adds a command that runs a script of ours. What the user has given reaches it only as arguments.
func (t *translator) shell(step *Step, label string, from diag.Place, script string, args ...hcl.Expr) *hcl.Block {
	argv := []hcl.Expr{`"/bin/sh"`, `"-e"`, t.assetPath(label+".sh", []byte(script))}
	return t.command(step, label, from, hcl.List(append(argv, args...)...))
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
		Set("log", hcl.Text(t.output().log))
}

// scripts adds a step for each script that is wanted, in the order of their names.
func (t *translator) scripts(kind string, all []Script, wanted func(Script) bool) {
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b Script) int { return cmp.Compare(a.Name, b.Name) })
	for _, s := range all {
		if wanted(s) {
			t.script(kind+"_"+s.Name, s, Final)
		}
	}
}

// periodicScripts adds the scripts of the image and of the user-data that run with some frequency.
func (t *translator) periodicScripts(kind string, frequency Frequency) {
	all := append(t.imageScripts(kind, frequency), t.userParts.scripts...)
	t.scripts(kind, all, func(s Script) bool { return !s.plain && s.frequency == frequency })
}

func (t *translator) vendorScripts() {
	prefix := t.config.Get("vendor_data").Get("prefix").Strs()
	for _, vendor := range slices.Backward(t.vendors) {
		for i := range vendor.scripts {
			vendor.scripts[i].prefix = prefix
		}
		t.scripts("vendor", vendor.scripts, func(Script) bool { return true })
	}
}

// userScripts adds the plain scripts. runcmd sorts among them by its name, as in cloud-init.
func (t *translator) userScripts() {
	t.scripts("script", t.userParts.scripts, func(s Script) bool { return s.plain && s.Name <= "runcmd" })
	t.commands("runcmd", Final, PerInstance)
	t.scripts("script", t.userParts.scripts, func(s Script) bool { return s.plain && s.Name > "runcmd" })
}

// scriptModules are the modules that run the scripts which name their frequency.
var scriptModules = map[Frequency]string{Once: "scripts_per_once", PerBoot: "scripts_per_boot", PerInstance: "scripts_per_instance"}

// noteUnlistedScripts warns of each of the user's scripts that the module lists keep from running.
func (t *translator) noteUnlistedScripts() {
	for _, s := range t.userParts.scripts {
		module := scriptModules[s.frequency]
		if s.plain {
			module = "scripts_user"
		}
		if !t.runs(module) {
			t.noteUnlisted(s.From, "The script "+s.Name, module)
		}
	}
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
