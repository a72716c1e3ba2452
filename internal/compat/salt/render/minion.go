// Package render renders Salt's SLS files, top files and pillar to YAML. It supplies what their templates
// use: a minion with its file roots, grains and pillar, and Salt's filters and functions. It knows
// nothing of states.
package render

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/lang"
)

// Minion is a machine as Salt's templates know it. Its methods record problems in its findings.
type Minion struct {
	yaml11.Findings
	Roots                  Roots
	Grains, Pillar, Config *jinja.Dict
	// ConfigDir is where the configuration has been read, or "".
	ConfigDir string
	// Host is nil where the machine cannot be seen, as for a pillar that is rendered elsewhere.
	Host    *host.Reader
	Python  *Python
	Secrets *Secrets
	// OnLook, if set, is called by Look. It may end the rendering with jinja.Fail.
	OnLook func()
	// Retcode is the exit code of the last command that a function has run.
	Retcode int

	// byName has the execution functions, which salt has too for the templates.
	byName map[string]jinja.Func
	salt   *jinja.Dict
	ctx    context.Context
	env    *jinja.Env
	// only, unless empty, is the environment that the run is held to.
	only string
	// isForPillar marks the minion that renders the pillar. pillarRoots are those of that.
	isForPillar bool
	pillarRoots Roots
	// refusals counts the calls of Refuse, so that a rendering can tell whether it has caused one.
	refusals int
	// cut has the paths that end in a / only because a template has put an empty value after that.
	cut map[string]cutPath
	// openGroups are the nodegroups that are being matched.
	openGroups []string
}

// NewMinion returns a minion that has no pillar yet.
func NewMinion(ctx context.Context, roots []string, grains, config *jinja.Dict, h *host.Reader) *Minion {
	return &Minion{
		Roots:   Roots{Dirs: roots, base: roots},
		Secrets: &Secrets{Known: lang.NewSecrets(), plain: map[string]string{}},
		Grains:  grains,
		Pillar:  &jinja.Dict{},
		Config:  cmp.Or(config, &jinja.Dict{}),
		Host:    h,
		Python:  &Python{},
		ctx:     ctx,
		cut:     map[string]cutPath{},
	}
}

// SetTravel makes it an error to look in the roots for what was left behind on the way here.
func (m *Minion) SetTravel(travel lang.Travel) {
	m.Roots.travel = travel
	m.Roots.onLeft = func(name string) {
		m.Add(diag.Error, diag.Place{}, "A file of the tree is missing", lang.LeftBehindError{Path: "salt://" + name}.Error()+".")
	}
}

// ID is the minion's name.
func (m *Minion) ID() string { return jinja.Text(cmp.Or(m.Grains.Get(jinja.Str("id")), jinja.None)) }

// Grain returns a grain as text, or "" if there is none of that name.
func (m *Minion) Grain(name string) string {
	return jinja.Text(Traverse(m.Grains, name, ":", jinja.Str("")))
}

// Refuse records something that cannot be carried out.
func (m *Minion) Refuse(at diag.Place, what, detail string) {
	m.refusals++
	m.Add(diag.Error, at, what+" is not supported", detail)
}

// readText reads a file and undoes a byte order mark, UTF-16 and CRLF. Binary content stays as it is.
func readText(path string) (string, error) {
	data, err := lang.ReadLocal(path)
	if err != nil {
		return "", err
	}
	text, diags := lang.Normalize(path, data)
	if diags != nil {
		return string(data), nil //nolint:nilerr // what is not text is not an error here
	}
	// Normalize adds a last newline, but the lack of one is part of a template's output.
	if !strings.HasSuffix(strings.TrimRight(string(data), "\x00"), "\n") {
		return strings.TrimSuffix(string(text), "\n"), nil
	}
	return string(text), nil
}

// environment returns the minion's Jinja environment, which is made on first use.
func (m *Minion) environment() *jinja.Env {
	if m.env == nil {
		m.env = &jinja.Env{
			Filters: m.filters(),
			Tests:   tests(),
			Locals:  templateVariables,
			Load:    m.load,
			Globals: m.globals(),
			Cut:     m.noteCut,
		}
	}
	m.env.Globals.Put("pillar", m.Pillar).Put("saltenv", jinja.Str(m.Roots.Environment()))
	return m.env
}

