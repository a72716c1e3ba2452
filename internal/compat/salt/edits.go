package salt

import (
	"cmp"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
	"trueup/internal/lang/pyregexp"
)

var editFunctions = stateFunctions{
	"file.accumulated":     (*state).accumulated,
	"file.append":          (*state).addText,
	"file.blockreplace":    (*state).blockReplace,
	"file.comment":         (*state).commentOut,
	"file.keyvalue":        (*state).keyValue,
	"file.line":            (*state).line,
	"file.patch":           (*state).patch,
	"file.prepend":         (*state).addText,
	"file.replace":         (*state).replace,
	"file.uncomment":       (*state).commentOut,
	"ini.options_absent":   (*state).iniRemove,
	"ini.options_present":  (*state).iniOptions,
	"ini.sections_absent":  (*state).iniRemove,
	"ini.sections_present": (*state).iniSections,
}

// addEdit adds a block that edits the state's file in the given way.
func (s *state) addEdit(kind string, fields ...hcl.Field) *hcl.Block {
	s.ignore("backup")
	b := s.addPath("file_edit").Set(kind, cmp.Or(hcl.Object(fields...), "{}")).Set("sensitive", s.sensitive())
	keepSaltMode(b, "mode", false)
	return b
}

func editField(name string, value hcl.Expr) hcl.Field { return hcl.Field{Name: name, Value: value} }

// printed returns a value as Python prints it, so that yes is True and 1.50 is 1.5.
func printed(n *yaml11.Node) string { return jinja.Text(jinja.FromYAML(n.Take(), true)) }

// printedArg is printed for an argument that must be a scalar. It returns "" if that is not given.
func (s *state) printedArg(name string) string {
	if n := s.args.Get(name); n.Str() != "" {
		return printed(n)
	}
	return ""
}

// pythonPattern returns an argument that is a regular expression, and records an error if it is not a valid one.
func (s *state) pythonPattern(name string, flags pyregexp.Flags) hcl.Expr {
	pattern := s.args.Get(name).Str()
	if _, err := pyregexp.Compile(pattern, flags); err != nil {
		s.failOrRefuse(err.Error())
	}
	return hcl.Text(pattern)
}

// replaceFlags returns the argument flags, and its letters.
func (s *state) replaceFlags() (flags pyregexp.Flags, letters string) {
	given := s.arg("flags")
	if given == nil || given.Is(yaml11.Int) {
		flags = pyregexp.Flags(given.Number(int(pyregexp.Multiline)))
	} else {
		for name := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(given.Strs(), " "), "|", " ")) {
			if pyregexp.FlagNamed(name) == 0 {
				s.Refuse(given.Place, "The flag "+name, "")
			}
			flags |= pyregexp.FlagNamed(name)
		}
	}
	for _, letter := range "imsx" {
		if flags&pyregexp.FlagNamed(string(letter)) != 0 {
			letters += string(letter)
		}
	}
	return flags, letters
}

// placeIfNotFound returns where a state adds what it has not found, or no value.
func (s *state) placeIfNotFound() hcl.Expr {
	atStart := s.flag("prepend_if_not_found", false)
	if s.flag("append_if_not_found", false) {
		return `"end"`
	}
	return hcl.When(atStart, `"start"`)
}

func (s *state) skipIfMissing() hcl.Expr {
	return hcl.When(s.flag("ignore_if_missing", false), `"skip"`)
}

func (s *state) replace() {
	s.ignore("bufsize")
	if s.flag("append_if_not_found", false) && s.flag("prepend_if_not_found", false) {
		s.failAtRun("give append_if_not_found or prepend_if_not_found, not both")
		return
	}
	if s.args.Get("repl") == nil || s.args.Get("pattern").Str() == "" {
		s.fault("it needs pattern and repl")
	}
	flags, letters := s.replaceFlags()
	count := s.arg("count").Number(0)
	otherwise := s.arg("not_found_content")
	s.addEdit("replace",
		editField("pattern", s.pythonPattern("pattern", flags|pyregexp.Bytes)),
		editField("with", hcl.Quote(s.printedArg("repl"))),
		editField("flags", hcl.When(letters != "m", hcl.Quote(letters))),
		editField("count", hcl.When(count > 0, hcl.Int(count))),
		editField("literal", s.ifTrue("backslash_literal")),
		editField("otherwise", hcl.When(otherwise != nil, hcl.Quote(otherwise.Str()))),
		editField("otherwise_at", s.placeIfNotFound()),
	).Set("if_missing", s.skipIfMissing())
}

