package render

import (
	"path"
	"strings"

	. "trueup/internal/compat/jinja" //nolint:staticcheck // this file is all Python's values
)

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
