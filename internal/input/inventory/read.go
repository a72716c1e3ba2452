package inventory

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"trueup/internal/diag"
	"trueup/internal/input/secret"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// Reader reads inventories and files of values, each once.
type Reader struct {
	// NoSecrets leaves each encrypted file unopened and each value command unrun. They give no values, and
	// no error: HasUnopened says whose values are incomplete for that.
	NoSecrets bool
	// Format, if set, reads the files that it claims.
	Format Format
	// Context ends the value commands.
	Context context.Context //nolint:containedctx // a Reader lasts for one command

	keys    *secret.Keyring
	secrets *lang.Secrets
	files   *lang.Files
	read    map[string][]lang.Entry
	// ran has the values of the commands that have run.
	ran   map[string][]lang.Entry
	diags hcl.Diagnostics
	// unopened has the paths of the files that NoSecrets has left closed.
	unopened map[string]bool
	// unopenedForAll is set if one of those is not the inventory's, and so counts for every host.
	unopenedForAll bool
}

// NewReader returns a Reader that decrypts with the given keys.
func NewReader(keys *secret.Keyring) *Reader {
	secrets := lang.NewSecrets()
	return &Reader{
		Context: context.Background(), keys: keys, secrets: secrets, files: lang.NewFiles(os.DirFS("/"), secrets),
		read: map[string][]lang.Entry{}, ran: map[string][]lang.Entry{}, unopened: map[string]bool{},
	}
}

// Diagnostics returns all that has been found wrong since it was last called. After an error, what
// was read is incomplete.
func (r *Reader) Diagnostics() []diag.Diagnostic {
	diags := r.files.Export(r.diags)
	r.diags = nil
	return diags
}

func (r *Reader) report(diags hcl.Diagnostics) { r.diags = append(r.diags, diags...) }

func (r *Reader) errorf(rng hcl.Range, summary, format string, args ...any) {
	r.report(lang.Errorf(rng, summary, format, args...))
}

var (
	looksLikeHCL    = lazy.Regexp(`(?m)^\s*(\w+\s*=|(group|host)\s+"?[^\s{]+\s*\{)`)
	looksLikeRoster = lazy.Regexp(`(?m)^[^\s#]\S*:(\s|$)`)
)

// Read reads the inventory at an absolute path, for a command that needs its hosts and none of their
// values. It is nil if any diagnostic is an error.
func Read(path string, format Format) (*Inventory, []diag.Diagnostic) {
	r := NewReader(nil)
	r.Format = format
	inv := r.Inventory(path)
	inv.decryptsNothing = true
	r.warnOfUnopened(inv)
	diags := r.Diagnostics()
	if diag.HasErrors(diags) {
		return nil, diags
	}
	return inv, diags
}

// Inventory reads the file or the directory at an absolute path. A file's extension tells its format, or else
// its text does. It opens no file of value_files, runs no command and decrypts nothing: Layers does those.
func (r *Reader) Inventory(path string) *Inventory {
	inv := newInventory(path)
	dir := filepath.Dir(path)
	var files []File
	if isDir(path) {
		dir = path
		files = r.directory(inv)
	} else if file, ok := r.open(path); ok {
		files = []File{file}
	}
	var own, claimed []File
	for _, file := range files {
		if r.Format != nil && !file.isHCL() && r.Format.Claims(file) {
			claimed = append(claimed, file)
		} else {
			own = append(own, file)
		}
	}
	hasVars := slices.ContainsFunc(varsDirs(), func(name string) bool { return isDir(filepath.Join(dir, name)) })
	if r.Format != nil && (claimed != nil || (hasVars && dir == path)) {
		r.adopt(inv, r.Format.Read(claimed, dir))
	}
	if claimed != nil && dir != path {
		r.keepVarsHere(inv, dir)
	}
	for _, file := range own {
		r.part(inv, file, hasVars && dir != path)
	}
	r.finish(inv)
	return inv
}