// spacing returns the configuration's options for an SLS, or for any other template.
func (m *Minion) spacing(template string) jinja.Spacing {
	section := "jinja_env:"
	if strings.HasSuffix(template, ".sls") {
		section = "jinja_sls_env:"
	}
	isSet := func(name string) bool {
		return jinja.Truth(m.option(section+name)) || jinja.Truth(m.option("jinja_"+name))
	}
	return jinja.Spacing{TrimBlocks: isSet("trim_blocks"), LstripBlocks: isSet("lstrip_blocks"), KeepTrailingNewline: isSet("keep_trailing_newline")}
}

// noteCut keeps each path that a line may end with: where one starts cannot be told, since it may hold a space.
func (m *Minion) noteCut(line string) {
	const longestPath = 4096
	line = line[max(0, len(line)-longestPath):]
	for i, c := range line {
		if (c == '/' || c == '~') && (i == 0 || strings.ContainsAny(line[i-1:i], " \t'\"[,")) {
			path := strings.TrimRight(line[i:], "/")
			m.cut[path] = max(m.cut[path], endingInSlash)
		}
	}
}

// IsCutShort reports whether a template has left the last name of a path empty, so that it names the directory above.
func (m *Minion) IsCutShort(path string) bool {
	cut := m.cut[strings.TrimRight(path, "/")]
	return cut == anyEnding || (cut == endingInSlash && strings.HasSuffix(path, "/"))
}

// cutPath is how a path that an empty value has cut short is written.
type cutPath int

const (
	endingInSlash cutPath = iota + 1
	anyEnding
)

// option returns a setting of the minion's configuration, or None.
func (m *Minion) option(name string) jinja.Value { return Traverse(m.Config, name, ":", jinja.None) }

// textOption returns a setting as text, or "".
func (m *Minion) textOption(name string) string {
	return jinja.Args{List: []jinja.Value{m.option(name)}}.Text(0, "", "")
}

// defaultOptions are those of Salt's defaults that templates read.
const defaultOptions = `{__cli: salt-call, __role: minion, file_client: local, test: false, master: salt, user: root, hash_type: sha256,
  cachedir: /var/cache/salt/minion, config_dir: /etc/salt, conf_file: /etc/salt/minion, pki_dir: /etc/salt/pki/minion, root_dir: /,
  log_file: /var/log/salt/minion, saltenv: null, pillarenv: null, renderer: jinja|yaml, failhard: false}`

func (m *Minion) globals() *jinja.Dict {
	opts := jinja.AsDict(Load(defaultOptions))
	opts.Update(m.Config)
	opts.Put("id", jinja.Str(m.ID()))

	globals := &jinja.Dict{}
	globals.Put("salt", m.functions())
	globals.Put("grains", m.Grains)
	globals.Put("opts", opts)
	globals.Put("odict", jinja.Func(func(a jinja.Args) jinja.Value {
		return (&jinja.Dict{Ordered: true}).Update(dictOf(a.Get(0, "", jinja.None))).Update(a.Named)
	}))
	globals.Put("ifelse", jinja.Func(func(a jinja.Args) jinja.Value {
		for len(a.List) > 2 && !jinja.Truth(a.List[0]) {
			a.List = a.List[2:]
		}
		return a.Need(min(1, max(len(a.List)-1, 0)), "default")
	}))
	globals.Put("raise", jinja.Func(func(a jinja.Args) jinja.Value { return fail(jinja.Text(a.Need(0, "message"))) }))
	return globals
}

// fail is jinja.Fail for a place where a value is expected. It does not return.
func fail(problem string) jinja.Value {
	jinja.Fail("%s", problem)
	return nil
}

// load returns the name within the roots and the text of a template that the template `from` names.
func (m *Minion) load(name, from string) (string, string, error) {
	name = strings.TrimPrefix(name, "salt://")
	if strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../") {
		name = path.Join(path.Dir(from), name)
	}
	name = NameOf(name)
	if m.Roots.Find(name) == "" {
		return "", "", fs.ErrNotExist
	}
	text, err := readText(m.Roots.Find(name))
	return name, text, err
}

