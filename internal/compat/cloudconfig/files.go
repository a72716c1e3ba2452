package cloudconfig

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	hcl "trueup/internal/compat/hclgen"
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

// file is an entry of write_files. fetched means that it has a source to download.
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
		f := t.readFileEntry(entry)
		if t.errorCount() > errorsBefore {
			entry.Take()
			continue
		}
		// Of two entries for one file, the second replaces the first or adds to it.
		if i := slices.IndexFunc(files, f.supersedes); i >= 0 {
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

func (f *file) supersedes(earlier *file) bool {
	return earlier.path == f.path && earlier.when == f.when && !earlier.fetched
}

func (t *translator) readFileEntry(entry *yaml11.Node) *file {
	f := &file{from: entry, path: path.Join("/", entry.Get("path").Str()), appends: entry.Get("append").Flag(false)}
	f.owner, f.group, _ = strings.Cut(entry.Get("owner").Str(), ":")
	f.mode = readMode(entry.Get("permissions"))
	f.content = decode(entry.Get("content"), entry.Get("encoding"))
	f.fetched = entry.Get("source").Given()
	if entry.Get("defer").Flag(false) {
		f.when = deferred
	} else if slices.ContainsFunc(t.users, f.needsUser) || t.makesGroup(f.group) {
		f.when = afterUsers
	}
	if f.path == "/" && entry.Is(yaml11.Map) {
		entry.Errorf("It needs a path.")
	} else if f.appends && (f.fetched || !utf8.Valid(f.content)) {
		entry.Errorf("Only text in content can be appended.")
	}
	return f
}

func (t *translator) errorCount() (count int) {
	for _, d := range t.Diagnostics {
		if d.Severity == diag.Error {
			count++
		}
	}
	return count
}

// needsUser reports whether the file can be written only once the config has made a user.
func (f *file) needsUser(a *account) bool {
	if a.name == "root" || !a.declared {
		return false
	}
	return f.owner == a.name || f.group == a.name || strings.HasPrefix(f.path, a.home()+"/")
}

// readMode reads a string as octal, and a number by its value. A number such as 644 is decimal to YAML
// but was meant as octal, so it is read that way, with a warning.
func readMode(n *yaml11.Node) string {
	if !n.Given() {
		return ""
	}
	mode, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(n.Str()), "0o"), 8, 32)
	valid := err == nil
	if isDecimal := n.Is(yaml11.Int) && n.Text[0] != '0'; isDecimal {
		if valid && meantAsOctal(n) {
			n.Note(diag.Warning, n.Path+" is a decimal number",
				fmt.Sprintf("cloud-init would make %04o of it. It is taken for %04o; write '%04[2]o'.", n.Int(), mode))
		} else {
			mode = n.Int()
			valid = true
		}
	}
	if !valid || mode < 0 || mode > 0o7777 {
		n.Errorf("It must be a mode, such as '0644'.")
	}
	return fmt.Sprintf("%04o", mode)
}

// meantAsOctal reports whether a decimal number is too large for plain permissions, or is spelt like a common mode.
func meantAsOctal(n *yaml11.Node) bool {
	return n.Int() > 0o777 || slices.Contains([]string{"400", "440", "444", "500"}, n.Text)
}

// decode returns a file's content. An encoding is base64, gzip or both, as in "gz+b64".
func decode(content, encoding *yaml11.Node) []byte {
	data := []byte(content.Str())
	name := strings.ToLower(strings.TrimSpace(encoding.Str()))
	if !content.Given() {
		return nil
	}
	compression, inBase64 := strings.CutSuffix(strings.ReplaceAll(name, "base64", "b64"), "b64")
	var err error
	if inBase64 {
		digits := strings.Join(strings.Fields(string(data)), "")
		data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(digits, "="))
	}
	compression = strings.TrimSuffix(compression, "+")
	switch {
	case err != nil:
	case compression == "gz" || compression == "gzip":
		data, err = gunzip(data)
	case compression != "" && compression != "text/plain":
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
			if !made[dir] && t.ownsParent(f, dir) {
				step.Add("directory", dir, "path", f.from.Place).
					Set("owner", hcl.Text(f.owner)).
					Set("group", hcl.Text(f.group)).
					Set("makedirs", "true").
					Set("creates", hcl.Text(dir))
			}
			made[dir] = true
		}
		t.file(step, f)
	}
}

// ownsParent reports whether a missing directory above a file gets the file's owner. Those at the top
// level do not, and neither do homes and the directories above them.
func (t *translator) ownsParent(f *file, dir string) bool {
	leadsToHome := slices.ContainsFunc(t.users, func(a *account) bool { return strings.HasPrefix(a.home()+"/", dir+"/") })
	if f.owner == "" || f.owner == "root" || strings.Count(dir, "/") < 2 || leadsToHome {
		return false
	}
	return !t.exists(dir)
}

func (t *translator) file(step *Step, f *file) {
	if f.fetched {
		t.download(step, f)
		return
	}
	sensitive := hcl.When(t.isPrivate(f), "true")
	b := step.Add("file", f.path, "path", f.from.Place)
	if f.appends {
		step.Add("file_block", f.path, "", f.from.Place).
			Set("path", hcl.Quote(f.path)).
			Set("markers", "false").
			Set("content", cmp.Or(hcl.Script(string(f.content)), `""`)).
			Set("sensitive", sensitive)
	} else {
		b.Set("source", hcl.Quote(t.Asset(f.path, f.content, t.assetMode(f))))
		b.Set("sensitive", sensitive)
	}
	f.setAttributes(b)
}

// download fetches a file from its source. If it also has content, that is written when the download fails.
func (t *translator) download(step *Step, f *file) {
	source := f.from.Get("source")
	var headers []hcl.Field
	for _, header := range source.Get("headers").Entries() {
		headers = append(headers, hcl.Field{
			Name:  header.Key.Text,
			Value: "sensitive(" + hcl.Quote(header.Value.Str()) + ")",
		})
	}
	download := step.Add("download", f.path, "path", f.from.Place).
		Set("url", hcl.Quote(source.Get("uri").Str())).
		Set("skip_checksum", "true").
		Set("headers", hcl.Object(headers...))
	f.setAttributes(download)
	if f.content != nil {
		fallback := step.Add("file", f.path, "path", f.from.Place)
		f.setAttributes(fallback)
		fallback.Set("source", hcl.Quote(t.Asset(f.path, f.content, t.assetMode(f))))
		fallback.Set("onfail", hcl.List(download.Ref()))
	}
}

// isPrivate reports whether a file's diff must stay out of the report: if others cannot read the file,
// and always at boot, whose report goes to the journal and the console.
func (t *translator) isPrivate(f *file) bool {
	return t.Booting || (f.mode != "" && !strings.ContainsAny(f.mode[3:], "4567"))
}

// assetMode returns the mode of a file's content among the states. A private source has its diff hidden.
func (t *translator) assetMode(f *file) fs.FileMode {
	if t.isPrivate(f) {
		return 0o600
	}
	return 0o644
}

// setAttributes sets the owner and the mode. A file that is only appended to keeps those that the entry leaves out.
func (f *file) setAttributes(b *hcl.Block) {
	owner := f.owner
	mode := f.mode
	if !f.appends {
		owner = cmp.Or(owner, "root")
		mode = cmp.Or(mode, "0644")
	}
	b.Set("owner", hcl.Text(owner))
	b.Set("group", hcl.Text(f.group))
	b.Set("mode", hcl.Text(mode))
	b.Set("makedirs", "true")
}
