package inventory

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/input/secret"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// varsDirs are the directories of values that Ansible has beside an inventory.
func varsDirs() []string { return []string{"group_vars", "host_vars"} }

// notInventory matches the names in a directory that are passed over: hidden files, the copies of
// editors and package managers, notes, keys and encrypted files.
var notInventory = lazy.Regexp(`^[.#]|~$|^(README|LICENSE|group_vars|host_vars|vars_plugins|__pycache__)$|` +
	`\.(bak|old|orig|rej|save|tmp|sw[a-p]|dpkg-\w+|ucf-\w+|rpm|rpmnew|rpmsave|retry|py[co]|cfg|md|rst|txt|age|draft|pub|pem|key)$`)

// walk calls visit for each file in and below a directory, in the order of their names. It follows links,
// except back to a directory above. isPassedOver is set for a file that cannot be a part of the inventory.
func (r *Reader) walk(dir string, above []string, isPassedOver bool, visit func(path string, isPassedOver bool)) {
	resolved, _ := filepath.EvalSymlinks(dir) // the listing fails too
	entries, err := os.ReadDir(dir)
	if err != nil && !isPassedOver {
		r.errorf(hcl.Range{}, "Cannot read the inventory", "%s.", err)
	}
	if slices.Contains(above, resolved) {
		return
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		passOver := isPassedOver || notInventory().MatchString(entry.Name())
		switch {
		case entry.Name() == ".git":
		case isDir(path):
			r.walk(path, append(above, resolved), passOver, visit)
		default:
			visit(path, passOver)
		}
	}
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// keepHere adds a directory, and all files in it, to what must not travel.
func (r *Reader) keepHere(inv *Inventory, dir string) {
	if isDir(dir) {
		inv.dirs = append(inv.dirs, dir)
		r.walk(dir, nil, true, func(path string, _ bool) { inv.files = append(inv.files, path) })
	}
}

// keepVarsHere is keepHere for the directories of values in dir.
func (r *Reader) keepVarsHere(inv *Inventory, dir string) {
	for _, name := range varsDirs() {
		r.keepHere(inv, filepath.Join(dir, name))
	}
}

// directory returns the files of a directory that are parts of the inventory. Those that another one names,
// as a file of values, as a key or in a command, are not.
func (r *Reader) directory(inv *Inventory) []File {
	r.keepHere(inv, inv.Path)
	var paths []string
	r.walk(inv.Path, nil, false, func(path string, isPassedOver bool) {
		if !isPassedOver {
			paths = append(paths, path)
		}
	})
	named := map[string]bool{}
	for _, path := range paths {
		for _, other := range namedBy(path) {
			named[other] = true
		}
	}
	var files []File
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return named[path] }) {
		if file, ok := r.open(path); ok && !bytes.Contains(file.Text, []byte("PRIVATE KEY-----")) {
			files = append(files, file)
		}
	}
	if files == nil && !r.diags.HasErrors() {
		r.errorf(hcl.Range{}, "Cannot read the inventory", "The directory %s has no file of one.", r.files.DisplayPath(inv.Path))
	}
	return files
}

// namedBy returns the paths that a file names, if it is an inventory in HCL or JSON.
func namedBy(path string) (paths []string) {
	trial := NewReader(nil)
	inv := newInventory(path)
	if file, ok := trial.open(path); ok && (file.isJSON() || file.looksLikeHCL()) {
		trial.decode(inv, file)
	}
	for _, l := range inv.layers() {
		for _, s := range l.sources {
			paths = append(paths, s.file.path)
			if s.command != nil {
				paths = append(paths, s.command.mentions()...)
			}
		}
		paths = append(paths, l.IdentityFile)
	}
	return paths
}

// merge lays a group or a host from a later file over the one of an earlier file.
func (l *layer) merge(later layer) {
	l.Reach = later.over(l.Reach)
	l.groups = append(l.groups, later.groups...)
	l.match = append(l.match, later.match...)
	l.children = append(l.children, later.children...)
	for _, name := range later.after {
		if !slices.Contains(l.after, name) {
			l.after = append(l.after, name)
		}
	}
	if later.batch != "" {
		l.batch = later.batch
	}
	l.exports = append(l.exports, later.exports...)
	l.sources = append(l.sources, later.sources...)
	l.rng = later.rng
}

// open reads a file of the inventory.
func (r *Reader) open(path string) (File, bool) {
	data, err := lang.ReadLocal(path)
	if err != nil {
		r.errorf(hcl.Range{}, "Cannot read the inventory", "%s.", err)
		return File{}, false
	}
	if secret.IsEncrypted(data) || bytes.HasPrefix(data, []byte("$ANSIBLE_VAULT;")) {
		r.errorf(lang.LineOf(path, 1), "Cannot read the inventory", "It is encrypted. Keep the secrets in an encrypted file that its value_files names.")
		return File{}, false
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&0o111 != 0 && bytes.HasPrefix(data, []byte("#!/")) {
		r.errorf(lang.LineOf(path, 1), "Cannot read the inventory", "It is a program, and trueup runs none to list hosts. Save its hosts in a file.")
		return File{}, false
	}
	text, diags := lang.Normalize(path, data)
	r.report(diags)
	return File{Path: path, Text: text}, diags == nil
}
