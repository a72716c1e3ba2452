package config

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"trueup/internal/diag"
	"trueup/internal/lang"
)

// moduleKey tells modules apart. One directory is another module under a caller that has other types.
type moduleKey struct {
	path      string
	inherited *typeSet
}

// module reads the directory or file at path, once for each set of types that it inherits.
func (l *loader) module(path string, inherited *typeSet) (*module, error) {
	if l.loading[path] {
		return nil, fmt.Errorf("the module in %s calls itself", path)
	}
	key := moduleKey{path, inherited}
	if m := l.modules[key]; m != nil {
		return m, nil
	}
	m, blocks, err := l.readFiles(path)
	if err != nil {
		return nil, err
	}
	l.modules[key] = m
	l.loading[path] = true
	defer delete(l.loading, path)
	wasBroken := m.broken
	l.readTypes(m, blocks)
	m.types = inherited.with(m.offers)
	if m.broken && !wasBroken { // each block of a missing type would be one more error
		return m, nil
	}
	for _, b := range blocks {
		l.addBlock(m, b, path == l.Path)
	}
	l.checkModule(m)
	return m, nil
}

// library reads only the declarations of a module: its types, variables, locals and outputs.
func (l *loader) library(path string) (*module, error) {
	if m, seen := l.libraries[path]; seen && m == nil {
		return nil, fmt.Errorf("%s brings in its own types", path)
	} else if seen {
		return m, nil
	}
	m, blocks, err := l.readFiles(path)
	if err != nil {
		return nil, err
	}
	l.libraries[path] = nil
	m.isLibrary = true
	m.types = l.builtinTypes
	l.readTypes(m, blocks)
	for _, b := range blocks {
		if b.Type == "variable" || b.Type == "locals" || b.Type == "output" {
			l.addBlock(m, b, false)
		}
	}
	l.libraries[path] = m
	return m, nil
}

// readFiles parses a module's files. It returns no blocks if they need another version of trueup.
func (l *loader) readFiles(path string) (m *module, blocks []*hclsyntax.Block, err error) {
	dir, files, err := hclFiles(l.Files, path, l.NotStates)
	if err != nil {
		return nil, nil, err
	}
	files = slices.DeleteFunc(files, l.holdsOnlyTests)
	if len(files) == 0 {
		return nil, nil, fmt.Errorf("%s holds only tests, which `trueup test` runs", path)
	}
	m = newModule(dir)
	m.path = path
	if path == l.Path {
		l.files.RootDir = dir
	}
	for _, file := range files {
		body, diags := l.files.ParseBody(file)
		l.report(diags)
		if body == nil {
			m.broken = true
			continue
		}
		for _, attr := range body.Attributes {
			l.errorf(attr.NameRange, "Argument outside a block",
				"A state file holds only blocks. If this is a file of values or an inventory, move it out of the module's directory, or pass it with --var-file or --inventory.")
		}
		blocks = append(blocks, body.Blocks...)
	}
	if slices.ContainsFunc(blocks, l.refusesVersion) {
		m.broken = true
		return m, nil, nil
	}
	return m, blocks, nil
}

// refusesVersion reports a trueup block whose required_version this binary does not meet. That comes
// before all other checks, which an older binary would get wrong.
func (l *loader) refusesVersion(b *hclsyntax.Block) bool {
	attr := b.Body.Attributes[requiredVersionArg]
	if b.Type != "trueup" || attr == nil {
		return false
	}
	constraint, ok := l.literal(b, requiredVersionArg, ">= 1.2")
	if !ok {
		return true
	}
	isMet, err := lang.IsRelease(constraint)
	if err != nil {
		l.errorf(attr.Expr.Range(), "Invalid "+requiredVersionArg, "%s", diag.Sentence(err))
	} else if !isMet {
		l.errorf(attr.Expr.Range(), "Wrong version of trueup", "These states need trueup %s, and this is %s.", constraint, lang.Release())
	}
	return !isMet
}

// holdsOnlyTests reports whether a file is for `trueup test` alone, even if its syntax is wrong.
func (l *loader) holdsOnlyTests(path string) bool {
	if !strings.HasSuffix(path, testSuffix) {
		return false
	}
	data, err := fs.ReadFile(l.Files, lang.FSName(path))
	text, diags := lang.Normalize(path, data)
	return err == nil && diags == nil && lang.HasOnlyBlocks(text, "test")
}

// hclFiles lists the files of the module at path, in name order, and returns its directory.
func hclFiles(fsys fs.FS, path string, except []string) (dir string, files []string, err error) {
	info, err := fs.Stat(fsys, lang.FSName(path))
	if err != nil {
		return "", nil, fmt.Errorf("read %s: %w", path, unwrapPath(err))
	}
	if !info.IsDir() {
		return filepath.Dir(path), []string{path}, nil
	}
	entries, err := fs.ReadDir(fsys, lang.FSName(path))
	if err != nil {
		return "", nil, fmt.Errorf("read %s: %w", path, unwrapPath(err))
	}
	for _, entry := range entries {
		if !entry.IsDir() && IsStateFile(entry.Name()) && !slices.Contains(except, filepath.Join(path, entry.Name())) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if files == nil {
		return "", nil, fmt.Errorf("%s holds no .hcl file", path)
	}
	return path, files, nil
}

// IsStateFile reports whether a file of this name belongs to the module in its directory.
func IsStateFile(name string) bool {
	return strings.HasSuffix(name, ".hcl") && !lang.Ignored(name)
}

// RootFiles lists the names of the files that the root module is read from, if it is a directory.
func (c *Config) RootFiles() (names []string) {
	dir, files, _ := hclFiles(c.loader.Files, c.loader.Path, c.loader.NotStates) // the load has reported any error
	for _, file := range files {
		if dir == c.loader.Path {
			names = append(names, filepath.Base(file))
		}
	}
	return names
}
