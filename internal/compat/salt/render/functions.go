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
