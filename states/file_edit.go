package states

import (
	"context"
	"errors"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/saltedit"
)

// An edit by Salt's rules, which is what [a Salt tree's](salt.md) edits are translated to.
//
// It takes one of `replace`, `line`, `block`, `add`, `comment`, `keys`, `ini` and `patch`. Patterns are Python's, with lookaround
// and backreferences, and may take 10 seconds to match. Unlike the other edits, it may change the file again on every run,
// as Salt would. For new states, prefer `file_line`, `file_block`, `file_replace` and `file_setting`.
//
//	file_edit "/etc/login.defs" {
//	  replace = { pattern = "^(LOGIN_TIMEOUT\\s+)(?!30$)\\d+$", with = "\\g<1>30" }
//	}
type fileEdit struct {
	editArgs
	ownership
	// What to do if the file is missing. With `"create"` its directory must exist.
	IfMissing string `arg:"if_missing" default:"fail" enum:"fail,skip,create,makedirs"`
	// As `file.replace`. `with` takes the place of each match of `pattern`, or of the first `count`; with `literal`, its
	// backslashes are plain. `flags` has letters, and is `"m"` by default. If nothing matches and there is an `otherwise_at`,
	// the line `otherwise`, or `with`, is added there.
	Replace *saltedit.Replace `arg:"replace"`
	// As `file.line`, whose `mode` is `action` here, and whose `location` is `at`.
	Line *saltedit.Line `arg:"line"`
	// As `file.blockreplace`. `content` goes between the line that holds `begin` and the next `end`. A new block
	// goes `at` one end of the file, or `after` or `before` the first line that matches; otherwise it is an error.
	Block *saltedit.Block `arg:"block"`
	// As `file.append` and `file.prepend`. Each of `texts` is added unless `find` finds it: by its `"words"` with any
	// spacing, which is the default; as a `"pattern"`; or with the others as the file's `"header"`.
	Add *saltedit.Add `arg:"add"`
	// As `file.comment`, or with `remove` as `file.uncomment`. Unless it is `optional`, some line must match.
	Comment *saltedit.Comment `arg:"comment"`
	// As `file.keyvalue`. The first `count` lines of each key, one by default, get its value and the others are
	// removed; with `all`, each gets it. A missing one is added if there is an `at`.
	Keys *saltedit.Keys `arg:"keys"`
	// As the `ini` states. An item without a `key` is a whole section. `strict` removes other keys from the sections
	// of `set`. A change lays the whole file out anew.
	INI *saltedit.INI `arg:"ini"`
	// As `file.patch` for one file. The program `patch` applies `text`, with its `options`, unless the file has it already.
	Patch *patchArgs `arg:"patch"`
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Implier
	resource.SecretWriter
} = (*fileEdit)(nil)

// editKinds are the arguments of which a file_edit has one.
var editKinds = []string{"replace", "line", "block", "add", "comment", "keys", "ini", "patch"}

// rewrites returns a function for each of those that is given.
func (f *fileEdit) rewrites(ctx context.Context, h *host.Reader) (all []func(string) (string, error)) {
	add := func(isGiven bool, rewrite func(string) (string, error)) {
		if isGiven {
			all = append(all, rewrite)
		}
	}
	add(f.Replace != nil, f.Replace.Rewrite)
	add(f.Line != nil, f.Line.Rewrite)
	add(f.Block != nil, f.Block.Rewrite)
	add(f.Add != nil, f.Add.Rewrite)
	add(f.Comment != nil, f.Comment.Rewrite)
	add(f.Keys != nil, f.Keys.Rewrite)
	add(f.INI != nil, f.INI.Rewrite)
	add(f.Patch != nil, func(text string) (string, error) { return f.Patch.apply(ctx, h, text) })
	return all
}

func (f *fileEdit) Validate(known resource.Known) error {
	if count := len(f.rewrites(context.Background(), nil)); count > 1 || (count == 0 && !known.IsLate(editKinds...)) {
		return errors.New("it takes one of replace, line, block, add, comment, keys, ini and patch")
	}
	return nil
}

func (f *fileEdit) Relations(resource.Known) resource.Relations {
	return resource.Relations{Edits: []resource.Thing{resource.Path.Named(f.Path)}, Needs: f.needs()}
}

func (f *fileEdit) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	path, err := h.RealPath(f.Path)
	if err != nil {
		return nil, err
	}
	have, err := h.Stat(path)
	if err != nil || (!have.Exists() && f.IfMissing == "skip") {
		return nil, err
	}
	rewrite := f.rewrites(ctx, h)[0]
	repeats := false
	e := f.edit("edit", f.IfMissing != "fail", f.WhySecret(editKinds...), func(text string) (string, error) {
		if !have.Exists() && f.IfMissing == "fail" { // an earlier resource may bring it
			return text, nil
		}
		once, err := rewrite(text)
		if err == nil && once != text {
			twice, err := rewrite(once)
			repeats = err != nil || twice != once
		}
		return once, err
	})
	e.mustExist = true
	e.needsDirectory = f.IfMissing != "makedirs"
	e.owner, err = f.lookUp(ctx, h, nil)
	if err != nil {
		return nil, err
	}
	changes, err := e.plan(h)
	for i := range changes {
		changes[i].Action = repeats
	}
	return changes, err
}
