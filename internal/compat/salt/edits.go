package salt

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/compat/yaml11"
)

var editFunctions = map[string]func(*state){
	"file.replace": (*state).replace, "file.line": (*state).line, "file.blockreplace": (*state).blockReplace, "file.keyvalue": (*state).keyValue,
	"file.append": (*state).addText, "file.prepend": (*state).addText, "file.comment": (*state).commentOut, "file.uncomment": (*state).commentOut,
	"ini.options_present": (*state).iniOptions, "ini.options_absent": (*state).iniRemove, "ini.sections_absent": (*state).iniRemove,
}

func (s *state) addEdit(kind string) *hcl.Block {
	s.ignore("backup bufsize quiet")
	b := s.addPath(kind).Set("sensitive", s.hidden())
	if s.flag("ignore_if_missing", false) || s.flag("ignore_missing", false) {
		s.skipIf(b, shell("test", "!", "-e", s.wholeName()))
	}
	return b
}

// pattern returns one of Python's as Go has it, and fails if Go cannot.
func pattern(python string) string { return render.Regexp(python, "").String() }

func (s *state) regexpFlags() (flags string) {
	given := s.arg("flags")
	if given == nil {
		return ""
	}
	names := strings.Fields(strings.ToUpper(strings.ReplaceAll(strings.Join(given.Strs(), " "), "|", " ")))
	if given.Is(yaml11.Int) {
		names = nil
		for bit, name := range map[int]string{2: "I", 8: "M", 16: "S", 64: "VERBOSE"} {
			if given.Number(0)&bit != 0 {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		letter := map[string]string{"I": "i", "IGNORECASE": "i", "M": "m", "MULTILINE": "m", "S": "s", "DOTALL": "s"}[name]
		flags += letter
		if letter == "" {
			s.Refuse(given.Place, "The flag "+name, "")
		}
	}
	letters := []byte(strings.ReplaceAll(flags, "m", ""))
	slices.Sort(letters)
	if !strings.Contains(flags, "m") {
		return "(?" + string(letters) + "-m)"
	}
	return strings.TrimPrefix("(?"+string(letters)+")", "(?)")
}

func (s *state) replace() {
	s.ignore("backslash_literal")
	search := s.regexpFlags() + pattern(s.text("pattern"))
	repl := s.args.Get("repl").Str()
	with := render.Replacement(repl)
	if s.flag("backslash_literal", false) {
		with = strings.ReplaceAll(repl, "$", "$$")
	}
	b := s.addEdit("file_replace").Set("pattern", hcl.Quote(search)).Set("replacement", hcl.Quote(with))
	count := s.arg("count").Number(0)
	atStart := s.flag("prepend_if_not_found", false)
	added := cmp.Or(s.text("not_found_content"), repl)
	if s.flag("append_if_not_found", false) || atStart {
		b.Set("otherwise", hcl.Script(added)).Set("otherwise_at", hcl.When(atStart, `"start"`))
	}
	b.Set("count", hcl.When(count > 0, hcl.Int(count))).Set("unsettled", hcl.When(count > 0 || s.conditional(), "true"))
}

func (s *state) line() {
	content := s.text("content")
	match := s.text("match")
	// Salt takes what is no valid expression for plain text.
	loose := func(text string) string {
		if _, err := regexp.Compile(text); err != nil {
			return regexp.QuoteMeta(text)
		}
		return text
	}
	search := loose(cmp.Or(match, content))
	indent := s.flag("indent", true)
	switch mode := strings.ToLower(s.text("mode")); mode {
	case "replace":
		s.ignore("before after location create")
		s.addEdit("file_replace").Set("pattern", hcl.Quote(`^([ \t]*).*?(?:`+search+`).*$`)).
			Set("replacement", hcl.Quote(string(hcl.When(indent, "${1}"))+strings.ReplaceAll(content, "$", "$$")))
	case "delete":
		s.ignore("before after location create")
		s.addEdit("file_line").Set("ensure", `"absent"`).Set("match", hcl.Quote(search))
	case "insert", "ensure":
		after := loose(s.text("after"))
		before := cmp.Or(loose(s.text("before")), map[string]string{"start": "^"}[s.text("location")])
		s.addEdit("file_block").Set("content", hcl.Script(content)).Set("markers", "false").Set("create", s.ifTrue("create")).
			Set("after", hcl.Text(after)).Set("before", hcl.When(after == "", hcl.Text(before)))
	default:
		jinja.Fail("mode must be ensure, replace, delete or insert")
	}
}

// texts returns the pieces that a state has in some argument, or in its sources.
func (s *state) texts(arg string) (all []string) {
	s.ignore("source_hash source_hashes")
	s.templated()
	all = s.arg(arg).Strs()
	lists := s.arg("sources").List()
	if source := s.arg("source"); source != nil {
		lists = append(lists, source)
	}
	for _, list := range lists {
		if src := s.source(list); src != nil {
			all = append(all, string(s.content(src, s.name)))
		}
	}
	return all
}

func (s *state) addText() {
	s.ignore("makedirs ignore_whitespace header")
	if s.arg("template") == nil { // its default for these
		s.args.Set("template", s.args.Like(yaml11.String, "jinja"))
	}
	pieces := s.texts("text")
	atStart := s.function == "prepend"
	if atStart {
		slices.Reverse(pieces)
	}
	for _, piece := range pieces {
		s.addEdit("file_block").Set("content", cmp.Or(hcl.Script(piece), `"\n"`)).Set("markers", "false").Set("create", "true").Set("before", hcl.When(atStart, `"^"`))
	}
}

func (s *state) blockReplace() {
	s.ignore("append_if_not_found append_newline")
	if s.arg("template") == nil {
		s.args.Set("template", s.args.Like(yaml11.String, "jinja"))
	}
	s.addEdit("file_block").Set("content", cmp.Or(hcl.Script(strings.Join(s.texts("content"), "\n")), `""`)).
		Set("begin", cmp.Or(s.quoted("marker_start"), `"#-- start managed zone --"`)).Set("end", cmp.Or(s.quoted("marker_end"), `"#-- end managed zone --"`)).
		Set("after", s.quoted("insert_after_match")).Set("before", cmp.Or(s.quoted("insert_before_match"), hcl.When(s.flag("prepend_if_not_found", false), `"^"`)))
}

func (s *state) commentOut() {
	char := cmp.Or(s.text("char"), "#")
	search, anchored := strings.CutPrefix(pattern(s.text("regex")), "^")
	b := s.addEdit("file_replace")
	if s.function == "uncomment" {
		b.Set("pattern", hcl.Quote(`^([ \t]*)`+regexp.QuoteMeta(char)+`([ \t]*(?:`+search+`))`)).Set("replacement", hcl.Quote("${1}${2}"))
		return
	}
	lead := string(hcl.When(!anchored, hcl.Expr(`[ \t]*(?:[^\s`+regexp.QuoteMeta(char[:1])+`].*?)?`)))
	b.Set("pattern", hcl.Quote(`^(`+lead+`(?:`+search+`))`)).Set("replacement", hcl.Quote(strings.ReplaceAll(char, "$", "$$")+"${1}"))
}

func (s *state) keyValue() {
	s.ignore("count value_ignore_case")
	pairs := s.arg("key_values").Entries()
	separator := cmp.Or(s.text("separator"), "=")
	if key := s.arg("key"); key != nil {
		pairs = append(pairs, yaml11.Pair{Key: key, Value: s.arg("value")})
	}
	lead := string(hcl.When(s.flag("key_ignore_case", false), "(?i)")) + `^[ \t]*`
	if comment := s.text("uncomment"); comment != "" {
		lead += `(?:[` + regexp.QuoteMeta(comment) + `][ \t]*)*`
	}
	atStart := s.flag("prepend_if_not_found", false)
	for _, pair := range pairs {
		line := pair.Key.Text + separator + pair.Value.Str()
		between := cmp.Or(regexp.QuoteMeta(strings.TrimSpace(separator)), `[ \t]`)
		s.addEdit("file_replace").Set("pattern", hcl.Quote(lead+regexp.QuoteMeta(pair.Key.Text)+`[ \t]*`+between+`.*$`)).Set("replacement", hcl.Quote(strings.ReplaceAll(line, "$", "$$"))).
			Set("otherwise", hcl.When(atStart || s.flag("append_if_not_found", false), hcl.Quote(line))).Set("otherwise_at", hcl.When(atStart, `"start"`))
	}
}

func (s *state) addINI() *hcl.Block {
	if separator := s.text("separator"); strings.TrimSpace(cmp.Or(separator, "=")) != "=" {
		s.Refuse(s.at, "The separator "+separator, "There is =.")
	}
	s.only("strict", false)
	return s.addEdit("file_setting").Set("format", `"ini"`)
}

func (s *state) iniOptions() {
	// Salt writes each value as Python prints it.
	var printed func(v jinja.Value) jinja.Value
	printed = func(v jinja.Value) jinja.Value {
		d, isSection := v.(*jinja.Dict)
		if !isSection {
			return jinja.Str(jinja.Text(v))
		}
		texts := &jinja.Dict{}
		for key, value := range d.All() {
			texts.Set(key, printed(value))
		}
		return texts
	}
	if sections := s.arg("sections"); sections.Entries() != nil {
		s.addINI().Set("create", "true").Set("set", expression(printed(jinja.FromYAML(sections, true))))
	}
}

func (s *state) iniRemove() {
	var paths []hcl.Expr
	if sections := s.arg("sections"); sections.Is(yaml11.Map) {
		for _, section := range sections.Entries() {
			for _, key := range section.Value.Strs() {
				paths = append(paths, hcl.Texts(section.Key.Text, key))
			}
		}
	} else {
		for _, name := range sections.Strs() {
			paths = append(paths, hcl.Texts(name))
		}
	}
	if paths != nil {
		s.addINI().Set("remove", hcl.List(paths...))
	}
}
