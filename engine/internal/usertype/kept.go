package usertype

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"trueup/internal/host"
	"trueup/internal/lang"
	"trueup/internal/resource"
)

// maxKeptFiles bounds the scripts that are kept with one thing.
const maxKeptFiles = 256 << 10

// kept is what it takes to remove a thing once its type block is gone too. It is a stored format.
type kept struct {
	Read   keptProgram                        `json:"read"`
	Remove keptProgram                        `json:"remove"`
	Shell  string                             `json:"shell,omitempty"`
	User   string                             `json:"user,omitempty"`
	Cwd    string                             `json:"cwd,omitempty"`
	Env    map[string]string                  `json:"env,omitempty"`
	Live   bool                               `json:"live,omitempty"`
	Args   map[string]ctyjson.SimpleJSONValue `json:"args"`
	// Dir is that of the type's module, and Files are those in it that the commands name.
	Dir   string            `json:"dir"`
	Files map[string][]byte `json:"files,omitempty"`
}

type keptProgram struct {
	Script string   `json:"script,omitempty"`
	Argv   []string `json:"argv,omitempty"`
}

func (t *thing) Holdings(_ context.Context, _ *host.Reader, known resource.Known) []resource.Holding {
	held := resource.Holding{Thing: t.identity(), Way: resource.Leave, Why: "its type is not prunable", Ends: t.absent}
	if !slices.ContainsFunc(t.def.Arguments, func(a Argument) bool { return a.Identity }) {
		held.Thing.Name = "" // a new label makes it no other thing
	}
	held.Sighted = resource.Found
	if t.isRead && t.present.IsNull() {
		held.Sighted = resource.Made
	}
	if !t.def.Prunable || t.absent || known.Late != nil {
		return []resource.Holding{held}
	}
	if k, err := t.keep(); err != nil {
		held.Why = err.Error()
	} else {
		held.Way = resource.Remove
		held.Terms = resource.Encode(k)
	}
	return []resource.Holding{held}
}

var errNeedsSecret = errors.New("its read or remove command needs a secret, and none is kept")

func (t *thing) keep() (kept, error) {
	c := t.Commands
	if c.Remove == nil {
		return kept{}, errors.New(t.commandName("remove") + " is null")
	}
	if c.WhySecret("read", "remove", "env") != "" {
		return kept{}, errNeedsSecret
	}
	k := kept{
		Read: keptProgram{Script: c.Read.Script, Argv: c.Read.Argv}, Remove: keptProgram{Script: c.Remove.Script, Argv: c.Remove.Argv},
		Shell: c.Shell, User: c.User, Cwd: c.Cwd, Env: c.Env, Live: c.Live, Dir: c.Remove.Dir,
		Args: map[string]ctyjson.SimpleJSONValue{},
	}
	var err error
	if dir := c.Remove.Dir; dir != "/" {
		k.Files, err = filesNamed(dir, c.Read.String()+" "+c.Remove.String()+" "+strings.Join(slices.Sorted(maps.Values(c.Env)), " "))
	}
	text := c.Read.String() + c.Remove.String()
	for _, content := range k.Files {
		text += string(content)
	}
	for _, a := range t.def.Arguments {
		v := t.value(a.Name)
		if v.secret || a.Sensitive {
			if !v.IsNull() && strings.Contains(text, a.Variable()) {
				return k, errNeedsSecret
			}
			v.Value = cty.NullVal(cty.String)
		}
		k.Args[a.Name] = ctyjson.SimpleJSONValue{Value: v.Value}
	}
	if t.Secrets.Scrub(text) != text {
		return k, errNeedsSecret
	}
	return k, err
}

// filesNamed reads the files below dir that a text names, and those that they name in turn.
func filesNamed(dir, text string) (files map[string][]byte, _ error) {
	size := 0
	for texts := []string{text}; len(texts) > 0; texts = texts[1:] {
		for _, word := range strings.FieldsFunc(texts[0], func(c rune) bool { return strings.ContainsRune(" \t\n\"'`;&|<>()=", c) }) {
			name := filepath.Clean(strings.TrimPrefix(strings.TrimPrefix(word, dir), "/"))
			if _, isKept := files[name]; isKept || !filepath.IsLocal(name) {
				continue
			}
			info, err := os.Stat(filepath.Join(dir, name))
			if err != nil || !info.Mode().IsRegular() {
				continue
			}
			size += int(info.Size())
			if size > maxKeptFiles {
				return nil, fmt.Errorf("its commands name more than %d KiB of files among the states, which is too much to keep", maxKeptFiles>>10)
			}
			content, err := os.ReadFile(filepath.Join(dir, name))
			if err != nil {
				return nil, err
			}
			if files == nil {
				files = map[string][]byte{}
			}
			files[name] = content
			texts = append(texts, string(content))
		}
	}
	return files, nil
}

