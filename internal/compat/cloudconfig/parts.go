package cloudconfig

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"trueup/internal/clients/fetch"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

const (
	maxNesting = 10
	maxParts   = 500
)

// Script is a part of user-data that is not YAML.
type Script struct {
	Name      string
	Body      []byte
	From      diag.Place
	frequency Frequency
	// plain marks an ordinary #! script, which runs after those that name their frequency.
	plain bool
	// prefix is a command that is to run the script.
	prefix []string
}

// parts holds what one source, such as user-data or vendor-data, consists of.
type parts struct {
	config                     *yaml11.Node
	boothooks, scripts, trueup []Script
	// name is what messages call the source.
	name string
	// count and bytes add up the parts so far, to hold the limits.
	count, bytes int
}

// part is a piece of a source, which may hold further parts. kind is its MIME type without "text/".
type part struct {
	name, kind, filename, mergeHow string
	body                           []byte
	depth                          int
	locate                         func(line int) diag.Place
}

func (p part) place() diag.Place { return diag.Place{File: p.name, Line: 1} }

// headers tell a part's kind by its first line, in lower case. The first that matches counts.
var headers = []struct {
	kind    string
	pattern func() *regexp.Regexp
}{
	{kind: "jinja2", pattern: lazy.Regexp(`^(##\s*template:\s*jinja)`)},
	{kind: "cloud-config-archive", pattern: lazy.Regexp(`^(#cloud-config-archive)`)},
	{kind: "cloud-config-jsonp", pattern: lazy.Regexp(`^(#cloud-config-jsonp)`)},
	// People put --- above #cloud-config, or a space within it.
	{kind: "cloud-config", pattern: lazy.Regexp(`^((---\s*)?#[ \t]*cloud-config)`)},
	{kind: "cloud-boothook", pattern: lazy.Regexp(`^(#cloud-boothook)`)},
	{kind: "x-include-once-url", pattern: lazy.Regexp(`^(#include-once)`)},
	{kind: "x-include-url", pattern: lazy.Regexp(`^(#include)`)},
	{kind: "part-handler", pattern: lazy.Regexp(`^(#part-handler)`)},
	{kind: "x-trueup", pattern: lazy.Regexp(`^(#trueup\b)`)},
	{kind: "x-shellscript", pattern: lazy.Regexp(`^(#!)`)},
	{kind: "mime", pattern: lazy.Regexp(`^(([\w-]+:.*\n([ \t].*\n)*)*mime-version:|content-type:\s*multipart/)`)},
}

