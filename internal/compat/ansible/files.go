package ansible

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang"
)

const (
	groupVars = "group_vars"
	hostVars  = "host_vars"
)

// varsFile is a file of group_vars or host_vars.
type varsFile struct {
	path string
	// plain is nil for one that is encrypted. That has sealed, and once it has been opened, secret.
	plain, secret variables
	sealed        []byte
	// peeked is secret, as far as it can be had without an error.
	peeked variables
}

func extensions() []string { return []string{"", ".yml", ".yaml", ".json"} }

// filesOf returns the files of a group or a host. The first of its names that exists counts, and may be a directory.
func (f *fleet) filesOf(kind, name string) []*varsFile {
	key := kind + "/" + name
	if files, again := f.beside[key]; again || !filepath.IsLocal(name) || name == "." {
		return files
	}
	f.beside[key] = nil
	for _, extension := range extensions() {
		path := filepath.Join(f.dir, key+extension)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			f.beside[key] = f.readVars(path)
			break
		}
	}
	return f.beside[key]
}

func (f *fleet) readVars(path string) (files []*varsFile) {
	at := diag.Place{File: path, Line: 1}
	if entries, err := os.ReadDir(path); err == nil {
		for _, entry := range entries {
			name := entry.Name()
			isWanted := slices.Contains(extensions(), filepath.Ext(name)) && (!entry.IsDir() || filepath.Ext(name) == "")
			if isWanted && name[0] != '.' && !strings.HasSuffix(name, "~") {
				files = append(files, f.readVars(filepath.Join(path, name))...)
			}
		}
		return files
	}
	data, err := lang.ReadLocal(path)
	if err != nil {
		f.errorAt(at, "Cannot read a file of values", err.Error()+".")
		return nil
	}
	if bytes.HasPrefix(data, []byte(vaultHeader)) {
		f.hasEncrypted = true
		return []*varsFile{{path: path, sealed: data}}
	}
	plain := variablesOf(&f.findings, path, data)
	f.checkSpelling(plain)
	return []*varsFile{{path: path, plain: plain}}
}

func variablesOf(findings *yaml11.Findings, path string, text []byte) variables {
	vars := variables{}
	for _, pair := range parse(findings, path, text).Entries() {
		vars[pair.Key.Text] = pair.Value
	}
	return vars
}

// open returns the variables of an encrypted file, and reports once what keeps it from them.
func (f *fleet) open(file *varsFile) variables {
	if file.secret != nil {
		return file.secret
	}
	file.secret = variables{}
	text, err := f.vault.decrypt(string(file.sealed))
	if err != nil {
		f.errorAt(diag.Place{File: file.path, Line: 1}, "Cannot decrypt a file of values", "It is encrypted by ansible-vault, and "+err.Error()+".")
		return file.secret
	}
	var findings yaml11.Findings
	file.secret = variablesOf(&findings, file.path, text)
	for _, d := range findings.Diagnostics {
		f.errorAt(d.Place, "Invalid YAML", "More is not said, since the file is secret.")
	}
	for name, value := range file.secret {
		if isSetting(name) {
			f.refuseEncrypted(name, value)
		}
	}
	f.checkSpelling(file.secret)
	return file.secret
}
