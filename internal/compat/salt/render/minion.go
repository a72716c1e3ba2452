// Package render is what Salt's templates see: a minion with its file roots, grains and pillar, and
// Salt's filters and functions. It renders SLS files and top files to YAML, and knows nothing of states.
package render

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
)

// Roots are directories that are seen as one, in which the first that has a file wins.
type Roots []string

// Find returns the real path of a file, or "".
func (r Roots) Find(name string) string {
	for _, root := range r {
		whole := filepath.Join(root, path.Join("/", name))
		if info, err := os.Stat(whole); err == nil && !info.IsDir() {
			return whole
		}
	}
	return ""
}

// Entry is something in the roots.
type Entry struct {
	// Name is relative to the directory that was listed.
	Name, Path string
	Type       fs.FileMode
}

// List returns all that is below a directory, by name. It is nil if no root has that.
func (r Roots) List(dir string) (found []Entry) {
	seen := map[string]bool{}
	for _, root := range r {
		top, _ := filepath.EvalSymlinks(filepath.Join(root, path.Join("/", dir))) // then it has nothing
		_ = filepath.WalkDir(top, func(whole string, d fs.DirEntry, err error) error {
			name, _ := filepath.Rel(top, whole)
			if err == nil && d.Name() == ".git" && d.IsDir() {
				return fs.SkipDir
			}
			if err == nil && !seen[name] {
				seen[name] = true
				found = append(found, Entry{name, whole, d.Type()})
			}
			return nil
		})
	}
	slices.SortFunc(found, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// Minion is a machine as Salt's templates know it. What goes wrong is among its findings.
type Minion struct {
	yaml11.Findings
	Roots                  Roots
	Grains, Pillar, Config *jinja.Dict
	// Host is nil where the machine cannot be seen, as for a pillar that is rendered elsewhere.
	Host *host.Reader

	ctx context.Context
	env *jinja.Env
	// refusals counts the calls of what is not carried out.
	refusals int
}

// NewMinion returns one that has no pillar yet.
func NewMinion(ctx context.Context, roots Roots, grains, config *jinja.Dict, h *host.Reader) *Minion {
	return &Minion{Roots: roots, Grains: grains, Pillar: &jinja.Dict{}, Config: cmp.Or(config, &jinja.Dict{}), Host: h, ctx: ctx}
}

// ID is the minion's name.
func (m *Minion) ID() string { return jinja.Text(cmp.Or(m.Grains.Get(jinja.Str("id")), jinja.None)) }

// Grain returns one as text, or "".
func (m *Minion) Grain(name string) string {
	return jinja.Text(Traverse(m.Grains, name, ":", jinja.Str("")))
}

// Refuse records something that cannot be carried out.
func (m *Minion) Refuse(at diag.Place, what, detail string) {
	m.refusals++
	m.Add(diag.Error, at, what+" is not supported", detail)
}

func readText(whole string) (string, error) {
	data, err := lang.ReadLocal(whole)
	// A template's last newline, or the lack of one, is part of what it gives.
	if text, diags := lang.Normalize(whole, data); err == nil && diags == nil {
		ended := strings.HasSuffix(strings.TrimRight(string(data), "\x00"), "\n")
		return strings.TrimSuffix(string(text), map[bool]string{false: "\n"}[ended]), nil
	}
	return string(data), err
}

func (m *Minion) environment() *jinja.Env {
	if m.env == nil {
		opts := (&jinja.Dict{}).Put("__cli", jinja.Str("salt-call")).Put("file_client", jinja.Str("local")).Put("test", jinja.Bool(false)).
			Put("cachedir", jinja.Str("/var/cache/salt/minion")).Update(m.Config).Put("id", jinja.Str(m.ID()))
		m.env = &jinja.Env{Filters: m.filters(), Tests: tests(), Locals: templateVariables, Load: m.load, Globals: (&jinja.Dict{}).
			Put("salt", m.functions()).Put("grains", m.Grains).Put("opts", opts).Put("saltenv", jinja.Str("base")).
			Put("odict", jinja.Func(func(a jinja.Args) jinja.Value {
				return merged(a.Get(0, "", jinja.None), jinja.None, false).Update(a.Named)
			})).
			Put("raise", jinja.Func(func(a jinja.Args) jinja.Value { return fail(jinja.Text(a.Need(0, "message"))) }))}
		m.env.TrimBlocks = jinja.Truth(Traverse(m.Config, "jinja_sls_env:trim_blocks", ":", Traverse(m.Config, "jinja_trim_blocks", ":", jinja.None)))
	}
	m.env.Globals.Put("pillar", m.Pillar)
	return m.env
}

func fail(problem string) jinja.Value {
	jinja.Fail("%s", problem)
	return nil
}

func (m *Minion) load(name, from string) (string, string, error) {
	name = strings.TrimPrefix(name, "salt://")
	if strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../") {
		name = path.Join(path.Dir(from), name)
	}
	name = strings.TrimPrefix(path.Join("/", name), "/")
	if m.Roots.Find(name) == "" {
		return "", "", fs.ErrNotExist
	}
	text, err := readText(m.Roots.Find(name))
	return name, text, err
}

func templateVariables(name string) *jinja.Dict {
	dir := path.Dir(name)
	root, _, _ := strings.Cut(dir, "/")
	return (&jinja.Dict{}).Put("tplfile", jinja.Str(name)).Put("tpldir", jinja.Str(dir)).Put("tplroot", jinja.Str(root)).
		Put("tpldot", jinja.Str(strings.ReplaceAll(strings.TrimPrefix(dir, "."), "/", ".")))
}

// SLS is a file of states or of pillar, by its dotted name and by its path in the roots.
type SLS struct{ Name, File string }

// Locate finds an SLS. Its File is "" if there is none.
func (r Roots) Locate(name string) SLS {
	stem := strings.ReplaceAll(name, ".", "/")
	for _, file := range []string{stem + ".sls", stem + "/init.sls"} {
		if r.Find(file) != "" {
			return SLS{strings.ReplaceAll(name, "/", "."), file}
		}
	}
	return SLS{Name: name}
}

// Expand returns the SLS files that a name, perhaps a glob or one with leading dots, means within another.
func (r Roots) Expand(name string, within SLS) (found []SLS) {
	if rest := strings.TrimLeft(name, "."); rest != name {
		up := strings.Repeat("../", len(name)-len(rest)-1)
		name = strings.Trim(strings.ReplaceAll(path.Join("/", path.Dir(within.File), up, strings.ReplaceAll(rest, ".", "/")), "/", "."), ".")
	}
	if !strings.ContainsAny(name, "*?[") {
		if sls := r.Locate(name); sls.File != "" {
			found = append(found, sls)
		}
		return found
	}
	for _, entry := range r.List("") {
		stem, isSLS := strings.CutSuffix(entry.Name, ".sls")
		if dotted := strings.ReplaceAll(strings.TrimSuffix(stem, "/init"), "/", "."); isSLS && !lang.Ignored(path.Base(stem)) && Glob(name, dotted) {
			found = append(found, r.Locate(dotted))
		}
	}
	return found
}

// Variables are those that the templates of an SLS have.
func (s SLS) Variables() *jinja.Dict {
	dir := strings.TrimPrefix(path.Dir(s.File), ".")
	joined := func(with string) jinja.Value { return jinja.Str(strings.ReplaceAll(dir, "/", with)) }
	return templateVariables(s.File).Put("sls", jinja.Str(s.Name)).Put("slspath", joined("/")).Put("sls_path", joined("_")).Put("slsdotpath", joined(".")).Put("slscolonpath", joined(":"))
}

// Template renders a file, by its name in the roots or by its whole path. After an error it returns nil.
func (m *Minion) Template(name string, vars *jinja.Dict) *jinja.Output {
	text, err := readText(cmp.Or(m.Roots.Find(name), name))
	if err != nil {
		m.Add(diag.Error, diag.Place{File: name, Line: 1}, "Cannot read a template", diag.Sentence(err))
		return nil
	}
	return m.Text(name, text, vars)
}

// Text is Template for a text that is at hand.
func (m *Minion) Text(name, text string, vars *jinja.Dict) *jinja.Output {
	before := m.refusals
	out, err := m.environment().Render(name, text, vars)
	if m.refusals > before {
		return nil // whatever else went wrong follows from that
	}
	if err != nil {
		m.Add(diag.Error, err.Place, "Cannot render", diag.Sentence(errors.New(err.Problem)))
	}
	return out
}

// Render returns an SLS file's data, or nil after an error.
func (m *Minion) Render(s SLS, extra *jinja.Dict) *yaml11.Node {
	start := diag.Place{File: s.File, Line: 1}
	text, err := readText(m.Roots.Find(s.File))
	if err != nil {
		m.Add(diag.Error, start, "Cannot read "+s.Name, diag.Sentence(err))
		return nil
	}
	src := yaml11.Source{Name: s.File, Text: []byte(text)}
	pipeline := []string{"jinja", "yaml"}
	if first, rest, _ := strings.Cut(text, "\n"); strings.HasPrefix(first, "#!") && !strings.HasPrefix(first, "#!/") {
		pipeline = strings.Fields(strings.ReplaceAll(first[2:], "|", " "))
		text = "\n" + rest
		for _, renderer := range pipeline {
			if !slices.Contains([]string{"jinja", "yaml", "json"}, renderer) && (renderer != "gpg" || strings.Contains(text, "BEGIN PGP MESSAGE")) {
				m.Refuse(start, "The renderer "+renderer, "There are jinja, yaml and json.")
				return nil
			}
		}
	}
	if slices.Contains(pipeline, "jinja") {
		out := m.Text(s.File, text, s.Variables().Update(extra))
		if out == nil {
			return nil
		}
		src.Text = []byte(out.String() + "\n")
		src.Locate = out.Locate
	}
	src.OnRepeat = func(first, second *yaml11.Node) {
		m.Diagnostics = append(m.Diagnostics, diag.Diagnostic{Severity: diag.Error, Summary: second.Text + " is given twice", Place: second.Place, Related: []diag.Place{first.Place}})
	}
	return m.Parse(src)
}
