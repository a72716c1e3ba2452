package render

import (
	"cmp"
	"hash/fnv"
	"maps"
	"path"
	"slices"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
	"trueup/internal/diag"
)

// functions returns the variable `salt`. It has each function both as salt['pillar.get'] and as
// salt.pillar.get. A function that it lacks is refused when it is called.
func (m *Minion) functions() *Dict {
	m.salt = &Dict{}
	m.salt.Missing = func(name string) Value {
		if module, _, isWhole := strings.Cut(name, "."); isWhole {
			return m.missingFunction(module, name)
		}
		return m.newModule(name)
	}
	m.byName = map[string]Func{}
	for _, table := range []map[string]Func{
		m.lookupFunctions(), m.minionFunctions(), m.treeFunctions(), m.looking(m.hostFunctions()),
		m.looking(m.httpFunctions()), m.looking(m.fileFunctions()), m.looking(m.networkFunctions()), m.looking(m.inventoryFunctions()),
		mergeFunctions, m.textFunctions(), addressFunctions, m.randomFunctions(),
	} {
		for name, f := range table {
			m.addFunction(name, f)
		}
	}
	m.addFunction("sys.list_functions", func(Args) Value { return Strs(slices.Sorted(maps.Keys(m.byName))...) })
	return m.salt
}

func (m *Minion) addFunction(name string, f Func) {
	module, function, _ := strings.Cut(name, ".")
	m.byName[name] = f
	m.salt.Put(name, f)
	m.salt.Put(module, AsDict(m.salt.Get(Str(module))).Put(function, f))
}

func (m *Minion) newModule(name string) *Dict {
	return NewObject(func(function string) Value { return m.missingFunction(name, name+"."+function) })
}

// missingFunction stands for a function that trueup lacks. If it has others of the module, Salt probably has
// this one. It then counts as defined, so that a template which tests for it is refused and takes no other branch.
func (m *Minion) missingFunction(module, name string) Value {
	if Contains(m.salt, Str(module)) {
		return m.unknownFunction(name)
	}
	return UndefinedFunction(name, m.unknownFunction(name))
}

func (m *Minion) unknownFunction(name string) Func {
	return func(Args) Value {
		m.Refuse(m.Here(), "The function "+name, "")
		return &Dict{}
	}
}

// Here is the place that the rendering has reached.
func (m *Minion) Here() diag.Place { return m.environment().Here() }

// Call calls an execution function, such as grains.items. After an error it returns nil.
func (m *Minion) Call(name string, args Args) (result Value) {
	before := m.refusals
	if !m.Has(name) {
		m.Refuse(diag.Place{}, "The function "+name, "")
		return nil
	}
	err := Try(func() { result = m.Invoke(name, args) })
	if err != nil {
		m.Add(diag.Error, diag.Place{}, name+" has failed", err.Error()+".")
	}
	if m.refusals > before {
		return nil
	}
	return result
}

func (m *Minion) global(name string) *Dict { return AsDict(m.environment().Globals.Get(Str(name))) }

func (m *Minion) pillarGet(a Args) Value {
	otherwise := a.Get(1, "default", Str(""))
	value := Traverse(m.Pillar, Text(a.Need(0, "key")), a.Text(4, "delimiter", ":"), otherwise)
	switch {
	case isDict(otherwise) && isDict(value) && a.Flag(2, "merge", false):
		return merged(otherwise, value, a.Flag(3, "merge_nested_lists", false))
	case isList(otherwise) && isList(value) && a.Flag(2, "merge", false):
		return distinct(append(Items(otherwise), Items(value)...))
	}
	return value
}

// configGet looks a key up in the configuration, the grains and the pillar. The first that has it wins.
func (m *Minion) configGet(a Args) Value {
	key := Text(a.Need(0, "key"))
	delimiter := a.Text(2, "delimiter", ":")
	merges := func(weak, strong Value) bool { return isDict(weak) && isDict(strong) && a.Text(3, "merge", "") != "" }
	var found Value
	sources := []Value{Traverse(m.Pillar, "master", ":", None), m.Pillar, m.Grains, m.global("opts")}
	for i, omit := range []string{"omit_master", "omit_pillar", "omit_grains", "omit_opts"} {
		if a.Flag(byNameOnly, omit, false) {
			continue
		}
		value := Traverse(sources[i], key, delimiter, nil)
		if merges(found, value) {
			found = merged(found, value, false)
		} else if value != nil {
			found = value
		}
	}
	return cmp.Or(found, a.Get(1, "default", Str("")))
}

