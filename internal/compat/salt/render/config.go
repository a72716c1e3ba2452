package render

import (
	"os"
	"path/filepath"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/compat/yaml11"
)

// Config is a minion's configuration.
type Config struct {
	All                *jinja.Dict
	Roots, PillarRoots []string
	// Environments and PillarEnvironments are those besides base.
	Environments, PillarEnvironments []Environment
	ID                               string
	// Grains are those of the file "grains", overridden by those under the key "grains".
	Grains *jinja.Dict
}

// ReadConfig reads minion, minion.d/*.conf, grains and minion_id, as far as dir has them.
func ReadConfig(findings *yaml11.Findings, dir string) Config {
	read := func(path string) *jinja.Dict {
		text, err := readText(path)
		if err != nil {
			return nil
		}
		n := findings.Parse(yaml11.Source{Name: path, Text: []byte(text)})
		n.Entries() // records an error unless it is a mapping
		d, _ := jinja.FromYAML(n, true).(*jinja.Dict)
		return d
	}
	c := Config{All: &jinja.Dict{}, Grains: &jinja.Dict{}}
	if dir == "" {
		return c
	}
	parts, _ := filepath.Glob(filepath.Join(dir, "minion.d", "*.conf")) // a directory with a [ in its name has none
	for _, path := range append([]string{filepath.Join(dir, "minion")}, parts...) {
		merge(c.All, read(path), false)
	}
	own, _ := c.All.Get(jinja.Str("grains")).(*jinja.Dict)
	c.Grains.Update(read(filepath.Join(dir, "grains"))).Update(own)
	id, _ := os.ReadFile(filepath.Join(dir, "minion_id")) // the file is optional
	c.ID = jinja.Text(Traverse(c.All, "id", ":", jinja.Str(strings.TrimSpace(string(id)))))
	c.Roots, c.Environments = c.roots("file_roots")
	c.PillarRoots, c.PillarEnvironments = c.roots("pillar_roots")
	c.All.Put("config_dir", jinja.Str(dir))
	return c
}

// roots returns the directories that match the globs under a key: those of base, and those of the other environments.
func (c Config) roots(key string) (base []string, others []Environment) {
	all, _ := c.All.Get(jinja.Str(key)).(*jinja.Dict)
	for name, patterns := range all.All() {
		e := Environment{Name: jinja.Text(name)}
		for _, pattern := range jinja.Texts(listOf(patterns)) {
			dirs, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
			if IsTemplate(pattern) {
				dirs = []string{pattern}
			}
			e.Dirs = append(e.Dirs, dirs...)
		}
		if e.Name == Base {
			base = e.Dirs
		} else {
			others = append(others, e)
		}
	}
	return base, others
}