// sniff returns the kind that a part's first line declares, or "".
func sniff(body []byte) string {
	head := bytes.ToLower(bytes.TrimSpace(body[:min(len(body), 4096)]))
	for _, header := range headers {
		if header.pattern().Match(head) {
			return header.kind
		}
	}
	return ""
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

func gunzip(data []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	data, err = io.ReadAll(io.LimitReader(r, lang.MaxFileSize+1))
	if len(data) > lang.MaxFileSize {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", lang.MaxFileSize>>20)
	}
	return data, err
}

// tidy undoes a byte order mark, UTF-16 and CRLF. A script stays as it is unless its #! line ends in CR,
// since it may have an archive at its end.
func tidy(data []byte) []byte {
	first, _, _ := bytes.Cut(data, []byte("\n"))
	if bytes.HasPrefix(first, []byte("#!")) && !bytes.HasSuffix(first, []byte("\r")) {
		return data
	}
	text, diags := lang.Normalize("", data)
	if diags != nil {
		return data
	}
	return text
}

// Recognizes reports whether a file is meant as user-data.
func Recognizes(name string, data []byte) bool {
	named := regexp.MustCompile(`\.(ya?ml|cfg)$|user-?data[^/]*$`).MatchString(name)
	return path.Ext(name) != ".hcl" && (named || isGzip(data) || sniff(tidy(data)) != "")
}

func (t *translator) read(name string, data []byte) *parts {
	all := &parts{name: name}
	t.take(all, part{name: name, body: data})
	return all
}

// take adds a part to a source, and records an error if it cannot be read.
func (t *translator) take(all *parts, p part) {
	if err := t.takeApart(all, p); err != nil {
		t.noteUnreadable(p, err)
	}
}

func (t *translator) noteUnreadable(p part, err error) {
	t.Add(diag.Error, p.place(), "Cannot read "+p.name, diag.Sentence(err))
}

func (t *translator) takeApart(all *parts, p part) (err error) {
	p.depth++
	if isGzip(p.body) {
		p.body, err = gunzip(p.body)
		if err != nil {
			return err
		}
		if strings.Contains(p.kind, "gz") || strings.Contains(p.kind, "compress") {
			p.kind = ""
		}
	}
	all.bytes += len(p.body)
	if p.depth > maxNesting || all.count > maxParts || all.bytes > 4*lang.MaxFileSize {
		return fmt.Errorf("user-data may have %d parts, %d deep, and %d MiB", maxParts, maxNesting, 4*lang.MaxFileSize>>20)
	}
	text := tidy(p.body)
	p.kind = realKind(p.kind, sniff(text))
	if len(bytes.TrimSpace(text)) == 0 {
		return nil
	}
	return t.takeByKind(all, p, text)
}

// realKind chooses between a part's declared type and what its first line says. The line wins if it
// marks a template, or if the type is one that tools put on anything.
func realKind(declared, sniffed string) string {
	vague := slices.Contains([]string{"", "plain", "x-not-multipart", "x-shellscript"}, declared)
	if sniffed == "jinja2" || (sniffed != "" && vague) {
		return sniffed
	}
	return declared
}

func (t *translator) takeByKind(all *parts, p part, text []byte) error {
	name := cmp.Or(p.filename, fmt.Sprintf("part-%03d", max(all.count, 1)))
	script := Script{Name: path.Base(name), Body: text, From: p.place()}
	switch p.kind {
	case "mime":
		return t.takeMessage(all, p)
	case "jinja2":
		return t.takeTemplate(all, p, text)
	case "cloud-config":
		t.takeConfig(all, p, text)
	case "cloud-config-archive":
		t.takeArchive(all, p, text)
	case "x-include-url", "x-include-once-url":
		t.takeIncludes(all, p, string(text))
	case "cloud-boothook":
		body := bytes.TrimPrefix(bytes.TrimSpace(text), []byte("#cloud-boothook"))
		script.Body = tidy(bytes.TrimLeft(body, " \n"))
		script.frequency = PerBoot
		if !t.Awaits {
			all.boothooks = append(all.boothooks, script)
			t.boothooks++
		}
	case "x-trueup":
		all.trueup = append(all.trueup, script)
	case "x-shellscript", "x-shellscript-per-boot", "x-shellscript-per-instance", "x-shellscript-per-once":
		script.plain = p.kind == "x-shellscript"
		script.frequency = scriptFrequency(p.kind)
		all.scripts = append(all.scripts, script)
	case "", "plain", "x-not-multipart":
		return t.takeUnmarked(all, p, text)
	default:
		t.Add(diag.Warning, p.place(), p.name+" is not carried out", "Its type is "+cmp.Or(p.kind, "unknown")+".")
	}
	return nil
}

// next starts a part within another.
func (all *parts) next(outer part) part {
	all.count++
	return part{name: fmt.Sprintf("%s part-%03d", all.name, all.count), depth: outer.depth}
}

// takeIncludes reads each URL of an #include. One that cannot be fetched is an error, and the others are still read.
func (t *translator) takeIncludes(all *parts, p part, text string) {
	once := p.kind == "x-include-once-url"
	for line := range strings.Lines(text) {
		url := strings.TrimSpace(line)
		if rest, ok := strings.CutPrefix(url, "#include"); ok {
			url, once = strings.CutPrefix(rest, "-once")
		}
		url = strings.TrimSpace(url)
		if url == "" || url[0] == '#' {
			continue
		}
		t.Awaits = t.Awaits || t.hasBoothooksToRun()
		if t.Awaits || all.count > maxParts { // the part beyond the limit has reported it
			return
		}
		inner := all.next(p)
		var err error
		inner.body, err = t.Fetch(url, once)
		if err != nil {
			t.noteUnreadable(p, fmt.Errorf("#include %s: %w", fetch.Show(url), err))
			continue
		}
		inner.name = fetch.Show(url)
		t.take(all, inner)
	}
}

// hasBoothooksToRun reports whether a boothook has been met that has yet to run in this stage.
func (t *translator) hasBoothooksToRun() bool {
	if t.Earlier == nil {
		return t.RunsBoothooks && t.boothooks > 0
	}
	return t.RunsBoothooks && t.boothooks > t.Earlier.boothooks
}

func (t *translator) takeConfig(all *parts, p part, text []byte) {
	warnRepeated := func(first, second *yaml11.Node) {
		second.Note(diag.Warning, second.Text+" is given twice", fmt.Sprintf("That on line %d is dropped.", first.Line))
	}
	config := t.Parse(yaml11.Source{Name: p.name, Text: text, Locate: p.locate, OnRepeat: warnRepeated})
	if !config.Given() {
		return
	}
	if !config.Is(yaml11.Map) {
		config.Errorf("A cloud-config maps keys to values.")
		return
	}
	if !t.isForThisMachine(config.Get("launch-index").Str()) {
		return
	}
	if why := foreignDialect(config); why != "" {
		t.noteUnreadable(p, errors.New(why))
		keepOnlyKeys(config)
	}
	t.configTexts = append(t.configTexts, text...)
	how := readMerging(config.Get("merge_how", "merge_type").Take(), p.mergeHow)
	if all.config == nil {
		all.config = config
	} else {
		all.config = how.merge(all.config, config)
	}
}

func scriptFrequency(kind string) Frequency {
	switch kind {
	case "x-shellscript-per-boot":
		return PerBoot
	case "x-shellscript-per-once":
		return Once
	}
	return PerInstance
}

// takeArchive reads a #cloud-config-archive, which lists parts as texts or as mappings with a type.
func (t *translator) takeArchive(all *parts, p part, text []byte) {
	for _, item := range t.Parse(yaml11.Source{Name: p.name, Text: text, Locate: p.locate}).List() {
		inner := all.next(p)
		if item.Is(yaml11.Map) {
			if !t.isForThisMachine(item.Get("launch-index").Str()) {
				continue
			}
			inner.kind = strings.Trim(path.Base("/"+item.Get("type").Str()), "/")
			inner.filename = item.Get("filename").Str()
			item = item.Get("content")
		}
		inner.body = []byte(item.Str())
		inner.kind = cmp.Or(inner.kind, sniff(inner.body))
		// A part that says nothing of itself is cloud-config, unless it is plain text.
		if inner.kind == "" && !(&yaml11.Findings{}).Parse(yaml11.Source{Text: inner.body}).Is(yaml11.String) {
			inner.kind = "cloud-config"
		}
		t.take(all, inner)
	}
}

// isForThisMachine reports whether a part counts here. With a launch index, it is for one of several machines that were started together.
func (t *translator) isForThisMachine(launchIndex string) bool {
	if launchIndex == "" {
		return true
	}
	own := t.metaNode().Get("ami-launch-index", "launch-index").Str()
	return own == "" || own == strings.TrimSpace(launchIndex)
}