// defaultsGet looks a key such as nginx:port up in the file nginx/defaults.yaml or nginx/defaults.json.
func (m *Minion) defaultsGet(a Args) Value {
	formula, key, hasKey := strings.Cut(Text(a.Need(0, "key")), ":")
	defaults := None
	for _, file := range []string{"/defaults.json", "/defaults.yaml"} {
		if _, text, err := m.load(formula+file, ""); err == nil {
			defaults = Load(text)
		}
	}
	if !hasKey {
		return defaults
	}
	return Traverse(defaults, key, ":", a.Get(1, "default", Str("")))
}

// filterBy picks the entry of a table that a grain or a pillar value matches. The result is the entry
// named by base, overridden by the one that was picked, overridden by the argument merge.
func filterBy(source *Dict, key string, a Args) Value {
	table := dictOf(a.Need(0, "lookup_dict"))
	var picked Value
	for _, value := range Texts(listOf(Traverse(source, key, ":", NewList()))) {
		for name, entry := range table.All() {
			if (picked == nil || picked == None) && Glob(Text(name), value) {
				picked = entry
				break
			}
		}
	}
	if picked == nil || picked == None {
		picked = cmp.Or(table.Get(a.Get(3, "default", Str("default"))), None)
	}
	if base := table.Get(a.Get(4, "base", None)); base != nil && picked == None {
		picked = Clone(base)
	} else if base != nil && isDict(base) {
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
		found.Put(key, Traverse(source, key, a.Text(byNameOnly, "delimiter", ":"), a.Get(byNameOnly, "default", Str(""))))
	}
	return found
}

// Serialize writes a value in YAML or JSON, or fails as a template does.
func Serialize(format string, v Value, options Args) string {
	switch strings.ToLower(format) {
	case "yaml":
		return serializedYAML(v, options)
	case "json":
		style := JSONStyle{Sorted: options.Flag(0, "sort_keys", false), Indent: options.Int(0, "indent", 0), Unicode: !options.Flag(0, "ensure_ascii", false)}
		if separators := Texts(listOf(options.Get(0, "separators", None))); len(separators) == 2 {
			style.Comma = separators[0]
			style.Colon = separators[1]
		}
		return JSON(v, style)
	}
	Fail("the serializer %s is not supported", format)
	return ""
}

// lookupFunctions returns the functions that read the pillar, the grains and the configuration.
func (m *Minion) lookupFunctions() map[string]Func {
	return map[string]Func{
		"config.get":   m.configGet,
		"config.items": func(Args) Value { return m.global("opts") },
		"config.option": func(a Args) Value { // its key is no path
			return m.configGet(Args{List: []Value{a.Need(0, "value"), a.Get(1, "default", Str("")), Str("\x00")}})
		},
		"defaults.get":     m.defaultsGet,
		"grains.equals":    func(a Args) Value { return Bool(m.Grain(Text(a.Need(0, "key"))) == Text(a.Need(1, "value"))) },
		"pillar.fetch":     m.pillarGet,
		"pillar.data":      func(Args) Value { return m.Pillar },
		"pillar.ls":        func(Args) Value { return NewList(Items(m.Pillar)...) },
		"grains.filter_by": func(a Args) Value { return filterBy(m.Grains, a.Text(1, "grain", "os_family"), a) },
		"grains.get": func(a Args) Value {
			return Traverse(m.Grains, Text(a.Need(0, "key")), a.Text(2, "delimiter", ":"), a.Get(1, "default", Str("")))
		},
		"grains.has_value": func(a Args) Value { return Bool(Traverse(m.Grains, Text(a.Need(0, "key")), ":", nil) != nil) },
		"grains.item":      func(a Args) Value { return items(m.Grains, a) },
		"grains.items":     func(Args) Value { return m.Grains },
		"grains.ls":        func(Args) Value { return NewList(SortedKeys(m.Grains, true)...) },
		"pillar.filter_by": func(a Args) Value { return filterBy(m.Pillar, Text(a.Need(1, "pillar")), a) },
		"pillar.get":       m.pillarGet,
		"pillar.item":      func(a Args) Value { return items(m.Pillar, a) },
		"pillar.items": func(a Args) Value {
			if len(a.List) > 0 {
				return items(m.Pillar, a)
			}
			return m.Pillar
		},
		"pillar.keys": func(a Args) Value {
			return NewList(Items(Traverse(m.Pillar, Text(a.Need(0, "key")), ":", &Dict{}))...)
		},
		"pillar.raw": func(Args) Value { return m.Pillar },
	}
}

