package render

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// LocaleVariables are those that Salt sets to "C" for a command, unless it is given others.
var LocaleVariables = []string{
	"LC_CTYPE", "LC_NUMERIC", "LC_TIME", "LC_COLLATE", "LC_MONETARY", "LC_MESSAGES", "LC_PAPER", "LC_NAME",
	"LC_ADDRESS", "LC_TELEPHONE", "LC_MEASUREMENT", "LC_IDENTIFICATION", "LANGUAGE",
}

// TimedOut is in the output of a command that has been ended by its timeout.
const TimedOut = "Timed out after"

// runStyle is what tells the variants of cmd.run apart.
type runStyle struct {
	// usesShell is the default of python_shell. joinsStreams sends standard error to standard output.
	usesShell, joinsStreams bool
}

// notStarted matches what the shell says that scriptOf puts around a program. That is no output of the program's.
var notStarted = lazy.Regexp(`^/bin/sh: (?:line )?1: (?:exec: )?(.*: (?:not found|Permission denied|No such file or directory))\n`)

// run runs the command of cmd.run or one of its variants.
func (m *Minion) run(a Args, style runStyle) host.Outcome {
	c := commandOf(a, style)
	ctx := m.ctx
	errTimedOut := errors.New("it took too long")
	timeout, _ := strconv.ParseFloat(a.Text(byNameOnly, "timeout", ""), 64) // without a number there is none
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(timeout*float64(time.Second)), errTimedOut)
		defer cancel()
	}
	out, err := m.machine().Run(ctx, c)
	switch {
	case errors.Is(err, errTimedOut):
		m.Retcode = 1
		return host.Outcome{Code: 1, Stdout: fmt.Sprintf("%s %g seconds", TimedOut, timeout)}
	case err != nil && (out.Code >= 0 || ctx.Err() != nil): // to be killed by a signal is only an exit code
		Fail("%v", err)
	case !a.Flag(6, "python_shell", style.usesShell) && notStarted().MatchString(out.Stdout+out.Stderr) && out.Code >= 126:
		Fail("cannot run %s", notStarted().FindStringSubmatch(out.Stdout + out.Stderr)[1])
	}
	if countsAsSuccess(a, out) {
		out.Code = 0
	}
	m.Retcode = out.Code
	if a.Flag(byNameOnly, "rstrip", true) {
		out.Stdout = strings.TrimRightFunc(out.Stdout, unicode.IsSpace)
		out.Stderr = strings.TrimRightFunc(out.Stderr, unicode.IsSpace)
	}
	if a.Flag(byNameOnly, "hide_output", false) {
		return host.Outcome{Code: out.Code}
	}
	return out
}

func commandOf(a Args, style runStyle) host.Command {
	c := host.Command{
		Dir:       a.Text(1, "cwd", ""),
		Stdin:     a.Text(2, "stdin", ""),
		User:      a.Text(3, "runas", ""),
		Group:     a.Text(4, "group", ""),
		Shell:     a.Text(5, "shell", os.Getenv("SHELL")),
		PathFirst: a.Text(byNameOnly, "prepend_path", ""),
		Env:       environmentOf(a),
		Login:     true,
		Limit:     16 << 20,
		Quiet:     a.Flag(byNameOnly, "hide_output", false),
	}
	if !a.Flag(byNameOnly, "stdin_raw_newlines", false) {
		c.Stdin = strings.ReplaceAll(c.Stdin, `\n`, "\n")
	}
	if a.Flag(byNameOnly, "clean_env", false) {
		c.DropEnv = []string{""}
	}
	if c.Dir == "" && c.User == "" {
		c.Dir, _ = os.UserHomeDir() // without one, it is /
		if info, err := os.Stat(c.Dir); err != nil || !info.IsDir() {
			c.Dir = "/"
		}
	}
	c.Script = scriptOf(a, style, &c)
	return c
}

