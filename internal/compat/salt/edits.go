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

var editFunctions = stateFunctions{
	"file.replace":        (*state).replace,
	"file.line":           (*state).line,
	"file.blockreplace":   (*state).blockReplace,
	"file.keyvalue":       (*state).keyValue,
	"file.append":         (*state).addText,
	"file.prepend":        (*state).addText,
	"file.comment":        (*state).commentOut,
	"file.uncomment":      (*state).commentOut,
	"ini.options_present": (*state).iniOptions,
	"ini.options_absent":  (*state).iniRemove,
	"ini.sections_absent": (*state).iniRemove,
}

func (s *state) addEdit(kind string) *hcl.Block {
	s.ignore("backup bufsize quiet")
	b := s.addPath(kind).Set("sensitive", s.sensitive())
	keepSaltMode(b, "mode", false)
	if s.flag("ignore_if_missing", false) || s.flag("ignore_missing", false) {
		s.skipIf(b, shell("test", "!", "-e", s.absolutePath()))
	}
	return b
}

// pattern converts a regular expression from Python's syntax to Go's, and fails if Go lacks a feature.
func pattern(python string) string { return render.Regexp(python, "").String() }

// flagLetters has Go's letter for each flag of Python's re module that Go supports.
var flagLetters = map[string]string{"I": "i", "IGNORECASE": "i", "M": "m", "MULTILINE": "m", "S": "s", "DOTALL": "s"}

// flagBits has the names of the flags that can be given as a number.
var flagBits = map[int]string{2: "I", 8: "M", 16: "S", 64: "VERBOSE"}

func flagNames(given *yaml11.Node) (names []string) {
	if !given.Is(yaml11.Int) {
		text := strings.Join(given.Strs(), " ")
		return strings.Fields(strings.ToUpper(strings.ReplaceAll(text, "|", " ")))
	}
	for bit, name := range flagBits {
		if given.Number(0)&bit != 0 {
			names = append(names, name)
		}
	}
	return names
}

// regexpFlags returns the prefix, such as (?i), that gives a pattern the state's flags. The type
// file_replace has the flag m unless it is turned off.
func (s *state) regexpFlags() string {
	given := s.arg("flags")
	if given == nil {
		return ""
	}
	var letters []string
	multiline := false
	for _, name := range flagNames(given) {
		switch letter := flagLetters[name]; letter {
		case "":
			s.Refuse(given.Place, "The flag "+name, "")
		case "m":
			multiline = true
		default:
			letters = append(letters, letter)
		}
	}
	slices.Sort(letters)
	if !multiline {
		letters = append(letters, "-m")
	}
	if letters == nil {
		return ""
	}
	return "(?" + strings.Join(letters, "") + ")"
}

// literal escapes a text so that a replacement inserts it as it is.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// patternOrText quotes a text that is not a valid expression, since Salt then searches for it as it is.
func patternOrText(text string) string {
	if _, err := regexp.Compile(text); err != nil {
		return regexp.QuoteMeta(text)
	}
	return text
}

func (s *state) replace() {
	s.ignore("backslash_literal")
	search := s.regexpFlags() + pattern(s.text("pattern"))
	repl := s.args.Get("repl").Str()
	with := render.Replacement(repl)
	if s.flag("backslash_literal", false) {
		with = literal(repl)
	}
	b := s.addEdit("file_replace").Set("pattern", hcl.Quote(search)).Set("replacement", hcl.Quote(with))
	count := s.arg("count").Number(0)
	atStart := s.flag("prepend_if_not_found", false)
	added := cmp.Or(s.text("not_found_content"), repl)
	if s.flag("append_if_not_found", false) || atStart {
		b.Set("otherwise", hcl.Script(added)).Set("otherwise_at", hcl.When(atStart, `"start"`))
	}
	b.Set("count", hcl.When(count > 0, hcl.Int(count))).
		Set("unsettled", hcl.When(count > 0 || s.conditional(), "true"))
}

func (s *state) line() {
	content := s.text("content")
	match := s.text("match")
	search := patternOrText(cmp.Or(match, content))
	indent := s.flag("indent", true)
	switch strings.ToLower(s.text("mode")) {
	case "replace":
		s.ignore("before after location create")
		replacement := literal(content)
		if indent {
			replacement = "${1}" + replacement
		}
		s.addEdit("file_replace").
			Set("pattern", hcl.Quote(`^([ \t]*).*?(?:`+search+`).*$`)).
			Set("replacement", hcl.Quote(replacement))
	case "delete":
		s.ignore("before after location create")
		s.addEdit("file_line").Set("ensure", `"absent"`).Set("match", hcl.Quote(search))
	case "insert", "ensure":
		after := patternOrText(s.text("after"))
		before := patternOrText(s.text("before"))
		if s.text("location") == "start" && before == "" {
			before = "^"
		}
		s.addEdit("file_block").
			Set("content", hcl.Script(content)).
			Set("markers", "false").
			Set("create", s.ifTrue("create")).
			Set("after", hcl.Text(after)).
			Set("before", hcl.When(after == "", hcl.Text(before)))
	default:
		jinja.Fail("mode must be ensure, replace, delete or insert")
	}
}