// mergeFunctions are the functions that combine or copy data.
var mergeFunctions = map[string]Func{
	"defaults.deepcopy": func(a Args) Value { return Clone(a.Need(0, "source")) },
	"defaults.merge": func(a Args) Value {
		into := dictOf(a.Need(0, "dest"))
		if !a.Flag(3, "in_place", true) {
			into = copyDict(into)
		}
		return merge(into, dictOf(a.Need(1, "src")), a.Flag(2, "merge_lists", false))
	},
	"defaults.update": func(a Args) Value {
		all := dictOf(a.Need(0, "dest"))
		if !a.Flag(3, "in_place", true) {
			all = copyDict(all)
		}
		for name, own := range all.All() {
			all.Set(name, merged(a.Need(1, "defaults"), own, a.Flag(2, "merge_lists", true)))
		}
		return all
	},
	"slsutil.merge": func(a Args) Value { return mergeByStrategy(a.Need(0, "obj_a"), a.Need(1, "obj_b"), a, 2) },
	"slsutil.merge_all": func(a Args) Value {
		var result Value = &Dict{}
		for _, item := range Items(a.Need(0, "lst")) {
			result = mergeByStrategy(result, item, a, 1)
		}
		return result
	},
	"slsutil.update": func(a Args) Value {
		return merge(AsDict(a.Need(0, "dest")), dictOf(a.Need(1, "upd")), a.Flag(3, "merge_lists", false))
	},
}

// mergeByStrategy merges as the arguments strategy, renderer and merge_lists say, which start at a position.
func mergeByStrategy(base, later Value, a Args, position int) Value {
	strategy := a.Text(position, "strategy", "smart")
	if strategy == "none" {
		strategy = "recurse"
	}
	if strategy == "overwrite" {
		return copyDict(base).Update(dictOf(later))
	}
	if strategy != "smart" && strategy != "recurse" {
		Fail("the merging strategy %s is not supported", strategy)
	}
	return merged(base, later, a.Flag(position+2, "merge_lists", false))
}

// textFunctions returns the functions on texts and paths.
func (m *Minion) textFunctions() map[string]Func {
	all := map[string]Func{
		"file.basename":                onText(func(s string) string { return s[strings.LastIndexByte(s, '/')+1:] }),
		"file.dirname":                 onText(dirname),
		"file.join":                    m.joinAsPython,
		"file.normpath":                onText(path.Clean),
		"hashutil.base64_b64decode":    onText(decodeBase64),
		"hashutil.base64_b64encode":    onText(encodeBase64),
		"hashutil.base64_decodestring": onText(decodeBase64),
		"hashutil.base64_encodestring": onText(encodeBase64Lines),
		"slsutil.deserialize":          func(a Args) Value { return Load(Text(a.Need(1, "stream_or_string"))) },
		"slsutil.serialize": func(a Args) Value {
			return Str(Serialize(Text(a.Need(0, "serializer")), a.Need(1, "obj"), Args{Named: a.Named}))
		},
		"hashutil.digest":         func(a Args) Value { return Str(digestOf(a.Text(1, "checksum", "md5"), Text(a.Need(0, "instr")))) },
		"hashutil.hmac_compute":   textFilters["hmac_compute"],
		"hashutil.hmac_signature": checkSignature,
		"slsutil.boolstr": func(a Args) Value {
			if Truth(a.Need(0, "value")) {
				return a.Get(1, "true", Str("true"))
			}
			return a.Get(2, "false", Str("false"))
		},
		"status.time": statusTime,
		"test.echo":   onText(unchanged),
	}
	for name, digest := range digests {
		all["hashutil."+name+"_digest"] = onText(digest)
	}
	return all
}

