package resource

import (
	"errors"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/host"
	"trueup/internal/lang"
)

// Program is something to run: shell text, or a list of arguments that no shell reads.
type Program struct {
	Script string
	Argv   []string
	// Dir is its module's directory. Sensitive means that it holds a secret.
	Dir       string
	Sensitive bool
}

// Syntax implements Decoder.
func (*Program) Syntax() string { return "string or list" }

// Decode implements Decoder.
func (p *Program) Decode(v cty.Value, from Origin) error {
	p.Dir = from.WorkDir
	p.Sensitive = from.Sensitive
	if v.Type() == cty.String {
		p.Script = lang.Text(v)
	} else {
		list, err := convert.Convert(v, cty.List(cty.String))
		if err != nil {
			return errors.New("a command is a string for the shell, or a list of a program and its arguments")
		}
		if from.Sensitive {
			return errors.New("a sensitive value cannot go in an argument list, which every user can read; pass it in env or stdin")
		}
		for _, word := range list.AsValueSlice() {
			if word.IsNull() {
				return errors.New("the list holds a null")
			}
			p.Argv = append(p.Argv, lang.Text(word))
		}
	}
	switch text := p.Script + strings.Join(p.Argv, " "); {
	case strings.TrimSpace(text) == "":
		return errors.New("the command is empty")
	case len(p.Argv) == 1 && strings.ContainsAny(text, " \n") && !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "."):
		return errors.New("no shell reads a list, so this would be the name of one program; take the brackets away")
	case strings.ContainsRune(text, 0):
		return errors.New("a command cannot hold a NUL character")
	}
	return nil
}

// In returns the command that runs p with the given settings. It starts in its module's directory,
// unless it has another, or runs as a user who may not be able to go there.
func (p *Program) In(settings host.Command) host.Command {
	settings.Script = p.Script
	settings.Argv = p.Argv
	settings.Lends = p.Dir
	if settings.Dir == "" && settings.User == "" {
		settings.Dir = p.Dir
	}
	return settings
}

// String spells p as a shell would take it.
func (p *Program) String() string {
	if p.Argv == nil {
		return p.Script
	}
	words := make([]string, len(p.Argv))
	for i, word := range p.Argv {
		words[i] = host.ShellQuote(word)
	}
	return strings.Join(words, " ")
}

// Same implements Comparer.
func (p *Program) Same(other Decoder) bool { return p.String() == other.(*Program).String() }

// CheckEnv checks the argument env, which has the variables that a program is given.
func CheckEnv(env map[string]string) error {
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return BadArg("env", "the variable %q cannot be passed: a name has no =, and neither has a NUL", name)
		}
	}
	return nil
}