// texts returns the pieces that a state has in some argument, or in its sources.
func (s *state) texts(arg string) (all []string) {
	s.ignore("source_hash source_hashes")
	s.templated() // checks the template arguments, even if there is no source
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

// defaultToJinja makes the state's sources templates unless it says otherwise, as some of Salt's functions do.
func (s *state) defaultToJinja() {
	if s.arg("template") == nil {
		s.args.Set("template", s.args.Like(yaml11.String, "jinja"))
	}
}

// addText translates file.append and file.prepend.
func (s *state) addText() {
	s.ignore("makedirs ignore_whitespace header")
	s.defaultToJinja()
	pieces := s.texts("text")
	atStart := s.function == "prepend"
	if atStart {
		slices.Reverse(pieces)
	}
	for _, piece := range pieces {
		s.addEdit("file_block").
			Set("content", cmp.Or(hcl.Script(piece), `"\n"`)).
			Set("markers", "false").
			Set("create", "true").
			Set("before", hcl.When(atStart, `"^"`))
	}
}

func (s *state) blockReplace() {
	s.ignore("append_if_not_found append_newline")
	s.defaultToJinja()
	s.addEdit("file_block").
		Set("content", cmp.Or(hcl.Script(strings.Join(s.texts("content"), "\n")), `""`)).
		Set("begin", cmp.Or(s.quoted("marker_start"), `"#-- start managed zone --"`)).
		Set("end", cmp.Or(s.quoted("marker_end"), `"#-- end managed zone --"`)).
		Set("after", s.quoted("insert_after_match")).
		Set("before", cmp.Or(s.quoted("insert_before_match"), hcl.When(s.flag("prepend_if_not_found", false), `"^"`)))
}

// commentOut translates file.comment and file.uncomment.
func (s *state) commentOut() {
	char := cmp.Or(s.text("char"), "#")
	search, anchored := strings.CutPrefix(pattern(s.text("regex")), "^")
	b := s.addEdit("file_replace")
	if s.function == "uncomment" {
		b.Set("pattern", hcl.Quote(`^([ \t]*)`+regexp.QuoteMeta(char)+`([ \t]*(?:`+search+`))`)).
			Set("replacement", hcl.Quote("${1}${2}"))
		return
	}
	lead := ""
	if !anchored { // the match may be anywhere in a line that is not a comment yet
		lead = `[ \t]*(?:[^\s` + regexp.QuoteMeta(char[:1]) + `].*?)?`
	}
	b.Set("pattern", hcl.Quote(`^(`+lead+`(?:`+search+`))`)).Set("replacement", hcl.Quote(literal(char)+"${1}"))
}

func (s *state) keyValue() {
	s.ignore("count value_ignore_case")
	pairs := s.arg("key_values").Entries()
	separator := cmp.Or(s.text("separator"), "=")
	if key := s.arg("key"); key != nil {
		pairs = append(pairs, yaml11.Pair{Key: key, Value: s.arg("value")})
	}
	lead := `^[ \t]*`
	if s.flag("key_ignore_case", false) {
		lead = "(?i)" + lead
	}
	if comment := s.text("uncomment"); comment != "" {
		lead += `(?:[` + regexp.QuoteMeta(comment) + `][ \t]*)*`
	}
	atStart := s.flag("prepend_if_not_found", false)
	for _, pair := range pairs {
		line := pair.Key.Text + separator + pair.Value.Str()
		between := cmp.Or(regexp.QuoteMeta(strings.TrimSpace(separator)), `[ \t]`)
		s.addEdit("file_replace").
			Set("pattern", hcl.Quote(lead+regexp.QuoteMeta(pair.Key.Text)+`[ \t]*`+between+`.*$`)).
			Set("replacement", hcl.Quote(literal(line))).
			Set("otherwise", hcl.When(atStart || s.flag("append_if_not_found", false), hcl.Quote(line))).
			Set("otherwise_at", hcl.When(atStart, `"start"`))
	}
}

func (s *state) addINI() *hcl.Block {
	if separator := s.text("separator"); separator != "" && strings.TrimSpace(separator) != "=" {
		s.Refuse(s.at, "The separator "+separator, "There is =.")
	}
	s.requireDefault("strict", false)
	return s.addEdit("file_setting").Set("format", `"ini"`)
}

func (s *state) iniOptions() {
	if sections := s.arg("sections"); sections.Entries() != nil {
		s.addINI().Set("create", "true").Set("set", expression(valuesAsText(jinja.FromYAML(sections, true))))
	}
}

// valuesAsText turns each value within nested dicts into the text that Python prints, which is what Salt writes.
func valuesAsText(v jinja.Value) jinja.Value {
	section, isSection := v.(*jinja.Dict)
	if !isSection {
		return jinja.Str(jinja.Text(v))
	}
	texts := &jinja.Dict{}
	for key, value := range section.All() {
		texts.Set(key, valuesAsText(value))
	}
	return texts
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