// dirname is Python's os.path.dirname, which unlike path.Dir cleans nothing.
func dirname(name string) string {
	head := name[:strings.LastIndexByte(name, '/')+1]
	return cmp.Or(strings.TrimRight(head, "/"), head)
}

func (m *Minion) joinPath(a Args) Value {
	parts := Texts(NewList(a.List...))
	joined := path.Join(parts...)
	if len(parts) > 1 && parts[len(parts)-1] == "" {
		m.cut[joined] = anyEnding
	}
	return Str(joined)
}

// joinAsPython is os.path.join, which starts anew at an absolute part and cleans nothing.
func (m *Minion) joinAsPython(a Args) Value {
	m.joinPath(a) // which notes an empty last part
	joined := ""
	for _, part := range Texts(NewList(a.List...)) {
		if strings.HasPrefix(part, "/") || joined == "" {
			joined = part
		} else {
			joined = strings.TrimSuffix(joined, "/") + "/" + part
		}
	}
	return Str(joined)
}

func encodeBase64Lines(s string) string {
	var lines strings.Builder
	for line := range slices.Chunk([]byte(encodeBase64(s)), 76) {
		lines.WriteString(string(line) + "\n")
	}
	return lines.String()
}

// minionFunctions returns the functions that match, log, or would talk to a master.
func (m *Minion) minionFunctions() map[string]Func {
	succeed := func(Args) Value { return Bool(true) }
	warn := func(a Args) Value {
		m.Add(diag.Warning, m.env.Here(), Text(a.Need(0, "message")), "")
		return Bool(true)
	}
	all := map[string]Func{
		"log.trace":    succeed,
		"log.debug":    succeed,
		"log.info":     succeed,
		"log.warning":  warn,
		"log.error":    warn,
		"log.critical": warn,
		"mine.get": func(Args) Value {
			m.Add(diag.Warning, m.env.Here(), "mine.get finds nothing", "There is no master, so there is no mine.")
			return &Dict{}
		},
		"test.exception":  func(a Args) Value { return fail(a.Text(0, "message", "test.exception")) },
		"match.filter_by": m.matchFilterBy,
		"test.false":      func(Args) Value { return Bool(false) },
		"test.version":    func(Args) Value { return Str(m.Grain("saltversion")) },
		"test.ping":       succeed,
		"test.true":       succeed,
	}
	for name := range strings.FieldsSeq("sync_all sync_grains sync_modules sync_states sync_utils refresh_modules refresh_pillar refresh_grains") {
		all["saltutil."+name] = succeed // nothing is cached, so there is nothing to refresh
	}
	for name := range strings.FieldsSeq("send update delete flush") {
		all["mine."+name] = func(Args) Value {
			m.Add(diag.Warning, m.env.Here(), "mine."+name+" does nothing", "There is no master, so there is no mine.")
			return Bool(true)
		}
	}
	for kind := range strings.FieldsSeq("glob pcre list grain grain_pcre pillar pillar_pcre ipcidr compound") {
		all["match."+kind] = func(a Args) Value {
			return Bool(m.Match(kind, Text(a.Need(0, "tgt")), a.Text(1, "minion_id", m.ID())))
		}
	}
	return all
}

// matchFilterBy picks the first entry of a table whose key is a target that matches.
func (m *Minion) matchFilterBy(a Args) Value {
	table := AsDict(a.Need(0, "lookup"))
	for target, entry := range table.All() {
		if !m.Match(a.Text(1, "tgt_type", "compound"), Text(target), a.Text(2, "minion_id", m.ID())) {
			continue
		}
		if over := a.Get(3, "merge", None); Truth(over) {
			return merged(entry, over, a.Flag(4, "merge_lists", false))
		}
		return entry
	}
	return cmp.Or(table.Get(a.Get(5, "default", Str("default"))), None)
}

// StableRandom returns a number below limit that differs between minions, and is the same on every run.
func (m *Minion) StableRandom(topic string, limit int) int {
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(m.ID() + "\x00" + topic))
	return int(sum.Sum32()>>1) % max(limit, 1)
}

