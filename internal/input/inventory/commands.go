package inventory

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"trueup/internal/host"
	"trueup/internal/lang"
)

const (
	// hostVariable tells a command which host it is for.
	hostVariable          = "TRUEUP_HOST"
	defaultCommandTimeout = 2 * time.Minute
	maxCommandOutput      = 16 << 20
)

// valueCommand is an entry of value_commands: a script for the shell, or an argv.
type valueCommand struct {
	script string
	argv   []string
	dir    string
	// host is set if it is a host's own, or is to run for one.
	host string
	// isPerHost is what readsHost has found.
	isPerHost *bool
	rng       hcl.Range
}

// commands reads value_commands, which is a list of commands or one script.
func (d *decoder) commands(attr *hcl.Attribute, l *layer) (all []*valueCommand) {
	v, diags := lang.Evaluate(attr.Expr, d.ctx)
	d.report(diags)
	if lang.IsSensitive(v) {
		d.errorf(attr.Expr.Range(), "Invalid value_commands", "A command shows in the process list, so it cannot hold a secret. Give that in the environment.")
		return nil
	}
	if diags.HasErrors() || v.IsNull() {
		return nil
	}
	items := []cty.Value{v}
	if lang.IsSequence(v) {
		items = v.AsValueSlice()
	}
	written, _ := hcl.ExprList(attr.Expr) // one that is computed has no place for each entry
	for i, item := range items {
		c := &valueCommand{dir: d.dir, rng: attr.Expr.Range()}
		if len(written) == len(items) {
			c.rng = written[i].Range()
		}
		if l.level.IsHost {
			c.host = l.name
		}
		if !c.set(item) {
			d.errorf(c.rng, "Invalid value_commands", `Each entry is a whole command: a string for the shell, or a list such as ["sops", "-d", "db.json"].`)
			return nil
		}
		all = append(all, c)
	}
	return all
}

// set takes the command from a string or a list, and reports whether that is one.
func (c *valueCommand) set(v cty.Value) bool {
	if v.Type() == cty.String && !v.IsNull() {
		c.script = strings.TrimSpace(v.AsString())
		return c.script != "" && c.script[0] != '-'
	}
	list, err := convert.Convert(v, cty.List(cty.String))
	if err != nil || list.IsNull() {
		return false
	}
	for _, word := range list.AsValueSlice() {
		if word.IsNull() {
			return false
		}
		c.argv = append(c.argv, word.AsString())
	}
	return c.argv != nil && c.argv[0] != ""
}

// commandTimeout reads value_command_timeout.
func (d *decoder) commandTimeout(attr *hcl.Attribute) {
	limit, err := time.ParseDuration(d.string(attr))
	if err != nil || limit <= 0 {
		d.errorf(attr.Expr.Range(), "Invalid "+attr.Name, `It must be a duration above zero, such as "30s".`)
	}
	d.inv.commandTimeout = limit
}

// commandValues runs a command, unless the same one has run, and returns its values as sensitive.
// One that reads the host's name runs for each host.
func (r *Reader) commandValues(c *valueCommand, h Host) []lang.Entry {
	if c.host == "" && c.readsHost() {
		if h.key == "" {
			if !h.IsSupposed {
				r.errorf(c.rng, "A value command needs a host", "It reads %s, and no host is named. Name one with --host.", hostVariable)
			}
			return nil
		}
		c = new(*c)
		c.host = h.key
	}
	key := fmt.Sprintf("%q %q %q %q", c.dir, c.host, c.script, c.argv)
	entries, again := r.ran[key]
	if !again {
		entries = r.run(c, cmp.Or(h.commandTimeout, defaultCommandTimeout))
		r.ran[key] = entries
	}
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].Range = c.rng
	}
	return entries
}

func (r *Reader) run(c *valueCommand, timeout time.Duration) []lang.Entry {
	cmd := host.Command{
		Script: c.script, Argv: c.argv, Dir: c.dir, DropEnv: []string{hostVariable},
		Limit: maxCommandOutput, QuietStdout: true,
	}
	if c.host != "" {
		cmd.Env = map[string]string{hostVariable: c.host}
	}
	tooLong := fmt.Errorf("it took more than %s; value_command_timeout gives it longer", timeout)
	ctx, cancel := context.WithTimeoutCause(r.Context, timeout, tooLong)
	defer cancel()
	h := host.NewReader()
	defer h.Close()
	out, err := h.Run(ctx, cmd)
	switch {
	case ctx.Err() != nil:
		r.errorf(c.rng, "A value command has failed", "It was ended: %s.", context.Cause(ctx))
	case err != nil:
		r.errorf(c.rng, "A value command has failed", "It cannot be run: %s.", err)
	case out.Code != 0:
		r.errorf(c.rng, "A value command has failed", "%s", out.Err("It"))
	case out.Cut:
		r.errorf(c.rng, "A value command has failed", "It printed more than %d MiB.", maxCommandOutput>>20)
	default:
		return r.parseOutput(c, []byte(out.Stdout))
	}
	return nil
}

// parseOutput reads a command's JSON. It says nothing of the text, not even what a parser would.
func (r *Reader) parseOutput(c *valueCommand, output []byte) []lang.Entry {
	const summary = "A value command has printed no JSON object"
	if len(bytes.TrimSpace(output)) == 0 {
		r.errorf(c.rng, summary, "It printed nothing. For no values, it must print {}.")
		return nil
	}
	entries, diags := r.files.ReadData("/output.json", output)
	if diags.HasErrors() || !bytes.HasPrefix(bytes.TrimSpace(output), []byte("{")) {
		r.errorf(c.rng, summary, `Its standard output must be one object, such as {"password": "…"}. That output is not shown, since it may be secret.`)
		return nil
	}
	slices.SortFunc(entries, func(a, b lang.Entry) int { return strings.Compare(a.Name, b.Name) })
	for i := range entries {
		entries[i].Value = r.secrets.MarkLeaves(entries[i].Value)
	}
	return entries
}
