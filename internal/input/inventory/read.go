package inventory

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/diag"
	"trueup/internal/input/secret"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// Reader reads inventories and files of values, each once.
type Reader struct {
	keys    *secret.Keyring
	secrets *lang.Secrets
	files   *lang.Files
	read    map[string][]lang.Entry
	diags   hcl.Diagnostics
}

// NewReader returns a Reader that decrypts with the given keys.
func NewReader(keys *secret.Keyring) *Reader {
	secrets := lang.NewSecrets()
	return &Reader{keys: keys, secrets: secrets, files: lang.NewFiles(os.DirFS("/"), secrets), read: map[string][]lang.Entry{}}
}

// Diagnostics returns all that has been found wrong since it was last called. After an error, what was read is not whole.
func (r *Reader) Diagnostics() []diag.Diagnostic {
	diags := r.files.Export(r.diags)
	r.diags = nil
	return diags
}

func (r *Reader) errorf(rng hcl.Range, summary, format string, args ...any) {
	r.diags = append(r.diags, lang.Errorf(rng, summary, format, args...)...)
}

var (
	looksLikeHCL    = lazy.Regexp(`(?m)^\s*(\w+\s*=|(group|host)\s+"?[^\s{]+\s*\{)`)
	looksLikeRoster = lazy.Regexp(`(?m)^[^\s#]\S*:(\s|$)`)
)

// Inventory reads the inventory at an absolute path. Its extension tells the format, or else its text does.
func (r *Reader) Inventory(path string) *Inventory {
	inv := &Inventory{Path: path, top: layer{origin: "the top level"}}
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
	ext := strings.ToLower(filepath.Ext(path))
	isJSON := ext == ".json" || (strings.HasPrefix(strings.TrimSpace(string(text)), `{`) && !strings.HasPrefix(strings.TrimSpace(string(text)), `{%`))
	r.diags = append(r.diags, diags...)
	switch {
	case diags != nil:
	case isJSON || ext == ".hcl" || looksLikeHCL().Match(text):
		body, diags := lang.ParseData(path, text, isJSON)
		r.diags = append(r.diags, diags...)
		if !diags.HasErrors() {
			ctx := r.files.Functions(filepath.Dir(path))
			if isJSON {
				ctx = nil // so that ${ } in a string stays text
			}
			(&decoder{r, inv, ctx, text}).inventory(body)
		}
	case slices.Contains([]string{".yaml", ".yml", ".sls"}, ext) || looksLikeRoster().Match(text):
		r.roster(inv, text)
	default:
		r.list(inv, string(text))
	}
	return inv
}

func (r *Reader) add(to *[]layer, l layer) {
	if i := slices.IndexFunc(*to, func(other layer) bool { return other.name == l.name }); i >= 0 {
		r.diags = append(r.diags, lang.AlsoAt(lang.Errorf(l.rng, "Declared twice", "The inventory has %s twice.", l.origin), (*to)[i].rng)...)
	}
	*to = append(*to, l)
}

func (r *Reader) list(inv *Inventory, text string) {
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		reach, err := parseReach(line)
		if err == nil {
			err = reach.check()
		}
		// Only hosts that differ in nothing else have the port in their names.
		name := reach.Address
		if reach.Port != "" && len(regexp.MustCompile(`(?m)(^|[\s@\[])`+regexp.QuoteMeta(name)+`($|[\s:\]#])`).FindAllString(text, 2)) > 1 {
			name = strings.TrimPrefix(line, reach.User+"@")
		}
		if err != nil || (line[0] == '[' && !strings.Contains(line, ":")) {
			r.errorf(lang.LineOf(inv.Path, i+1), "Invalid host", "A list has one [user@]host[:port] on each line, and no name begins with -.")
		}
		r.add(&inv.hosts, layer{name: name, origin: "the host " + name, Reach: reach, rng: lang.LineOf(inv.Path, i+1)})
	}
}

// decoder reads an inventory's HCL.
type decoder struct {
	*Reader
	inv  *Inventory
	ctx  *hcl.EvalContext
	text []byte
}

func schema(more ...string) *hcl.BodySchema {
	s := &hcl.BodySchema{}
	for _, name := range append(more, "values", "value_files", "user", "port", "identity_file", "sudo") {
		s.Attributes = append(s.Attributes, hcl.AttributeSchema{Name: name})
	}
	return s
}

