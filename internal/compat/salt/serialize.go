package salt

import (
	"cmp"
	"os"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
)

const serializerOptions = "allow_unicode default_flow_style ensure_ascii explicit_end explicit_start indent separators sort_keys width"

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
		Put("allow_unicode", jinja.Bool(s.text("encoding") != "")).
		Put("indent", jinja.Int(2))
	for _, item := range s.arg("serializer_opts").List() {
		options.Update(jinja.AsDict(jinja.FromYAML(item, true)))
	}
	for key := range options.All() {
		if !slices.Contains(strings.Fields(serializerOptions), jinja.Text(key)) {
			s.Refuse(s.arg("serializer_opts").Place, "The option "+jinja.Text(key)+" of a serializer", "")
		}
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
	s.setContent(b, s.encoded(render.Serialize(format, data, jinja.Args{Named: options})+"\n"))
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
