package salt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// Translation is a tree as HCL. It can be used only if the minion's findings have no error.
type Translation struct {
	hcl.States
	states, listeners []*state
}

type translator struct {
	*high
	*Translation
	// here means that it runs at once on this machine, so it may go by what is there, and leave files in the roots.
	here bool
	// whole means that every SLS has been read, so a requisite that is not found is a fault of its own.
	whole  bool
	byName map[string][]*state
	// runsServices means that some state is service.running.
	runsServices bool
	turns        int
	last         *hcl.File
	// repositories are the names that those of apt have been given.
	repositories map[string]bool
}

// state is one function for one name, and the blocks that it has become.
type state struct {
	*translator
	declaration
	name string
	// named marks one of several that `names` has made.
	named bool
	order float64
	turn  int
	edges map[string][]*state

	file   *hcl.File
	blocks []*hcl.Block
	// probe asks the guards for several blocks, and skips are guards that one block has for itself.
	probe *hcl.Block
	skips map[*hcl.Block]string
	// onWatch is the argument that watch becomes, if not require. listener adds a block that reacts for it.
	onWatch  string
	listener func(twin *state) *hcl.Block
	comment  string
	packages []string
}

// functions has all of Salt's that can be translated.
func functions() map[string]func(*state) {
	all := map[string]func(*state){}
	for _, table := range []map[string]func(*state){fileFunctions, editFunctions, packageFunctions, repositoryFunctions, serviceFunctions, commandFunctions, accountFunctions, sshFunctions, systemFunctions, cronFunctions, gitFunctions, testFunctions} {
		maps.Copy(all, table)
	}
	return all
}

// Functions lists those of Salt that can be translated.
func Functions() []string { return slices.Sorted(maps.Keys(functions())) }

// Translate renders the tree for a minion, and translates it. With here, the result is only for this
// machine as it is now. Without, it holds all its files, and can be kept.
func (t Tree) Translate(m *render.Minion, here bool) *Translation {
	tr := &translator{high: t.gather(m), Translation: &Translation{}, here: here, repositories: map[string]bool{}}
	tr.whole = !diag.HasErrors(m.Diagnostics)
	tr.states = tr.expand()
	tr.runsServices = slices.ContainsFunc(tr.states, func(s *state) bool { return s.module == "service" && s.function == "running" })
	tr.link()
	tr.schedule(t.Failhard || jinja.Truth(render.Traverse(m.Config, "failhard", ":", jinja.None)))
	table := functions()
	for i, s := range tr.states {
		if i == 0 || s.sls != tr.states[i-1].sls {
			tr.NewFile(s.sls.Name).Comment = "From " + s.sls.File + "."
		}
		s.file = tr.Files[len(tr.Files)-1]
		s.translate(table)
	}
	for _, s := range tr.states {
		s.connect()
	}
	if tr.Files == nil {
		tr.NewFile("main")
	}
	for i, f := range tr.Files {
		f.Name = fmt.Sprintf("%0*d-%s", max(len(fmt.Sprint(len(tr.Files))), 2), i+1, f.Name)
	}
	if !here {
		tr.notePillar()
	}
	return tr.Translation
}

func (t *translator) lastFile() *hcl.File {
	if t.last == nil {
		t.last = t.NewFile("listeners")
	}
	return t.last
}

func (s *state) translate(table map[string]func(*state)) {
	called := s.module + "." + s.function
	if table[called] == nil {
		hint := map[string]string{"salt": "Orchestration needs a master.", "mine": "The mine needs a master."}[s.module]
		kin := slices.DeleteFunc(Functions(), func(name string) bool { return !strings.HasPrefix(name, s.module+".") })
		s.Refuse(s.at, "The state "+called, cmp.Or(hint, strings.TrimSpace(diag.Suggest(called, kin))))
		return
	}
	if err := jinja.Try(func() { table[called](s) }); err != nil {
		s.args.Take()
		s.invalid("%s", diag.Sentence(err))
	}
	if s.blocks == nil {
		s.add("assert", "").Set("condition", "true")
	}
	s.guard()
	s.ignore("reload_modules reload_grains reload_pillar parallel fire_event aggregate check_cmd")
	if environment := s.arg("saltenv", "__env__"); environment.Given() && environment.Text != "base" {
		s.Refuse(environment.Place, "The environment "+environment.Text, "There is only base.")
	}
	s.args.Unread(func(value *yaml11.Node, suggestion string) {
		switch {
		case isEmpty(value) || strings.HasPrefix(value.Path, "win_"):
		case strings.Contains(suggestion, `"`+strings.ReplaceAll(value.Path, "_", "")+`"`):
			s.Add(diag.Warning, value.Place, value.Path+" does nothing, as in Salt", strings.TrimSpace(suggestion))
		case s.passesOn(value.Path):
			if suggestion != "" {
				s.Add(diag.Warning, value.Place, value.Path+" is only a variable of the template", strings.TrimSpace(suggestion))
			}
		default:
			s.Refuse(value.Place, "The argument "+value.Path[strings.LastIndexByte(value.Path, '.')+1:]+" of "+called, strings.TrimSpace(suggestion))
		}
	})
}