func (d *decoder) inventory(body hcl.Body) {
	top := schema()
	top.Blocks = []hcl.BlockHeaderSchema{{Type: "group", LabelNames: []string{"name"}}, {Type: "host", LabelNames: []string{"name"}}}
	for _, block := range d.layer(&d.inv.top, body, top) {
		l := layer{name: block.Labels[0], origin: "the " + block.Type + " " + block.Labels[0], rng: block.DefRange}
		if block.Type == "group" {
			d.layer(&l, block.Body, schema("match"))
			d.add(&d.inv.groups, l)
		} else {
			d.layer(&l, block.Body, schema("address", "groups"))
			d.add(&d.inv.hosts, l)
		}
	}
	var groups []string
	for _, group := range d.inv.groups {
		groups = append(groups, group.name)
	}
	for _, h := range d.inv.hosts {
		for _, name := range h.groups {
			if !slices.Contains(groups, name) {
				d.errorf(h.rng, "Unknown group", "There is no group %q.%s", name, diag.Suggest(name, groups))
			}
		}
	}
}

func (d *decoder) layer(l *layer, body hcl.Body, s *hcl.BodySchema) hcl.Blocks {
	content, diags := body.Content(s)
	d.diags = append(d.diags, diags...)
	attrs := content.Attributes
	text := func(name string) string {
		if v := d.value(attrs[name], cty.String, "a string"); !v.IsNull() {
			return v.AsString()
		}
		return ""
	}
	l.Reach = Reach{User: text("user"), Port: text("port"), IdentityFile: d.inv.abs(text("identity_file"))}
	if address := text("address"); address != "" {
		written, _ := parseReach(address) // the whole is checked once a push needs it
		l.Reach = written.over(l.Reach)
	}
	if v := d.value(attrs["sudo"], cty.Bool, "true or false"); !v.IsNull() {
		l.Sudo = new(v.True())
	}
	l.match = d.strings(attrs["match"])
	l.groups = d.strings(attrs["groups"])
	for _, glob := range l.match {
		if _, err := path.Match(glob, ""); err != nil {
			d.errorf(attrs["match"].Expr.Range(), "Invalid match", "%q is not a valid glob.", glob)
		}
	}
	for _, file := range d.strings(attrs["value_files"]) {
		l.files = append(l.files, valueFile{d.inv.abs(file), attrs["value_files"].Expr.Range()})
	}
	if attr := attrs["values"]; attr != nil {
		l.values = d.values(attr)
	}
	return content.Blocks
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

// value returns null for an argument that is left out, or wrong.
func (d *decoder) value(attr *hcl.Attribute, want cty.Type, words string) cty.Value {
	if attr == nil {
		return cty.NullVal(want)
	}
	v, diags := lang.Evaluate(attr.Expr, d.ctx)
	d.diags = append(d.diags, diags...)
	if diags.HasErrors() {
		return cty.NullVal(want)
	}
	v, _ = v.UnmarkDeep()
	if v.Type() == cty.String && want.IsListType() {
		v = cty.TupleVal([]cty.Value{v})
	}
	v, err := convert.Convert(v, want)
	if err != nil {
		d.errorf(attr.Expr.Range(), "Invalid "+attr.Name, "It must be %s.", words)
		return cty.NullVal(want)
	}
	return v
}

func (d *decoder) strings(attr *hcl.Attribute) (all []string) {
	if v := d.value(attr, cty.List(cty.String), "a list of strings"); !v.IsNull() {
		for _, item := range v.Elements() {
			if !item.IsNull() {
				all = append(all, item.AsString())
			}
		}
	}
	return all
}

func (d *decoder) values(attr *hcl.Attribute) (entries []lang.Entry) {
	v, diags := lang.Evaluate(attr.Expr, d.ctx)
	v, marks := v.Unmark()
	d.diags = append(d.diags, diags...)
	if diags.HasErrors() || v.IsNull() {
		return nil
	}
	if !lang.IsMapping(v) {
		d.errorf(attr.Expr.Range(), "Invalid values", "It must be an object, such as { port = 80 }.")
		return nil
	}
	pairs, _ := hcl.ExprMap(attr.Expr) // one that is computed has no place for each key
	for name, item := range v.Elements() {
		entry := lang.Entry{Name: name.AsString(), Value: item.WithMarks(marks), Range: attr.Expr.Range()}
		for _, pair := range pairs {
			if key, _ := pair.Key.Value(d.ctx); key.RawEquals(name) {
				entry.Range = pair.Key.Range()
				entry.Literal = string(pair.Value.Range().SliceBytes(d.text))
			}
		}
		entries = append(entries, entry)
	}
	return entries
}
