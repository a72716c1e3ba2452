package inventory

import (
	"path"
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang"
)

// decode reads a file in HCL, or in its JSON form.
func (r *Reader) decode(inv *Inventory, file File) {
	isJSON := file.isJSON()
	body, diags := lang.ParseData(file.Path, file.Text, isJSON)
	r.report(diags)
	if diags.HasErrors() {
		return
	}
	d := &decoder{Reader: r, inv: inv, text: file.Text, dir: filepath.Dir(file.Path)}
	if !isJSON { // without a context, ${ } in a string stays text
		d.ctx = r.files.Functions(d.dir)
	}
	d.inventory(body)
}

// decoder reads an inventory's HCL.
type decoder struct {
	*Reader
	inv  *Inventory
	ctx  *hcl.EvalContext
	text []byte
	dir  string
}

// schema returns the arguments that every layer takes, and more.
func schema(more ...string) *hcl.BodySchema {
	s := &hcl.BodySchema{}
	for _, name := range append(more, "values", "value_files", "value_commands", "user", "port", "identity_file", "sudo", "login_check", "exports") {
		s.Attributes = append(s.Attributes, hcl.AttributeSchema{Name: name})
	}
	return s
}

func (d *decoder) inventory(body hcl.Body) {
	top := schema("value_command_timeout")
	top.Blocks = []hcl.BlockHeaderSchema{{Type: "group", LabelNames: []string{"name"}}, {Type: "host", LabelNames: []string{"name"}}}
	var own layer
	blocks := d.layer(&own, body, top)
	d.inv.top.merge(own)
	for _, block := range blocks {
		if block.Type == "group" {
			l := groupLayer(block.Labels[0], block.DefRange)
			d.layer(&l, block.Body, schema("match", "groups", "children", "after", "batch"))
			d.addGroup(d.inv, l)
		} else {
			l := hostLayer(block.Labels[0], block.DefRange)
			d.layer(&l, block.Body, schema("address", "groups"))
			d.addHost(d.inv, l)
		}
	}
}

// layer fills l from the arguments of a body, and returns its blocks.
func (d *decoder) layer(l *layer, body hcl.Body, s *hcl.BodySchema) hcl.Blocks {
	content, diags := body.Content(s)
	d.report(diags)
	attrs := content.Attributes
	l.Reach = d.reach(attrs)
	l.match = d.strings(attrs["match"])
	l.groups = d.strings(attrs["groups"])
	l.children = d.strings(attrs["children"])
	l.after = d.strings(attrs["after"])
	if v := d.value(attrs["batch"], cty.String, batchWords); !v.IsNull() {
		l.batch = d.batch(v.AsString(), attrs["batch"].Expr.Range())
	}
	for _, glob := range l.match {
		if _, err := path.Match(glob, ""); err != nil {
			d.errorf(attrs["match"].Expr.Range(), "Invalid match", "%q is not a valid glob.", glob)
		}
	}
	if attr := attrs["values"]; attr != nil {
		l.sources = append(l.sources, source{entries: d.values(attr)})
	}
	for _, file := range d.strings(attrs["value_files"]) {
		l.sources = append(l.sources, source{file: valueFile{path: absolute(d.dir, file), rng: attrs["value_files"].Expr.Range()}})
		if file == "" {
			d.errorf(attrs["value_files"].Expr.Range(), "Invalid value_files", "A path is empty.")
		}
	}
	if attr := attrs["value_commands"]; attr != nil {
		for _, command := range d.commands(attr, l) {
			l.sources = append(l.sources, source{command: command})
		}
	}
	if attr := attrs["value_command_timeout"]; attr != nil {
		d.commandTimeout(attr)
	}
	if attr := attrs["exports"]; attr != nil {
		l.exports = d.exports(d.values(attr))
	}
	return content.Blocks
}

func (d *decoder) reach(attrs hcl.Attributes) Reach {
	r := Reach{User: d.string(attrs["user"]), Port: d.string(attrs["port"]), IdentityFile: absolute(d.dir, d.string(attrs["identity_file"]))}
	if address := d.string(attrs["address"]); address != "" {
		written, _ := parseReach(address) // the whole is checked once a push needs it
		r = written.over(r)
	}
	r.Sudo = d.bool(attrs["sudo"])
	r.LoginCheck = d.bool(attrs["login_check"])
	return r
}

func (d *decoder) bool(attr *hcl.Attribute) *bool {
	v := d.value(attr, cty.Bool, "true or false")
	if v.IsNull() {
		return nil
	}
	return new(v.True())
}

const batchWords = `a number of hosts from 1, or a percentage such as "25%"`

// batch returns a group's batch, or "" for one that is wrong.
func (r *Reader) batch(text string, at hcl.Range) string {
	if !isBatch(text) {
		r.errorf(at, "Invalid batch", "It must be %s.", batchWords)
		return ""
	}
	return text
}

// exports returns those entries that other hosts may be sent, and reports the others.
func (r *Reader) exports(entries []lang.Entry) (allowed []lang.Entry) {
	for _, entry := range entries {
		if lang.IsSensitive(entry.Value) {
			r.errorf(entry.Range, "A secret cannot be exported",
				"%s is sensitive, and exports are sent to other hosts. Give it as a value to the hosts that need it.", entry.Name)
			continue
		}
		allowed = append(allowed, entry)
	}
	return allowed
}

// value returns null for an argument that is left out, or wrong.
func (d *decoder) value(attr *hcl.Attribute, want cty.Type, words string) cty.Value {
	if attr == nil {
		return cty.NullVal(want)
	}
	v, diags := lang.Evaluate(attr.Expr, d.ctx)
	d.report(diags)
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

func (d *decoder) string(attr *hcl.Attribute) string {
	v := d.value(attr, cty.String, "a string")
	if v.IsNull() {
		return ""
	}
	return v.AsString()
}

// strings takes a list, or one string in place of a list.
func (d *decoder) strings(attr *hcl.Attribute) (all []string) {
	v := d.value(attr, cty.List(cty.String), "a list of strings")
	if v.IsNull() {
		return nil
	}
	for _, item := range v.Elements() {
		if !item.IsNull() {
			all = append(all, item.AsString())
		}
	}
	return all
}

// values returns an entry for each key of values or exports, placed at that key if it is written out.
func (d *decoder) values(attr *hcl.Attribute) (entries []lang.Entry) {
	v, diags := lang.Evaluate(attr.Expr, d.ctx)
	v, marks := v.Unmark()
	d.report(diags)
	if diags.HasErrors() || v.IsNull() {
		return nil
	}
	if !lang.IsMapping(v) {
		d.errorf(attr.Expr.Range(), "Invalid "+attr.Name, "It must be an object, such as { port = 80 }.")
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
