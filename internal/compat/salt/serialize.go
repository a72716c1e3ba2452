package salt

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/lang/lazy"
)

func (s *state) serialize() {
	s.ignore("deserializer_opts")
	data := jinja.FromYAML(s.arg("dataset"), true)
	format := strings.ToLower(cmp.Or(s.text("serializer", "formatter"), "yaml"))
	if key := s.text("dataset_pillar"); key != "" {
		data = render.Traverse(s.Pillar, key, ":", nil)
		if data == nil {
			s.failOrRefuse(key + " is not in the pillar")
			return
		}
	}
	if data == jinja.None {
		s.failAtRun("it needs dataset or dataset_pillar")
		return
	}
	options := (&jinja.Dict{}).
		Put("default_flow_style", jinja.Bool(false)).
		Put("sort_keys", jinja.Bool(true)).
		Put("indent", jinja.Int(2))
	for _, item := range s.arg("serializer_opts").List() {
		options.Update(jinja.AsDict(jinja.FromYAML(item, true)))
	}
	merges := s.flag("merge_if_exists", false)
	staysAnEdit := format == "toml" || (merges && !s.here)
	if merges && !staysAnEdit {
		s.dependsOnMachine()
		if text, err := os.ReadFile(s.absolutePath()); err == nil {
			old := render.Load(string(text))
			data = overlaid(jinja.Clone(old), data)
			if jinja.Contains(jinja.NewList(old), data) {
				s.args.Take()
				return
			}
		}
	}
	b := s.addFile("file")
	s.finishFile(b)
	keepSaltMode(b, "mode", false)
	s.refuseOnly("")
	if staysAnEdit {
		s.addPart("file_setting", "values").
			Set("path", hcl.Quote(s.absolutePath())).
			Set("format", hcl.Quote(format)).
			Set("set", expression(data)).
			Set("sensitive", s.sensitive())
		return
	}
	text := render.Serialize(format, data, jinja.Args{Named: options})
	if format == "json" && !(jinja.Args{Named: options}).Flag(0, "ensure_ascii", false) {
		text = unescapeUnicode(text)
	}
	s.setContent(b, s.encoded(text+"\n"))
}

// overlaid puts later's values into a dict, at every depth. Any other value is replaced.
func overlaid(old, later jinja.Value) jinja.Value {
	into, isDict := old.(*jinja.Dict)
	from, isLaterDict := later.(*jinja.Dict)
	if !isDict || !isLaterDict {
		return later
	}
	for key, value := range from.All() {
		into.Set(key, overlaid(into.Get(key), value))
	}
	return into
}

var unicodeEscapes = lazy.Regexp(`\\\\|(\\u(?:00[89a-f][0-9a-f]|0[1-9a-f][0-9a-f]{2}|[1-9a-f][0-9a-f]{3}))+`)

// unescapeUnicode writes the characters beyond ASCII in a JSON text as they are.
func unescapeUnicode(text string) string {
	return unicodeEscapes().ReplaceAllStringFunc(text, func(escapes string) string {
		if escapes == `\\` {
			return escapes
		}
		var units []uint16
		for _, digits := range strings.Split(escapes, `\u`)[1:] {
			unit, _ := strconv.ParseUint(digits, 16, 16) // the pattern allows no other
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}
