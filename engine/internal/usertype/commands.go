package usertype

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

const (
	maxAnswer = 16 << 20
	// maxVariable is the kernel's limit on one entry of the environment.
	maxVariable = 128<<10 - 1
)

// Commands are the arguments of a type block that say what to run, and how.
type Commands struct {
	Read    resource.Program  `arg:"read,required"`
	Apply   resource.Program  `arg:"apply,required"`
	Remove  *resource.Program `arg:"remove"`
	Refresh *resource.Program `arg:"refresh"`
	Shell   string            `arg:"shell,public"`
	User    string            `arg:"user,public"`
	Cwd     string            `arg:"cwd,path"`
	Env     map[string]string `arg:"env"`
	Live    bool              `arg:"live,early" default:"false"`

	resource.Secrecy
}

// CommandsType returns the schema of Commands, with which the loader decodes them as it would a resource.
func CommandsType() *resource.Type { return resource.Define[Commands]("type") }

// Plan implements resource.Resource. A type block declares no state of its own.
func (*Commands) Plan(context.Context, *host.Reader) ([]resource.Change, error) { return nil, nil }

// Validate implements resource.Validator.
func (c *Commands) Validate(resource.Known) error { return resource.CheckEnv(c.Env) }

func (c *Commands) programs() (programs []*resource.Program) {
	for _, program := range []*resource.Program{&c.Read, &c.Apply, c.Remove, c.Refresh} {
		if program != nil {
			programs = append(programs, program)
		}
	}
	return programs
}

func (c *Commands) fingerprint() string {
	var words []string
	for _, program := range c.programs() {
		words = append(append(words, program.Script), program.Argv...)
	}
	return fmt.Sprintf("%q %q %q %q %q", words, c.Shell, c.User, c.Cwd, c.Env)
}

// needs are the user, the directory and the files that the commands cannot run without.
func (c *Commands) needs() (needs []resource.Need) {
	if c.User != "" {
		needs = append(needs, resource.Need{Thing: resource.User.Named(c.User), Why: "user"})
	}
	if c.Cwd != "" {
		needs = append(needs, resource.Need{Thing: resource.Path.Named(c.Cwd), Why: "working directory"})
	}
	for _, program := range c.programs() {
		for _, path := range filesOf(program) {
			needs = append(needs, resource.Need{Thing: resource.Path.Named(path), Why: "its type's program", Reads: program == &c.Read})
		}
	}
	return needs
}

// filesOf returns the absolute paths that a command has for its program, or for an interpreter's script.
func filesOf(program *resource.Program) (paths []string) {
	words := program.Argv
	if words == nil {
		words = strings.Fields(program.Script)
	}
	for _, word := range words[:min(len(words), 2)] {
		if filepath.IsAbs(word) {
			paths = append(paths, filepath.Clean(word))
		}
	}
	return paths
}

// command returns the process that runs one of the type's programs for this thing.
func (t *thing) command(program *resource.Program) (host.Command, error) {
	c := t.Commands
	cmd := program.In(host.Command{Shell: c.Shell, User: c.User, Dir: c.Cwd, Env: map[string]string{}})
	maps.Copy(cmd.Env, c.Env)
	all := map[string]cty.Value{}
	for _, a := range t.def.Arguments {
		v := t.value(a.Name).Value
		all[a.Name] = v
		scalar, err := convert.Convert(v, cty.String)
		if err != nil || v.IsNull() {
			continue
		}
		text := lang.Text(scalar)
		if len(a.Variable())+1+len(text) <= maxVariable && !strings.ContainsRune(text, 0) {
			cmd.Env[a.Variable()] = text
		} else if mentions(program, a.Variable()) {
			return cmd, fmt.Errorf("%s has a NUL or is over 128 KiB, so it cannot be passed as %s; have the type take it from standard input", a.Name, a.Variable())
		}
	}
	input, err := lang.EncodeJSON(cty.ObjectVal(all))
	cmd.Stdin = string(input) + "\n"
	return cmd, err
}

// mentions reports whether a command, or the script that it runs, has a word in it.
func mentions(program *resource.Program, word string) bool {
	for _, path := range filesOf(program) {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), word) { // what cannot be read will not run either
			return true
		}
	}
	return strings.Contains(program.String(), word)
}

// run runs a command that changes the thing.
func (t *thing) run(ctx context.Context, w *host.Writer, name string, program *resource.Program) error {
	cmd, err := t.command(program)
	if err != nil {
		return err
	}
	cmd.Tracked = true
	cmd.Live = true
	t.isRead = false
	t.isConfirmed = false
	out, err := w.Run(ctx, cmd)
	if err != nil {
		return fmt.Errorf("%s: %w", t.commandName(name), err)
	}
	return out.Err(t.commandName(name))
}

func (t *thing) commandName(name string) string { return "the " + name + " command of " + t.def.Name }

// read asks the type for the thing's present values, and keeps them in t.present.
func (t *thing) read(ctx context.Context, h *host.Reader) error {
	cmd, err := t.command(&t.Commands.Read)
	if err != nil {
		return err
	}
	cmd.Limit = maxAnswer
	// It may print a secret that the states do not have, such as the password that is to be replaced.
	cmd.QuietStdout = t.hasSecret()
	last, err := t.recall(ctx)
	if err != nil {
		return err
	}
	cmd.Quiet = t.printsSecret(last)
	name := t.commandName("read")
	out, err := h.Run(ctx, cmd)
	switch {
	case err != nil:
		return &resource.CannotLookError{Err: fmt.Errorf("%s: %w", name, err)}
	case out.Code != 0:
		return &resource.CannotLookError{Err: out.Err(name)}
	case out.Cut:
		return fmt.Errorf("%s printed more than %d MiB", name, maxAnswer>>20)
	}
	answer, err := lang.DecodeJSON([]byte(out.Stdout))
	if err != nil || (!answer.IsNull() && !lang.IsMapping(answer)) {
		return fmt.Errorf("%s must print one JSON object, or null if the thing is absent, but printed %s", name, t.excerpt(out.Stdout))
	}
	t.present = answer
	t.isRead = true
	for _, key := range t.secretKeys(last) {
		if printed, ok := t.printed(key); ok {
			t.Secrets.Mark(printed) // so that it is scrubbed from what the other commands print
		}
	}
	return nil
}

// secretKeys lists the keys under which the read command may print a secret.
func (t *thing) secretKeys(last applied) []string {
	keys := slices.Clone(last.Secret)
	for _, a := range t.def.Arguments {
		if a.Sensitive || t.value(a.Name).secret {
			keys = append(keys, a.Name)
		}
	}
	for _, o := range t.def.Outputs {
		if o.Sensitive {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

// printsSecret reports whether the read command is known to handle a secret, which its errors may then quote.
func (t *thing) printsSecret(last applied) bool {
	return slices.ContainsFunc(t.def.Outputs, func(o Output) bool { return o.Sensitive }) ||
		slices.ContainsFunc(t.secretKeys(last), func(key string) bool { return slices.Contains(last.Printed, key) })
}

// excerpt words what a read command has printed in place of an answer.
func (t *thing) excerpt(stdout string) string {
	const maxLines = 5
	lines := strings.Split(strings.TrimSpace(stdout), "\n")
	switch {
	case lines[0] == "":
		return "nothing"
	case t.hasSecret():
		return "something else, which is hidden since it may be sensitive"
	}
	return "this:\n" + strings.ToValidUTF8(strings.Join(lines[:min(len(lines), maxLines)], "\n"), "\ufffd")
}