// treeFunctions returns the functions that read the file roots.
func (m *Minion) treeFunctions() map[string]Func {
	list := func(dirs bool) Func {
		return func(a Args) Value {
			var names []string
			prefix := a.Text(1, "prefix", "")
			m.Roots.checkLeft("", prefix+"*")
			m.Roots.checkLeft("", prefix+"*/**")
			for _, entry := range m.Roots.listPresent("") {
				if entry.Type.IsDir() == dirs && strings.HasPrefix(entry.Name, prefix) {
					names = append(names, entry.Name)
				}
			}
			return Strs(names...)
		}
	}
	all := map[string]Func{
		"cp.list_master":      list(false),
		"cp.list_master_dirs": list(true),
		"cp.list_states": func(Args) Value {
			var names []string
			for _, sls := range m.Roots.Expand("*", SLS{}) {
				names = append(names, sls.Name)
			}
			return Strs(names...)
		},
		"slsutil.file_exists": func(a Args) Value { return Bool(m.Roots.Find(pathArgument(a)) != "") },
		"slsutil.dir_exists": func(a Args) Value {
			return Bool(m.Roots.Find(pathArgument(a)) == "" && m.Roots.listPresent(pathArgument(a)) != nil)
		},
		"state.sls_exists": func(a Args) Value { return Bool(m.Roots.Locate(Text(a.Need(0, "mods"))).File != "") },
		"cp.get_file_str": func(a Args) Value {
			if _, text, err := m.load(pathArgument(a), ""); err == nil {
				return Str(text)
			}
			return Bool(false)
		},
		"slsutil.findup":      m.findUp,
		"slsutil.path_exists": func(a Args) Value { return Bool(m.Roots.listPresent(pathArgument(a)) != nil) },
	}
	for name, f := range all {
		position := 1
		if strings.HasPrefix(name, "cp.list_") {
			position = 0
		} else if name == "slsutil.findup" {
			position = 2
		}
		all[name] = m.inEnvironment(position, f)
	}
	all["slsutil.renderer"] = m.inEnvironment(byNameOnly, m.renderer)
	all["pillar.file_exists"] = func(a Args) Value {
		return Bool(m.pillarRoots.In(a.Text(1, "saltenv", "")).Find(pathArgument(a)) != "")
	}
	return all
}

// findUp returns the first of some names that is in a directory of the roots, or in one above that.
func (m *Minion) findUp(a Args) Value {
	for dir := path.Join("/", a.Text(0, "startpath", "")); ; dir = path.Dir(dir) {
		for _, name := range Texts(listOf(a.Need(1, "filenames"))) {
			if m.Roots.Find(path.Join(dir, name)) != "" || m.Roots.listPresent(path.Join(dir, name)) != nil {
				return Str(cleanName(path.Join(dir, name)))
			}
		}
		if dir == "/" {
			return fail("no directory on the way up has " + Text(a.Need(1, "filenames")))
		}
	}
}

func pathArgument(a Args) string { return strings.TrimPrefix(Text(a.Need(0, "path")), "salt://") }

// renderer is slsutil.renderer, which renders a file or a string, and by default reads the result as YAML.
func (m *Minion) renderer(a Args) Value {
	name := "slsutil.renderer"
	text := a.Text(1, "string", "")
	if a.Text(0, "path", "") != "" {
		var err error
		name, text, err = m.load(pathArgument(a), "")
		if err != nil {
			Fail("%s: %v", pathArgument(a), err)
		}
	}
	pipeline := renderers(a.Text(2, "default_renderer", ""))
	if first, rest, _ := strings.Cut(text, "\n"); strings.HasPrefix(first, "#!") && !strings.HasPrefix(first, "#!/") {
		pipeline = renderers(first[2:])
		text = rest
	}
	var data Value = Str(text)
	for _, renderer := range pipeline {
		switch renderer {
		case "jinja":
			out, err := m.env.Render(name, AsText(data), a.Named)
			if err != nil {
				Fail("%v", err)
			}
			data = Str(out.String())
		case "yaml", "json":
			data = LoadOrdered(AsText(data))
		case "gpg":
			data = m.decryptValue(data)
		default:
			Fail("the renderer %s is not supported", renderer)
		}
	}
	return data
}
