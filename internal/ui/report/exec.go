package report

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// CommandOutput is how a command of `trueup exec` has ended on a host, and what it wrote.
type CommandOutput struct {
	// ExitCode is nil if the command has not run to its end.
	ExitCode *int   `json:"exit_code"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	// These mean that the start of a stream was dropped.
	StdoutCut bool `json:"stdout_cut,omitempty"`
	StderrCut bool `json:"stderr_cut,omitempty"`
	// These are only in JSON, and only for a stream that is not UTF-8, which a string of JSON would alter.
	StdoutBase64 string `json:"stdout_base64,omitempty"`
	StderrBase64 string `json:"stderr_base64,omitempty"`
}

func (a Answer) withBase64() Answer {
	if a.CommandOutput == nil {
		return a
	}
	exact := func(stream string) string {
		if utf8.ValidString(stream) {
			return ""
		}
		return base64.StdEncoding.EncodeToString([]byte(stream))
	}
	a.CommandOutput = new(*a.CommandOutput)
	a.StdoutBase64 = exact(a.Stdout)
	a.StderrBase64 = exact(a.Stderr)
	return a
}

// WriteOutput writes each distinct outcome of a command once, under the hosts that have it, and then counts them.
func (a *Answers) WriteOutput(w io.Writer) error {
	// outcome has all that tells two hosts apart, in a form that can be compared.
	type outcome struct {
		output      CommandOutput
		status      HostStatus
		ending, err string
	}
	var distinct []outcome
	hosts := map[outcome][]string{}
	for _, name := range a.order {
		answer := a.Hosts[name]
		o := outcome{output: *answer.CommandOutput, status: answer.Status, err: answer.Error}
		o.output.ExitCode = nil
		if code := answer.ExitCode; code != nil && *code != 0 {
			o.ending = fmt.Sprint("exit code ", *code)
		}
		if hosts[o] == nil {
			distinct = append(distinct, o)
		}
		hosts[o] = append(hosts[o], name)
	}
	out := &stickyWriter{w: w}
	style := StyleFor(w)
	for _, o := range distinct {
		out.print(style.paint(bold, strings.TrimSuffix(heading(hosts[o], len(a.order)), "\n")) + "\n")
		out.print(style.streams(o.output))
		if o.status != HostOK {
			out.print("  " + style.label(o.status.colour(), o.status.title()) + " " + strings.TrimPrefix(indent("    ", cmp.Or(o.err, o.ending)), "    "))
		} else if o.output == (CommandOutput{}) {
			out.print("  " + style.paint(faint, "(no output)") + "\n")
		}
		out.print("\n")
	}
	if len(a.order) > 0 {
		out.print(fmt.Sprintf("%s %s (%s)\n", style.paint(bold, "Hosts:"), countHosts(a.Summary, false), roughly(a.DurationMS)))
	}
	return out.Close()
}

func (s Style) streams(o CommandOutput) string {
	var text strings.Builder
	for _, stream := range []struct {
		prefix, text string
		cut          bool
	}{{"  ", o.Stdout, o.StdoutCut}, {"  stderr: ", o.Stderr, o.StderrCut}} {
		if stream.cut {
			text.WriteString(stream.prefix + s.paint(yellow, "(cut: the earlier output is left out)") + "\n")
		}
		text.WriteString(indent(stream.prefix, spellBytes(stream.text)))
	}
	return text.String()
}

// spellBytes spells out the bytes that are not UTF-8, some of which a terminal takes for control characters.
func spellBytes(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var out strings.Builder
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		if c == utf8.RuneError && size == 1 {
			fmt.Fprintf(&out, `\x%02x`, text[0])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}
