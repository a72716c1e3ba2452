package inventory

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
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

	keys    *secret.Keyring
	secrets *lang.Secrets
	files   *lang.Files
	read    map[string][]lang.Entry
	diags   hcl.Diagnostics
	// unopened has the paths of the files that NoSecrets has left closed.
	unopened map[string]bool
	// unopenedForAll is set if one of those is not the inventory's, and so counts for every host.
	unopenedForAll bool
}

// NewReader returns a Reader that decrypts with the given keys.
func NewReader(keys *secret.Keyring) *Reader {
	secrets := lang.NewSecrets()
	return &Reader{keys: keys, secrets: secrets, files: lang.NewFiles(os.DirFS("/"), secrets), read: map[string][]lang.Entry{}, unopened: map[string]bool{}}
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
func Read(path string) (*Inventory, []diag.Diagnostic) {
	r := NewReader(nil)
	inv := r.Inventory(path)
	diags := r.Diagnostics()
	if diag.HasErrors(diags) {
		return nil, diags
	}
	return inv, diags
}

// Inventory reads the inventory at an absolute path. Its extension tells the format, or else its text does.
// It opens no file of values, runs no command and decrypts nothing: Layers does those.
func (r *Reader) Inventory(path string) *Inventory {
	inv := &Inventory{Path: path, top: layer{origin: "the top level"}, groupAt: map[string]int{}, hostAt: map[string]int{}}
	data, err := lang.ReadLocal(path)
	if err != nil {
		r.errorf(hcl.Range{}, "Cannot read the inventory", "%s.", err)
		return inv
	}
	if secret.IsEncrypted(data) {
		r.errorf(lang.LineOf(path, 1), "Cannot read the inventory", "It is encrypted. Keep the secrets in an encrypted file that its value_files names.")
		return inv
	}
	text, diags := lang.Normalize(path, data)
	if diags != nil {
		r.report(diags)
		return inv
	}
	ext := strings.ToLower(filepath.Ext(path))
	isJSON := ext == ".json" || looksLikeJSON(text)
	switch {
	case isJSON || ext == ".hcl" || looksLikeHCL().Match(text):
		r.decode(inv, text, isJSON)
	case slices.Contains([]string{".yaml", ".yml", ".sls"}, ext) || looksLikeRoster().Match(text):
		r.roster(inv, text)
	default:
		r.list(inv, string(text))
	}
	r.finish(inv)
	return inv
}

// looksLikeJSON reports whether text opens with a brace that is not Jinja's {%.
func looksLikeJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	return bytes.HasPrefix(text, []byte("{")) && !bytes.HasPrefix(text, []byte("{%"))
}

// add appends a group or a host, and reports it if its name is taken.
func (r *Reader) add(to *[]layer, index map[string]int, l layer) {
	if i, taken := index[l.name]; taken {
		twice := lang.Errorf(l.rng, "Declared twice", "The inventory has %s twice.", l.origin)
		r.report(lang.AlsoAt(twice, (*to)[i].rng))
		return
	}
	index[l.name] = len(*to)
	*to = append(*to, l)
}

// list reads a plain list, which has one [user@]host[:port] on each line.
func (r *Reader) list(inv *Inventory, text string) {
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		place := lang.LineOf(inv.Path, i+1)
		reach, err := parseReach(line)
		isSection := line[0] == '[' && !strings.Contains(line, ":") // as in an INI inventory of Ansible's
		if err != nil || reach.check() != nil || isSection {
			r.errorf(place, "Invalid host", "A list has one [user@]host[:port] on each line, and no name begins with -.")
		}
		// Only hosts that differ in nothing else have the port in their names.
		name := reach.Address
		if reach.Port != "" && listedTwice(text, reach.Address) {
			name = strings.TrimPrefix(line, reach.User+"@")
		}
		r.add(&inv.hosts, inv.hostAt, layer{name: name, origin: "the host " + name, Reach: reach, rng: place})
	}
}

func listedTwice(text, address string) bool {
	mention := regexp.MustCompile(`(?m)(^|[\s@\[])` + regexp.QuoteMeta(address) + `($|[\s:\]#])`)
	return len(mention.FindAllString(text, 2)) == 2
}

// abs resolves a path as the inventory wrote it.
func (inv *Inventory) abs(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, _ := os.UserHomeDir() // without one, the file is not found
		return filepath.Join(home, rest)
	}
	if path == "" {
		return ""
	}
	return resource.Origin{Dir: filepath.Dir(inv.Path)}.Abs(path)
}