func isEmpty(n *yaml11.Node) bool {
	return !n.Given() || ((n.Text == "" || n.Text == "None") && len(n.Items)+len(n.Pairs) == 0)
}

// arg returns the first of some arguments that is given. Jinja prints a missing value as None, which counts as none.
func (s *state) arg(names ...string) *yaml11.Node {
	if n := s.args.Get(names...); n.Given() && (n.Kind != yaml11.String || n.Text != "None") {
		return n
	}
	return nil
}

func (s *state) text(names ...string) string { return s.arg(names...).Str() }

func (s *state) flag(name string, otherwise bool) bool { return s.arg(name).Flag(otherwise) }

// quoted, number and boolean return an argument's value, or none if it is not given.
func (s *state) quoted(names ...string) hcl.Expr { return hcl.Text(s.text(names...)) }

func (s *state) number(name string) hcl.Expr {
	return hcl.When(s.text(name) != "", hcl.Int(s.arg(name).Number(0)))
}

func (s *state) boolean(name string) hcl.Expr {
	return hcl.When(s.arg(name).Given(), hcl.Bool(s.flag(name, false)))
}

// ifTrue returns true if any of some flags is set, and otherwise no value.
func (s *state) ifTrue(names ...string) (value hcl.Expr) {
	for _, name := range names {
		value = cmp.Or(value, hcl.When(s.flag(name, false), "true"))
	}
	return value
}

// ignore takes arguments that make no difference to what the machine ends up with.
func (s *state) ignore(names string) {
	for name := range strings.FieldsSeq(names) {
		s.args.Get(name).Take()
	}
}

// only refuses a flag unless it has the value that is Salt's default.
func (s *state) only(name string, value bool) {
	if s.flag(name, value) != value {
		s.Refuse(s.arg(name).Place, fmt.Sprintf("%s: %t for %s.%s", name, !value, s.module, s.function), "")
	}
}

func (s *state) invalid(format string, args ...any) {
	s.Add(diag.Error, s.at, "Invalid "+s.module+"."+s.function, fmt.Sprintf(format, args...))
}

func (s *state) warn(summary, detail string) { s.Add(diag.Warning, s.at, summary, detail) }

func (s *state) label() string {
	if s.named {
		return s.id + ":" + s.name
	}
	return s.id
}

// add adds a block under the state's id. Its argument of the given name, if any, gets the state's name.
func (s *state) add(kind, argument string) *hcl.Block { return s.addFor(kind, argument, s.name) }

func (s *state) addFor(kind, argument, value string) *hcl.Block {
	b := s.file.Add(kind, s.label(), "", s.at)
	s.blocks = append(s.blocks, b)
	return b.Set(argument, hcl.When(argument != "" && value != b.Label, hcl.Quote(value)))
}

// part adds a further block, which is told from the others by a word.
func (s *state) part(kind, word string) *hcl.Block {
	b := s.helper(kind, word)
	s.blocks = append(s.blocks, b)
	return b
}

// helper adds a block that serves the state, and is none of its own.
func (s *state) helper(kind, word string) *hcl.Block {
	return s.file.Add(kind, s.label()+"_"+word, "", s.at)
}

// fail makes the state one that fails when its turn comes.
func (s *state) fail(message string) {
	s.args.Take()
	s.add("assert", "").Set("condition", "false").Set("message", hcl.Text(message))
}

// conditional reports whether it may not run at all.
func (s *state) conditional() bool {
	return s.arg("onlyif", "unless", "creates") != nil || s.edges["onchanges"] != nil || s.edges["onfail"] != nil || s.edges["prereq"] != nil
}

func (s *state) absent() hcl.Expr {
	return hcl.When(strings.HasSuffix(s.function, "absent"), `"absent"`)
}

// expression returns data as HCL.
func expression(v jinja.Value) hcl.Expr {
	switch v := v.(type) {
	case jinja.Str:
		return hcl.Quote(string(v))
	case *jinja.List:
		var items []hcl.Expr
		for _, item := range v.Items {
			items = append(items, expression(item))
		}
		return cmp.Or(hcl.List(items...), "[]")
	case *jinja.Dict:
		var fields []hcl.Field
		for key, value := range v.All() {
			fields = append(fields, hcl.Field{Name: jinja.Text(key), Value: expression(value)})
		}
		return cmp.Or(hcl.Object(fields...), "{}")
	}
	return hcl.Expr(jinja.JSON(v, jinja.JSONStyle{}))
}