// moved returns the commands with their files in another directory.
func (k kept) moved(dir string) kept {
	var pairs []string
	for name := range k.Files {
		pairs = append(pairs, filepath.Join(k.Dir, name), filepath.Join(dir, name))
	}
	move := strings.NewReplacer(pairs...).Replace
	for _, program := range []*keptProgram{&k.Read, &k.Remove} {
		program.Script = move(program.Script)
		for i, word := range program.Argv {
			program.Argv[i] = move(word)
		}
	}
	for name, value := range k.Env {
		k.Env[name] = move(value)
	}
	if k.Cwd == k.Dir {
		k.Cwd = dir
	}
	return k
}

// Reclaimer takes back the things of all type blocks.
type Reclaimer struct{}

// removedThings has those that this run has removed.
func removedThings(h *host.Reader) *sync.Map {
	return host.Shared(h, "the removed things of type blocks", func() *sync.Map { return &sync.Map{} })
}

// Exists implements resource.Reclaimer. It runs no command, since the files of that would first have to be written.
func (Reclaimer) Exists(_ context.Context, h *host.Reader, held resource.Held) (bool, error) {
	_, isRemoved := removedThings(h).Load(held.Thing)
	return !isRemoved, nil
}

// TakeBack implements resource.Reclaimer.
func (Reclaimer) TakeBack(_ context.Context, _ *host.Reader, held resource.Held, _ resource.Pruning) ([]resource.Change, error) {
	k, err := resource.Decoded[kept](held.Terms)
	remove := func(ctx context.Context, w *host.Writer) error {
		if err := k.remove(ctx, w, held.Thing); err != nil {
			return err
		}
		removedThings(w.Reader).Store(held.Thing, true)
		return resource.Remember[applied](ctx, memoKeyOf(held.Thing), nil)
	}
	return []resource.Change{{Summary: "remove " + held.Thing.String(), Opaque: true, NeedsRunningMachine: k.Live, Apply: remove}}, err
}

// isModuleGone reports whether the module's directory, or one of the files, is no longer there.
func (k kept) isModuleGone() bool {
	return slices.ContainsFunc(append(slices.Collect(maps.Keys(k.Files)), "."), func(name string) bool {
		_, err := os.Stat(filepath.Join(k.Dir, name))
		return err != nil
	})
}

// remove runs the commands where they ran before, or else in a directory of their own that has their files.
func (k kept) remove(ctx context.Context, w *host.Writer, what resource.Thing) (err error) {
	dir := k.Dir
	if k.isModuleGone() {
		dir, err = os.MkdirTemp("", "trueup-type")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		if err := k.unpack(ctx, w, dir); err != nil {
			return err
		}
		k = k.moved(dir)
	}
	t := &thing{def: &Definition{Name: what.Type}, values: map[string]value{}}
	t.Secrets = lang.NewSecrets()
	t.Commands = &Commands{
		Read: resource.Program{Script: k.Read.Script, Argv: k.Read.Argv, Dir: dir}, Remove: &resource.Program{Script: k.Remove.Script, Argv: k.Remove.Argv, Dir: dir},
		Shell: k.Shell, User: k.User, Cwd: k.Cwd, Env: k.Env,
	}
	for name, arg := range k.Args {
		// What the read command prints may be a secret that is no longer known for one.
		t.def.Arguments = append(t.def.Arguments, Argument{Name: name, Sensitive: arg.IsNull()})
		t.values[name] = value{Value: arg.Value}
	}
	if err := t.read(ctx, w.Reader); err != nil || t.present.IsNull() {
		return err
	}
	if err := t.run(ctx, w, "remove", t.Commands.Remove); err != nil {
		return err
	}
	if err := t.read(ctx, w.Reader); err != nil || t.present.IsNull() {
		return err
	}
	return fmt.Errorf("it is still there after %s has succeeded", t.commandName("remove"))
}

// unpack writes the files for the commands' user alone.
func (k kept) unpack(ctx context.Context, w *host.Writer, dir string) error {
	for name, content := range k.Files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o755)); err != nil {
			return err
		}
	}
	if k.User == "" {
		return nil
	}
	account, err := w.LookupUser(ctx, k.User)
	if err != nil || account == nil { // the command then says that there is no such user
		return err
	}
	return os.Chown(dir, account.UID, account.GID)
}
