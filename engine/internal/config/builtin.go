package config

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"trueup/internal/lang"
)

// BuiltinPrefix starts the source of a built-in module.
const BuiltinPrefix = "builtin/"

// mounted is the machine's files with the built-in modules among them, so that both load alike.
type mounted struct{ disk, builtin fs.FS }

func (m mounted) pick(name string) (fs.FS, string) {
	if inner, ok := strings.CutPrefix(name, lang.BuiltinDir[1:]); ok {
		return m.builtin, inner
	}
	return m.disk, name
}

func (m mounted) Open(name string) (fs.File, error) {
	files, name := m.pick(name)
	return files.Open(name)
}

func (m mounted) Stat(name string) (fs.FileInfo, error) { return fs.Stat(m.pick(name)) }

func (m mounted) ReadDir(name string) ([]fs.DirEntry, error) { return fs.ReadDir(m.pick(name)) }

func (m mounted) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(m.pick(name)) }

func (m mounted) ReadLink(name string) (string, error) { return fs.ReadLink(m.pick(name)) }

// BuiltinPath returns the directory of a source such as "builtin/gvisor", within the given modules.
func BuiltinPath(builtin fs.FS, source string) (string, error) {
	sources, err := BuiltinSources(builtin)
	if err == nil && !slices.Contains(sources, path.Clean(source)) {
		err = fmt.Errorf("there is no %s; the built-in modules are %s", source, strings.Join(sources, ", "))
	}
	return strings.TrimPrefix(path.Clean(source), BuiltinPrefix), err
}

// BuiltinSources lists the built-in modules, as their sources are written.
func BuiltinSources(builtin fs.FS) (sources []string, err error) {
	if builtin == nil {
		return nil, nil
	}
	entries, err := fs.ReadDir(builtin, ".")
	for _, entry := range entries {
		sources = append(sources, BuiltinPrefix+entry.Name())
	}
	return sources, err
}
