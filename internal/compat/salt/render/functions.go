package render

import (
	"cmp"
	"hash/fnv"
	"path"
	"slices"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
	"trueup/internal/diag"
)

// functions returns `salt`, which has each under its whole name and under its module.
func (m *Minion) functions() *Dict {
	salt := &Dict{}
	unknown := func(name string) Value {
		return Func(func(Args) Value {
			m.Refuse(m.env.Here(), "The function "+name, "")
			return &Dict{}
		})
	}
	module := func(name string) *Dict {
		return NewObject(func(function string) Value { return unknown(name + "." + function) })
	}
	for _, table := range []map[string]Func{m.dataFunctions(), m.treeFunctions(), m.hostFunctions(), calculations} {
		for name, f := range table {
			group, function, _ := strings.Cut(name, ".")
			if salt.Put(name, f).Get(Str(group)) == nil {
				salt.Put(group, module(group))
			}
			AsDict(salt.Get(Str(group))).Put(function, f)
		}
	}
	salt.Put("sys.list_functions", Func(func(Args) Value {
		return NewList(slices.DeleteFunc(SortedKeys(salt, true), func(name Value) bool { return !strings.Contains(Text(name), ".") })...)
	}))
	salt.Missing = func(name string) Value {
		if strings.Contains(name, ".") {
			return unknown(name)
		}
		return module(name)
	}
	return salt
}

// Call calls one of the functions. After an error it returns nil.
func (m *Minion) Call(name string, args Args) (result Value) {
	before := m.refusals
	if err := Try(func() { result = AsDict(m.environment().Globals.Get(Str("salt"))).Get(Str(name)).(Func)(args) }); err != nil {
		m.Add(diag.Error, diag.Place{}, name+" has failed", err.Error()+".")
	}
	if m.refusals > before {
		return nil
	}
	return result
}

func (m *Minion) pillarGet(a Args) Value {
	otherwise := a.Get(1, "default", Str(""))
	value := Traverse(m.Pillar, Text(a.Need(0, "key")), a.Text(4, "delimiter", ":"), otherwise)
	_, mapping := otherwise.(*Dict)
	if _, both := value.(*Dict); mapping && both && a.Flag(2, "merge", false) {
		return merged(otherwise, value, a.Flag(3, "merge_nested_lists", false))
	}
	if listOf(otherwise) == otherwise && listOf(value) == value && a.Flag(2, "merge", false) {
		return distinct(append(Items(otherwise), Items(value)...), func(Value) bool { return true })
	}
	return value
}

// configGet asks the configuration, the grains and the pillar, of which the first wins.
func (m *Minion) configGet(a Args) Value {
	var found Value
	for _, source := range []*Dict{m.Pillar, m.Grains, AsDict(m.environment().Globals.Get(Str("opts")))} {
		value := Traverse(source, Text(a.Need(0, "key")), a.Text(2, "delimiter", ":"), nil)
		_, mapping := found.(*Dict)
		if _, both := value.(*Dict); mapping && both && a.Text(3, "merge", "") != "" {
			value = merged(found, value, false)
		}
		if value != nil {
			found = value
		}
	}
	otherwise := a.Get(1, "default", Str(""))
	_, mapping := otherwise.(*Dict)
	if _, both := found.(*Dict); mapping && both && a.Text(3, "merge", "") != "" {
		return merged(otherwise, found, false)
	}
	if found == nil {
		return otherwise
	}
	return found
}

// filterBy picks from a table by a grain or a pillar, and merges that between base and merge.
func filterBy(source *Dict, key string, a Args) Value {
	table := dictOf(a.Need(0, "lookup_dict"))
	var picked Value
	for _, value := range Texts(listOf(Traverse(source, key, ":", NewList()))) {
		for name, entry := range table.All() {
			if picked == nil && Glob(Text(name), value) {
				picked = entry
			}
		}
	}
	if picked == nil || picked == None {
		picked = cmp.Or(table.Get(a.Get(3, "default", Str("default"))), None)
	}
	if base := table.Get(a.Get(4, "base", None)); base != nil {
		picked = merged(base, picked, false)
	}
	if over := a.Get(2, "merge", None); Truth(over) {
		return merged(picked, over, false)
	}
	return picked
}

