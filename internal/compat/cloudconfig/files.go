package cloudconfig

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	tr "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
	"trueup/internal/resource"
)

// moment is when a file is written.
type moment uint8

const (
	early moment = iota
	// afterUsers is for a file of a user that the same config makes. cloud-init fails on those.
	afterUsers
	deferred
)

type file struct {
	from             *yaml11.Node
	path, mode       string
	owner, group     string
	content          []byte
	appends, fetched bool
	when             moment
}

func (t *translator) readFiles() (files []*file) {
	for _, entry := range t.config.Get("write_files").List() {
		errorsBefore := t.errorCount()
		f := &file{from: entry, path: path.Join("/", entry.Get("path").Str()), appends: entry.Get("append").Flag(false)}
		f.owner, f.group, _ = strings.Cut(entry.Get("owner").Str(), ":")
		f.mode = readMode(entry.Get("permissions"))
		f.content = decode(entry.Get("content"), entry.Get("encoding"))
		f.fetched = entry.Get("source").Given()
		if entry.Get("defer").Flag(false) {
			f.when = deferred
		} else if slices.ContainsFunc(t.users, f.awaits) || t.makesGroup(f.group) {
			f.when = afterUsers
		}
		if f.path == "/" && entry.Is(yaml11.Map) {
			entry.Errorf("It needs a path.")
		} else if f.appends && (f.fetched || !utf8.Valid(f.content)) {
			entry.Errorf("Only text in content can be appended.")
		}
		if t.errorCount() > errorsBefore {
			entry.Take()
			continue
		}
		// Of two entries for one file, the second replaces the first or adds to it.
		if i := slices.IndexFunc(files, func(other *file) bool { return other.path == f.path && other.when == f.when && !other.fetched }); i >= 0 {
			if f.appends {
				f.content = append(files[i].content, f.content...)
				f.appends = files[i].appends
			}
			files = slices.Delete(files, i, i+1)
		}
		files = append(files, f)
	}
	return files
}

func (t *translator) errorCount() (count int) {
	for _, d := range t.Diagnostics {
		if d.Severity == diag.Error {
			count++
		}
	}
	return count
}

func (f *file) awaits(a *account) bool {
	return a.name != "root" && a.declared && (f.owner == a.name || f.group == a.name || strings.HasPrefix(f.path, a.home()+"/"))
}

// readMode takes a string as octal, and a number as it is. Whoever writes 644 has meant 0644, though.
func readMode(n *yaml11.Node) string {
	if !n.Given() {
		return ""
	}
	mode, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(n.Str()), "0o"), 8, 32)
	if n.Is(yaml11.Int) && n.Text[0] != '0' && ((n.Int() <= 0o777 && n.Text != "400" && n.Text != "440" && n.Text != "444" && n.Text != "500") || err != nil) {
		mode = n.Int()
		err = nil
	} else if n.Is(yaml11.Int) && n.Text[0] != '0' {
		n.Note(diag.Warning, n.Path+" is a decimal number", fmt.Sprintf("cloud-init would make %04o of it. It is taken for %04o; write '%04[2]o'.", n.Int(), mode))
	}
	if err != nil || mode < 0 || mode > 0o7777 {
		n.Errorf("It must be a mode, such as '0644'.")
	}
	return fmt.Sprintf("%04o", mode)
}

func decode(content, encoding *yaml11.Node) []byte {
	data := []byte(content.Str())
	err := error(nil)
	packing, inBase64 := strings.CutSuffix(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(encoding.Str())), "base64", "b64"), "b64")
	if !content.Given() {
		return nil
	}
	if inBase64 {
		data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(string(data)), ""), "="))
	}
	packing = strings.TrimSuffix(packing, "+")
	switch {
	case err != nil:
	case packing == "gz" || packing == "gzip":
		data, err = gunzip(data)
	case packing != "" && packing != "text/plain":
		encoding.Note(diag.Warning, encoding.Path+" is unknown", "The content is written as it stands.")
	}
	if err != nil {
		content.Errorf("It is not in its encoding: %v.", err)
	}
	return data
}

func (t *translator) files(name string, stage Stage, all []*file, when moment) {
	step := t.step(name, stage)
	made := map[string]bool{}
	for _, f := range all {
		if f.when != when {
			continue
		}
		for _, dir := range slices.Backward(slices.Collect(resource.Ancestors(f.path))) {
			isHome := slices.ContainsFunc(t.users, func(a *account) bool { return strings.HasPrefix(a.home()+"/", dir+"/") })
			if cmp.Or(f.owner, "root") != "root" && strings.Count(dir, "/") > 1 && !made[dir] && !isHome && !t.has(dir) {
				step.Add("directory", dir, "path", f.from.Place).Set("owner", tr.Text(f.owner)).Set("group", tr.Text(f.group)).Set("makedirs", "true").Set("creates", tr.Text(dir))
			}
			made[dir] = true
		}
		t.file(step, f)
	}
}

func (t *translator) file(step *Step, f *file) {
	var b *tr.Block
	if source := f.from.Get("source"); source.Given() {
		var headers []tr.Field
		for _, header := range source.Get("headers").Entries() {
			headers = append(headers, tr.Field{Name: header.Key.Text, Value: "sensitive(" + tr.Quote(header.Value.Str()) + ")"})
		}
		b = step.Add("download", f.path, "path", f.from.Place).Set("url", tr.Quote(source.Get("uri").Str())).Set("skip_checksum", "true").Set("headers", tr.Object(headers...))
		if f.content != nil {
			defer func() {
				t.attributes(step.Add("file", f.path, "path", f.from.Place), f).Set("source", tr.Quote(t.Asset(f.path, f.content, 0o600))).Set("onfail", tr.List(b.Ref()))
			}()
		}
	} else {
		b = step.Add("file", f.path, "path", f.from.Place)
		if !f.appends {
			b.Set("source", tr.Quote(t.Asset(f.path, f.content, 0o600))).Set("sensitive", tr.When(t.isPrivate(f), "true"))
		} else {
			step.Add("file_block", f.path, "", f.from.Place).Set("path", tr.Quote(f.path)).Set("markers", "false").
				Set("content", cmp.Or(tr.Script(string(f.content)), `""`)).Set("sensitive", tr.When(t.isPrivate(f), "true"))
		}
	}
	t.attributes(b, f)
}

// isPrivate keeps a file's diff out of the report. A boot's goes to the journal and the console.
func (t *translator) isPrivate(f *file) bool {
	return t.Booting || (f.mode != "" && !strings.ContainsAny(f.mode[3:], "4567"))
}

// attributes leaves a file that is only added to as it is, unless it is told otherwise.
func (*translator) attributes(b *tr.Block, f *file) *tr.Block {
	owner := f.owner
	group := f.group
	mode := f.mode
	if !f.appends {
		owner = cmp.Or(owner, "root")
		mode = cmp.Or(mode, "0644")
	}
	return b.Set("owner", tr.Text(owner)).Set("group", tr.Text(group)).Set("mode", tr.Text(mode)).Set("makedirs", "true")
}
