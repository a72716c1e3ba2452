package hclgen

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

type asset struct {
	data []byte
	mode fs.FileMode
	// isExact keeps the umask from the mode, which a copy may take.
	isExact bool
}

// Asset keeps bytes in a file beside the states, where they stay exact, and returns its relative path.
func (s *States) Asset(name string, data []byte, mode fs.FileMode) string {
	if s.assets == nil {
		s.assets = map[string]asset{}
	}
	wanted := path.Join("files", flatName(name))
	name = wanted
	for n := 2; s.assets[name].mode != 0 || s.assets[name+"/"].mode != 0; n++ {
		name = fmt.Sprintf("%s.%d", wanted, n)
	}
	s.assets[name] = asset{data: data, mode: mode}
	return name
}

// flatName turns a path into a safe file name. It keeps no slash, since one asset's path may be
// another's directory.
func flatName(name string) string {
	const maxLength = 200
	name = strings.Map(func(c rune) rune {
		if c > '~' || (!strings.ContainsRune("._-", c) && !hclsyntax.ValidIdentifier("_"+string(c))) {
			return '_'
		}
		return c
	}, strings.TrimLeft(name, "/."))
	if name == "" {
		return "_"
	}
	if len(name) > maxLength {
		return name[len(name)-maxLength:]
	}
	return name
}

// AssetDir adds a directory of assets, which AssetIn then fills, and returns its relative path.
func (s *States) AssetDir(name string) string {
	dir := s.Asset(name, nil, fs.ModeDir)
	delete(s.assets, dir)
	s.assets[dir+"/"] = asset{mode: fs.ModeDir}
	return dir
}

// AssetIn adds a file, a directory or a symlink below a directory from AssetDir. A symlink's data is its target.
func (s *States) AssetIn(dir, name string, data []byte, mode fs.FileMode) {
	s.assets[path.Join(dir, name)] = asset{data: data, mode: mode, isExact: true}
}

func (a asset) write(name string) error {
	if a.mode.IsDir() {
		return os.MkdirAll(name, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if a.mode&fs.ModeSymlink == 0 {
		if err := os.WriteFile(name, a.data, a.mode); err != nil || !a.isExact {
			return err
		}
		return os.Chmod(name, a.mode)
	}
	if err := os.RemoveAll(name); err != nil {
		return err
	}
	return os.Symlink(string(a.data), name)
}

// Holds reports whether a text is in a block, or in an asset that it names.
func (s *States) Holds(b *Block, text string) bool {
	escaped := strings.Trim(string(Quote(text)), `"`)
	values := []string{string(Quote(b.Label))}
	for _, f := range b.fields {
		values = append(values, string(f.Value))
	}
	for _, value := range values {
		if strings.Contains(value, text) || strings.Contains(value, escaped) || s.assetHolds(value, text) {
			return true
		}
	}
	return false
}

// assetHolds reports whether an expression names an asset, or a directory of assets, that contains a text.
func (s *States) assetHolds(expression, text string) bool {
	_, rest, found := strings.Cut(expression, "files/")
	end := strings.IndexAny(rest, `"\`)
	if !found || end < 0 {
		return false
	}
	named := "files/" + rest[:end]
	for name, a := range s.assets {
		isNamed := name == named || strings.HasPrefix(name, named+"/")
		if isNamed && bytes.Contains(a.data, []byte(text)) {
			return true
		}
	}
	return false
}
