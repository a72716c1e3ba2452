package salt

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/jinja"
	"trueup/internal/compat/salt/render"
	"trueup/internal/lang/lazy"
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
	var text []byte
	if merges && !staysAnEdit {
		s.dependsOnMachine()
		var err error
		text, err = os.ReadFile(s.absolutePath())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			jinja.Fail("%v", err)
		}
		if old := deserialize(format, string(text)); old != jinja.None {
			_, wasDict := old.(*jinja.Dict)
			if _, isDict := data.(*jinja.Dict); !wasDict || !isDict {
				jinja.Fail("merge_if_exists needs a mapping both in %s and in the dataset", s.name)
			}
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
	written := render.Serialize(format, data, jinja.Args{Named: options}) + "\n"
	for _, date := range plainDate().FindAllSubmatch(text, -1) {
		written = strings.ReplaceAll(written, "'"+string(date[1])+"'", string(date[1]))
	}
	s.setContent(b, s.encoded(written))
}

// plainDate matches a date in YAML, which must stay one although templates have it as text.
var plainDate = lazy.Regexp(`(?m)[:,\[-] *(\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?) *(?:$|[#,\]}])`)

// deserialize reads another program's file, in which 0640 is octal. One that is empty gives None.
func deserialize(format, text string) jinja.Value {
	switch {
	case strings.TrimSpace(text) == "":
		return jinja.None
	case format == "json":
		return jinja.FromJSON(text)
	}
	return render.LoadStandard(text)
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