func items(source *Dict, a Args) Value {
	found := &Dict{}
	for _, key := range Texts(NewList(a.List...)) {
		found.Put(key, Traverse(source, key, ":", Str("")))
	}
	return found
}

// Serialize writes a value in YAML or JSON, or fails as a template does.
func Serialize(format string, v Value, options Args) string {
	switch strings.ToLower(format) {
	case "yaml":
		return Dump(v, options.Flag(0, "default_flow_style", true), options.Flag(0, "sort_keys", true))
	case "json":
		return JSON(v, JSONStyle{Sorted: options.Flag(0, "sort_keys", false), Indent: options.Int(0, "indent", 0)})
	}
	return Text(fail("the serializer " + format + " is not supported"))
}

func (m *Minion) dataFunctions() map[string]Func {
	mergeBy := func(base, later Value, a Args, at int) Value {
		strategy := a.Text(at, "strategy", "smart")
		if strategy == "overwrite" {
			return merged(base, None, false).Update(dictOf(later))
		}
		if strategy != "smart" && strategy != "recurse" {
			Fail("the merging strategy %s is not supported", strategy)
		}
		return merged(base, later, a.Flag(at+2, "merge_lists", false))
	}
	all := map[string]Func{
		"pillar.get": m.pillarGet, "config.get": m.configGet, "config.option": m.configGet,
		"grains.get": func(a Args) Value {
			return Traverse(m.Grains, Text(a.Need(0, "key")), a.Text(2, "delimiter", ":"), a.Get(1, "default", Str("")))
		},
		"pillar.items": func(Args) Value { return m.Pillar }, "pillar.raw": func(Args) Value { return m.Pillar }, "grains.items": func(Args) Value { return m.Grains },
		"pillar.item": func(a Args) Value { return items(m.Pillar, a) }, "grains.item": func(a Args) Value { return items(m.Grains, a) },
		"grains.ls":        func(Args) Value { return NewList(SortedKeys(m.Grains, true)...) },
		"pillar.keys":      func(a Args) Value { return NewList(Items(Traverse(m.Pillar, Text(a.Need(0, "key")), ":", &Dict{}))...) },
		"grains.has_value": func(a Args) Value { return Bool(Traverse(m.Grains, Text(a.Need(0, "key")), ":", nil) != nil) },
		"grains.filter_by": func(a Args) Value { return filterBy(m.Grains, a.Text(1, "grain", "os_family"), a) },
		"pillar.filter_by": func(a Args) Value { return filterBy(m.Pillar, Text(a.Need(1, "pillar")), a) },
		"slsutil.merge":    func(a Args) Value { return mergeBy(a.Need(0, "obj_a"), a.Need(1, "obj_b"), a, 2) },
		"slsutil.merge_all": func(a Args) Value {
			var result Value = &Dict{}
			for _, item := range Items(a.Need(0, "lst")) {
				result = mergeBy(result, item, a, 1)
			}
			return result
		},
		"slsutil.update": func(a Args) Value {
			return merge(AsDict(a.Need(0, "dest")), dictOf(a.Need(1, "upd")), a.Flag(3, "merge_lists", false))
		},
		"defaults.merge": func(a Args) Value {
			into := dictOf(a.Need(0, "dest"))
			if !a.Flag(3, "in_place", true) {
				into = merged(into, None, false)
			}
			return merge(into, dictOf(a.Need(1, "src")), a.Flag(2, "merge_lists", false))
		},
		"defaults.deepcopy": func(a Args) Value { return Clone(a.Need(0, "source")) },
		"slsutil.serialize": func(a Args) Value {
			return Str(Serialize(Text(a.Need(0, "serializer")), a.Need(1, "obj"), Args{Named: a.Named}))
		},
		"slsutil.deserialize": func(a Args) Value { return Load(Text(a.Need(1, "stream_or_string"))) },
		"file.dirname": onText(func(s string) string {
			head := s[:strings.LastIndexByte(s, '/')+1]
			return cmp.Or(strings.TrimRight(head, "/"), head)
		}),
		"file.basename": onText(func(s string) string { return s[strings.LastIndexByte(s, '/')+1:] }), "file.normpath": onText(path.Clean),
		"file.join":                 func(a Args) Value { return Str(path.Join(Texts(NewList(a.List...))...)) },
		"hashutil.base64_b64encode": onText(encodeBase64), "hashutil.base64_b64decode": onText(decodeBase64), "hashutil.base64_decodestring": onText(decodeBase64),
		"hashutil.base64_encodestring": onText(func(s string) (lines string) {
			for line := range slices.Chunk([]byte(encodeBase64(s)), 76) {
				lines += string(line) + "\n"
			}
			return lines
		}),
		"random.seed": func(a Args) Value { return Int(m.Steady(a.Text(1, "hash", ""), a.Int(0, "range", 10))) },
		"test.ping":   func(Args) Value { return Bool(true) }, "test.true": func(Args) Value { return Bool(true) }, "test.echo": onText(func(s string) string { return s }),
		"test.exception": func(a Args) Value { return fail(a.Text(0, "message", "test.exception")) },
		"mine.get": func(Args) Value {
			m.Add(diag.Warning, m.env.Here(), "mine.get finds nothing", "There is no master, so there is no mine.")
			return &Dict{}
		},
	}
	for name := range strings.FieldsSeq("sync_all sync_grains refresh_pillar refresh_grains") { // nothing is cached
		all["saltutil."+name] = func(Args) Value { return Bool(true) }
	}
	for name, digest := range digests {
		all["hashutil."+name+"_digest"] = onText(digest)
	}
	for level := range strings.FieldsSeq("trace debug info warning error critical") {
		all["log."+level] = func(a Args) Value {
			if level == "warning" || level == "error" || level == "critical" {
				m.Add(diag.Warning, m.env.Here(), Text(a.Need(0, "message")), "")
			}
			return Bool(true)
		}
	}
	for kind := range strings.FieldsSeq("glob pcre list grain grain_pcre pillar pillar_pcre ipcidr compound") {
		all["match."+kind] = func(a Args) Value { return Bool(m.Match(kind, Text(a.Need(0, "tgt")), a.Text(1, "minion_id", m.ID()))) }
	}
	return all
}