func templateVariables(name string) *jinja.Dict {
	dir := path.Dir(name)
	root, _, _ := strings.Cut(dir, "/")
	return (&jinja.Dict{}).
		Put("tplfile", jinja.Str(name)).
		Put("tpldir", jinja.Str(dir)).
		Put("tplroot", jinja.Str(root)).
		Put("tpldot", jinja.Str(strings.ReplaceAll(strings.TrimPrefix(dir, "."), "/", ".")))
}

// Variables returns the variables that tell a template which SLS it belongs to.
func (s SLS) Variables() *jinja.Dict {
	dir := strings.TrimPrefix(path.Dir(s.File), ".")
	joined := func(with string) jinja.Value { return jinja.Str(strings.ReplaceAll(dir, "/", with)) }
	return templateVariables(s.File).
		Put("sls", jinja.Str(s.Name)).
		Put("slspath", joined("/")).
		Put("sls_path", joined("_")).
		Put("slsdotpath", joined(".")).
		Put("slscolonpath", joined(":"))
}

// Template renders a file, by its name in the roots or by its absolute path. After an error it returns nil.
func (m *Minion) Template(name string, vars *jinja.Dict) *jinja.Output {
	environment, name := splitName(name)
	defer m.In(environment)()
	text, err := readText(cmp.Or(m.Roots.Find(name), name))
	if err != nil {
		m.Add(diag.Error, diag.Place{File: name, Line: 1}, "Cannot read a template", diag.Sentence(err))
		return nil
	}
	return m.Text(name, text, vars)
}

// Text is like Template for a text that has been read already.
func (m *Minion) Text(name, text string, vars *jinja.Dict) *jinja.Output {
	before := m.refusals
	env := m.environment()
	defer func(former jinja.Spacing) { env.Spacing = former }(env.Spacing)
	env.Spacing = m.spacing(name)
	out, err := env.Render(name, text, vars)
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
	defer m.In(s.Environment)()
	start := diag.Place{File: s.File, Line: 1}
	text, err := readText(m.Roots.Find(s.File))
	if err != nil {
		m.Add(diag.Error, start, "Cannot read "+s.Name, diag.Sentence(err))
		return nil
	}
	src := yaml11.Source{Name: s.File, Text: []byte(text)}
	pipeline := renderers(m.textOption("renderer"))
	if first, rest, _ := strings.Cut(text, "\n"); strings.HasPrefix(first, "#!") && !strings.HasPrefix(first, "#!/") {
		pipeline = renderers(first[2:])
		text = "\n" + rest
	}
	for _, renderer := range pipeline {
		if !slices.Contains([]string{"jinja", "yaml", "json", "gpg"}, renderer) && (renderer != "py" || pipeline[0] != "py") {
			m.Refuse(start, "The renderer "+renderer, "There are jinja, yaml, json, gpg and py.")
			return nil
		}
	}
	var data *yaml11.Node
	for _, renderer := range pipeline {
		switch {
		case renderer == "gpg" && data != nil:
			m.decryptNodes(data)
		case renderer == "gpg":
			text = m.decryptAt(start, text)
			src.Text = []byte(text)
		case renderer == "jinja":
			out := m.Text(s.File, text, s.Variables().Update(extra))
			if out == nil {
				return nil
			}
			text = out.String()
			src.Text = []byte(text + "\n")
			src.Locate = out.Locate
		case renderer == "py":
			data = m.renderPython(s, text, extra)
		default:
			data = m.parseSLS(src)
		}
		if data == nil && renderer != "jinja" && renderer != "gpg" {
			return nil
		}
	}
	if data == nil {
		return m.parseSLS(src)
	}
	return data
}

// renderers reads a pipeline such as jinja|yaml|gpg.
func renderers(pipeline string) []string {
	pipeline = strings.NewReplacer("yaml_jinja", "jinja yaml", "json_jinja", "jinja json", "|", " ").Replace(pipeline)
	return strings.Fields(cmp.Or(strings.TrimSpace(pipeline), "jinja yaml"))
}

func (m *Minion) parseSLS(src yaml11.Source) *yaml11.Node {
	src.OnRepeat = func(first, second *yaml11.Node) {
		m.Diagnostics = append(m.Diagnostics, diag.Diagnostic{
			Severity: diag.Error,
			Summary:  second.Text + " is given twice",
			Place:    second.Place,
			Related:  []diag.Place{first.Place},
		})
	}
	return m.Parse(src)
}