func (s *state) line() {
	s.ignore("quiet")
	action := strings.ToLower(s.text("mode"))
	location := s.text("location")
	switch {
	case !slices.Contains([]string{"ensure", "replace", "delete", "insert"}, action):
		s.fault("mode must be ensure, replace, delete or insert")
	case action != "delete" && !s.args.Get("content").Given():
		s.fault("it needs content, unless mode is delete")
	case location != "" && location != "start" && location != "end":
		s.fault("location must be start or end")
	}
	b := s.addEdit("line",
		editField("action", hcl.Quote(action)),
		editField("content", hcl.Text(s.args.Get("content").Str())),
		editField("match", s.quoted("match")),
		editField("after", s.quoted("after")),
		editField("before", s.quoted("before")),
		editField("at", hcl.Text(location)),
		editField("no_indent", hcl.When(!s.flag("indent", true), "true")),
	)
	s.setOwner(b).Set("mode", s.mode("file_mode")).Set("if_missing", hcl.When(s.flag("create", false), `"create"`))
}

// texts returns the pieces that a state has in some argument, and then those in its sources.
func (s *state) texts(arg string) []string { return append(s.arg(arg).Strs(), s.sourceTexts()...) }

// sourceTexts returns the content of source, or of each of sources.
func (s *state) sourceTexts() (all []string) {
	s.ignore("source_hash")
	s.templated() // checks the template arguments, even if there is no source
	lists := s.arg("sources").List()
	hashes := s.arg("source_hashes").Strs()
	if source := s.arg("source"); !isEmpty(source) {
		lists = append(lists, source)
	}
	for i, list := range lists {
		if src := s.source(list); src != nil {
			if i < len(hashes) {
				src.hash = hashes[i]
			}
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
	s.defaultToJinja()
	pieces := s.sourceTexts()
	if text := s.args.Get("text").Take(); pieces == nil {
		for _, item := range text.List() {
			if item.Str() != "" || item.Is(yaml11.String) {
				pieces = append(pieces, printed(item))
			}
		}
	}
	if s.blocks != nil { // a source is missing
		return
	}
	var find hcl.Expr
	if s.function == "append" && !s.flag("ignore_whitespace", true) {
		find = `"pattern"`
	} else if s.function == "prepend" && s.flag("header", false) {
		find = `"header"`
	}
	b := s.addEdit("add",
		editField("texts", hcl.Texts(pieces...)),
		editField("at", hcl.When(s.function == "prepend", `"start"`)),
		editField("find", find),
	)
	b.Set("if_missing", cmp.Or(hcl.When(s.flag("makedirs", false), `"makedirs"`), `"create"`))
}

func (s *state) blockReplace() {
	s.defaultToJinja()
	content := s.printedArg("content")
	for _, line := range s.accumulatedLines() {
		if content != "" {
			content += "\n"
		}
		content += line
	}
	content += strings.Join(s.sourceTexts(), "")
	places := 0
	for _, name := range []string{"append_if_not_found", "prepend_if_not_found", "insert_before_match", "insert_after_match"} {
		if jinja.Truth(jinja.FromYAML(s.arg(name), true)) {
			places++
		}
	}
	if places > 1 {
		s.failAtRun("give only one of append_if_not_found, prepend_if_not_found, insert_before_match and insert_after_match")
	}
	if s.blocks != nil {
		return
	}
	if s.flag("append_newline", !strings.HasSuffix(content, "\n")) {
		content += "\n"
	}
	s.addEdit("block",
		editField("begin", cmp.Or(s.quoted("marker_start"), `"#-- start managed zone --"`)),
		editField("end", cmp.Or(s.quoted("marker_end"), `"#-- end managed zone --"`)),
		editField("content", hcl.Script(content)),
		editField("at", s.placeIfNotFound()),
		editField("after", s.quoted("insert_after_match")),
		editField("before", s.quoted("insert_before_match")),
	)
}

// commentOut translates file.comment and file.uncomment.
func (s *state) commentOut() {
	if s.text("regex") == "" {
		s.fault("it needs regex")
	}
	s.addEdit("comment",
		editField("pattern", s.pythonPattern("regex", 0)),
		editField("char", s.quoted("char")),
		editField("remove", hcl.When(s.function == "uncomment", "true")),
		editField("optional", s.ifTrue("ignore_missing")),
	)
}

func editSetting(section, key string, value hcl.Expr) hcl.Expr {
	return hcl.Object(editField("section", hcl.Text(section)), editField("key", hcl.Text(key)), editField("value", value))
}

func (s *state) keyValue() {
	s.ignore("search_only") // Salt does nothing with it
	pairs := s.arg("key_values").Entries()
	if key := s.arg("key"); key != nil && s.args.Get("value").Given() {
		if pairs != nil {
			s.failAtRun("give key and value, or key_values, not both")
			return
		}
		pairs = []yaml11.Pair{{Key: key, Value: s.args.Get("value")}}
	}
	var settings []hcl.Expr
	for _, pair := range pairs {
		settings = append(settings, editSetting("", printed(pair.Key), hcl.Quote(printed(pair.Value))))
	}
	if settings == nil {
		s.failAtRun("it needs key and value, or key_values")
		return
	}
	count := s.arg("count").Number(1)
	s.addEdit("keys",
		editField("set", hcl.List(settings...)),
		editField("separator", s.quoted("separator")),
		editField("count", hcl.When(count >= 0 && count != 1, hcl.Int(count))),
		editField("all", hcl.When(count < 0, "true")),
		editField("uncomment", hcl.When(s.arg("uncomment") != nil, hcl.Quote(s.text("uncomment")))),
		editField("ignore_key_case", s.ifTrue("key_ignore_case")),
		editField("ignore_value_case", s.ifTrue("value_ignore_case")),
		editField("at", s.placeIfNotFound()),
	).Set("if_missing", s.skipIfMissing())
}

func (s *state) addINI(what string, settings []hcl.Expr, strict hcl.Expr) *hcl.Block {
	return s.addEdit("ini", editField(what, hcl.List(settings...)), editField("separator", s.quoted("separator")), editField("strict", strict))
}

func (s *state) iniOptions() {
	var settings []hcl.Expr
	for _, section := range s.arg("sections").Entries() {
		name := printed(section.Key)
		if !section.Value.Is(yaml11.Map) {
			settings = append(settings, editSetting("", name, hcl.Quote(printed(section.Value))))
			continue
		}
		if len(section.Value.Pairs) == 0 {
			settings = append(settings, editSetting(name, "", ""))
		}
		for _, option := range section.Value.Entries() {
			settings = append(settings, editSetting(name, printed(option.Key), hcl.Quote(printed(option.Value))))
		}
	}
	s.addINI("set", settings, hcl.When(s.flag("strict", false) && settings != nil, "true")).Set("if_missing", `"create"`)
}

// sectionNames returns the argument sections of a state that takes only their names.
func (s *state) sectionNames() (settings []hcl.Expr) {
	sections := s.arg("sections")
	if sections.Is(yaml11.Map) {
		for _, section := range sections.Take().Entries() {
			settings = append(settings, editSetting(printed(section.Key), "", ""))
		}
		return settings
	}
	for _, name := range sections.Strs() {
		settings = append(settings, editSetting(name, "", ""))
	}
	return settings
}

func (s *state) iniSections() { s.addINI("set", s.sectionNames(), "").Set("if_missing", `"create"`) }

func (s *state) iniRemove() {
	var settings []hcl.Expr
	switch sections := s.arg("sections"); {
	case s.function == "sections_absent":
		settings = s.sectionNames()
	case sections.Is(yaml11.Map):
		for _, section := range sections.Entries() {
			for _, key := range section.Value.Strs() {
				settings = append(settings, editSetting(section.Key.Text, key, ""))
			}
			if !section.Value.Is(yaml11.List) { // an option above the sections
				settings = append(settings, editSetting("", section.Key.Text, ""))
			}
		}
	default:
		for _, key := range sections.Strs() {
			settings = append(settings, editSetting("", key, ""))
		}
	}
	s.addINI("remove", settings, "").Set("if_missing", `"skip"`)
}