// scriptOf returns the shell's part in a command. If there is none, it sets the command's Argv instead.
func scriptOf(a Args, style runStyle, c *host.Command) string {
	preamble := ""
	if mask := a.Text(byNameOnly, "umask", ""); mask != "" {
		preamble += "umask " + host.ShellQuote(mask) + " || exit; "
	}
	if style.joinsStreams || a.Flag(byNameOnly, "redirect_stderr", false) {
		preamble += "exec 2>&1; "
	}
	command := a.Need(0, "cmd")
	script := Text(command)
	if words, isList := command.(*List); isList {
		c.Argv = Texts(words)
	} else if !a.Flag(6, "python_shell", style.usesShell) {
		c.Argv = must(SplitWords(script))
	}
	if c.Argv != nil {
		quoted := make([]string, len(c.Argv))
		for i, word := range c.Argv {
			quoted[i] = host.ShellQuote(word)
		}
		script = "exec " + strings.Join(quoted, " ")
	}
	if a.Flag(byNameOnly, "bg", false) {
		script = InBackground(script)
	} else if preamble == "" {
		return script
	}
	if c.Argv != nil {
		c.Argv = nil
		c.Shell = ""
	}
	return preamble + script
}

// InBackground returns a script that starts another, and does not wait for it.
func InBackground(script string) string {
	return "(eval " + host.ShellQuote(script) + ") < /dev/null > /dev/null 2>&1 &"
}

// environmentOf reads env, which is a mapping or a list of them.
func environmentOf(a Args) map[string]string {
	env := map[string]string{}
	if a.Flag(byNameOnly, "reset_system_locale", true) {
		for _, name := range LocaleVariables {
			env[name] = "C"
		}
	}
	given := []Value{a.Get(7, "env", None)}
	if list, isList := given[0].(*List); isList {
		given = list.Items
	}
	for _, item := range given {
		variables, isDict := item.(*Dict)
		if !isDict {
			continue
		}
		for name, value := range variables.All() {
			if value == None {
				value = Str("")
			}
			env[Text(name)] = Text(value)
		}
	}
	return env
}

func countsAsSuccess(a Args, out host.Outcome) bool {
	isIn := func(stream string) func(string) bool {
		return func(text string) bool { return strings.Contains(stream, text) }
	}
	return slices.Contains(listed(a, "success_retcodes"), strconv.Itoa(out.Code)) ||
		slices.ContainsFunc(listed(a, "success_stdout"), isIn(out.Stdout)) ||
		slices.ContainsFunc(listed(a, "success_stderr"), isIn(out.Stderr))
}

// listed returns the items of an argument that is a list, or a text with commas.
func listed(a Args, name string) (items []string) {
	value := a.Get(byNameOnly, name, None)
	if list, isList := value.(*List); isList {
		return Texts(list)
	}
	if value != None {
		for item := range strings.SplitSeq(Text(value), ",") {
			items = append(items, strings.TrimSpace(item))
		}
	}
	return items
}

// SplitWords splits a command line as Python's shlex does: quotes and backslashes count, and nothing is expanded.
func SplitWords(line string) (words []string, err error) {
	var (
		word              strings.Builder
		quote             rune
		isBegun, isEscape bool
	)
	for _, c := range line {
		switch {
		case isEscape:
			if quote == '"' && c != '"' && c != '\\' {
				word.WriteByte('\\')
			}
			word.WriteRune(c)
			isEscape = false
		case c == '\\' && quote != '\'':
			isEscape = true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && strings.ContainsRune(" \t\r\n", c):
			if isBegun {
				words = append(words, word.String())
			}
			word.Reset()
			isBegun = false
			continue
		default:
			word.WriteRune(c)
		}
		isBegun = true
	}
	if quote != 0 || isEscape {
		return nil, errors.New("a quotation is not closed")
	}
	if isBegun {
		words = append(words, word.String())
	}
	return words, nil
}

func (m *Minion) runForOutput(style runStyle) Func {
	return func(a Args) Value { return Str(m.run(a, style).Stdout) }
}

func (m *Minion) runForAll(a Args) Value {
	out := m.run(a, runStyle{})
	return (&Dict{}).Put("retcode", Int(out.Code)).Put("stdout", Str(out.Stdout)).Put("stderr", Str(out.Stderr))
}
