package inventory

import (
	"bytes"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/lang"
)

// saltOnlyKeys are the keys of a roster that concern only Salt's own way of running on a host.
var saltOnlyKeys = []string{"thin_dir", "tty", "cmd_umask", "timeout", "set_path", "remote_port_forwards"}

// roster reads salt-ssh's flat roster, in which each id has an address or a mapping.
func (r *Reader) roster(inv *Inventory, file File) {
	text := file.Text
	for _, opener := range []string{"{%", "{{"} {
		if at := bytes.Index(text, []byte(opener)); at >= 0 {
			line := 1 + bytes.Count(text[:at], []byte("\n"))
			r.errorf(lang.LineOf(file.Path, line), "Jinja in a roster", "Only a roster of plain YAML can be read.")
			return
		}
	}
	entries, diags := lang.ReadYAML(file.Path, text)
	r.report(diags)
	slices.SortFunc(entries, func(a, b lang.Entry) int { return a.Range.Start.Line - b.Range.Start.Line })
	for _, entry := range entries {
		l := hostLayer(entry.Name, entry.Range)
		keys := map[string]cty.Value{"host": entry.Value}
		if lang.IsMapping(entry.Value) {
			keys = entry.Value.AsValueMap()
		}
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			r.rosterKey(&l, key, keys[key])
		}
		r.addHost(inv, l)
	}
}

// rosterKey applies one key of a host's mapping.
func (r *Reader) rosterKey(l *layer, key string, value cty.Value) {
	text := ""
	if v, err := convert.Convert(value, cty.String); err == nil && !v.IsNull() {
		text = v.AsString()
	} else if err != nil && slices.Contains([]string{"host", "user", "port", "priv", "sudo"}, key) {
		r.errorf(l.rng, "Invalid roster", "The %s of %s must be a plain value.", key, l.name)
	}
	switch key {
	case "host":
		written, _ := parseReach(text) // the whole is checked once a push needs it
		l.Reach = written.over(l.Reach)
	case "hosts", "children":
		r.errorf(l.rng, "Invalid roster",
			"%s has %s, as in an inventory of Ansible's. With a key host, the file is read as a Salt roster, which has a key for each host.", l.name, key)
	case "user":
		l.User = text
	case "port":
		l.Port = text
	case "priv":
		if text != "agent-forwarding" {
			l.IdentityFile = absolute(filepath.Dir(l.rng.Filename), text)
		}
	case "sudo":
		l.Sudo = new(slices.Contains([]string{"true", "yes", "Yes", "YES", "on", "On", "1"}, text))
	default:
		if !slices.Contains(saltOnlyKeys, key) {
			r.warnOfUnused(key, l.rng)
		}
	}
}

func (r *Reader) warnOfUnused(key string, at hcl.Range) {
	detail := "Of a roster, host, user, port, priv and sudo count. Settings of ssh go in its own configuration, and values in an inventory."
	if key == "passwd" {
		detail = "ssh logs in with a key or an agent, and --ask-sudo-pass asks for sudo's password."
	}
	r.report(hcl.Diagnostics{{Severity: hcl.DiagWarning, Summary: "The roster's " + key + " is not used", Detail: detail, Subject: &at}})
}