// Steady returns a number below limit that differs between minions, and is the same on every run.
func (m *Minion) Steady(topic string, limit int) int {
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(m.ID() + "\x00" + topic))
	return int(sum.Sum32()>>1) % max(limit, 1)
}

func (m *Minion) treeFunctions() map[string]Func {
	list := func(dirs bool) Func {
		return func(a Args) Value {
			var names []string
			for _, entry := range m.Roots.List("") {
				if entry.Type.IsDir() == dirs && strings.HasPrefix(entry.Name, a.Text(1, "prefix", "")) {
					names = append(names, entry.Name)
				}
			}
			return Strs(names...)
		}
	}
	inTree := func(a Args) string { return strings.TrimPrefix(Text(a.Need(0, "path")), "salt://") }
	return map[string]Func{
		"cp.list_master": list(false), "cp.list_master_dirs": list(true),
		"cp.list_states": func(Args) Value {
			var names []string
			for _, sls := range m.Roots.Expand("*", SLS{}) {
				names = append(names, sls.Name)
			}
			return Strs(names...)
		},
		"slsutil.file_exists": func(a Args) Value { return Bool(m.Roots.Find(inTree(a)) != "") },
		"slsutil.dir_exists":  func(a Args) Value { return Bool(m.Roots.Find(inTree(a)) == "" && m.Roots.List(inTree(a)) != nil) },
		"state.sls_exists":    func(a Args) Value { return Bool(m.Roots.Locate(Text(a.Need(0, "mods"))).File != "") },
		"cp.get_file_str": func(a Args) Value {
			if _, text, err := m.load(inTree(a), ""); err == nil {
				return Str(text)
			}
			return Bool(false)
		},
		"slsutil.renderer": func(a Args) Value {
			name := "slsutil.renderer"
			text := a.Text(1, "string", "")
			if a.Text(0, "path", "") != "" {
				var err error
				name, text, err = m.load(inTree(a), "")
				if err != nil {
					Fail("%s: %v", inTree(a), err)
				}
			}
			out, err := m.env.Render(name, text, a.Named)
			if err != nil {
				Fail("%v", err)
			} else if a.Text(2, "default_renderer", "") == "jinja" {
				return Str(out.String())
			}
			return Load(out.String())
		},
	}
}
