package cloudconfig

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"path"
	"regexp"
	"strings"

	"trueup/internal/clients/fetch"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/lang"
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
	// plain marks one of the ordinary kind, which runs last.
	plain bool
}

// parts is one source's data, taken apart.
type parts struct {
	config                  *yaml11.Node
	boothooks, scripts, own []Script
	name                    string
	count, bytes            int
}

// part is a piece on its way to being taken apart.
type part struct {
	name, kind, filename, mergeHow string
	body                           []byte
	depth                          int
	locate                         func(line int) diag.Place
}

func (p part) place() diag.Place { return diag.Place{File: p.name, Line: 1} }

// headers tell a part's kind. People put --- above #cloud-config, or a space within it.
var headers = [][2]string{
	{"jinja2", `##\s*template:\s*jinja`}, {"cloud-config-archive", `#cloud-config-archive`}, {"cloud-config-jsonp", `#cloud-config-jsonp`},
	{"cloud-config", `(---\s*)?#[ \t]*cloud-config`}, {"cloud-boothook", `#cloud-boothook`}, {"x-include-once-url", `#include-once`},
	{"x-include-url", `#include`}, {"part-handler", `#part-handler`}, {"x-trueup", `#trueup\b`}, {"x-shellscript", `#!`},
	{"mime", `([\w-]+:.*\n([ \t].*\n)*)*mime-version:|content-type:\s*multipart/`},
}

func sniff(body []byte) string {
	head := bytes.ToLower(bytes.TrimSpace(body[:min(len(body), 4096)]))
	for _, header := range headers {
		if regexp.MustCompile(`^(` + header[1] + `)`).Match(head) {
			return header[0]
		}
	}
	return ""
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

func gunzip(data []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(r, lang.MaxFileSize+1))
	}
	if len(data) > lang.MaxFileSize {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", lang.MaxFileSize>>20)
	}
	return data, err
}

// tidy undoes what editors do to text. Bytes that are no text, as behind a script that unpacks itself, stay.
func tidy(data []byte) []byte {
	first, _, _ := bytes.Cut(data, []byte("\n"))
	if text, diags := lang.Normalize("", data); diags == nil && (!bytes.HasPrefix(data, []byte("#!")) || bytes.HasSuffix(first, []byte("\r"))) {
		return text
	}
	return data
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

func (t *translator) take(all *parts, p part) {
	if err := t.takeApart(all, p); err != nil {
		t.Add(diag.Error, p.place(), "Cannot read "+p.name, diag.Sentence(err))
	}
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
	if sniffed := sniff(text); sniffed == "jinja2" || (sniffed != "" && (p.kind == "" || p.kind == "plain" || p.kind == "x-not-multipart" || p.kind == "x-shellscript")) {
		p.kind = sniffed
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil
	}
	script := Script{Name: path.Base(cmp.Or(p.filename, fmt.Sprintf("part-%03d", max(all.count, 1)))), Body: text, From: p.place()}
	switch p.kind {
	case "mime":
		message, err := mail.ReadMessage(bytes.NewReader(bytes.TrimLeft(bytes.TrimPrefix(p.body, []byte("\ufeff")), " \r\n")))
		if err != nil {
			return err
		}
		return t.takeMIME(all, p, textproto.MIMEHeader(message.Header), message.Body)
	case "jinja2":
		return t.takeTemplate(all, p, text)
	case "cloud-config":
		t.takeConfig(all, p, text)
	case "cloud-config-archive":
		for _, item := range t.Parse(yaml11.Source{Name: p.name, Text: text, Locate: p.locate}).List() {
			inner := all.next(p)
			if item.Is(yaml11.Map) {
				inner.kind = path.Base("/" + item.Get("type").Str())
				inner.filename = item.Get("filename").Str()
				item = item.Get("content")
			}
			inner.body = []byte(item.Str())
			inner.kind = cmp.Or(strings.Trim(inner.kind, "/"), sniff(inner.body), "cloud-config")
			t.take(all, inner)
		}
	case "x-include-url", "x-include-once-url":
		return t.takeIncludes(all, p, string(text))
	case "cloud-boothook":
		script.Body = tidy(bytes.TrimLeft(bytes.TrimPrefix(bytes.TrimSpace(text), []byte("#cloud-boothook")), " \n"))
		script.frequency = PerBoot
		all.boothooks = append(all.boothooks, script)
	case "x-trueup":
		all.own = append(all.own, script)
	case "x-shellscript", "x-shellscript-per-boot", "x-shellscript-per-instance", "x-shellscript-per-once":
		script.plain = p.kind == "x-shellscript"
		script.frequency = map[string]Frequency{"x-shellscript-per-boot": PerBoot, "x-shellscript-per-once": Once}[p.kind]
		all.scripts = append(all.scripts, script)
	case "", "plain", "x-not-multipart":
		if all.count == 0 {
			return errors.New("its first line does not say what it is; for YAML put #cloud-config there, and for a script #!/bin/sh")
		}
		fallthrough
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

func (t *translator) takeMIME(all *parts, outer part, header textproto.MIMEHeader, body io.Reader) error {
	kind, params, err := mime.ParseMediaType(cmp.Or(header.Get("Content-Type"), "text/plain"))
	if kind == "" {
		return fmt.Errorf("its Content-Type: %w", err)
	}
	outer.depth++
	if strings.HasPrefix(kind, "multipart/") && outer.depth <= maxNesting {
		for r := multipart.NewReader(body, params["boundary"]); all.count <= maxParts+1; {
			inner, err := r.NextRawPart()
			if err == io.EOF { // a wrapped one means that the last boundary is missing
				break
			}
			if err != nil && all.count > 0 && errors.Is(err, io.EOF) {
				break // which Python forgives
			}
			if err != nil {
				return err
			}
			if err := t.takeMIME(all, outer, inner.Header, inner); err != nil {
				return err
			}
		}
		return nil
	}
	switch strings.ToLower(strings.TrimSpace(header.Get("Content-Transfer-Encoding"))) {
	case "base64":
		body = base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		body = quotedprintable.NewReader(body)
	}
	p := all.next(outer)
	_, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition")) // most have none
	p.kind = path.Base(kind)
	p.filename = disposition["filename"]
	p.mergeHow = cmp.Or(header.Get("Merge-Type"), header.Get("X-Merge-Type"))
	p.body, err = io.ReadAll(body)
	if err != nil && (!errors.Is(err, io.ErrUnexpectedEOF) || header.Get("Content-Transfer-Encoding") == "base64") {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	t.take(all, p)
	return nil
}

func (t *translator) takeIncludes(all *parts, p part, text string) error {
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
		inner := all.next(p)
		var err error
		inner.body, err = t.Fetch(url, once)
		if err != nil {
			return fmt.Errorf("#include %s: %w", fetch.Show(url), err)
		}
		inner.name = fetch.Show(url)
		t.take(all, inner)
	}
	return nil
}

func (t *translator) takeConfig(all *parts, p part, text []byte) {
	config := t.Parse(yaml11.Source{Name: p.name, Text: text, Locate: p.locate, OnRepeat: func(first, second *yaml11.Node) {
		second.Note(diag.Warning, second.Text+" is given twice", fmt.Sprintf("That on line %d is dropped.", first.Line))
	}})
	if config.Given() && !config.Is(yaml11.Map) {
		config.Errorf("A cloud-config maps keys to values.")
	} else if how := readMerging(config.Get("merge_how", "merge_type").Take(), p.mergeHow); all.config == nil && config.Given() {
		all.config = config
	} else if config.Given() {
		all.config = how.merge(all.config, config)
	}
}