// part reads a file in one of our own formats. hasVars means that Ansible would find values beside it.
func (r *Reader) part(inv *Inventory, file File, hasVars bool) {
	switch {
	case file.isJSON() || file.looksLikeHCL():
		r.decode(inv, file)
	case slices.Contains([]string{".yaml", ".yml", ".sls"}, file.ext()) || looksLikeRoster().Match(file.Text):
		r.roster(inv, file)
	default:
		r.list(inv, file)
		if hasVars {
			r.keepVarsHere(inv, filepath.Dir(file.Path))
			r.report(hcl.Diagnostics{{
				Severity: hcl.DiagWarning, Summary: "group_vars and host_vars are not used", Subject: new(lang.LineOf(file.Path, 1)),
				Detail: "This is read as a plain list. To have it read as Ansible's INI, begin it with the line [all].",
			}})
		}
	}
}

func (f File) ext() string { return strings.ToLower(filepath.Ext(f.Path)) }

// isJSON reports whether the name says so, or the text opens with a brace that is not Jinja's {%.
func (f File) isJSON() bool {
	text := bytes.TrimSpace(f.Text)
	return f.ext() == ".json" || (bytes.HasPrefix(text, []byte("{")) && !bytes.HasPrefix(text, []byte("{%")))
}

func (f File) looksLikeHCL() bool { return f.ext() == ".hcl" || looksLikeHCL().Match(f.Text) }

// isHCL is looksLikeHCL beyond doubt. The variables of an INI file look like it too.
func (f File) isHCL() bool {
	if f.ext() == ".hcl" || !f.looksLikeHCL() {
		return f.ext() == ".hcl"
	}
	_, diags := lang.ParseData(f.Path, f.Text, false)
	return !diags.HasErrors()
}

func (r *Reader) addGroup(inv *Inventory, l layer) { r.add(&inv.groups, inv.groupAt, l) }

func (r *Reader) addHost(inv *Inventory, l layer) { r.add(&inv.hosts, inv.hostAt, l) }

// add appends a group or a host. It merges one that an earlier file has, and reports one that this file has already.
func (r *Reader) add(to *[]layer, index map[string]int, l layer) {
	i, taken := index[l.name]
	if !taken {
		index[l.name] = len(*to)
		*to = append(*to, l)
		return
	}
	if (*to)[i].rng.Filename == l.rng.Filename {
		twice := lang.Errorf(l.rng, "Declared twice", "The inventory has %s twice.", l.origin)
		r.report(lang.AlsoAt(twice, (*to)[i].rng))
	}
	(*to)[i].merge(l)
}

// list reads a plain list, which has one [user@]host[:port] on each line.
func (r *Reader) list(inv *Inventory, file File) {
	var hosts []layer
	mentions := map[string]int{}
	for i, line := range strings.Split(string(file.Text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		place := lang.LineOf(file.Path, i+1)
		reach, err := parseReach(line)
		isSection := line[0] == '[' && !strings.Contains(line, ":")
		if err != nil || reach.check() != nil || isSection {
			r.errorf(place, "Invalid host", "A list has one [user@]host[:port] on each line, and no name begins with -.")
		}
		mentions[reach.Address]++
		hosts = append(hosts, layer{name: strings.TrimPrefix(line, reach.User+"@"), Reach: reach, rng: place})
	}
	for _, h := range hosts {
		// Only hosts that differ in nothing else have the port in their names.
		if h.Port == "" || mentions[h.Address] == 1 {
			h.name = h.Address
		}
		l := hostLayer(h.name, h.rng)
		l.Reach = h.Reach
		r.addHost(inv, l)
	}
}

// absolute resolves a path as a file of the inventory in dir wrote it.
func absolute(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, _ := os.UserHomeDir() // without one, the file is not found
		return filepath.Join(home, rest)
	}
	if path == "" {
		return ""
	}
	return resource.Origin{Dir: dir}.Abs(path)
}
